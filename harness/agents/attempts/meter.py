"""Holds an attempt to its allowance while it runs, and charges it when it has ended."""

import math
import time
from dataclasses import replace

from harness.agents.adapters.login import agent_environment
from harness.agents.adapters.protocol import AgentResult, Transcript
from harness.agents.adapters.registry import ADAPTERS
from harness.agents.attempts.results import interpret
from harness.ledger.reader import Reader
from harness.model.config.policy import Agent, Policy
from harness.model.records.availability import Availability
from harness.model.records.spend import Spend
from harness.model.records.work import Operation
from harness.model.scheduling.grants import compute_spend, estimate_cost
from harness.system.process import launch
from harness.system.process.job import Exit, JobFolder
from harness.system.process.logs import read_past_cap

_EVERY = 0.5


class Meter:
    """A gauge of a running attempt's tokens and money, read from its output so far. The runner enforces time."""

    def __init__(self, operation: Operation, policy: Policy, folder: JobFolder) -> None:
        assert operation.agent
        self._operation, self._policy, self._folder = operation, policy, folder
        self._adapter = ADAPTERS[operation.agent.kind]
        self._env = agent_environment(policy.agents.get(operation.agent.name, Agent()), policy)
        self._caps = operation.grant.allowance.but(seconds=None)
        self._next = 0.0
        self._counts: dict[bytes, None] = {}
        """From the output past the log's cap, of which only the latest is on disk."""

    def transcript(self, exit: Exit, report: bytes | None) -> Transcript:
        stdout, stderr = launch.read(self._folder.stdout), launch.read(self._folder.stderr)
        return Transcript(exit, stdout, stderr, report, self._adapter.tally(stdout, self._env))

    def read_so_far(self) -> AgentResult:
        """Interpret the output as if the attempt were stopped now."""
        self._counts |= dict.fromkeys(self._adapter.list_counts(read_past_cap(self._folder.stdout)))
        transcript = self.transcript(Exit("stopped"), None)
        stdout = b"\n".join([transcript.stdout, *self._counts]) if self._counts else transcript.stdout
        return interpret(self._operation, replace(transcript, stdout=stdout), self._policy)

    def is_over(self) -> bool:
        """Return whether the unfinished attempt has reached its allowance. Between readings, return False."""
        if not self._caps.given or (began := time.monotonic()) < self._next:
            return False
        reading = self.read_so_far()
        self._next = time.monotonic() + max(_EVERY, 20 * (time.monotonic() - began))  # A long log is read less often.
        return bool(reading.failure and self._caps.reached_by(compute_spend(self._operation.grant, reading.usage, 0)))


def compute_charge(reader: Reader, operation: Operation, reading: AgentResult) -> Spend:
    """Return what an attempt reported spending or, if it was cut off before it could, what it probably cost."""
    assert operation.agent
    output, grant = reader.operation(operation.id).output, operation.grant
    assert output
    exit = Exit(**output.exit)
    lived = min((output.ended_at or time.time()) - operation.started_at, grant.allowance.seconds or 0)
    spend = compute_spend(grant, reading.usage, lived if exit.cause == "lost" else exit.seconds)
    last = reader.availability().get(operation.agent.name, Availability()).last_usage
    cut_off = reading.failure and (exit.was_killed or (exit.was_started and exit.cause != "exit"))
    # A command that we stopped has had its chance to report, and may hardly have begun.
    if (
        not (spend.unpriced_attempts and cut_off)
        or grant.subscription
        or (exit.cause == "stopped" and not spend.tokens)
    ):
        return spend
    assumed = round(min(estimate_cost(reading.usage, last, operation.agent.kind), grant.allowance.usd or math.inf), 6)
    return spend.but(usd=assumed, assumed_usd=assumed)
