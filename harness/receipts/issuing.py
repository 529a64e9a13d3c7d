"""Writes down why a train may land, and signs it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from harness import __version__
from harness.core import receipt as form
from harness.core.events import FindingsRaised
from harness.core.ids import Digest, Sha
from harness.core.measures import Measure
from harness.core.plan import Contract
from harness.core.policy import Base
from harness.core.records import Actor, CheckRun, Review
from harness.core.talks import Talks
from harness.core.task import Changeset, Task
from harness.core.text import listing, one_line
from harness.git import notes
from harness.git.repository import Repository
from harness.ledger.reader import Reader
from harness.project.project import Project
from harness.receipts.envelope import Receipt, seal, unseal
from harness.receipts.keys import listed_key


def issue(
    project: Project,
    base: Base,
    trees: Sequence[Sha],
    train: Sequence[Changeset],
    runs: Sequence[CheckRun],
    regenerated: Sequence[str],
) -> Receipt:
    """`trees` has one for each commit, each on top of the last."""
    chain = tuple(trees[:-1]) if base.policy.history == "linear" or base.policy.land == "pull-request" else ()
    with project.ledger.read() as reader:
        seq, head = reader.head()
        changesets = tuple(_changeset(reader, changeset) for changeset in train)
        reviews = [review for changeset in train for review in reader.reviews(changeset.subject)]
    checks = tuple(map(_check, runs))
    caveats = list(_caveats(base, changesets, checks))
    caveats += ["The commits of this train were checked together, not one by one."] if chain else []
    caveats += [f"To settle a conflict, {listing(regenerated)} was generated again."] if regenerated else []
    caveats += [f"{each.reviewer.name} could not read {listing(each.unseen)}." for each in reviews if each.unseen]
    every_run = (*runs, *(run for changeset in train if changeset.checked for run in changeset.checked.runs))
    caveats += [f"The check {run.name} passed only after failing on the same tree." for run in every_run if run.flaky]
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
    evidence = evidence.but(**later, base=base.commit, checks=tuple(map(_check, runs)), chain=tuple(trees[:-1]))
    return _signed(project, base, trees[-1], evidence.but(caveats=(caveat, *evidence.caveats)))


def statement_in(project: Project, receipt: Digest) -> form.Statement:
    return form.Statement.model_validate_json(project.ledger.artifacts.get(receipt))


def _signed(project: Project, base: Base, tree: Sha, evidence: form.Evidence) -> Receipt:
    receipt = seal(form.statement_of(tree, evidence), listed_key(project.home, base))
    project.ledger.artifacts.put_exactly(receipt.payload)
    return receipt


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def withdraw(repository: Repository, digest: Digest | None, objects: Sequence[Sha]) -> None:
    """Left in the notes, it would vouch for work that the owner may go on to reject."""
    notes.remove(repository, objects, lambda line: (receipt := unseal(line)) is not None and receipt.digest == digest)


def _caveats(
    base: Base, changesets: Sequence[form.ChangesetEvidence], checks: Sequence[form.CheckEvidence]
) -> Iterator[str]:
    if not checks:
        yield "No check was run on the landed tree."
    if base.policy.review.approvals == 0:
        yield "Model review is turned off by policy."
    if base.policy.sandbox.mode != "off" and any(not (c.containment and c.containment.sandbox) for c in checks):
        yield "Policy asks for a sandbox where there is one. The checks ran without."
    for changeset in changesets:
        name = "+".join(task.id for task in changeset.tasks)
        if changeset.weakened_tests:
            yield f"{name} deletes or skips tests: {'; '.join(changeset.weakened_tests)}."
        families = {builder.family for task in changeset.tasks for builder in task.builders}
        for review in changeset.reviews:
            if review.overrules:
                yield f"The owner's approval of {name} stands in place of model review."
            elif review.reviewer.family in families:
                yield f"{name} was reviewed within its builder's family, {review.reviewer.family}."
    for check in (*checks, *(check for changeset in changesets for check in changeset.checks)):
        if check.modified:
            yield f"The check {check.name} or its set-up changed {listing(check.modified)}. That did not land."


def _changeset(reader: Reader, changeset: Changeset) -> form.ChangesetEvidence:
    assert changeset.checked
    return form.ChangesetEvidence(
        subject=changeset.subject,
        tasks=tuple(_task(reader, task) for task in changeset.tasks),
        contracts=tuple(_contract(each, reader.talks(each.id)) for each in changeset.contracts),
        checks=tuple(map(_check, changeset.checked.runs)),
        reviews=tuple(_review(each, reader.measure(each.reviewer.name)) for each in reader.reviews(changeset.subject)),
        weakened_tests=changeset.checked.weakened,
    )


def _task(reader: Reader, task: Task) -> form.TaskEvidence:
    assert task.candidate
    events = (entry.event for entry in reader.entries(task.id)) if task.round > 1 else ()
    causes = [event.findings[0] for event in events if isinstance(event, FindingsRaised)][-10:]
    return form.TaskEvidence(
        id=task.id,
        title=task.spec.title,
        criteria=task.spec.criteria,
        assignment=task.spec.digest,
        candidate=task.candidate.commit,
        built_on=task.candidate.base,
        builders=tuple(map(_party, task.builders)),
        package=task.candidate.package,
        repairs=tuple(form.Repair(source=each.source, text=one_line(each.text, 300)) for each in causes),
        issue=task.spec.issue,
        rounds=task.candidate.round,
        cost_usd=task.cost_usd,
        unpriced_attempts=task.unpriced_attempts,
        containment=form.Contained(**dict(contained)) if (contained := task.candidate.containment) else None,
    )


def _party(actor: Actor) -> form.Party:
    return form.Party.model_validate(actor.model_dump())


def _review(review: Review, measure: Measure | None) -> form.ReviewEvidence:
    """A measure of another model, definition or prompt says nothing about this review."""
    applies = measure and all(getattr(measure, key) == getattr(review, key) for key in ("model", "prompt", "identity"))
    measured = {"measured": measure.model_dump()} if measure and applies else {}
    return form.ReviewEvidence.model_validate(review.model_dump() | measured)


def _contract(contract: Contract, talks: Talks) -> form.ContractEvidence:
    return form.ContractEvidence(
        id=contract.id,
        version=contract.version,
        digest=contract.digest,
        producer=contract.producer,
        consumers=contract.consumers,
        acceptances=tuple(form.Acceptance(task=each.task, by=each.by) for each in talks.acceptances),
        open_questions=talks.open_questions,
    )


def _check(run: CheckRun) -> form.CheckEvidence:
    """The format has no way to say that a check did not pass."""
    return form.CheckEvidence.model_validate(run.model_dump())
