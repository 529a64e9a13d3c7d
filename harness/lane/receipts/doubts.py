"""Caveats on evidence that may be worth less than it seems: an empty check, an assumed family, an uncounted prompt."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from harness.ledger.artifacts import Artifacts
from harness.ledger.reader import Reader
from harness.model.base.errors import Broken
from harness.model.config.policy import Policy
from harness.model.gate.runner_output import ran_no_test
from harness.model.records.work import CheckRun, Review
from harness.model.tasks.task import Changeset


def describe_empty_checks(artifacts: Artifacts, runs: Iterable[CheckRun]) -> Iterator[str]:
    """Name each check whose log says that it ran no test."""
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
        if (agent := policy.agents.get(party.name)) and agent.family_is_assumed:
            yield f"The family of {party.name} was assumed to be {party.family}, so the review may not be independent."
    for review in by_agents:
        if (
            review.reviewer.kind == "chat"
            and review.attempt
            and not reader.operation(review.attempt).usage.input_tokens
        ):
            yield f"{review.reviewer.name}'s server did not say how much of the prompt it read."
