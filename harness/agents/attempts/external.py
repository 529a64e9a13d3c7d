"""Grants and releases claims for people, and for agents that harness did not launch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.agents.attempts.agent import write_materials
from harness.agents.attempts.claim_worktrees import (
    find_claim_worktree,
    record_claim,
    save_claim_changes,
)
from harness.agents.attempts.start import prepare_build
from harness.agents.attempts.submitting import make_external_actor
from harness.agents.attempts.unsaved import recover_files
from harness.ledger.ledger import Writer
from harness.model.base.errors import Broken, Refused
from harness.model.base.ids import TaskId, hash_claim_token
from harness.model.records import events as ev
from harness.model.records.work import Actor
from harness.model.scheduling.priority import sort_by_priority
from harness.model.tasks.states import State
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.containment import choose_for_set_up
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, open_workspace
from harness.system.process.launch import Lost
from harness.tasks import claims
from harness.tasks.learning import leave_handoff
from harness.tasks.operations import stop_unwanted
from harness.tasks.rewrites import audit_if_local
from harness.tasks.stacking import read_stack
from harness.tasks.writes import write


@dataclass(frozen=True)
class Claimed:
    task: str
    claim: str
    worktree: str
    prompt: str
    brief: str


def claim_task(project: Project, task_id: str | None, name: str) -> Claimed:
    """Claim a task, or else the best ready one, and prepare a worktree and a brief for its holder."""
    require_owner("claim a task")
    holder = make_external_actor(name, project.base().policy)
    audit_if_local(project)
    with write(project) as tx:
        task = tx.task(task_id) if task_id else _pick_ready_task(tx)
        token = claims.grant(tx, task, holder)
    with release_on_failure(project, task.id, token):
        return prepare_claim(project, task.id, token, holder)


@contextmanager
def release_on_failure(project: Project, task_id: TaskId, token: str) -> Iterator[None]:
    """End a new claim if the block fails, since its holder will never get the token."""
    try:
        yield
    except BaseException as error:
        with write(project) as tx:
            if not claims.check_claim(tx, tx.task(task_id), hash_claim_token(token), None):
                tx.append(ev.ClaimReleased(tasks=(task_id,), why="it could not be made ready"))
        if isinstance(error, SetupFailed | Lost):
            raise Broken("workspace.setup", f"{error}.", "harness doctor") from None
        raise


def prepare_claim(project: Project, task_id: TaskId, token: str, holder: Actor) -> Claimed:
    """Make a claim's worktree with the task's work so far, and write its brief."""
    worktree = find_claim_worktree(project, task_id, hash_claim_token(token))
    project.refresh_target()
    base = project.build_base().base  # Read now, so it holds the prerequisites.
    context = Context(project, base, f"claim-{hash_claim_token(token)}")
    try:
        recover_files(project, task_id)
        with project.ledger.read() as reader:
            task, changeset = reader.task(task_id), reader.changeset(task_id)
            stack = read_stack(reader, changeset)
        with open_workspace(context, worktree, choose_for_set_up(base.policy)) as workspace:
            brief = prepare_build(workspace, task, changeset, stack, services=False)
        write_materials(context, brief, worktree.state)
        record_claim(worktree, task.id, brief.base, holder)
    finally:
        context.clean_up()
    return Claimed(
        task.id, token, str(worktree.path), str(worktree.state / "prompt.md"), str(worktree.state / "brief.json")
    )


def release_claim(project: Project, task_id: str, token: str | None, why: str | None) -> bool:
    """End a claim and keep its work. The holder gives its token; the owner needs none.

    Return False if its worktree is not on this machine, so that nothing could be kept.
    """
    with project.ledger.read() as reader:
        task = reader.task(task_id)
    if token is None:
        require_owner("take a claim back")
    if token is None and not task.ownership.claim:
        raise Refused("claim.none", f"{task.id} is not claimed.", task.status.next)
    claim = task.ownership.claim.id if token is None and task.ownership.claim else hash_claim_token(token or "")
    worktree = find_claim_worktree(project, task.id, claim)
    work = save_claim_changes(worktree, task)
    with write(project) as tx:
        if not (refused := claims.check_claim(tx, tx.task(task.id), claim, work)):
            if work:
                tx.append(ev.WorkSaved(tasks=(task.id,), work=work, continues=True))
            tx.append(ev.ClaimReleased(tasks=(task.id,), why=why))
            if (ended := task.ownership.claim) and ended.holder.kind == "external":
                leave_handoff(tx, tx.task(task.id), f"the claim of {ended.holder.name} ended: {why or 'released'}")
    if refused:
        raise refused
    stop_unwanted(project)
    return worktree.exists or not task.ownership.is_external


def _pick_ready_task(tx: Writer) -> Task:
    for changeset in sort_by_priority(tx.open_changesets(), tx.now):
        for task in changeset.tasks:
            if task.state is State.READY and not claims.why_not_claimable(tx, task):
                return task
    raise Refused("claim.none-ready", "no task is ready to be claimed.", "`harness status` says what each waits for")
