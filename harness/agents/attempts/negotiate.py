"""Runs one side's turn in agreeing a contract, and takes a builder's proposal to change one."""

from dataclasses import replace

from harness.agents.adapters.protocol import Failure
from harness.agents.attempts import agent
from harness.agents.attempts.briefs import make_negotiation_brief
from harness.agents.attempts.ending import end_attempt, record_failure
from harness.agents.attempts.results import parse_answer
from harness.agents.attempts.workspaces import review_workspace
from harness.ledger.ledger import Writer
from harness.model.base import documents
from harness.model.base.errors import BadInput, HarnessError
from harness.model.base.ids import ContractId
from harness.model.base.text import one_line
from harness.model.config.plan import Contract
from harness.model.records.negotiation import Proposal
from harness.model.records.reports import NegotiationReport, ReportedProposal
from harness.model.records.work import Operation
from harness.model.tasks.changeset import Changeset
from harness.project.workspace.context import Context
from harness.tasks import operations
from harness.tasks.contracts import negotiation
from harness.tasks.contracts.files import read_contracts
from harness.tasks.stacking import merge_stack
from harness.tasks.writes import write

Landed = dict[ContractId, Contract]


def run_negotiation(context: Context, operation: Operation, changeset: Changeset) -> None:
    task = changeset.task(operation.tasks[0])
    contract = next(each for each in changeset.contracts if each.digest == operation.subject)
    commit = task.build.work_commit or merge_stack(context, operation.stack).tip
    with review_workspace(context, operation, commit) as workspace:
        brief = make_negotiation_brief(context, task, changeset, contract)
        collect_turn(context, agent.launch_agent(workspace, operation, brief))


def collect_turn(context: Context, operation: Operation) -> None:
    """Wait for a negotiating agent, and record its acceptance, counter-proposal or failure."""
    _, reading = agent.collect(context, operation)
    outcome, landed = parse_answer(reading, NegotiationReport), read_target_contracts(context)
    with write(context.project) as tx:
        if operations.is_still_wanted(tx, operation):
            if isinstance(outcome, NegotiationReport):
                reading = replace(reading, summary=outcome.why)
                outcome = _take_turn(tx, context, operation, outcome, landed) or outcome
            if isinstance(outcome, Failure):
                record_failure(tx, operation, outcome, context.policy.limits)
        end_attempt(tx, operation, reading, outcome.detail if isinstance(outcome, Failure) else outcome.decision)


def read_target_contracts(context: Context) -> Landed:
    return read_contracts(context.repository, context.base.trusted)


def record_builder_proposal(
    tx: Writer, context: Context, operation: Operation, text: str, landed: Landed
) -> Failure | None:
    """Record a builder's proposal to change a contract. Return what is wrong with it, or None."""
    try:
        written = documents.parse(text.encode(errors="replace"), "proposal.json", "contract")
        report = documents.validate(ReportedProposal, written, "proposal.json", "contract")
        if not (contract := next((c for c in tx.contracts_of(operation.tasks[0]) if c.id == report.contract), None)):
            raise BadInput("contract.unknown", f'this task is no side of a contract "{report.contract}".')
        if contract not in agent.read_brief(context).contracts:
            return None  # Another side's version came first. This one is asked about that, and can counter it.
        new = negotiation.amend_contract(tx, tx.negotiation(contract.id), report.terms, landed.get(contract.id))
        if new.digest == contract.digest:
            raise BadInput("contract.no-change", "it changes nothing.")
    except HarnessError as error:
        return _as_failure(error)
    proposal = Proposal(contract=new, task=operation.tasks[0], why=report.why and one_line(report.why, 2000))
    negotiation.propose(tx, proposal, agent.agent_of(operation).name, (), landed.get(new.id), context.policy.limits)
    return None


def _take_turn(
    tx: Writer, context: Context, operation: Operation, report: NegotiationReport, landed: Landed
) -> Failure | None:
    """Record an acceptance or a counter-proposal. Return what is wrong with the report, or None."""
    task, by = operation.tasks[0], agent.agent_of(operation).name
    contract = next(each for each in tx.contracts_of(task) if each.digest == operation.subject)
    before, questions = landed.get(contract.id), [one_line(each, 1000) for each in report.open_questions or ()]
    try:
        new = (
            negotiation.amend_contract(tx, tx.negotiation(contract.id), report.terms, before)
            if report.terms
            else contract
        )
        if (new.digest == contract.digest) != (report.decision == "accept"):
            raise BadInput("contract.unclear", "accept the terms as they are, or counter with different ones.")
    except HarnessError as error:
        return _as_failure(error)
    if report.decision == "accept":
        negotiation.accept(tx, contract, task, by, questions, before)
    else:
        proposal = Proposal(contract=new, task=task, why=report.why and one_line(report.why, 2000))
        negotiation.propose(tx, proposal, by, questions, before, context.policy.limits)
    return None


def _as_failure(error: HarnessError) -> Failure:
    return Failure("work", f"its proposal cannot be used: {error.message}" + (f" ({error.hint})" if error.hint else ""))
