"""Claims for people, and for agents that the harness did not launch. Their work meets the same gate."""

import json
from dataclasses import dataclass

from harness.attempts.agent import write_materials
from harness.attempts.work import candidate_of, kept, lay_out, save
from harness.board import claims
from harness.board.learning import leave_handoff
from harness.board.operations import stop_unwanted
from harness.board.writes import write
from harness.core import events as ev
from harness.core import verdicts
from harness.core.decide import in_order
from harness.core.errors import BadInput, Broken, Refused
from harness.core.ids import ClaimId, Sha, TaskId, claim_id
from harness.core.policy import Policy
from harness.core.records import Actor, Candidate, Work
from harness.core.states import State
from harness.core.task import Task
from harness.core.text import one_line
from harness.git.worktree import Worktree
from harness.ledger.ledger import Writer
from harness.process.files import write_atomically
from harness.process.launch import Lost
from harness.project.home import require_owner
from harness.project.project import Project
from harness.workspace.context import Context
from harness.workspace.outcomes import SetupFailed
from harness.workspace.workspace import around


@dataclass(frozen=True)
class Claimed:
    task: str
    claim: str
    worktree: str
    prompt: str
    brief: str


def claim(project: Project, task_id: str | None, name: str) -> Claimed:
    require_owner("claim a task")
    holder = _person(name, project.base().policy)
    with write(project) as tx:
        task = tx.task(task_id) if task_id else _best_ready(tx)
        token = claims.grant(tx, task, holder)
        changeset = tx.changeset(task.id)
    worktree = _worktree(project, task.id, claim_id(token))
    base = project.footing().base  # Read now, so it holds the prerequisites.
    context = Context(project, base, f"claim-{claim_id(token)}")
    try:
        with around(context, worktree) as workspace:
            brief = lay_out(workspace, task, changeset, services=False)
        write_materials(context, brief, worktree.notes)
        record = {"task": task.id, "base": brief.base, "holder": holder.model_dump()}
        write_atomically(worktree.notes / "claim.json", json.dumps(record).encode())
    except BaseException as error:
        with write(project) as tx:
            if not claims.refusal(tx, tx.task(task.id), claim_id(token), None):
                tx.append(ev.ClaimReleased(tasks=(task.id,), why="it could not be made ready"))
        if isinstance(error, SetupFailed | Lost):
            raise Broken("workspace.setup", f"{error}.", "harness doctor") from None
        raise
    finally:
        context.clean_up()
    return Claimed(
        task.id, token, str(worktree.path), str(worktree.notes / "prompt.md"), str(worktree.notes / "brief.json")
    )


def submit(project: Project, task_id: str, token: str | None, revision: str | None, name: str | None) -> Candidate:
    if token is None and revision is None:
        hint = f"harness submit {task_id} --claim TOKEN, or --ref COMMIT"
        raise BadInput("submit.nothing", "name the claim or the commit to submit.", hint)
    if token is None:
        require_owner("submit without a claim")
    task, claim = _task(project, task_id), None if token is None else claim_id(token)
    work: Work | None
    if revision is not None:
        holder = task.claim.holder if task.claim and task.claim.id == claim else None
        author = holder or _person(name or project.repository.config("user.name") or "someone", project.base().policy)
        work = _existing(project, task, revision, author)
    else:
        work = _left_in(_worktree(project, task.id, claim), task)
    candidate = candidate_of(project.repository, task, work) if work else None
    with write(project) as tx:
        task = tx.task(task.id)
        if not (refused := claims.refusal(tx, task, claim, work)):
            if not candidate or not candidate.paths:
                raise Refused("submit.no-change", "that changes nothing on the target.", "make the change first")
            if not claim and (taken := claims.taken_resource(tx, task)):
                raise Refused("claim.unavailable", f"{task.id} must wait: {taken}.", "submit it once that has landed")
            tx.append(ev.CandidateSubmitted(tasks=(task.id,), candidate=candidate))
            return candidate
    raise refused


def release(project: Project, task_id: str, token: str | None, why: str | None) -> None:
    """The holder gives a claim up with its token, and the owner takes one back without. The work is kept."""
    task = _task(project, task_id)
    if token is None:
        require_owner("take a claim back")
    if token is None and not task.claim:
        raise Refused("claim.none", f"{task.id} is not claimed.", task.standing.next)
    claim = task.claim.id if token is None and task.claim else claim_id(token or "")
    work = _left_in(_worktree(project, task.id, claim), task)
    with write(project) as tx:
        if not (refused := claims.refusal(tx, tx.task(task.id), claim, work)):
            if work:
                tx.append(ev.WorkSaved(tasks=(task.id,), work=work, continues=True))
            tx.append(ev.ClaimReleased(tasks=(task.id,), why=why))
            if task.claim and task.claim.holder.kind == "external":
                leave_handoff(tx, tx.task(task.id), f"the claim of {task.claim.holder.name} ended: {why or 'released'}")
    if refused:
        raise refused
    stop_unwanted(project)


def tidy(project: Project) -> None:
    """Remove the claim worktrees of landed tasks that hold nothing but what was submitted.

    Any other stays: someone may still be working in it.
    """
    for record in (project.folder / "claims").glob("*.state/claim.json"):
        worktree = Worktree(project.repository, record.parent.with_suffix(""))
        with project.ledger.read() as reader:
            task = reader.find_task(json.loads(record.read_bytes())["task"])
        submitted = task.candidate if task and task.landed and worktree.exists else None
        if submitted and worktree.snapshot() == submitted.tree:
            worktree.remove()


def _person(name: str, policy: Policy) -> Actor:
    """Someone who goes by a configured agent's name is of that agent's family."""
    if not (name := one_line(name, 80)):
        raise BadInput("claim.no-name", "the name is empty.", "say who is working with --as NAME")
    family = verdicts.actor(name, policy).family if name in policy.agents else name
    return Actor(name=name, family=family, kind="external")


def _task(project: Project, task_id: str) -> Task:
    with project.ledger.read() as reader:
        return reader.task(task_id)


def _best_ready(tx: Writer) -> Task:
    for changeset in in_order(tuple(tx.open_changesets()), tx.now):
        for task in changeset.tasks:
            if task.state is State.READY and not claims.why_not_claimable(tx, task):
                return task
    raise Refused("claim.none-ready", "no task is ready to be claimed.", "`harness status` says what each waits for")


def _worktree(project: Project, task: TaskId, claim: ClaimId | None) -> Worktree:
    """Not from the pool: nothing can tell when its holder has really left."""
    return Worktree(project.repository, project.folder / "claims" / f"{task}-{claim}")


def _left_in(worktree: Worktree, task: Task) -> Work | None:
    if not worktree.exists or not (file := worktree.notes / "claim.json").exists():
        return None
    record = json.loads(file.read_bytes())
    return save(
        worktree.repository, worktree.snapshot(), task, Sha(record["base"]), Actor.model_validate(record["holder"])
    )


def _existing(project: Project, task: Task, revision: str, author: Actor) -> Work:
    commit = project.repository.resolve(revision)
    if not (base := project.repository.merge_base(commit, project.tip(), *_preview(project))):
        message = f'"{revision}" shares no history with {project.target}.'
        raise BadInput("submit.unrelated", message, f"rebase it onto {project.target}")
    return kept(project.repository, task, commit, base, author)


def _preview(project: Project) -> list[Sha]:
    """What was made on top of a preview, even an old one, does not offer the previewed work as its own."""
    newest = ("--sort=-committerdate", "--count=500", "--format=%(objectname)", "refs/harness/preview")
    return list(map(Sha, project.repository.git.text("for-each-ref", *newest).split()))
