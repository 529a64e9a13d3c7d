"""Interprets an agent's stored output: when it ends, and again once there is a newer parser."""

from dataclasses import dataclass, replace
from typing import TypeVar

from harness.agents.adapters.account import extract_proposal, extract_question
from harness.agents.adapters.protocol import AgentResult, Failure, Transcript
from harness.agents.adapters.registry import ADAPTERS
from harness.agents.adapters.report import LONGEST_REPORT, find_question, find_report_fault, salvage_report
from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.config.policy import Policy
from harness.model.records.events import OutputReread
from harness.model.records.reports import Report
from harness.model.records.work import Operation
from harness.model.scheduling.grants import compute_spend, get_attempt_caps
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.process.job import Exit
from harness.tasks.writes import write

R = TypeVar("R", bound=Report)


def interpret(operation: Operation, transcript: Transcript, policy: Policy) -> AgentResult:
    """Parse an attempt's output with its adapter, price it, and look for a question, proposal or overrun."""
    assert operation.agent and operation.launch
    adapter, resumed = ADAPTERS[operation.agent.kind], operation.launch.resumes
    try:
        reading = adapter.read(transcript, resumed)
    except (ValueError, TypeError, AttributeError) as error:
        return AgentResult(Failure("work", f"its output is not what {adapter.parser} reads: {error}"))
    if resumed and reading.failure and not reading.session and transcript.exit.cause == "exit":
        # The vendor no longer has the session. The files are safe, so the next attempt starts a new one.
        reading = replace(reading, failure=Failure("died", f"it could not resume: {reading.failure.detail}"))
    if operation.kind == "build" and not reading.failure:
        proposal = reading.proposal or extract_proposal(reading.summary)
        proposes = Failure("proposal", "it proposes a new version of a contract") if proposal else None
        reading = replace(reading, failure=extract_question(reading.summary) or proposes, proposal=proposal)
    usage, agent = reading.usage, policy.agents.get(operation.agent.name)
    if agent and agent.price and usage.cost_usd is None:
        usage = usage.but(cost_usd=agent.price.of(usage))
    reading = replace(reading, usage=usage.but(model=usage.model or (agent and agent.model)))
    failure = _find_overrun(operation, transcript, reading, policy) or reading.failure
    if operation.kind == "build" and transcript.report is not None and (not failure or failure.kind == "work"):
        failure = find_question(salvage_report(transcript.report)) or find_report_fault(transcript.report) or failure
    return replace(reading, failure=failure)


def parse_answer(reading: AgentResult, model: type[R]) -> R | Failure:
    """Return the agent's structured answer as `model`, or the failure that explains why there is none.

    Neither vendor guarantees that an answer arrives, or that it fits the schema it was given.
    """
    if reading.failure or reading.verdict is None:
        return reading.failure or Failure("work", "it gave no verdict")
    if len(reading.verdict.encode(errors="replace")) >= LONGEST_REPORT:
        return Failure("work", f"its answer is over the limit of {LONGEST_REPORT >> 20} MiB")
    try:
        written = documents.parse(reading.verdict.encode(errors="replace"), "verdict.json", "review")
        return documents.validate(model, written, "verdict.json", "review")
    except BadInput as error:
        return Failure("work", f"its verdict is malformed: {error.message.removeprefix('verdict.json: ')}")


def _find_overrun(operation: Operation, transcript: Transcript, reading: AgentResult, policy: Policy) -> Failure | None:
    """Return the failure to report instead if the attempt ended at a cap, or None.

    Reaching the cap on an attempt is the work's failure. Reaching what was left of a wider budget is not.
    """
    if not reading.failure or (reading.failure.kind not in ("work", "stopped")):
        return None
    allowance = operation.grant.allowance
    if not (unit := allowance.reached_by(compute_spend(operation.grant, reading.usage, transcript.exit.seconds))):
        return None
    if allowance.given[unit] != get_attempt_caps(policy.limits).given.get(unit):
        return Failure("stopped", f"stopped at its allowance of {allowance.say(unit)}")
    return None if unit == "seconds" else Failure("work", f"it reached the cap of {allowance.say(unit)} on an attempt")


def interpret_stored(project: Project, attempt: Operation, policy: Policy) -> AgentResult | None:
    """Interpret an attempt's stored output. Return None if it left none, or that has been forgotten."""
    output, artifacts = attempt.output, project.ledger.artifacts
    if not output or not all(map(artifacts.is_intact, output.artifacts)):
        return None
    report, tally = (artifacts.get(each) if each else None for each in (output.report, output.tally))
    streams = artifacts.get(output.stdout), artifacts.get(output.stderr)
    return interpret(attempt, Transcript(Exit(**output.exit), *streams, report, tally), policy)


@dataclass(frozen=True)
class Reread:
    attempts: list[str]


def reread(project: Project) -> Reread:
    """Parse stored output again, and correct usage and cost by new events. Earlier decisions stand."""
    require_owner("read stored output again")
    policy = project.base().policy
    with project.ledger.read() as reader:
        attempts = reader.ended_attempts()
    corrected: list[str] = []
    for attempt in attempts:
        if not (attempt.agent and attempt.parser and (reading := interpret_stored(project, attempt, policy))):
            continue
        usage, parser = reading.usage, ADAPTERS[attempt.agent.kind].parser
        newly_priced = usage.cost_usd not in (None, attempt.usage.cost_usd)
        with write(project) as tx:
            if (parser != attempt.parser or newly_priced) and tx.operation(attempt.id) == attempt:
                event = OutputReread(operation=attempt.id, parser=parser, usage=usage, replaces=attempt.usage)
                tx.append(event.but(tasks=attempt.tasks))
                corrected.append(attempt.id)
    return Reread(corrected)
