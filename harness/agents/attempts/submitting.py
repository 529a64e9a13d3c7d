"""Takes work from someone whom the harness did not launch. It meets the same gate."""

import json

from harness.agents.attempts.work import candidate_of, kept, save_files
from harness.model.base.errors import BadInput, Refused
from harness.model.base.ids import ClaimId, Sha, TaskId, claim_id
from harness.model.base.text import one_line
from harness.model.config.families import find_family
from harness.model.config.policy import Policy
from harness.model.gate import verdicts
from harness.model.records import events as ev
from harness.model.records.work import Actor, Candidate, Work
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git.worktrees.set_aside import take_revision
from harness.system.git.worktrees.worktree import Worktree, registered_worktrees
from harness.tasks import claims
from harness.tasks.writes import write


def submit(project: Project, task_id: str, token: str | None, revision: str | None, name: str | None) -> Candidate:
    if token is None and revision is None:
        hint = f"harness submit {task_id} --claim TOKEN, or --ref COMMIT"
        raise BadInput("submit.nothing", "name the claim or the commit to submit.", hint)
    if token is None:
        require_owner("submit without a claim")
    with project.ledger.read() as reader:
        task = reader.task(task_id)
    claim = None if token is None else claim_id(token)
    work: Work | None
    if revision is not None:
        holder = task.claim.holder if task.claim and task.claim.id == claim else None
        author = holder or person(name or project.repository.config("user.name") or "someone", project.base().policy)
        work = _existing(project, task, _resolve(project, task, claim, revision), revision, author)
    else:
        worktree = claims_worktree(project, task.id, claim)
        work = left_in(worktree, task) if worktree.exists else _restored_work(task)
    candidate = candidate_of(project.repository, task, work) if work else None
    with write(project) as tx:
        task = tx.task(task.id)
        if not (refused := claims.refusal(tx, task, claim, work)):
            if not candidate or not candidate.paths:
                said = ["that changes nothing on the target.", *(each.text for each in (work.caveats if work else ()))]
                raise Refused("submit.no-change", " ".join(said), "make the change first")
            if not claim and (taken := claims.taken_resource(tx, task)):
                raise Refused("claim.unavailable", f"{task.id} must wait: {taken}.", "submit it once that has landed")
            tx.append(ev.CandidateSubmitted(tasks=(task.id,), candidate=candidate))
            return candidate
    raise refused


def person(name: str, policy: Policy) -> Actor:
    """Someone who goes by a configured agent's name, or a well-known one's, is of that agent's family."""
    if not (name := one_line(name, 80)):
        raise BadInput("claim.no-name", "the name is empty.", "say who is working with --as NAME")
    family = verdicts.actor(name, policy).family if name in policy.agents else find_family(name) or name
    return Actor(name=name, family=family, kind="external")


def claims_worktree(project: Project, task: TaskId, claim: ClaimId | None) -> Worktree:
    """Not from the pool: nothing can tell when its holder has really left.

    It stays where it was made, though the repository's folder may have been moved since.
    """
    here = Worktree(project.repository, project.folder / "claims" / f"{task}-{claim}")
    elsewhere = () if here.exists else registered_worktrees(project.repository)
    return next((worktree for worktree in elsewhere if worktree.path.name == here.path.name), here)


def left_in(worktree: Worktree, task: Task, title: str | None = None) -> Work | None:
    if not worktree.exists or not (file := worktree.notes / "claim.json").exists():
        return None
    record = json.loads(file.read_bytes())
    return save_files(worktree, task, Sha(record["base"]), Actor.model_validate(record["holder"]), title)


def task_of_claim(worktree: Worktree) -> str | None:
    """Return the task that it was made for, if it is a claim's."""
    file = worktree.notes / "claim.json"
    return str(json.loads(file.read_bytes())["task"]) if file.exists() else None


def _restored_work(task: Task) -> Work | None:
    """For a claim whose worktree is on another machine: its holder's files, as a backup had them."""
    is_new = task.work and not (task.candidate and task.candidate.commit == task.work.commit)
    return task.work if is_new and task.work and task.claim and task.work.author == task.claim.holder else None


def _resolve(project: Project, task: Task, claim: ClaimId | None, revision: str) -> Sha:
    """Find the commit that is meant, and fetch it if it was made in a claim's worktree, whose git is its own.

    Typed there, a revision means what it does there. Typed elsewhere, so does a branch that this claim has moved.
    """
    repository = project.repository
    if repository.typed_in and (commit := take_revision(Worktree(repository, repository.typed_in), revision)):
        return commit
    worktree = claims_worktree(project, task.id, claim or (task.claim.id if task.claim else task.last_claim))
    moved = take_revision(worktree, f"refs/heads/{revision}", only_new=True)
    if claim and moved:
        return moved
    try:
        owners = repository.resolve(revision)
    except BadInput:
        if commit := take_revision(worktree, revision):
            return commit
        raise
    if moved and not repository.contains(owners, moved):
        message = f'"{revision}" is {owners[:10]} here, and {moved[:10]} in the worktree of the last claim.'
        raise BadInput("submit.ambiguous", message, "give --ref the commit that you mean")
    return owners


def _existing(project: Project, task: Task, commit: Sha, revision: str, author: Actor) -> Work:
    if not (base := project.repository.merge_base(commit, project.tip(), *_preview(project))):
        message = f'"{revision}" shares no history with {project.target}.'
        raise BadInput("submit.unrelated", message, f"rebase it onto {project.target}")
    return kept(project.repository, task, commit, base, author)


def _preview(project: Project) -> list[Sha]:
    """What was made on top of a preview, even an old one, does not offer the previewed work as its own."""
    newest = ("--sort=-committerdate", "--count=500", "--format=%(objectname)", "refs/harness/preview")
    return list(map(Sha, project.repository.git.text("for-each-ref", *newest).split()))
