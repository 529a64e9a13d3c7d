"""What the reviews and checks on a pull request come to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.core.policy import ForgeRules
from harness.core.pull import STATUS, VERIFY_JOB, Protection, Pull, SeenCheck, SeenReview
from harness.core.text import count, listing

MOST_MERGES = 6


@dataclass(frozen=True)
class Waiting:
    text: str
    needs_owner: bool = False
    stuck: bool = False
    on_machines: bool = False
    """No person need act, so a run stays for it."""


@dataclass(frozen=True)
class Opinions:
    approvers: tuple[str, ...]
    objectors: tuple[str, ...]
    requests: tuple[SeenReview, ...]
    """Those that no builder has been told of."""


def opinions(pull: Pull, reviews: Sequence[SeenReview]) -> Opinions:
    """`reviews` are of people with write access, oldest first. An approval outlasts a moved base, but not a repair."""
    latest = {review.user: review for review in reviews if review.state != "other"}
    same = {head.commit for head in pull.heads if head.subject == pull.head.subject}
    same |= {commit for commit, subject in pull.pushes.items() if subject == pull.head.subject}
    objectors = tuple(user for user, review in latest.items() if review.state == "changes")
    return Opinions(
        approvers=tuple(user for user, each in latest.items() if each.state == "approved" and each.commit in same),
        objectors=objectors,
        requests=tuple(r for r in reviews if r.state == "changes" and r.user in objectors and r.id not in pull.heard),
    )


def failed(checks: Mapping[str, SeenCheck], rules: ForgeRules) -> dict[str, SeenCheck]:
    """Those that a builder might mend."""
    ours = (STATUS, f"*{VERIFY_JOB}*", *rules.ignore)
    return {name: check for name, check in checks.items() if check.state == "failure" and not _named(name, ours)}


def for_people(said: Opinions, rules: ForgeRules, protection: Protection) -> Waiting | None:
    if said.objectors:
        return Waiting(f"waits for {listing(said.objectors)} to look again")
    if (short := max(rules.approvals, protection.approvals) - len(said.approvers)) > 0:
        return Waiting(f"waits for {count(short, 'approval')}")
    return None


def for_merging(
    pull: Pull, checks: Mapping[str, SeenCheck], rules: ForgeRules, protection: Protection, now: float
) -> Waiting | None:
    """For one that is approved and on the latest base. None means merge it."""
    if rules.merge == "never":
        return Waiting("waits to be merged")
    if rules.merge != "fast-forward" and not protection.up_to_date:
        why = f"harness cannot see that {pull.target} requires up-to-date branches of it"
        return Waiting(f"waits for you to merge it: {why}, so an untested tree could land", needs_owner=True)
    if missing := _missing(checks, (*rules.checks, *protection.checks)):
        if now - pull.head.at > rules.check_time:
            return Waiting(f"has waited too long for {listing(missing)}", needs_owner=True, stuck=True)
        return Waiting(f"waits for {listing(missing)}", on_machines=True)
    return None


def _missing(checks: Mapping[str, SeenCheck], required: Iterable[str]) -> list[str]:
    """Only an explicit success counts."""
    words = {"pending": "still running", "other": "skipped or cancelled", "failure": "failed"}
    missing = []
    for pattern in dict.fromkeys(name for name in required if name != STATUS):
        found = {name: check for name, check in checks.items() if _named(name, [pattern]) and name != STATUS}
        missing += [f"{name} ({words[check.state]})" for name, check in found.items() if check.state != "success"]
        missing += [] if found or _named(STATUS, [pattern]) else [f"{pattern} (never reported)"]
    return missing


def _named(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
