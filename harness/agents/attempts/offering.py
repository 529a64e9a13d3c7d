"""Works out the candidate that a finished build offers, with what its builder says of it."""

from harness.agents.adapters.account import Account
from harness.agents.attempts.work import keep_rejection, keep_work, make_candidate, was_asked_for_message
from harness.model.base.text import one_line
from harness.model.config.policy import Policy
from harness.model.records.work import Candidate, Finding, Operation, Work
from harness.model.tasks.commit_messages import clean_builders_message, explain_bad_subject
from harness.model.tasks.task import Task
from harness.system.git.repository import Repository


def find_offer(
    repository: Repository, attempt: Operation, task: Task, work: Work | None, account: Account, *, untouched: bool
) -> Candidate | None:
    """Return the candidate that an attempt offers, or None if it has none.

    A round that changed nothing offers the earlier work as it was, so the findings against it still stand. It cannot
    settle a conflict, though: that would let git's default pick a side.
    """
    assert attempt.launch and attempt.agent
    launch, last = attempt.launch, task.build.candidate
    if untouched and launch.conflicts:
        return None
    tree = repository.objects.tree(work.commit if work else launch.commit if untouched else launch.base)
    if account.is_done_already and tree == repository.objects.tree(launch.base):
        nothing = repository.commit(tree, [launch.base], one_line(task.spec.title))
        work = keep_work(repository, task, nothing, launch.base, attempt.agent)
        candidate = make_candidate(repository, task, work).but(is_done_already=True, message=None)
    elif not (work := work or (task.build.work if untouched else None)):
        return None
    elif last and last.commit == work.commit:
        candidate = last.but(round=task.history.round, caveats=work.caveats, with_ignored=work.with_ignored)
        return _add_account(candidate, task, account)
    elif not (candidate := make_candidate(repository, task, work)).paths:
        return None
    candidate = candidate.but(attempt=attempt.id, package=launch.package, containment=launch.containment)
    return _add_account(candidate, task, account)


def _add_account(candidate: Candidate, task: Task, account: Account) -> Candidate:
    """Add a builder's words to its candidate.

    A new message is reviewed again. So with the same files it is taken only if a finding asked for it.
    """
    last = task.build.candidate
    is_same = last and (last.base, last.tree) == (candidate.base, candidate.tree)
    is_wanted = (was_asked_for_message(task) or not is_same) and not (task.spec.message or candidate.is_done_already)
    if account.commit_message and is_wanted:
        candidate = candidate.but(
            message=clean_builders_message(account.commit_message, task.spec) or candidate.message
        )
    removals = {each.name: each for each in candidate.removals}
    removals |= {each.name: each for each in account.removals if not (is_same and each.name in removals)}
    candidate = candidate.but(summary=account.summary, not_done=account.not_done, removals=tuple(removals.values()))
    return keep_rejection(candidate, task)


def find_bad_subject(candidate: Candidate, task: Task, policy: Policy) -> Finding | None:
    """Return a finding if the policy's pattern refuses the subject that a candidate would land with."""
    if task.spec.message or candidate.is_done_already:
        return None
    why = explain_bad_subject(candidate.message or task.spec.title, policy.subject)
    return Finding(source="attempt", text=f"Write a commit message, and change no file for it: {why}") if why else None
