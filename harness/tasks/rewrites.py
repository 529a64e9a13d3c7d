"""Keeps the board true when the owner rewrites or reverts the target.

A task whose change the target no longer holds is parked, so its obligations reopen and its dependants wait. One that
was only rebased, amended or squashed stays landed, and one whose change comes back is landed again.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from harness.ledger.reader import Reader
from harness.ledger.status import find_lost_tasks, find_undone_tasks
from harness.model.base.errors import Refused
from harness.model.base.ids import Sha, TaskId
from harness.model.gate.scope import is_contract_file
from harness.model.records import events as ev
from harness.model.records.work import Candidate, Landing
from harness.model.tasks.survival import Versions, measure_share_held
from harness.model.tasks.task import Question, Task
from harness.project.project import Project
from harness.system.git import history
from harness.system.git.repository import Repository
from harness.tasks.writes import write

_MOST_FILES, _MOST_COMMITS = 200, 50
_MOST_REVERTS = 200
"""The newest commits in which a revert is looked for, and the newest tasks that one with no message can be of."""


class TargetWatch:
    """A watcher by which a long-running process audits the landings when someone else moves the target."""

    def __init__(self) -> None:
        self._tip: Sha | None = None
        self._landing: Landing | None = None

    def look(self, project: Project, tip: Sha | None) -> None:
        """Audit the landings, unless the target is unchanged or was moved only by the latest landing.

        An audit reads every landing. So a move that the lane has made, and is about to record, needs none either.
        """
        with project.ledger.read() as reader:
            latest = next((landing for _, landing in reader.latest_landings(1, 0)), None)
            under_way = [(each.base, each.commit) for each in reader.intended_landings()]
        if (self._tip, tip) in under_way:
            return
        is_as_it_was = (tip, latest) == (self._tip, self._landing)
        if not latest or is_as_it_was or (latest.base, latest.commit) == (self._tip, tip) or audit_landings(project):
            self._tip, self._landing = tip, latest


def audit_if_local(project: Project) -> None:
    """Audit the landings for a command, unless the ledger is shared.

    With a shared ledger this clone may be behind, so the audit is left to the controller.
    """
    if project.ledger.database.exists and not project.is_shared:
        audit_landings(project)


def audit_landings(project: Project) -> bool:
    """Record which landings the target has lost or regained. Return False if that must be tried again."""
    repository = project.repository
    with project.ledger.read() as reader:  # First, so that the tip is no older than any landing that is read.
        ref, first = reader.setting("target-ref"), reader.setting("first-base")
        seq, _, audited = (reader.setting("audited") or "0").partition(" ")
        landed, lost = _read_landed_tasks(reader), find_lost_tasks(reader.sql)
    if not (landed or lost) or not (tip := repository.objects.find(ref or "")) or ref != project.target_ref:
        return True
    if not (audited and repository.contains(tip, Sha(audited))):
        seq, audited = "0", first or ""
    absent = history.find_missing_from(repository, tip, [commit for commit, at in landed.values() if at > int(seq)])
    newly_reverted = _find_reverts(project, audited, tip).keys()
    suspects = [task for task, (commit, _) in landed.items() if commit in absent or {task, commit} & newly_reverted]
    if not (suspects := [*suspects, *(lost if tip != audited else ())]):
        return True
    with project.ledger.read() as reader:
        tasks = [task for task in map(reader.task, suspects) if _needs_audit(reader, task)]
    repository.objects.warm()
    reverts = _find_reverts(project, first or "", tip)
    verdicts = [_audit_task(project, task, tip, reverts) for task in tasks]
    with suppress(Refused):  # A task that comes after one of them is being landed at this moment.
        return _record_audit(project, verdicts, tip)
    return False


def _read_landed_tasks(reader: Reader) -> dict[TaskId, tuple[Sha, int]]:
    """Return each landed task's commit and event number, leaving out those that an undo took back."""
    query = "SELECT tasks.id, landed, seq FROM tasks JOIN landings ON landings.id = tasks.landed"
    undone = find_undone_tasks(reader.sql)
    return {task: (commit, seq) for task, commit, seq in reader.sql.rows(query) if task not in undone}


def _needs_audit(reader: Reader, task: Task) -> bool:
    landed = None if task.delivery.closed else task.delivery.landed
    return bool(task.lost or (landed and reader.landing(landed).target == reader.setting("target")))


def _find_reverts(project: Project, since: str, tip: Sha) -> dict[str, Sha]:
    """Map each reverted task id or commit to the newest commit since `since` in which a person reverted it."""
    repository, found = project.repository, dict[str, Sha]()
    commits = history.log(repository, "--ignore-missing", f"--max-count={_MOST_REVERTS}", tip, f"^{since}", "--")
    if not (by_hand := [commit for commit in commits if commit.parent and not (commit.tasks or commit.receipts)]):
        return {}
    repository.objects.warm()
    with project.ledger.read() as reader:
        query = "SELECT id FROM tasks WHERE landed IS NOT NULL OR state = 'parked' ORDER BY since DESC LIMIT :most"
        recent = [task for task in map(reader.task, reader.sql.column(query, most=_MOST_REVERTS)) if task.build.paths]
    shas = "".join(f"{commit.sha}\n" for commit in by_hand).encode()
    messages = repository.git.text("log", "--no-walk=unsorted", "--stdin", "-z", "--format=%B", stdin=shas)
    for commit, message in zip(by_hand, messages.split("\0"), strict=False):
        named = re.findall(r"(?m)^This reverts commit ([0-9a-f]{7,64})\b", message)
        reverted = history.log(repository, "--no-walk", "--ignore-missing", *named, "--") if named else []
        names = [name for each in reverted for name in (each.sha, *each.tasks)]
        found |= dict.fromkeys(names or _find_reverted_tasks(repository, commit, recent), commit.sha)
    return found


