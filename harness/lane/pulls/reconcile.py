"""Brings one pull request and the ledger into line. It looks first, so it is safe after a crash or a lost reply."""

import time
from dataclasses import replace

from harness.lane.pulls import adopting, completion, next_step, publishing, pushes
from harness.lane.pulls.visit import Visit
from harness.model.base.causes import PullProblem
from harness.model.gate import pull_rules
from harness.model.gate.pull_rules import Waiting
from harness.model.records.events import QuestionLapsed
from harness.model.records.pull import SeenPull
from harness.model.tasks.states import FINISHED, State
from harness.system.forge.client import Rejected
from harness.system.git import remote
from harness.tasks.writes import write

_TRIES = 4
_CLOSED = "was closed without being merged"


def reconcile(visit: Visit) -> float | None:
    """Take a pull request's next step. Return the seconds until its next look, or None if there is no hurry.

    There is no hurry if it waits for a person, or for nothing.
    """
    try:
        waiting = _take_next_step(visit)
    except Rejected as rejected:
        return _count_failure(visit, rejected.message.removesuffix("."))
    visit.note("is reached again", failures=0)
    return visit.rules.poll if waiting and waiting.on_machines else None


def _take_next_step(visit: Visit) -> Waiting | None:
    """Compare the forge with the ledger, act on the difference, and return what the pull request waits for."""
    seen = _fetch_pull(visit)
    if seen and seen.state != "merged" and (commit := completion.find_hand_merge(visit)):
        if seen.state == "open":
            visit.forge.close_pull(seen.number)
        seen = replace(seen, state="merged", merge_commit=commit, target=visit.pull.target)
    if seen and seen.state == "merged" and seen.target == visit.pull.target:
        completion.complete_pull(visit, seen)
    elif _is_unwanted(visit):
        _withdraw(visit, seen)
    elif seen and (seen.state != "open" or seen.target != visit.pull.target):
        _park_closed(visit, _CLOSED if seen.target == visit.pull.target else f"now goes to {seen.target}")
    elif visit.pull.state == "closed" and seen:
        _resume_reopened(visit)
    elif isinstance(delivered := _sync_branch(visit, seen), Waiting):
        return next_step.record_wait(visit, delivered)
    elif delivered:
        publishing.publish(visit, delivered)
        waiting = next_step.advance_pull(visit, delivered)
        publishing.publish(visit, delivered)
        return next_step.request_merge(visit, delivered) if waiting is next_step.READY else waiting
    return None


def _fetch_pull(visit: Visit) -> SeenPull | None:
    """Return the pull request as the forge shows it, or None if it has not been opened."""
    pull = visit.pull
    if pull.number:
        return visit.forge.pull(pull.number)
    if not pull.pushed:
        return None
    found = visit.forge.pulls_from(pull.branch, min(head.at for head in pull.heads))
    ours = (p for p in found if p.state == "open" or (p.number not in pull.earlier and pull.find_head(p.head)))
    return _record_opened(visit, seen) if (seen := next(ours, None)) else None


def _record_opened(visit: Visit, seen: SeenPull) -> SeenPull:
    visit.note(f"is open: {seen.url}", is_news=True, number=seen.number, url=seen.url)
    return seen


def _sync_branch(visit: Visit, seen: SeenPull | None) -> SeenPull | Waiting | None:
    """Take in any unexpected push, or else push the recorded head and open the pull request if necessary.

    The push's lease is on the commit that was just seen, so nothing that a person pushes is ever overwritten.
    """
    pull, tip = visit.pull, visit.poll.tips.get(f"refs/heads/{visit.pull.branch}")
    if tip and not pull.expects(tip):
        theirs = pushes.fetch_branch(visit)
        if not (receipt := adopting.find_own_receipt(visit, theirs)):
            pushes.take_push(visit, theirs)
            return seen
        adopting.adopt_head(visit, theirs, receipt)
        if (seen := seen or _fetch_pull(visit)) and seen.state == "open":
            adopting.skip_answered_requests(visit)
            return seen
        return Waiting("is being looked for", on_machines=True)
    if visit.is_on_offer():
        if seen and not tip and pull.pushed == pull.head.commit:
            raise Rejected(f"its branch {pull.branch} has gone.")
        repository, head = visit.context.repository, pull.head.commit
        if tip != head and (
            why := remote.push(repository, pull.remote, pull.branch, tip, head, visit.project.leadership_check)
        ):
            if queued := pull_rules.find_push_wait(pull, why, visit.rules, time.time()):
                return queued
            raise Rejected(f"{pull.branch} could not be pushed: {why}.")
        visit.note(f"has the head {head[:10]}", is_news=bool(seen), pushed=head, tip=head)
        if not seen:
            title, body = publishing.render_description(visit)
            seen = _record_opened(visit, visit.forge.open_pull(pull.branch, pull.target, title, body))
    return seen


def _is_unwanted(visit: Visit) -> bool:
    changeset = visit.changeset()
    return set(changeset.ids) != set(visit.pull.tasks) or any(task.state in FINISHED for task in changeset.tasks)


def _withdraw(visit: Visit, seen: SeenPull | None) -> None:
    if seen and seen.state == "open":
        publishing.publish(visit, seen, "**Withdrawn.** Its task was cancelled, or lands in another way.")
        visit.forge.close_pull(seen.number)
    with write(visit.project) as tx:
        if tx.pull(visit.pull.branch).head == visit.pull.head:  # Or it has been retried and offered meanwhile.
            visit.record(tx, "is withdrawn", is_news=True, state="done")


def _park_closed(visit: Visit, why: str) -> None:
    if visit.pull.state == "open":
        with write(visit.project) as tx:
            visit.record(tx, why, state="closed", approved=False, waits=why)
            visit.park(tx, visit.pull.tasks, f"{why}; reopen it, or retry to open another")


def _resume_reopened(visit: Visit) -> None:
    """Let the tasks go on that were parked for a problem with this pull request, now that it is open again."""
    with write(visit.project) as tx:
        cause = PullProblem(pull=visit.pull.number)
        if tasks := tuple(t.id for t in map(tx.task, visit.pull.tasks) if t.question and t.question.cause == cause):
            tx.append(QuestionLapsed(tasks=tasks, why=f"{visit.pull.name} is open again"))
        visit.record(tx, "is open again", is_news=True, state="open", waits="is open again")


def _count_failure(visit: Visit, why: str) -> float | None:
    """Count a request that the forge rejected, and return the seconds until the next try, or None to give up.

    A forge may answer 404 for a branch that it has only just been sent. After a few tries, only this pull request
    stops.
    """
    with write(visit.project) as tx:
        tasks = [task for task in map(tx.task, visit.pull.tasks) if task.state not in (*FINISHED, State.PARKED)]
        if (failures := visit.pull.failures + 1) <= _TRIES:
            visit.record(tx, f"could not be updated: {why}", failures=failures)
            return float(min(2 ** (failures - 1), visit.rules.poll))
        if tasks:
            visit.park(tx, [task.id for task in tasks], f"could not be updated: {why}")
            visit.record(tx, "is left for the owner", due=True)
        elif visit.pull.state == "merged" or any(tx.task(task).state in FINISHED for task in visit.pull.tasks):
            completion.alert_owner(tx, visit, f"could not be tidied up: {why}")
            visit.record(tx, "is left as it is", state="done")
    return None
