"""Adds the task that reverts a landed one, and finds the landed work that was built on that."""

from dataclasses import dataclass

from harness.agents.attempts.prebuilt import add_prebuilt_task, prepare_candidate
from harness.ledger.status import find_undone_tasks
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId
from harness.model.base.text import listing, one_line
from harness.model.config.plan import TaskSpec
from harness.model.gate.scope import is_contract_file
from harness.model.tasks.states import FINISHED
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git.merge import open_merger
from harness.tasks.landed_commits import Change, is_same_change, list_changes, list_landed_changes
from harness.tasks.rewrites import audit_if_local
from harness.tasks.writes import write


@dataclass(frozen=True)
class Undo:
    id: TaskId
    undoes: tuple[TaskId, ...]
    commits: tuple[str, ...]
    built_on_it: dict[TaskId, str]
    """Each later task that has landed and may depend on the change, with the reason to think so."""


def undo_task(project: Project, task_id: str, why: str | None, *, dry_run: bool = False) -> Undo:
    """Add a task that reverts a landed one.

    The tasks of a pair landed as one commit, and are undone as one, with their contract.
    """
    require_owner("undo a task")
    audit_if_local(project)
    with project.ledger.read() as reader:
        task = reader.task(task_id)
    change = _find_change(project, task)
    if not project.repository.changed(change.base, change.last.sha):
        message = f"{task.id} changed nothing when it landed: {project.target} held its work already."
        raise Refused("undo.no-change", message, "git revert the commit that brought it")
    commits = tuple(each.sha for each in reversed(change.commits))
    id = TaskId(f"undo-{change.tasks[0]}"[:64].rstrip("."))
    undo = Undo(id, change.tasks, commits, _find_later_work(project, change))
    if dry_run:
        return undo
    spec = _make_spec(undo, change.commits[0].subject if len(commits) == 1 else task.spec.title, why)
    candidate = prepare_candidate(project, spec, change.last.sha, project.repository.objects.tree(change.base))
    with write(project) as tx:
        for later in (tx.task(each) for task_id in undo.undoes for each in tx.dependants(task_id)):
            if later.state not in FINISHED:
                message = f"{later.id} comes after what would be undone, and has not landed."
                raise Refused("undo.dependant", message, f"harness cancel {later.id}")
        add_prebuilt_task(tx, spec, candidate, undoes=undo.undoes)
    return undo


def _make_spec(undo: Undo, subject: str, why: str | None) -> TaskSpec:
    title = f'Revert "{one_line(subject)}"'
    brief = [f"This takes back {listing(undo.undoes)}, which landed as {undo.commits[0]}."]
    brief += [f"The owner's reason: {why}"] if why else []
    if later := [f"- {task}: {reason}" for task, reason in undo.built_on_it.items()]:
        advice = "Keep their work, except what cannot stand without the change that is taken back, such as its tests."
        brief += [f"These tasks have landed since. {advice}", "\n".join(later[:20])]
    return TaskSpec(
        id=undo.id,
        title=title,
        brief="\n\n".join(brief),
        criteria=("What that commit changed is changed back, and later work that does not need it is kept",),
        message=f"{title}\n\n" + "\n".join(f"This reverts commit {commit}." for commit in undo.commits),
    )


def _find_change(project: Project, task: Task) -> Change:
    """Return the commits by which the target holds the task's change: those that landed, or their rebased copies."""
    if not (landed := task.delivery.landed):
        raise Refused("undo.not-landed", f"{task.id} has not landed: it is {task.state}.", f"harness cancel {task.id}")
    if task.delivery.closed:
        raise Refused("undo.no-change", f"{task.id} was {task.status.reason}.", "git revert the commit that did it")
    repository, tip = project.repository, project.tip()
    with project.ledger.read() as reader:
        landing = reader.landing(landed)
    original = _find_last(list_landed_changes(repository, landing), task)
    if original and repository.contains(tip, landed):
        return original
    copy = _find_last(list_changes(repository, "--no-merges", "--ignore-missing", tip, f"^{landing.base}", "--"), task)
    if copy and _holds_nothing_else(project, copy, original):
        return copy
    message = f"{project.target} no longer holds {landed[:10]}, where {task.id} landed, or a copy of it alone."
    raise Refused("undo.rewritten", message, "if it was squashed into another commit, take it out with git")


def _find_last(changes: list[Change], task: Task) -> Change | None:
    """Return the task's newest change, and its own commits rather than the merge of its train."""
    own = (each for each in reversed(changes) if task.id in each.tasks)
    return max(own, key=lambda each: bool(each.last.tasks), default=None)


def _holds_nothing_else(project: Project, copy: Change, original: Change | None) -> bool:
    """Tell whether a copy changes only its tasks' files, or is the original on a base where those were renamed."""
    repository = project.repository
    with project.ledger.read() as reader:
        own = {path for task in filter(None, map(reader.find_task, copy.tasks)) for path in task.build.paths}
    own.update(repository.changed(original.base, original.last.sha) if original else ())
    if all(path in own or is_contract_file(path) for path in repository.changed(copy.base, copy.last.sha)):
        return True
    with open_merger(repository, project.worktrees, project.tip()) as merge:
        return bool(original and is_same_change(repository, merge, original, copy))


def _find_later_work(project: Project, change: Change) -> dict[TaskId, str]:
    """Return the landed tasks that come after or follow the change's, at any remove, or have changed its files."""
    repository, found = project.repository, dict[TaskId, str]()
    paths = set(repository.changed(change.base, change.last.sha))
    since = list_changes(repository, "--no-merges", "--ancestry-path", f"{change.last.sha}..{project.tip()}")
    shared = [sorted(paths.intersection(repository.changed(each.base, each.last.sha))) for each in since]
    with project.ledger.read() as reader:
        undone = find_undone_tasks(reader.sql)
        for later, files in zip(since, shared, strict=True):
            for task in filter(None, map(reader.find_task, later.tasks)):
                if not task.delivery.landed or task.id in undone or task.id in change.tasks:
                    continue
                named = (*task.spec.after, task.spec.follows)
                if earlier := [each for each in named if each and (each in change.tasks or each in found)]:
                    found[task.id] = f"it comes after {listing(dict.fromkeys(earlier))}"
                elif files:
                    found[task.id] = f"it changed {listing(files)} too"
    return found
