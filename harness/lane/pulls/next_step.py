"""Chooses and takes an open pull request's next step: back to its builder, tested again, wait, or merge.

Requested changes and failed checks become findings for the builder.
"""

import time
from collections.abc import Sequence

from harness.lane.pulls.visit import Visit
from harness.model.base.text import listing, one_line, sanitize, tail
from harness.model.gate import pull_rules, verdicts
from harness.model.gate.pull_rules import Waiting
from harness.model.records import events as ev
from harness.model.records.pull import SeenCheck, SeenPull, SeenReview
from harness.model.records.work import Actor, Finding, Review
from harness.model.tasks.states import State
from harness.model.tasks.task import Rework
from harness.system.forge.client import Rejected
from harness.system.git import remote
from harness.system.git.merge import open_merger
from harness.tasks.rework import send_back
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
    failed, is_behind = (
        pull_rules.find_failed_checks(checks, visit.rules),
        visit.pull.head.base != visit.context.base.commit,
    )
    on_base = pull_rules.find_failed_checks(visit.forge.checks(visit.pull.head.base), visit.rules) if failed else {}
    own = {name: check for name, check in failed.items() if name not in on_base}
    if own and visit.pull.blamed != visit.pull.head.commit:
        pass_on_failures(visit, own)
        return None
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
        with open_merger(context.repository, visit.project.worktrees, context.base.commit) as merge:
            merged = merge.apply(context.repository.objects.tree(context.base.commit), head.commit, head.base)
        visit.poll.conflicts[pair] = bool(merged.conflicts)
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


_MOST_REMARKS, _LONGEST_REMARK = 50, 8000


def pass_on_requests(visit: Visit, requests: tuple[SeenReview, ...]) -> None:
    """Send a maintainer's requested changes back to the builder as findings.

    As with the owner's `reject`, that spends no repair, and the same files cannot come back.
    """
    findings = [finding for review in requests for finding in _make_findings(visit, review)]
    reviewer = Actor(name=one_line(requests[-1].user, 80), family=verdicts.MAINTAINER, kind="owner")
    with write(visit.project) as tx:
        if changeset := visit.find_offered(tx):
            review = Review(subject=changeset.subject, reviewer=reviewer, verdict="reject", findings=tuple(findings))
            heard = (*visit.pull.heard, *(each.id for each in requests))
            visit.record(tx, f"has changes requested by {reviewer.name}", heard=heard, approved=False)
            tx.append(ev.ReviewRecorded(tasks=changeset.ids, review=review))
            for task, own in verdicts.assign_findings(review, changeset).items():
                tx.append(ev.FindingsRaised(tasks=(task,), findings=tuple(own), charge=None))


def pass_on_failures(visit: Visit, failed: dict[str, SeenCheck]) -> None:
    """Send the forge's failed checks back to the builder as findings."""
    findings = [
        Finding(source="forge", text=f"the check {one_line(name)} failed", output=sanitize(tail(check.detail)) or None)
        for name, check in list(failed.items())[:10]
    ]
    with write(visit.project) as tx:
        if changeset := visit.find_offered(tx):
            visit.record(tx, f"fails {listing(failed)}", blamed=visit.pull.head.commit)
            send_back(tx, Rework(findings=dict.fromkeys(changeset.ids, findings)), visit.context.policy)


def _make_findings(visit: Visit, review: SeenReview) -> list[Finding]:
    remarks = visit.forge.review_comments(visit.number, review.id)
    rest = len(remarks) - _MOST_REMARKS
    opening = f"{review.text}\n[{rest} more remarks on lines are left out.]" if rest > 0 else review.text
    opening = opening.strip() or ("" if remarks else "changes, with no reason given")
    general = [(None, None, opening)] if opening else []
    return [
        Finding(
            source="pull-request", path=path, line=line, text=sanitize(f"{review.user} asks: {_truncate_remark(text)}")
        )
        for path, line, text in (*general, *remarks[:_MOST_REMARKS])
    ]


def _truncate_remark(text: str) -> str:
    rest = len(text) - _LONGEST_REMARK
    return f"{text[:_LONGEST_REMARK]} [the other {rest} characters are left out]" if rest > 0 else text
