"""Tracks how a contract comes to be agreed. An acceptance is of one digest, and a new proposal voids them all."""

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import Digest, TaskId
from harness.model.config.plan import Contract


class Proposal(Model):
    contract: Contract
    task: TaskId | None = None
    """None for the plan's own."""
    why: str | None = None


class Acceptance(Model):
    task: TaskId
    digest: Digest
    by: Exact
    """An agent's name, `owner`, or `landed` for a side that was past asking."""


class NegotiationState(Model):
    """One contract's proposals and acceptances."""

    planned: Contract
    """As a plan last gave it. Loading that plan again does not undo what was negotiated."""
    settled: Contract | None = None
    """The last version that was agreed."""
    proposals: tuple[Proposal, ...]
    """Since then. The last is on the table."""
    acceptances: tuple[Acceptance, ...] = ()
    open_questions: tuple[str, ...] = ()

    @property
    def latest_terms(self) -> Contract:
        """The version that was proposed last."""
        return self.proposals[-1].contract

    def has_accepted(self, task: TaskId) -> bool:
        return any(each.task == task for each in self.acceptances)

    def is_repeat(self, proposal: Proposal) -> bool:
        """Tell whether the same task has already proposed these very terms."""
        return any((p.task, p.contract.digest) == (proposal.task, proposal.contract.digest) for p in self.proposals)

    def asking(self, questions: tuple[str, ...]) -> "NegotiationState":
        """Return the state with these open questions added."""
        return self.but(open_questions=tuple(dict.fromkeys((*self.open_questions, *questions))))


def open_negotiation(contract: Contract, earlier: NegotiationState | None) -> NegotiationState:
    """Start a negotiation on a plan's version of a contract. One that the owner has agreed is settled at once."""
    opened = NegotiationState(
        planned=contract, settled=earlier.settled if earlier else None, proposals=(Proposal(contract=contract),)
    )
    if not contract.agreed:
        return opened
    return opened.but(settled=contract, acceptances=accept_as_owner(contract))


def accept_as_owner(contract: Contract) -> tuple[Acceptance, ...]:
    """Return the owner's acceptance for each side of the contract."""
    return tuple(Acceptance(task=party, digest=contract.digest, by="owner") for party in contract.parties)
