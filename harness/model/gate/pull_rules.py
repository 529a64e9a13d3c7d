"""Decides what a pull request waits for, from its reviews and checks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.model.base.ids import Digest, digest
from harness.model.base.text import count, listing
from harness.model.config.policy import ForgeRules
from harness.model.records.pull import STATUS, VERIFY_JOB, BranchProtection, Pull, SeenCheck, SeenPull, SeenReview

MOST_MERGES = 6
_STATES = {"pending": "still running", "other": "ended with no result", "failure": "failed", None: "never reported"}


@dataclass(frozen=True)
class Waiting:
    """What a pull request waits for."""

    text: str
    needs_owner: bool = False
    stuck: bool = False
    on_machines: bool = False
    """No person need act, so a run stays for it."""


@dataclass(frozen=True)
class Opinions:
    """Who has approved a pull request, and who asks for changes."""

    approvers: tuple[str, ...]
    objectors: tuple[str, ...]
    requests: tuple[SeenReview, ...]
    """Those that no builder has been told of."""


def collect_opinions(pull: Pull, reviews: Sequence[SeenReview]) -> Opinions:
    """Sum up the reviews of people with write access, given oldest first.

    An approval outlasts a moved base, but not a repair.
    """
    latest = {review.user: review for review in reviews if review.state != "other"}
    same = {head.commit for head in pull.heads if head.subject == pull.head.subject}
    same |= {commit for commit, subject in pull.pushes.items() if subject == pull.head.subject}
    objectors = tuple(user for user, review in latest.items() if review.state == "changes")
    return Opinions(
        approvers=tuple(user for user, each in latest.items() if each.state == "approved" and each.commit in same),
        objectors=objectors,
        requests=tuple(r for r in reviews if r.state == "changes" and r.user in objectors and r.id not in pull.heard),
    )


def find_failed_checks(checks: Mapping[str, SeenCheck], rules: ForgeRules) -> dict[str, SeenCheck]:
    """Return the failed checks that a builder might fix: not harness's own, nor those that the policy ignores."""
    ours = (STATUS, f"*{VERIFY_JOB}*", *rules.ignore)
    return {name: check for name, check in checks.items() if check.state == "failure" and not _matches_any(name, ours)}


def find_review_wait(said: Opinions, rules: ForgeRules, protection: BranchProtection) -> Waiting | None:
    """Return what the pull request needs from its reviewers, or None if it is approved."""
    if said.objectors:
        return Waiting(f"waits for {listing(said.objectors)} to look again")
    if (short := max(rules.approvals, protection.approvals) - len(said.approvers)) > 0:
        return Waiting(f"waits for {count(short, 'approval')}")
    return None


def find_merge_wait(
    pull: Pull, checks: Mapping[str, SeenCheck], rules: ForgeRules, protection: BranchProtection, now: float
) -> Waiting | None:
    """Return what an approved pull request on the latest base still waits for. None means merge it."""
    if protection.has_queue:
        return Waiting("waits to be merged by the merge queue, to which a person must add it")
    if rules.merge == "never":
        return Waiting("waits to be merged")
    if rules.merge != "fast-forward" and not protection.up_to_date:
        why = f"harness cannot see that {pull.target} requires up-to-date branches of it"
        return Waiting(f"waits for you to merge it: {why}, so an untested tree could land", needs_owner=True)
    if missing := _find_missing_checks(checks, (*rules.checks, *protection.checks)):
        named = listing([f"{name} ({_STATES[state]})" for name, state in missing])
        if all(state in ("other", "failure") for _, state in missing):
            return Waiting(f"needs another run of {named}", needs_owner=True, stuck=True)
        if now - pull.head.at > rules.check_time:
            return Waiting(f"has waited too long for {named}", needs_owner=True, stuck=True)
        return Waiting(f"waits for {named}", on_machines=True)
    return None


def digest_merge_conditions(pull: Pull, seen: SeenPull, reviews: Iterable[SeenReview]) -> Digest:
    """Sum up what could change the forge's answer to a request to merge."""
    return digest([pull.head.commit, seen.is_blocked, [[review.id, review.state] for review in reviews]])


def needs_person(refusal: str, seen: SeenPull) -> bool:
    """Tell whether a refused merge waits for a person, such as a code owner, so that asking again is of no use."""
    if re.search(r"(?i)approv|review|code owner|conversation|comments|draft|work in progress|merge queue", refusal):
        return True
    return seen.is_blocked and "status check" not in refusal.lower()


def find_push_wait(pull: Pull, refusal: str, rules: ForgeRules, now: float) -> Waiting | None:
    """Return the wait if GitHub has locked the branch while it is in the merge queue, and otherwise None."""
    if "merge queue" not in refusal.lower():
        return None
    if (queued := pull.find_head(pull.pushed)) and queued.subject != pull.head.subject:
        why = "take it out of the queue, so that the newer one can be pushed"
        return Waiting(f"is in the merge queue with an older version of its change: {why}", needs_owner=True)
    return Waiting("is in the merge queue", on_machines=now - pull.head.at <= rules.check_time)


def _find_missing_checks(checks: Mapping[str, SeenCheck], required: Iterable[str]) -> list[tuple[str, str | None]]:
    """Return each required check that has not passed, with its state if it has one."""
    missing: list[tuple[str, str | None]] = []
    for pattern in dict.fromkeys(name for name in required if name != STATUS):
        found = {name: check for name, check in checks.items() if _matches_any(name, [pattern]) and name != STATUS}
        missing += [(name, check.state) for name, check in found.items() if check.state != "success"]
        missing += [] if found or _matches_any(STATUS, [pattern]) else [(pattern, None)]
    return missing


def _matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
