"""Saves files that are only in a worktree: a live claim's, a running builder's, or those of a failed save."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness.agents.attempts.claim_worktrees import find_claim_worktree, save_claim_changes, save_claim_files
from harness.agents.attempts.work import save_attempt, save_files
from harness.model.base.errors import Broken, HarnessError
from harness.model.base.ids import OperationId, TaskId
from harness.model.records import events as ev
from harness.model.records.work import Claim, Operation, Work
from harness.model.tasks.task import Task
from harness.project.project import Project
from harness.system.errors import log_and_ignore
from harness.system.git.worktrees.pool import get_unsaved_mark, read_mark
from harness.system.git.worktrees.worktree import Worktree, list_worktrees
from harness.tasks.writes import write

NOT_HANDED_IN = "Files that had not been handed in"


@contextmanager
def explain_save_failure(worktree: Worktree) -> Iterator[None]:
    """Turn any failure to save into one that says where the files still are."""
    try:
        yield
    except (HarnessError, OSError) as error:
        where = f", and stay in {worktree.path}" if worktree.path.exists() else ""
        raise Broken("work.unsaved", f"its files could not be saved{where}: {error}") from error


def recover_files(project: Project, task_id: TaskId) -> bool:
    """Save what earlier attempts and claims on this task did not hand in. Return whether there was any."""
    with project.ledger.read() as reader:
        events = reader.events(task_id)
    found = False
    for position, event in enumerate(events):
        if isinstance(event, ev.AttemptLaunched):
            worktree = Worktree(project.repository, Path(event.launch.worktree))
            if read_mark(worktree) == event.operation:
                found |= _recover_attempt(project, worktree, event.operation, events[position:])
        elif isinstance(event, ev.ClaimGranted) and event.claim.holder.kind == "external":
            found |= _recover_claim(project, task_id, event.claim, events[position + 1 :])
    return found


def _recover_claim(project: Project, task_id: TaskId, claim: Claim, since: Sequence[ev.Event]) -> bool:
    """Save the files of a person's claim that was ended for them, as by a cancel. Return whether there were any."""
    settling = ev.ClaimReleased | ev.CandidateSubmitted | ev.WorkDiscarded
    if any(isinstance(e, settling) or (isinstance(e, ev.WorkSaved) and e.work.author == claim.holder) for e in since):
        return False
    with project.ledger.read() as reader:
        task = reader.task(task_id)
    if task.ownership.claim_id == claim.id:
        return False
    with explain_save_failure(worktree := find_claim_worktree(project, task_id, claim.id)):
        work = save_claim_changes(worktree, task)
    if work:
        is_next = sum(isinstance(e, ev.ClaimGranted) for e in since) <= 1  # No one has built on anything else.
        with write(project) as tx:
            tx.append(ev.WorkSaved(tasks=(task_id,), work=work, continues=is_next))
    return work is not None


def _recover_attempt(project: Project, worktree: Worktree, attempt_id: OperationId, since: Sequence[ev.Event]) -> bool:
    """Save an ended attempt's files, and return whether there were any.

    Files that newer work has overtaken are kept, but not built on.
    """
    with project.ledger.read() as reader:
        attempt = reader.operation(attempt_id)
        task = reader.task(attempt.tasks[0])
    if attempt.is_open:
        return False
    with explain_save_failure(worktree):
        work = save_attempt(worktree, task, attempt)[0] if worktree.exists else None
    if work:
        replacing = ev.CandidateSubmitted | ev.WorkDiscarded
        newer = (e for e in since if isinstance(e, replacing) or (isinstance(e, ev.WorkSaved) and e.continues))
        with write(project) as tx:
            tx.append(ev.WorkSaved(tasks=(task.id,), work=work, continues=next(newer, None) is None))
    get_unsaved_mark(worktree).unlink(missing_ok=True)
    return work is not None


def copy_unsaved(project: Project) -> dict[TaskId, Work]:
    """Commit the files of each claim and attempt that has not handed in its work, without disturbing it."""
    with project.ledger.read() as reader:
        marked = ((each, read_mark(each)) for each in list_worktrees(project.repository))
        found = ((each, reader.find_operation(owner)) for each, owner in marked if owner)
        attempts = [(each, attempt, reader.task(attempt.tasks[0])) for each, attempt in found if attempt]
        claimed = [task for task in reader.open_tasks() if task.ownership.is_external]
    attempts.sort(key=lambda each: each[1].started_at)
    copies = [(task, _copy_attempt(worktree, attempt, task)) for worktree, attempt, task in attempts]
    copies += [(task, _copy_claim(project, task)) for task in claimed]
    return {task.id: work for task, work in copies if work}


def _copy_attempt(worktree: Worktree, attempt: Operation, task: Task) -> Work | None:
    """Commit an attempt's files, or return None if there is nothing to keep.

    Also return None if it hands in meanwhile, since its worktree may then have gone to another task.
    """
    if not (attempt.launch and attempt.agent) or task.delivery.landed:
        return None
    copy = partial(save_files, worktree, task, attempt.launch.base, attempt.agent, NOT_HANDED_IN)
    work = _copy_with_retries(worktree, lambda: copy() if read_mark(worktree) == attempt.id else None)
    if work and read_mark(worktree) != attempt.id:
        worktree.repository.drop_refs(work.refs)
        return None
    return work


def _copy_claim(project: Project, task: Task) -> Work | None:
    worktree = find_claim_worktree(project, task.id, task.ownership.claim_id)
    return _copy_with_retries(worktree, lambda: save_claim_files(worktree, task, NOT_HANDED_IN))


def _copy_with_retries(worktree: Worktree, copy: Callable[[], Work | None]) -> Work | None:
    """Call `copy`, and retry a failure, since git gives up on a file that changes as it is read."""
    for _ in range(3):
        with log_and_ignore("a try at saving the work", Broken, OSError):
            return copy()
    with explain_save_failure(worktree):
        return copy()
