"""Takes work from someone whom harness did not launch. It must pass the same gate as any other."""

from collections.abc import Sequence
from itertools import chain

from harness.agents.attempts.claim_worktrees import find_claim_worktree, save_claim_files, task_of_claim
from harness.agents.attempts.work import keep_rejection, keep_work, make_candidate
from harness.model.base.errors import BadInput, Refused
from harness.model.base.ids import ClaimId, Sha, hash_claim_token
from harness.model.base.text import one_line, truncate
from harness.model.config.families import find_family
from harness.model.config.policy import Policy
from harness.model.gate import verdicts
from harness.model.gate.removals import parse_removals
from harness.model.records import events as ev
from harness.model.records.work import Actor, Candidate, Work
from harness.model.tasks.commit_messages import (
    clean_builders_message,
    clean_persons_message,
    explain_bad_subject,
    split_trailers,
)
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git import history
from harness.system.git.merge import open_merger
from harness.system.git.worktrees.set_aside import take_revision
from harness.system.git.worktrees.worktree import Worktree
from harness.tasks import claims
from harness.tasks.offered_commits import list_own_commits
from harness.tasks.writes import write


def submit(
    project: Project,
    task_id: str,
    token: str | None,
    revision: str | None,
    name: str | None,
    message: str | None = None,
    removes: Sequence[str] = (),
) -> Candidate:
    """Submit a claim's worktree with a commit message, or else existing commits, as the task's candidate."""
    with project.ledger.read() as reader:
        task = reader.task(task_id)
    claim = (
        _find_claim_here(project, task, is_live_only=revision is not None) if token is None else hash_claim_token(token)
    )
    if claim is None and revision is None:
        hint = f"harness submit {task_id} --claim TOKEN, or --ref COMMIT"
        raise BadInput("submit.nothing", "name the claim or the commit to submit.", hint)
    if message and revision is not None:
        raise BadInput("submit.two-messages", "commits keep their own messages.", "leave out --message, or --ref")
    if not all(removals := list(map(parse_removals, removes))):
        raise BadInput("submit.removal", "a removed test needs its name and a reason.", '--removes "NAME: REASON"')
    if token is None:
        require_owner("submit without a claim")
    work: Work | None
    if revision is not None:
        holder = task.ownership.claim.holder if task.ownership.claim and task.ownership.claim.id == claim else None
        author = holder or make_external_actor(
            name or project.repository.config("user.name") or "someone", project.base().policy
        )
        work = _keep_commit(project, task, _resolve_revision(project, task, claim, revision), revision, author)
    else:
        worktree = find_claim_worktree(project, task.id, claim)
        work = save_claim_files(worktree, task) if worktree.exists else _restored_work(task)
    candidate = make_candidate(project.repository, task, work) if work else None
    if candidate and candidate.paths:
        candidate = _add_messages(project, task, candidate, message, has_commits=revision is not None)
        declared = {each.name: each for each in (*candidate.removals, *chain(*removals))}
        candidate = keep_rejection(candidate.but(removals=tuple(declared.values())), task)
    with write(project) as tx:
        task = tx.task(task.id)
        if not (refused := claims.check_claim(tx, task, claim, work)):
            if not candidate or not candidate.paths:
                said = ["that changes nothing on the target.", *(each.text for each in (work.caveats if work else ()))]
                raise Refused("submit.no-change", " ".join(said), "make the change first")
            if not claim and (taken := claims.find_resource_conflict(tx, task)):
                raise Refused("claim.unavailable", f"{task.id} must wait: {taken}.", "submit it once that has landed")
            tx.append(ev.CandidateSubmitted(tasks=(task.id,), candidate=candidate))
            return candidate
    raise refused


def _find_claim_here(project: Project, task: Task, *, is_live_only: bool) -> ClaimId | None:
    """Return the claim on this task in whose worktree the command was typed, or None."""
    here = project.repository.current_worktree
    if not here or task_of_claim(Worktree(project.repository, here)) != task.id:
        return None
    claim = ClaimId(here.name.removeprefix(f"{task.id}-"))
    return None if is_live_only and claim != task.ownership.claim_id else claim


