"""Chooses and takes an open pull request's next step: back to its builder, tested again, wait, or merge."""

import time
from collections.abc import Sequence

from harness.lane.pulls.feedback import pass_on_failures, pass_on_requests
from harness.lane.pulls.visit import Visit
from harness.model.base.text import listing
from harness.model.gate import pull_rules
from harness.model.gate.pull_rules import Waiting
from harness.model.records import events as ev
from harness.model.records.pull import SeenPull, SeenReview
from harness.model.tasks.states import State
from harness.system.forge.client import Rejected
from harness.system.git import remote
from harness.tasks.writes import write

READY = Waiting("is being merged", on_machines=True)


def advance_pull(visit: Visit, seen: SeenPull) -> Waiting | None:
    """Act on a pull request's reviews, checks and base, and return what it now waits for, or READY to merge.

    Return None if it is not on offer, or has just been sent back or is to be tested again.
    """
    if not visit.is_on_offer() or visit.pull.pushed != visit.pull.head.commit:
        return None
    reviews = _read_verdicts(visit)
    said = pull_rules.collect_opinions(visit.pull, [each for each in reviews if _is_from_writer(visit, each)])
    if said.requests:
        pass_on_requests(visit, said.requests)
        return None
    checks, protection = visit.forge.checks(visit.pull.head.commit), visit.poll.protection()
    if visit.pull.refused_at not in (None, pull_rules.digest_merge_conditions(visit.pull, seen, reviews)):
        visit.note("may be merged again", merges=0, refused_at=None, blocked=None)
    is_given_up = visit.pull.merges >= pull_rules.MOST_MERGES
    blocked = Waiting(visit.pull.blocked) if visit.pull.blocked and is_given_up else None
    people = pull_rules.find_review_wait(said, visit.rules, protection) or blocked
    visit.note("is not approved" if people else "is approved", approved=not people)
    failed = pull_rules.find_failed_checks(checks, visit.rules)
    on_base = pull_rules.find_failed_checks(visit.forge.checks(visit.pull.head.base), visit.rules) if failed else {}
    own = {name: check for name, check in failed.items() if name not in on_base}
    if own and visit.pull.blamed != visit.pull.head.commit:
        pass_on_failures(visit, own)
        return None
    is_behind = visit.pull.head.base != visit.context.base.commit
    if is_behind and (why := _find_refresh_reason(visit, was_on_a_broken_base=bool(failed and not own))):
        _refresh(visit, why)
        return None
    if failed:
        why = "and its builder found nothing to fix" if own else f"as {visit.pull.target} itself does"
        waiting = Waiting(f"fails {listing(failed)}, {why}", needs_owner=True, stuck=True)
    elif is_behind and not protection.has_queue:
        waiting = people or Waiting("waits its turn to be tested on the latest base")
    else:
        waiting = (
            people or pull_rules.find_merge_wait(visit.pull, checks, visit.rules, protection, time.time()) or READY
        )
    return waiting if waiting is READY else record_wait(visit, waiting)


def request_merge(visit: Visit, seen: SeenPull) -> Waiting | None:
    """Ask the forge to merge, and return what the pull request now waits for, or None if it is not on offer.

    The request pins the head. The forge's own rule that a branch be up to date, which was required earlier, pins the
    base.
    """
    pull = visit.pull
    if pull.merges >= pull_rules.MOST_MERGES:
        return record_wait(visit, Waiting(pull.waits, needs_owner=True, stuck=True))
    visit.poll.is_over = True  # Whatever comes of this, the base that the others would be judged on may be gone.
    target = f"refs/heads/{pull.target}"
    if remote.list_tips(visit.context.repository, pull.remote, [target]).get(target) != pull.head.base:
        return READY
    with write(visit.project) as tx:
        if not visit.find_offered(tx):
            return None
        visit.record(tx, READY.text, merges=pull.merges + 1, waits=READY.text, needs_owner=False)
    git = visit.context.repository.git
    message = git.text("show", "--no-patch", "--format=%B", pull.head.commit) if visit.rules.merge == "squash" else None
    reviews = _read_verdicts(visit)  # Before the request, so that one which arrives meanwhile counts as a change.
    try:
        visit.forge.merge(seen.number, pull.head.commit, visit.rules.merge, message)
    except Rejected as rejected:
        return _record_refusal(visit, seen, rejected, reviews)
    return READY


