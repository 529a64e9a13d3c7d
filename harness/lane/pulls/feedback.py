"""Turns a pull request's requested changes and failed checks into findings for its builder."""

from harness.lane.pulls.visit import Visit
from harness.model.base.text import listing, one_line, sanitize, tail
from harness.model.gate import verdicts
from harness.model.records import events as ev
from harness.model.records.pull import SeenCheck, SeenReview
from harness.model.records.work import Actor, Finding, Review
from harness.model.tasks.task import Rework
from harness.tasks.rework import send_back
from harness.tasks.writes import write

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
