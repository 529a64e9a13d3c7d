"""Decides who may review a changeset, and what its recorded reviews add up to."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from harness.model.base.ids import TaskId
from harness.model.base.text import listing, one_line, sanitize
from harness.model.config.families import UNKNOWN_FAMILY
from harness.model.config.kinds import CAPABILITIES
from harness.model.config.policy import Policy
from harness.model.records.reports import ReviewReport, Verdict
from harness.model.records.work import Actor, Checked, Finding, Review
from harness.model.tasks.changeset import Changeset

MAINTAINER = "maintainer"
"""The family of a person who reviews on the forge."""
SPLIT = "split"
REJECTED = "rejected"
UNREVIEWED = "unreviewed"


@dataclass(frozen=True)
class Approved:
    pass


@dataclass(frozen=True)
class Rejected:
    review: Review


@dataclass(frozen=True)
class ReviewNeeded:
    panel: list[Actor]
    """The agents that could give it, in order of preference."""


@dataclass(frozen=True)
class OwnerNeeded:
    """The outcome when the agents have no more to say, and the owner must decide."""

    risks: dict[str, str]


Tally = Approved | Rejected | ReviewNeeded | OwnerNeeded


def make_actor(name: str, policy: Policy) -> Actor:
    agent = policy.agents[name]
    return Actor(name=name, family=agent.family, kind=agent.kind)


def has_unknown_family(actor: Actor) -> bool:
    return actor.kind == "acp" and actor.family == UNKNOWN_FAMILY


def may_share_family(one: Actor, other: Actor) -> bool:
    return one.family == other.family or has_unknown_family(one) or has_unknown_family(other)


def is_independent(reviewer: Actor, others: Iterable[Actor], policy: Policy) -> bool:
    """Tell whether this reviewer counts beside these builders and earlier approvers."""
    for other in others:
        if may_share_family(reviewer, other) and not policy.review.same_family:
            return False
        if other.name == reviewer.name and (can := CAPABILITIES.get(reviewer.kind)) and not can.starts_fresh:
            return False
    return True


def list_eligible_reviewers(
    builders: Collection[Actor], approvers: Sequence[Actor], policy: Policy, installed: Collection[str]
) -> list[Actor]:
    """Return the agents that could give the next approval, in order of preference."""
    asked = {approver.name for approver in approvers}
    agents = [make_actor(name, policy) for name in policy.roles.review if name in installed and name not in asked]
    return [agent for agent in agents if is_independent(agent, [*builders, *approvers], policy)]


def can_be_reviewed(builders: Collection[Actor], policy: Policy, installed: Collection[str]) -> bool:
    """Tell whether enough independent reviewers are installed to approve these builders' work."""
    approvers: list[Actor] = []
    while len(approvers) < policy.review.approvals:
        if not (eligible := list_eligible_reviewers(builders, approvers, policy, installed)):
            return False
        approvers.append(eligible[0])
    return True


def suggest_family(policy: Policy) -> str | None:
    """Say which agent needs a `family` before it can count as independent, or return None if none does."""
    unknown = [name for name in policy.agents_in_use if has_unknown_family(make_actor(name, policy))]
    return f"give a well-known `model` or a `family` under [agents.{unknown[0]}]" if unknown else None


def is_owners_rejection(review: Review) -> bool:
    """Tell whether the owner rejected the work in this review.

    A maintainer's request for changes does not count: they judge the repair on the forge, so it must be pushed.
    """
    return review.reviewer.kind == "owner" and review.reviewer.family != MAINTAINER and review.verdict == "reject"


def select_valid_reviews(changeset: Changeset, reviews: Sequence[Review], policy: Policy) -> list[Review]:
    """Return the reviews of this changeset that still count. `reviews` are oldest first.

    An agent's approval ends when the policy no longer names that very reviewer, and the owner's when they reject.
    """
    kept: list[Review] = []
    for review in reviews:
        if is_owners_rejection(review):
            kept = [each for each in kept if each.reviewer.kind != "owner"]
        if is_about(review, changeset) and (review.verdict == "reject" or _is_still_appointed(review, policy)):
            kept.append(review)
    return kept


def is_about(review: Review, changeset: Changeset) -> bool:
    """Tell whether a review applies to this changeset.

    The owner's rejection is of a candidate, so no edit of its task makes it about something else.
    """
    is_offered_again = any(review.commit == work.commit for work in changeset.candidates.values())
    return review.subject == changeset.subject or (is_owners_rejection(review) and is_offered_again)


def _is_still_appointed(review: Review, policy: Policy) -> bool:
    if review.reviewer.kind == "owner":
        return True
    if (name := review.reviewer.name) not in policy.roles.review:
        return False
    agent = policy.agents[name]
    return review.reviewer.family == agent.family and (review.appointed or review.identity) in (None, agent.identity)