def _add_messages(
    project: Project, task: Task, candidate: Candidate, message: str | None, *, has_commits: bool
) -> Candidate:
    """Return a candidate with what its commits are to say, for its reviewer. Raise if the policy refuses a subject."""
    repository = project.repository
    if has_commits:
        commits = list_own_commits(repository, task, candidate)
        texts = [clean_persons_message(each.message) for each in commits]
        joined = texts[0] if len(texts) == 1 else "\n\n".join(split_trailers(text)[0] for text in texts)
        candidate = candidate.but(has_commits=True, message=truncate(joined, 20_000) or None)
    else:
        candidate = candidate.but(message=clean_builders_message(message or "", task.spec) or candidate.message)
        texts = [candidate.message or task.spec.title]
    for text in () if task.spec.message else texts:
        if why := explain_bad_subject(text, project.base().policy.subject):
            raise BadInput("submit.subject", f"{why}.", "reword that commit" if has_commits else "give --message")
    return candidate


def make_external_actor(name: str, policy: Policy) -> Actor:
    """Return the actor for a name. A configured or well-known agent's name gives it that agent's family."""
    if not (name := one_line(name, 80)):
        raise BadInput("claim.no-name", "the name is empty.", "say who is working with --as NAME")
    family = verdicts.make_actor(name, policy).family if name in policy.agents else find_family(name) or name
    return Actor(name=name, family=family, kind="external")


def _restored_work(task: Task) -> Work | None:
    """Return the holder's files as a backup had them, for a claim whose worktree is on another machine."""
    work, claim = task.build.work, task.ownership.claim
    is_holders = work and claim and work.author == claim.holder
    return work if is_holders and task.build.candidate_commit != task.build.work_commit else None


def _resolve_revision(project: Project, task: Task, claim: ClaimId | None, revision: str) -> Sha:
    """Find the commit that is meant, and fetch it if it was made in a claim's worktree, whose git is its own.

    Typed there, a revision means what it does there. Typed elsewhere, so does a branch that this claim has moved.
    """
    repository = project.repository
    if repository.current_worktree and (
        commit := take_revision(Worktree(repository, repository.current_worktree), revision)
    ):
        return commit
    worktree = find_claim_worktree(project, task.id, claim or task.ownership.claim_id or task.ownership.last_claim)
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


def _keep_commit(project: Project, task: Task, commit: Sha, revision: str, author: Actor) -> Work:
    if not (base := project.repository.merge_base(commit, project.tip(), *_list_previews(project))):
        message = f'"{revision}" shares no history with {project.target}.'
        raise BadInput("submit.unrelated", message, f"rebase it onto {project.target}")
    return keep_work(project.repository, task, *_leave_out_stack(project, task, commit, base), author)


def _list_previews(project: Project) -> list[Sha]:
    """List the recent preview commits, so that work made on top of one does not offer that work as its own."""
    newest = ("--sort=-committerdate", "--count=500", "--format=%(objectname)", "refs/harness/preview")
    return list(map(Sha, project.repository.git.text("for-each-ref", *newest).split()))


def _leave_out_stack(project: Project, task: Task, commit: Sha, base: Sha) -> tuple[Sha, Sha]:
    """Return a commit and its base such that the work of tasks beneath, in that history, is on the base's side.

    A person may have rebased those commits along with their own, or merged the target into them.
    """
    repository, fork = project.repository, base
    commits = history.log(repository, "--no-merges", f"{base}..{commit}") if task.stack.built_on else ()
    with open_merger(repository, project.worktrees, fork) as merge:
        for each in (each for each in commits if task.was_built_on(each.tasks)):
            assert each.parent
            merged = merge.apply(repository.objects.tree(base), each.sha, each.parent)
            if merged.conflicts:
                message = f"{each.sha[:10]} is the work of {each.tasks[0]}, and cannot be told apart from yours."
                raise BadInput("submit.stacked", message, f"rebase your own commits alone onto {project.target}")
            base = each.sha if each.parent == base else repository.recommit(each.sha, merged.tree, base)
    if base != fork and not repository.contains(commit, base):
        commit = repository.commit(repository.objects.tree(commit), [base, commit], one_line(task.spec.title))
    return commit, base
