"""How a contract comes to be agreed. An acceptance is of one digest, and any new proposal starts the count again."""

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
    planned: Contract
    """As a plan last gave it. Loading that plan again does not undo what was negotiated."""
    settled: Contract | None = None
    """The last version that was agreed."""
    proposals: tuple[Proposal, ...]
    """Since then. The last is on the table."""
    acceptances: tuple[Acceptance, ...] = ()
    open_questions: tuple[str, ...] = ()

    @property
    def on_the_table(self) -> Contract:
        return self.proposals[-1].contract

    def has_accepted(self, task: TaskId) -> bool:
        return any(each.task == task for each in self.acceptances)

    def is_repeat(self, proposal: Proposal) -> bool:
        return any((p.task, p.contract.digest) == (proposal.task, proposal.contract.digest) for p in self.proposals)

    def asking(self, questions: tuple[str, ...]) -> "NegotiationState":
        return self.but(open_questions=tuple(dict.fromkeys((*self.open_questions, *questions))))


def opened(contract: Contract, earlier: NegotiationState | None) -> NegotiationState:
    talks = NegotiationState(
        planned=contract, settled=earlier.settled if earlier else None, proposals=(Proposal(contract=contract),)
    )
    if not contract.agreed:
        return talks
    return talks.but(settled=contract, acceptances=by_owner(contract))


def by_owner(contract: Contract) -> tuple[Acceptance, ...]:
    return tuple(Acceptance(task=party, digest=contract.digest, by="owner") for party in contract.parties)
