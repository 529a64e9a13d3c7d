"""Writes down why a train may land, and signs it."""

from collections.abc import Sequence
from datetime import UTC, datetime

from harness import __version__
from harness.lane.receipts.envelope import Receipt, seal, unseal
from harness.lane.receipts.evidence import (
    caveats_on,
    describe_empty_checks,
    describe_review_doubts,
    of_changeset,
    of_check,
)
from harness.lane.receipts.keys import listed_key
from harness.model.base.ids import Digest, Sha
from harness.model.base.redaction import redacted
from harness.model.base.text import listing
from harness.model.config.policy import Base
from harness.model.gate.verdicts import reviews_in_force
from harness.model.records import receipt as form
from harness.model.records.work import CheckRun
from harness.model.tasks.task import Changeset
from harness.project.project import Project
from harness.system.git import notes
from harness.system.git.repository import Repository


def issue(
    project: Project,
    base: Base,
    trees: Sequence[Sha],
    train: Sequence[Changeset],
    runs: Sequence[CheckRun],
    regenerated: Sequence[str],
) -> Receipt:
    """`trees` has one for each commit, each on top of the last."""
    chain = tuple(trees[:-1]) if base.policy.history == "linear" or base.policy.landing.uses_forge else ()
    with project.ledger.read() as reader:
        seq, head = reader.head()
        in_force = [reviews_in_force(changeset, reader.reviews(changeset), base.policy) for changeset in train]
        changesets = tuple(of_changeset(reader, *pair) for pair in zip(train, in_force, strict=True))
        doubts = [
            doubt
            for pair in zip(train, in_force, strict=True)
            for doubt in describe_review_doubts(reader, base.policy, *pair)
        ]
    reviews = [review for own in in_force for review in own]
    checks = tuple(map(of_check, runs))
    caveats = list(caveats_on(base, changesets, checks))
    caveats += ["The commits of this train were checked together, not one by one."] if chain else []
    caveats += [f"To settle a conflict, {listing(regenerated)} was generated again."] if regenerated else []
    caveats += [f"{each.reviewer.name} could not read {listing(each.unseen)}." for each in reviews if each.unseen]
    every_run = (*runs, *(run for changeset in train if changeset.checked for run in changeset.checked.runs))
    caveats += [f"The check {run.name} passed only after failing on the same tree." for run in every_run if run.flaky]
    caveats += [*describe_empty_checks(project.ledger.artifacts, every_run), *doubts]
    evidence = form.Evidence(
        harness=__version__,
        issued_at=_now(),
        dispatcher=project.repository.config("user.name") or None,
        target=base.target,
        base=base.commit,
        policy=base.policy_digest,
        ledger=form.LedgerHead(seq=seq, hash=head),
        approvals_required=base.policy.review.approvals,
        changesets=changesets,
        checks=checks,
        chain=chain,
        caveats=tuple(dict.fromkeys(caveats)),
    )
    return _signed(project, base, trees[-1], evidence)


def reissue(project: Project, base: Base, earlier: Digest, trees: Sequence[Sha], runs: Sequence[CheckRun]) -> Receipt:
    """For the same reviewed change, which a forge merged onto `base` before it had been tested there."""
    evidence = statement_in(project, earlier).predicate
    with project.ledger.read() as reader:
        seq, head = reader.head()
    caveat = f"It was reviewed on {evidence.base[:10]}, and checked on this base only after it had been merged."
    later = {"issued_at": _now(), "ledger": form.LedgerHead(seq=seq, hash=head), "policy": base.policy_digest}
    evidence = evidence.but(**later, base=base.commit, checks=tuple(map(of_check, runs)), chain=tuple(trees[:-1]))
    caveats = (caveat, *evidence.caveats, *describe_empty_checks(project.ledger.artifacts, runs))
    return _signed(project, base, trees[-1], evidence.but(caveats=tuple(dict.fromkeys(caveats))))


def withdraw(repository: Repository, digest: Digest | None, objects: Sequence[Sha]) -> None:
    """Left in the notes, it would vouch for work that the owner may go on to reject."""
    notes.remove(repository, objects, lambda line: (receipt := unseal(line)) is not None and receipt.digest == digest)


def statement_in(project: Project, receipt: Digest) -> form.Statement:
    return form.Statement.model_validate_json(project.ledger.artifacts.get(receipt))


def _signed(project: Project, base: Base, tree: Sha, evidence: form.Evidence) -> Receipt:
    receipt = seal(form.statement_of(tree, redacted(evidence, project.ledger.secrets)), listed_key(project.home, base))
    project.ledger.artifacts.put_exactly(receipt.payload)
    return receipt


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
