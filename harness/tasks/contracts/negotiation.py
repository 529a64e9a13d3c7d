"""Records proposals, acceptances and agreement on a contract, each inside one ledger transaction."""

from collections.abc import Mapping, Sequence

from harness.ledger.ledger import Writer
from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.ids import TaskId
from harness.model.base.redaction import refuse_secrets
from harness.model.base.text import listing, one_line
from harness.model.config.plan import Contract
from harness.model.config.policy import Limits
from harness.model.records import events as ev
from harness.model.records.negotiation import Acceptance, NegotiationState, Proposal
from harness.model.tasks.task import Question
from harness.tasks.contracts.schemas import refuse_if_unsound
from harness.tasks.contracts.versions import check_new_version, compare_contracts, label_contract, next_version

NEGOTIABLE = ("version", "meaning", "transport", "failures", "schema", "examples", "counterexamples")
"""Who the sides are, and the commands that try them, are the owner's to say."""


def amend_contract(
    tx: Writer, negotiation: NegotiationState, terms: Mapping[str, object] | None, landed: Contract | None
) -> Contract:
    """Return the version under negotiation with these terms applied.

    Raise unless the result is sound and may follow what was already agreed.
    """
    current = negotiation.latest_terms
    written = current.model_dump(mode="json")
    terms = {key: value for key, value in (terms or {}).items() if value != written.get(key, ...)}
    if fixed := [key for key in terms if key not in NEGOTIABLE]:
        raise BadInput("contract.fixed-term", f"{listing(fixed)} cannot be changed.", f"only {listing(NEGOTIABLE)} can")
    if isinstance(terms.get("schema"), str):
        raise BadInput("contract.bad-schema", "the schema must be given as an object.")
    new = documents.validate(Contract, written | terms | {"agreed": False}, "the proposal", "contract")
    refuse_secrets(new, tx.secrets, "the proposal", "contract")
    refuse_if_unsound(new, "the proposal")
    for known in (negotiation.settled, *(each.contract for each in reversed(negotiation.proposals))):
        if known and known.digest == new.but(version=known.version).digest:
            return known.but(agreed=False)
    if (before := negotiation.settled or landed) and "version" not in terms:
        new = new.but(version=next_version(before, compare_contracts(before, new).effect))
    stuck = [party for party in new.parties if tx.task(party).delivery.landed]
    for old in filter(None, (negotiation.settled, landed)):
        if refusal := check_new_version(old, new, stuck):
            raise refusal
    return new


def propose(
    tx: Writer, proposal: Proposal, by: str, questions: Sequence[str], landed: Contract | None, limits: Limits
) -> None:
    """Record one side's proposal, and agree the contract if no other side still has to accept it.

    A side that repeats itself, or has no proposal left, does not win by speaking last: the owner is asked.
    """
    assert proposal.task
    new, negotiation = proposal.contract, tx.negotiation(proposal.contract.id)
    is_stuck = negotiation.is_repeat(proposal) or tx.task(proposal.task).counters.proposals >= limits.proposals
    tx.append(ev.ContractProposed(tasks=new.parties, proposal=proposal, by=by, open_questions=tuple(questions)))
    if not is_stuck:
        _agree_if_accepted(tx, new, landed)
        return
    other = negotiation.proposals[-1]
    positions = [
        f"{p.task or 'the plan'} wants {label_contract(p.contract)}: {one_line(p.why or 'no reason', 500)}"
        for p in (other, proposal)
    ]
    question = Question(
        kind="contract",
        reason=f"the sides do not agree on contract {new.id}",
        next=f"harness contract accept {new.id} --digest DIGEST",
        evidence="\n".join([*positions, "From the first to the second:", str(compare_contracts(other.contract, new))]),
    )
    tx.append(ev.TaskAsked(tasks=(proposal.task,), question=question))


def accept(
    tx: Writer, contract: Contract, task: TaskId, by: str, questions: Sequence[str], landed: Contract | None
) -> None:
    """Record one side's acceptance, and agree the contract if no other side still has to accept it."""
    given = Acceptance(task=task, digest=contract.digest, by=by)
    tx.append(
        ev.ContractAccepted(
            tasks=contract.parties, contract=contract.id, acceptance=given, open_questions=tuple(questions)
        )
    )
    _agree_if_accepted(tx, contract, landed)


def agree(tx: Writer, contract: Contract, acceptances: tuple[Acceptance, ...], why: str | None = None) -> None:
    """Record that the contract is agreed, and mark work that was done for other terms as outdated.

    A consumer's work stays valid if the change is compatible.
    """
    negotiation, outdated = tx.negotiation(contract.id), []
    if (before := negotiation.settled or negotiation.planned).digest != contract.digest:
        affected = (
            [contract.producer] if compare_contracts(before, contract).effect == "compatible" else contract.parties
        )
        outdated = [
            task.id
            for task in map(tx.task, affected)
            if not task.delivery.landed and (task.ownership.claim or task.build.work)
        ]
    agreed = ev.ContractAgreed(
        contract=contract.but(agreed=True), acceptances=acceptances, outdated=tuple(outdated), why=why
    )
    tx.append(agreed.but(tasks=contract.parties))


def _agree_if_accepted(tx: Writer, contract: Contract, landed: Contract | None) -> None:
    """Agree the contract if every side has accepted it or has landed.

    A landed side counts as accepting a compatible change, since its checks hold it to that. Any other change needs the
    owner.
    """
    negotiation = tx.negotiation(contract.id)
    silent = [tx.task(party) for party in contract.parties if not negotiation.has_accepted(party)]
    if not all(task.delivery.landed for task in silent):
        return
    before = landed or negotiation.settled or negotiation.planned
    for task in silent:
        # A consumer must be able to read all that is now allowed. A producer must be allowed all that it was.
        old, new = (contract, before) if task.id == contract.producer else (before, contract)
        if compare_contracts(old, new).effect != "compatible":
            return
    carried = (Acceptance(task=task.id, digest=contract.digest, by="landed") for task in silent)
    agree(tx, contract, (*negotiation.acceptances, *carried))
