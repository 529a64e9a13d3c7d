"""Lists what the reader of a receipt should not conclude from it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from harness.ledger.artifacts import Artifacts
from harness.ledger.reader import Reader
from harness.model.base.errors import Broken
from harness.model.base.text import count, listing, one_line
from harness.model.config.policy import Base, Policy
from harness.model.gate.runner_output import ran_no_test
from harness.model.gate.verdicts import UNREVIEWED, has_unknown_family
from harness.model.records import receipt as form
from harness.model.records.work import CheckRun, Review
from harness.model.scheduling.grants import keeps_network
from harness.model.tasks.changeset import Changeset


def list_caveats(
    base: Base, changesets: Sequence[form.ChangesetEvidence], checks: Sequence[form.CheckEvidence]
) -> Iterator[str]:
    """Yield the caveats that a reader of the receipt needs about its checks, reviews and sandboxes."""
    if not checks:
        yield "No check was run on the landed tree."
    if changesets and base.policy.review.approvals == 0:
        yield "Model review is turned off by policy."
    yield from dict.fromkeys(_list_sandbox_caveats(base, changesets, checks))
    for changeset in changesets:
        name = "+".join(task.id for task in changeset.tasks)
        if changeset.weakened_tests and not changeset.removals:
            yield f"{name} deletes or skips tests: {'; '.join(changeset.weakened_tests)}."
        for each in changeset.removals:
            yield f"{name} removes {listing(each.tests or [each.name])}: {one_line(each.why, 500).rstrip('.')}."
        yield from (f"{name}: {caveat}" for tests in changeset.tests for caveat in tests.caveats)
        if changeset.opaque_files:
            yield f"No diff showed a reviewer the content of {listing(changeset.opaque_files, 50)} (binary, or in LFS)."
        if any(UNREVIEWED in review.risks for review in changeset.reviews):
            yield f"{name} changes a reviewer's own program, so the owner's approval stands in place of that review."
        yield from (f"{task.id}: {caveat}" for task in changeset.tasks for caveat in task.caveats)
        families = {builder.family for task in changeset.tasks for builder in task.builders}
        for review in changeset.reviews:
            if review.overrules:
                yield f"The owner's approval of {name} stands in place of model review."
            elif review.reviewer.family in families:
                yield f"{name} was reviewed within its builder's family, {review.reviewer.family}."
    for check in (*checks, *(check for changeset in changesets for check in changeset.checks)):
        if check.modified:
            yield f"The check {check.name} or its set-up changed {listing(check.modified)}. That did not land."
    yield from _describe_test_doubts(checks, changesets)


def _describe_test_doubts(
    landed: Sequence[form.CheckEvidence], changesets: Sequence[form.ChangesetEvidence]
) -> Iterator[str]:
    """Name the tests that fail on the landed tree, and those that have passed only on a rerun."""
    earlier = [check for changeset in changesets for check in changeset.checks]
    for check in {check.name: check for check in (*earlier, *landed)}.values():
        if (tests := check.tests) and tests.failed:
            failed = f"{count(tests.failed, 'test')} failed, as on the base ({listing(tests.known_failures, 20)})"
            yield f"The check {check.name} does not pass: {failed}."
    for tests in filter(None, (check.tests for check in (*landed, *earlier))):
        yield from (f"{test} passed only on a rerun. It is flaky without this change too." for test in tests.flaky)
        yield from (f"{test} passed only on a rerun, for no cause that was found." for test in tests.unexplained)


def _list_sandbox_caveats(
    base: Base, changesets: Sequence[form.ChangesetEvidence], landed: Sequence[form.CheckEvidence]
) -> Iterator[str]:
    """Say what had more than the sandbox gives by default, unless the policy turns the sandbox off."""
    policy = base.policy
    if policy.sandbox.mode == "off":
        return
    checks = [*landed, *(check for changeset in changesets for check in changeset.checks)]
    tasks = [task for changeset in changesets for task in changeset.tasks]
    reviews = [review for changeset in changesets for review in changeset.reviews]
    parts: list[form.CheckEvidence | form.TaskEvidence | form.ReviewEvidence] = [*checks, *tasks, *reviews]
    for contained in (part.containment for part in parts):
        if contained and contained.why:
            yield f"Nothing was contained where set-up, checks or command agents ran, since {contained.why}."
    for check in checks:
        if not (check.containment and (check.containment.sandbox or check.containment.why)):
            yield f"The check {check.name} ran outside the sandbox."
    yield from (f"The service {each.name} ran outside the sandbox." for each in policy.service if not each.sandbox)
    parties = [*(each for task in tasks for each in task.builders), *(review.reviewer for review in reviews)]
    for name in (each.name for each in parties if each.name in policy.agents and not policy.agents[each.name].sandbox):
        yield f"The agent {name} has `sandbox = false`, so nothing was hidden from it."
    for name in (each.name for each in parties if each.kind == "acp"):
        yield f"The agent {name} had the network, and so did any command that it ran."
    for task in (task for task in tasks if task.containment and task.containment.sandbox and task.containment.network):
        for name in (each.name for each in task.builders if keeps_network(policy, each.name)):
            yield f"The command agent {name} kept the network, since the policy names no `mode` under [sandbox]."


def describe_run_doubts(artifacts: Artifacts, runs: Sequence[CheckRun]) -> Iterator[str]:
    """Name each check that passed only after failing, or whose log says that it ran no test."""
    yield from (f"The check {run.name} passed only after failing on the same tree." for run in runs if run.flaky)
    for name, log in dict.fromkeys((run.name, run.log) for run in runs):
        with suppress(Broken):  # The owner may have had the log forgotten.
            if ran_no_test(artifacts.get(log)):
                yield f"The check {name} passed, but ran no test."


def describe_review_doubts(
    reader: Reader, policy: Policy, changeset: Changeset, reviews: Sequence[Review]
) -> Iterator[str]:
    """Say where the reviewers' independence, or their reading of the whole prompt, could not be confirmed."""
    by_agents = [review for review in reviews if review.reviewer.kind != "owner"]
    for party in (*changeset.builders, *(review.reviewer for review in by_agents)) if by_agents else ():
        if has_unknown_family(party):
            yield f"The family of {party.name} is unknown, so the review may not be independent."
        elif (agent := policy.agents.get(party.name)) and agent.family_is_assumed:
            yield f"The family of {party.name} was assumed to be {party.family}, so the review may not be independent."
    for review in by_agents:
        if (
            review.reviewer.kind == "chat"
            and review.attempt
            and not reader.operation(review.attempt).usage.input_tokens
        ):
            yield f"{review.reviewer.name}'s server did not say how much of the prompt it read."
