"""Who may review a changeset, and what its recorded reviews add up to."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from harness.core.ids import TaskId
from harness.core.policy import Policy
from harness.core.records import Actor, Finding, Review
from harness.core.reports import ReviewReport, Verdict
from harness.core.task import Changeset


@dataclass(frozen=True)
class Approved:
    pass


@dataclass(frozen=True)
class Rejected:
    review: Review


@dataclass(frozen=True)
class ReviewOwed:
    approvers: tuple[Actor, ...]


@dataclass(frozen=True)
class OwnerOwed:
    protected: tuple[str, ...]


Tally = Approved | Rejected | ReviewOwed | OwnerOwed


def actor(name: str, policy: Policy) -> Actor:
    agent = policy.agents[name]
    return Actor(name=name, family=agent.family, kind=agent.kind)


def is_independent(reviewer: Actor, others: Iterable[Actor], policy: Policy) -> bool:
    """Whether this reviewer counts beside these builders and earlier approvers."""
    for other in others:
        if other.family == reviewer.family and not policy.review.same_family:
            return False
        # Each codex or claude attempt is a new session. Any other program may remember what it wrote.
        if other.name == reviewer.name and reviewer.kind == "command":
            return False
    return True


def panel(
    builders: Collection[Actor], approvers: Sequence[Actor], policy: Policy, installed: Collection[str]
) -> list[Actor]:
    """The agents that could give the next approval, in order of preference."""
    asked = {approver.name for approver in approvers}
    agents = [actor(name, policy) for name in policy.roles.review if name in installed and name not in asked]
    return [agent for agent in agents if is_independent(agent, [*builders, *approvers], policy)]


def can_be_reviewed(builders: Collection[Actor], policy: Policy, installed: Collection[str]) -> bool:
    approvers: list[Actor] = []
    while len(approvers) < policy.review.approvals:
        if not (eligible := panel(builders, approvers, policy, installed)):
            return False
        approvers.append(eligible[0])
    return True


def tally(changeset: Changeset, reviews: Sequence[Review], protected: Sequence[str], policy: Policy) -> Tally:
    """`reviews` are in the order given. A rejection stands until the changeset changes."""
    reviews = [review for review in reviews if review.subject == changeset.subject]
    by_owner = [review for review in reviews if review.reviewer.kind == "owner"]
    if by_owner and by_owner[-1].verdict == "reject":
        return Rejected(by_owner[-1])
    if not any(review.overrules for review in by_owner):
        approvers: list[Actor] = []
        for review in (review for review in reviews if review.reviewer.kind != "owner"):
            if review.verdict == "reject":
                return Rejected(review)
            if is_independent(review.reviewer, [*changeset.builders, *approvers], policy):
                approvers.append(review.reviewer)
        if len(approvers) < policy.review.approvals:
            return ReviewOwed(tuple(approvers))
    allowed = {path for review in by_owner for path in review.protected}
    return Approved() if allowed.issuperset(protected) else OwnerOwed(tuple(protected))


def verdict_of(report: ReviewReport) -> Verdict:
    """An approval that lists a critical or major defect contradicts itself, and does not pass."""
    serious = any(finding.severity != "minor" for finding in report.findings or ())
    return "reject" if serious else report.verdict


def findings_of(report: ReviewReport) -> tuple[Finding, ...]:
    return tuple(Finding(source="review", **finding.model_dump()) for finding in report.findings or ())


def assign(review: Review, changeset: Changeset) -> dict[TaskId, list[Finding]]:
    """Hand each finding to the side that it names, or whose file it cites, or else to every side."""
    unexplained = Finding(source="review", text=review.summary or "the reviewer rejected it, giving no reason")
    assigned: dict[TaskId, list[Finding]] = {}
    for finding in review.findings or [unexplained]:
        named = [task for task in changeset.ids if task == finding.task]
        cited = [task for task, work in changeset.candidates.items() if finding.path in work.paths]
        for task in named or cited or changeset.ids:
            assigned.setdefault(task, []).append(finding)
    serious = {task: own for task, own in assigned.items() if any(f.severity != "minor" for f in own)}
    return serious or assigned
