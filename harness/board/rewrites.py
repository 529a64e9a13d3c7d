"""Keeps the board true when the owner rewrites or reverts the target.

A task whose change the target no longer holds is parked, so its obligations reopen and its dependants wait. One that
was only rebased, amended or squashed stays landed, and one whose change comes back is landed again.
"""

import re
from collections.abc import Collection
from contextlib import suppress

from harness.board.writes import write
from harness.core import events as ev
from harness.core.errors import Refused
from harness.core.holding import Versions, holds_change
from harness.core.ids import Sha, TaskId
from harness.core.records import Candidate, Landing
from harness.core.task import Question, Task
from harness.git import history
from harness.git.repository import Repository
from harness.ledger.reader import Reader
from harness.ledger.status import lost_tasks, undone_tasks
from harness.project.project import Project

_MOST_FILES, _MOST_COMMITS = 200, 50


class TargetWatch:
    """For a process that lasts: audits the landings whenever someone else has moved the target."""

    def __init__(self) -> None:
        self._tip: Sha | None = None
        self._landing: Landing | None = None

    def look(self, project: Project, tip: Sha | None) -> None:
        with project.ledger.read() as reader:
            latest = next((landing for _, landing in reader.latest_landings(1, 0)), None)
        is_as_it_was = (tip, latest) == (self._tip, self._landing)
        if not latest or is_as_it_was or (latest.base, latest.commit) == (self._tip, tip) or audit_landings(project):
            self._tip, self._landing = tip, latest


def audit_if_alone(project: Project) -> None:
    """For a command. On a shared ledger this clone may be behind, so that is left to the controller."""
    if project.ledger.database.exists and not project.is_shared:
        audit_landings(project)


def audit_landings(project: Project) -> bool:
    """Record which landings the target has lost or regained. Returns False if that must be tried again."""
    repository = project.repository
    with project.ledger.read() as reader:  # First, so that the tip is no older than any landing that is read.
        ref, first = reader.setting("target-ref"), reader.setting("first-base")
        seq, _, audited = (reader.setting("audited") or "0").partition(" ")
        landed, lost = _landed_tasks(reader), lost_tasks(reader.sql)
    if not (landed or lost) or not (tip := repository.objects.find(ref or "")) or ref != project.target_ref:
        return True
    if not (audited and repository.contains(tip, Sha(audited))):
        seq, audited = "0", first or ""
    absent = history.missing_from(repository, tip, [commit for commit, at in landed.values() if at > int(seq)])
    newly_reverted = _reverted(repository, audited, tip)
    suspects = [task for task, (commit, _) in landed.items() if commit in absent or {task, commit} & newly_reverted]
    if not (suspects := [*suspects, *(lost if tip != audited else ())]):
        return True
    with project.ledger.read() as reader:
        tasks = [task for task in map(reader.task, suspects) if _is_to_be_judged(reader, task)]
    repository.objects.warm()
    reverted = _reverted(repository, first or "", tip)
    verdicts = [(task, _is_held(project, task, tip, reverted)) for task in tasks]
    with suppress(Refused):  # A task that comes after one of them is being landed at this moment.
        return _record(project, verdicts, tip)
    return False


def _landed_tasks(reader: Reader) -> dict[TaskId, tuple[Sha, int]]:
    """Each with its commit and the number of its event, unless an undo has taken it back."""
    query = "SELECT tasks.id, landed, seq FROM tasks JOIN landings ON landings.id = tasks.landed"
    undone = undone_tasks(reader.sql)
    return {task: (commit, seq) for task, commit, seq in reader.sql.rows(query) if task not in undone}


def _is_to_be_judged(reader: Reader, task: Task) -> bool:
    return bool(task.lost or (task.landed and reader.landing(task.landed).target == reader.setting("target")))


def _reverted(repository: Repository, since: str, tip: Sha) -> set[str]:
    """The commits that a person's `git revert` has named since then, and the tasks that those commits landed."""
    search = ("--ignore-missing", "--format=%B", "--grep=^This reverts commit ", tip, f"^{since}", "--")
    named = re.findall(r"(?m)^This reverts commit ([0-9a-f]{7,64})\b", repository.git.text("log", *search))
    commits = history.log(repository, "--no-walk", "--ignore-missing", *named[:1000], "--") if named else []
    return {name for commit in commits for name in (commit.sha, *commit.tasks)}


def _is_held(project: Project, task: Task, tip: Sha, reverted: Collection[str]) -> bool:
    repository, commit, work = project.repository, task.landed or task.lost, task.candidate
    assert commit
    if task.vouched:
        return True
    was_reverted = task.id in reverted or commit in reverted
    if not was_reverted and repository.contains(tip, commit):
        return True
    if not work:
        return False
    project.obtain(work.commit)
    if (is_there := _holds(repository, tip, work)) or was_reverted:
        return is_there
    # Later commits may have changed the same lines, so look for the one that took the landing's place.
    since = f"{work.base}..{tip}"
    for copy in history.log(repository, "--fixed-strings", f"--grep={task.id}", since, "--"):
        if task.id in copy.tasks and copy.parent and copy.tree != repository.objects.tree(copy.parent):
            return True
    touching = history.log(repository, since, "--", *(f":(literal){path}" for path in work.paths[:_MOST_FILES]))
    return any(_holds(repository, each.sha, work) for each in touching[:_MOST_COMMITS])


def _holds(repository: Repository, commit: Sha, work: Candidate) -> bool:
    def content(version: Sha, path: str) -> bytes | None:
        mode, data = repository.objects.entry(version, path)
        return data if data is not None or not mode else f"\0{repository.objects.find(f'{version}:{path}')}".encode()

    versions = (work.base, work.commit, commit)
    return holds_change(Versions(*(content(each, path) for each in versions)) for path in work.paths[:_MOST_FILES])


def _record(project: Project, verdicts: list[tuple[Task, bool]], tip: Sha) -> bool:
    if project.repository.objects.find(project.target_ref) != tip:
        return False
    with write(project) as tx:
        if not tx.unmoved(task for task, _ in verdicts):
            return False
        for task, is_held in verdicts:
            if task.landed and not is_held:
                tx.append(ev.LandingLost(tasks=(task.id,), question=_question(task, project.target)))
            elif task.lost and is_held:
                tx.append(ev.LandingRegained(tasks=(task.id,), commit=task.lost))
        tx.append(ev.TargetAudited(commit=tip))
    return True


def _question(task: Task, target: str) -> Question:
    choices = [
        f"To land it again: harness retry {task.id}",
        f"To do without it: harness cancel {task.id}",
        f"If {target} does hold it: harness approve {task.id}",
    ]
    reason = f"it landed as {task.landed:.10}, but {target} no longer holds its change"
    next, evidence = f"harness retry {task.id}", "\n".join(choices)
    return Question(kind="lost", reason=reason, next=next, evidence=evidence, landed=task.landed)
