"""Diffs as an agent is shown them."""

from harness.model.base.ids import Sha
from harness.model.base.text import listing
from harness.model.records.brief import Change, LastVerdict, Side
from harness.model.records.events import ReviewRecorded
from harness.model.records.work import Checked
from harness.model.tasks.task import Changeset, Task
from harness.project.workspace.context import Context
from harness.system.git import history
from harness.system.git.merge import merger
from harness.system.git.patches import read_diff
from harness.system.git.pruning import is_whole
from harness.system.git.repository import Repository

DIFF_BUDGET = 200_000
"""Bytes of diff in a reviewer's prompt: roughly a quarter of a 200,000-token context."""
_LESSER_BUDGET = 30_000


def change_of(
    context: Context, old: Sha, new: Sha, room: int = DIFF_BUDGET, within: Repository | None = None
) -> Change:
    """Binary files are left out, then whole files from the largest down, until the rest fits. None is cut short."""
    repository, room = within or context.repository, min(room, 2 * context.policy.memory.budget)  # Half, in bytes.
    diff, shown = read_diff(repository, old, new), set()
    patches = diff.patches
    for path, patch in sorted(patches.items(), key=lambda item: len(item[1])):
        if "\nBinary files " not in patch and (room := room - len(patch.encode())) >= 0:
            shown.add(path)
    return Change(
        paths=tuple(repository.changed(old, new)),
        diff="".join(patch for path, patch in patches.items() if path in shown),
        left_out=tuple(path for path in patches if path not in shown),
        binary=tuple(path for path, patch in patches.items() if "\nBinary files " in patch and path not in diff.unread),
        full_diff=context.project.ledger.artifacts.put(diff.text),
    )


def sides_of(context: Context, task: Task, changeset: Changeset) -> tuple[Side, ...]:
    """For a task that does not work together with something else: its own change, and then each other one."""
    spans: dict[str, tuple[Sha, Sha]] = {}
    for finding in task.findings:
        for commit in (
            history.log(context.repository, "--no-walk", "--ignore-missing", *finding.commits)
            if finding.commits
            else ()
        ):
            if commit.parent:
                spans[listing(commit.tasks) or f"commit {commit.sha[:10]}"] = commit.parent, commit.sha
        spans |= {id: (work.base, work.commit) for id, work in changeset.candidates.items() if id in finding.fails_with}
    if not (spans and task.work):
        return ()
    spans = {task.id: (task.work.base, task.work.commit)} | spans
    return tuple(Side(name=name, change=change_of(context, *span, _LESSER_BUDGET)) for name, span in spans.items())


def last_verdict(context: Context, reviewer: str, changeset: Changeset, checked: Checked) -> LastVerdict | None:
    """What that reviewer judged is carried onto the present base first, so that others' landings do not show."""
    with context.project.ledger.read() as reader:
        events = reader.events(changeset.ids[0])
    own = [
        event.review for event in events if isinstance(event, ReviewRecorded) and event.review.reviewer.name == reviewer
    ]
    objects = context.repository.objects
    if not own or not ((last := own[-1]).commit and last.base and objects.find(f"{last.commit}^{{tree}}")):
        return None
    if not is_whole(context.repository.git, [last.commit], last.base):
        return None
    with merger(context.repository, context.project.worktrees, checked.base) as merge:
        then = merge.apply(objects.tree(checked.base), last.commit, last.base).tree
    since = change_of(context, then, checked.commit, _LESSER_BUDGET)
    return LastVerdict(verdict=last.verdict, findings=last.findings, since=since)