def tally_reviews(
    changeset: Changeset, reviews: Sequence[Review], checked: Checked, policy: Policy, installed: Collection[str]
) -> Tally:
    """Return what a changeset's reviews add up to.

    `reviews` include the owner's rejections of its earlier candidates.
    """
    in_force = select_valid_reviews(changeset, reviews, policy)
    by_owner = [review for review in in_force if review.reviewer.kind == "owner"]
    if by_owner and by_owner[-1].verdict == "reject":
        return Rejected(by_owner[-1])
    risks = checked.risks
    rejections = list(filter(is_owners_rejection, reviews))
    if rejections and not by_owner:
        reasons = "; ".join(one_line(each.summary) for each in rejections if each.summary)
        risks = risks | {REJECTED: "you rejected an earlier version" + (f": {reasons}" if reasons else "")}
    if not any(review.overrules for review in by_owner):
        by_agents = [review for review in in_force if review.reviewer.kind != "owner"]
        outcome = _tally_agents(changeset, by_agents, checked, policy, installed)
        if not isinstance(outcome, OwnerNeeded):
            return outcome
        if SPLIT in (risks := risks | outcome.risks):
            return OwnerNeeded(risks)
    allowed = {path for review in by_owner for path in review.protected}
    accepted = {risk for review in by_owner for risk in review.risks}
    return Approved() if allowed.issuperset(checked.protected) and accepted.issuperset(risks) else OwnerNeeded(risks)


def _tally_agents(
    changeset: Changeset, reviews: Sequence[Review], checked: Checked, policy: Policy, installed: Collection[str]
) -> Rejected | ReviewNeeded | OwnerNeeded:
    """Add up the agents' reviews alone.

    If they have no more to say, the result holds what they leave for the owner, which may be nothing.
    """
    approvers: list[Actor] = []
    against, risks = [review for review in reviews if review.verdict == "reject"], {}
    for review in reviews:
        if review.verdict == "approve" and is_independent(review.reviewer, [*changeset.builders, *approvers], policy):
            approvers.append(review.reviewer)
    heard = (*approvers, *(review.reviewer for review in against))
    if len(heard) < policy.review.approvals and (policy.review.risk.split or not against):
        eligible = list_eligible_reviewers(changeset.builders, heard, policy, installed)
        if (intact := [agent for agent in eligible if agent.name not in checked.rewrites]) or not eligible:
            return ReviewNeeded(intact)
        names = listing(agent.name for agent in eligible)
        risks[UNREVIEWED] = f"it changes the program of {names}, so your review stands in place of theirs"
    if against and not (approvers and policy.review.risk.split):
        return Rejected(against[0].but(findings=tuple(each for review in against for each in review.findings)))
    if blind := [review for review in reviews if review.missed_code]:
        risks["unseen"] = f"{blind[0].reviewer.name} could not be shown {listing(blind[0].unseen)}"
    risks |= _find_unaccepted_removals(checked, [review for review in reviews if review.verdict == "approve"])
    return OwnerNeeded(risks | ({SPLIT: "its reviewers disagree"} if against else {}))


def _find_unaccepted_removals(checked: Checked, approvals: Sequence[Review]) -> dict[str, str]:
    """Return a risk for each declared removal of tests, unless every approving agent has accepted it by name."""
    doubt = ", which its reviewer did not accept" if approvals else ""
    return {
        f"removal:{each.name}": f"it removes {listing(each.tests or [each.name], 3)} ({one_line(each.why)}){doubt}"
        for each in checked.removals
        if not approvals or any(each.name not in review.accepted_removals for review in approvals)
    }


def derive_verdict(report: ReviewReport) -> Verdict:
    """Return a report's verdict. An approval that lists a critical or major defect counts as a rejection."""
    serious = any(finding.severity != "minor" for finding in report.findings or ())
    return "reject" if serious else report.verdict


def extract_findings(report: ReviewReport, lines_in: Callable[[str], int | None]) -> tuple[Finding, ...]:
    """Return a report's findings, with any file or line that does not exist taken out and the builder told so.

    The verdict stands: doubt is no pass. `lines_in` gives a file's length, or None if there is no such file.
    """
    findings = []
    for reported in report.findings or ():
        finding = Finding(source="review", **reported.model_dump()).but(text=sanitize(reported.text))
        path = finding.path.removeprefix("./") if finding.path else None
        length = lines_in(path) if path else None
        if path and (length is None or (finding.line is not None and not 1 <= finding.line <= max(length, 1))):
            cited = one_line(path) + ("" if length is None else f":{finding.line}")
            text = f"{finding.text} [It cited {cited}, which does not exist, so check that this is real.]"
            findings.append(finding.but(text=text, path=None if length is None else path, line=None))
        else:
            findings.append(finding.but(path=path, line=finding.line if path else None))
    return tuple(findings)


def assign_findings(review: Review, changeset: Changeset) -> dict[TaskId, list[Finding]]:
    """Hand each finding to the side that it names, or whose file it cites, or else to every side."""
    if is_owners_rejection(review):  # The rejection itself sent the work back, so this is the same work again.
        text = "the builder offered the same change that the owner had rejected"
        again = Finding(source="attempt", text=f"{text}: {review.summary}" if review.summary else text)
        review = review.but(findings=tuple(again.but(task=finding.task) for finding in review.findings))
    unexplained = Finding(source="review", text=review.summary or "the reviewer rejected it, giving no reason")
    assigned: dict[TaskId, list[Finding]] = {}
    for finding in review.findings or [unexplained]:
        named = [task for task in changeset.ids if task == finding.task]
        cited = [task for task, work in changeset.candidates.items() if finding.path in work.paths]
        for task in named or cited or changeset.ids:
            assigned.setdefault(task, []).append(finding)
    serious = {task: own for task, own in assigned.items() if any(f.severity != "minor" for f in own)}
    return serious or assigned