def _find_reverted_tasks(repository: Repository, commit: history.Commit, tasks: Iterable[Task]) -> list[str]:
    """Return the tasks that a commit wholly undoes, if it does nothing else.

    Moving or reworking a file is no revert.
    """
    assert commit.parent
    changed = {path for path in repository.changed(commit.parent, commit.sha) if not is_contract_file(path)}
    works = {task.id: work for task in tasks if (work := task.build.candidate) and changed.issuperset(work.paths)}
    if changed - {path for work in works.values() for path in work.paths}:
        return []
    return [
        id
        for id, work in works.items()
        if all(file.now == file.before for file in _read_versions(repository, commit.sha, work))
        and _has_change(repository, commit.parent, work)
    ]


def _audit_task(project: Project, task: Task, tip: Sha, reverts: Mapping[str, Sha]) -> tuple[Task, ev.Event | None]:
    """Return the task with the event that says the target lost or regained its change, or with None."""
    revert = reverts.get(task.id) or reverts.get(task.delivery.landed or task.lost or "")
    if not revert and task.question and (known := task.question.reverted_by):  # It may no longer be among the newest.
        revert = known if project.repository.contains(tip, known) else None
    is_held = _is_on_target(project, task, tip, revert)
    if task.delivery.landed and not is_held:
        return task, ev.LandingLost(
            tasks=(task.id,), question=_make_lost_question(task, project.target).but(reverted_by=revert)
        )
    return task, ev.LandingRegained(tasks=(task.id,), commit=task.lost) if task.lost and is_held else None


def _is_on_target(project: Project, task: Task, tip: Sha, revert: Sha | None) -> bool:
    """Return whether the target still has the task's change, in its landing or in a rewritten commit."""
    repository, commit, work = project.repository, task.delivery.landed or task.lost, task.build.candidate
    assert commit
    if task.delivery.vouched or (
        repository.contains(tip, commit) and not (revert and repository.contains(revert, commit))
    ):
        return True
    if not work:
        return False
    project.obtain(work.commit)
    if _has_change(repository, tip, work):
        return True
    # Later commits may have changed the same lines or moved them, so look for the one that took the landing's place.
    since = f"{revert or work.base}..{tip}"
    copies = history.log(repository, "--fixed-strings", f"--grep={task.id}", since, "--")
    if any(task.id in copy.tasks and _is_amended(repository, copy, work) for copy in copies):
        return True
    touching = history.log(repository, since, "--", *(f":(literal){path}" for path in work.paths[:_MOST_FILES]))
    return any(_has_change(repository, each.sha, work) for each in touching[:_MOST_COMMITS])


def _is_amended(repository: Repository, copy: history.Commit, work: Candidate) -> bool:
    """Return whether a commit that names the task still changes one of its files, perhaps under another name."""
    changed = repository.changed(copy.parent, copy.sha) if copy.parent else []
    own = {repository.objects.find(f"{work.commit}:{path}") for path in work.paths[:_MOST_FILES]} - {None}
    moved = (repository.objects.find(f"{copy.sha}:{path}") in own for path in changed[:_MOST_FILES])
    return not set(changed).isdisjoint(work.paths) or any(moved)


def _has_change(repository: Repository, commit: Sha, work: Candidate) -> bool:
    """Return whether the commit has more than half of the candidate's change."""
    return measure_share_held(_read_versions(repository, commit, work)) > 0.5


def _read_versions(repository: Repository, commit: Sha, work: Candidate) -> Iterator[Versions]:
    """Yield each changed file's content before the work, after it, and in `commit`."""

    def content(version: Sha, path: str) -> bytes | None:
        mode, data = repository.objects.entry(version, path)
        return data if data is not None or not mode else f"\0{repository.objects.find(f'{version}:{path}')}".encode()

    for path in work.paths[:_MOST_FILES]:
        yield Versions(*(content(each, path) for each in (work.base, work.commit, commit)))


def _record_audit(project: Project, verdicts: list[tuple[Task, ev.Event | None]], tip: Sha) -> bool:
    """Record the audit's events. Return False, and write nothing, if the target or a task has changed."""
    if project.repository.objects.find(project.target_ref) != tip:
        return False
    with write(project) as tx:
        if not tx.are_unchanged(task for task, _ in verdicts):
            return False
        for event in filter(None, (event for _, event in verdicts)):
            tx.append(event)
        tx.append(ev.TargetAudited(commit=tip))
    return True


def _make_lost_question(task: Task, target: str) -> Question:
    choices = [
        f"To land it again: harness retry {task.id}",
        f"To do without it: harness cancel {task.id}",
        f"If {target} does hold it: harness approve {task.id}",
    ]
    reason = f"it landed as {task.delivery.landed:.10}, but {target} no longer holds its change"
    next, evidence = f"harness retry {task.id}", "\n".join(choices)
    return Question(kind="lost", reason=reason, next=next, evidence=evidence, landed=task.delivery.landed)
