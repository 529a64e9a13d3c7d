"""Writes down why a train may land, and signs it."""

from collections.abc import Sequence
from datetime import UTC, datetime

from harness import __version__
from harness.lane.receipts.caveats import describe_review_doubts, describe_run_doubts, list_caveats
from harness.lane.receipts.envelope import Receipt, parse_envelope, sign_statement
from harness.lane.receipts.evidence import describe_changeset, describe_check
from harness.lane.receipts.keys import load_listed_key
from harness.model.base.ids import Digest, Sha
from harness.model.base.redaction import redact_record
from harness.model.base.text import listing
from harness.model.config.policy import Base
from harness.model.gate.verdicts import select_valid_reviews
from harness.model.records import receipt as form
from harness.model.records.work import CheckRun
from harness.model.tasks.changeset import Changeset
from harness.project.project import Project
from harness.system.git import notes
from harness.system.git.repository import Repository


def issue_receipt(
    project: Project,
    base: Base,
    trees: Sequence[Sha],
    train: Sequence[Changeset],
    runs: Sequence[CheckRun],
    regenerated: Sequence[str],
) -> Receipt:
    """Gather a train's evidence, then sign and store its receipt.

    `trees` has one tree for each commit, each on top of the last.
    """
    chain = tuple(trees[:-1]) if base.policy.history == "linear" or base.policy.landing.uses_forge else ()
    with project.ledger.read() as reader:
        seq, head = reader.head()
        in_force = [select_valid_reviews(changeset, reader.reviews(changeset), base.policy) for changeset in train]
        changesets = tuple(describe_changeset(reader, *pair) for pair in zip(train, in_force, strict=True))
        doubts = [
            doubt
            for pair in zip(train, in_force, strict=True)
            for doubt in describe_review_doubts(reader, base.policy, *pair)
        ]
    reviews = [review for own in in_force for review in own]
    checks = tuple(map(describe_check, runs))
    caveats = list(list_caveats(base, changesets, checks))
    caveats += ["The commits of this train were checked together, not one by one."] if chain else []
    caveats += [f"To settle a conflict, {listing(regenerated)} was generated again."] if regenerated else []
    caveats += [f"{each.reviewer.name} could not read {listing(each.unseen)}." for each in reviews if each.unseen]
    every_run = (*runs, *(run for changeset in train if changeset.checked for run in changeset.checked.runs))
    caveats += [*describe_run_doubts(project.ledger.artifacts, every_run), *doubts]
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
    return _sign_and_store(project, base, trees[-1], evidence)


def reissue_receipt(
    project: Project, base: Base, evidence: form.Evidence, trees: Sequence[Sha], runs: Sequence[CheckRun], caveat: str
) -> Receipt:
    """Sign earlier evidence again, with new checks, for changes that someone has since put on another base."""
    with project.ledger.read() as reader:
        seq, head = reader.head()
    later = {"issued_at": _now(), "ledger": form.LedgerHead(seq=seq, hash=head), "policy": base.policy_digest}
    evidence = evidence.but(**later, base=base.commit, checks=tuple(map(describe_check, runs)), chain=tuple(trees[:-1]))
    caveats = (caveat, *evidence.caveats, *list_caveats(base, (), evidence.checks))
    caveats += tuple(describe_run_doubts(project.ledger.artifacts, runs))
    return _sign_and_store(project, base, trees[-1], evidence.but(caveats=tuple(dict.fromkeys(caveats))))


def withdraw_receipt(repository: Repository, digest: Digest | None, objects: Sequence[Sha]) -> None:
    """Remove a receipt from the git notes, where it would vouch for work that the owner may go on to reject."""
    notes.remove(
        repository, objects, lambda line: (receipt := parse_envelope(line)) is not None and receipt.digest == digest
    )


def read_statement(project: Project, receipt: Digest) -> form.Statement:
    return form.Statement.model_validate_json(project.ledger.artifacts.get(receipt))


def _sign_and_store(project: Project, base: Base, tree: Sha, evidence: form.Evidence) -> Receipt:
    receipt = sign_statement(
        form.make_statement(tree, redact_record(evidence, project.ledger.secrets)), load_listed_key(project.home, base)
    )
    project.ledger.artifacts.put_exactly(receipt.payload)
    return receipt


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