def _record_refusal(visit: Visit, seen: SeenPull, rejected: Rejected, reviews: Sequence[SeenReview]) -> Waiting:
    """Wait for a person if the forge wants one. Otherwise ask again soon: it may not have decided yet."""
    said, conditions = rejected.message.removesuffix("."), pull_rules.digest_merge_conditions(visit.pull, seen, reviews)
    if rejected.status == 405 and pull_rules.needs_person(rejected.reason, seen):
        text = f"waits for a person to meet the forge's rules: {rejected.reason}"
        visit.note("is blocked", merges=pull_rules.MOST_MERGES, refused_at=conditions, blocked=text, approved=False)
        return record_wait(visit, Waiting(text))
    is_last = visit.pull.merges >= pull_rules.MOST_MERGES
    visit.note("was not merged", refused_at=conditions if is_last else None, blocked=None)
    return record_wait(visit, Waiting(f"could not be merged: {said}", on_machines=True))


def record_wait(visit: Visit, waiting: Waiting) -> Waiting:
    visit.note(waiting.text, is_news=True, waits=waiting.text, needs_owner=waiting.needs_owner, stuck=waiting.stuck)
    return waiting


def _read_verdicts(visit: Visit) -> list[SeenReview]:
    return [each for each in visit.forge.reviews(visit.number) if each.state != "other"]


def _is_from_writer(visit: Visit, review: SeenReview) -> bool:
    """Return whether a review counts, which it does if its author can write to the repository."""
    known = visit.poll.can_write(review.user)
    return review.counts if known is None else known


def _find_refresh_reason(visit: Visit, *, was_on_a_broken_base: bool) -> str | None:
    """Return why a pull request that is behind the base should be tested again now, or None if it can wait."""
    context, head = visit.context, visit.pull.head
    with visit.project.ledger.read() as reader:
        in_line = (p for p in reader.live_pulls() if p.approved and (not p.stuck or p.branch == visit.pull.branch))
        first = next((p for p in in_line if p.state == "open" and reader.task(p.tasks[0]).state is State.QUEUED), None)
    # A merge queue puts it on the latest base by itself, and takes no push to a branch that it holds.
    if first and first.branch == visit.pull.branch and not visit.poll.protection().has_queue:
        return "is next to merge"
    if was_on_a_broken_base and not pull_rules.find_failed_checks(visit.forge.checks(context.base.commit), visit.rules):
        return "stands on a base that has since been fixed"
    if (pair := (context.base.commit, head.commit)) not in visit.poll.conflicts:
        visit.poll.conflicts[pair] = bool(visit.merge_head(head, context.base.commit).conflicts)
    return "conflicts with the base" if visit.poll.conflicts[pair] else None


def _refresh(visit: Visit, why: str) -> None:
    """Send the pull request back to the lane for a new base, or park it if it has run out of retests.

    A base that another task's landing moved counts against nothing.
    """
    with write(visit.project) as tx:
        if not (changeset := visit.find_offered(tx)):
            return
        visit.record(tx, f"{why}, so it is tested again", is_news=True, due=True)
        if tx.is_landing(visit.context.base.commit):
            return
        if (retests := changeset.tasks[0].counters.retests) < visit.context.policy.limits.retests:
            tx.append(ev.LandingOvertaken(tasks=changeset.ids))
        else:
            visit.park(tx, changeset.ids, f"was tested on {retests + 1} bases, and has not been merged")
