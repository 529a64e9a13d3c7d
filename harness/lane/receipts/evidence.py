"""States the ledger's records as a receipt's evidence."""

from collections.abc import Sequence

from harness.ledger.reader import Reader
from harness.model.base.text import one_line
from harness.model.config.plan import Contract
from harness.model.gate.measures import Measure
from harness.model.gate.new_tests import summarize
from harness.model.records import receipt as form
from harness.model.records.events import FindingsRaised
from harness.model.records.negotiation import NegotiationState
from harness.model.records.work import Actor, CheckRun, Review
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Task
from harness.tasks.drift import find_stack


def describe_changeset(reader: Reader, changeset: Changeset, reviews: Sequence[Review]) -> form.ChangesetEvidence:
    assert changeset.checked
    return form.ChangesetEvidence(
        subject=changeset.subject,
        tasks=tuple(_describe_task(reader, task) for task in changeset.tasks),
        contracts=tuple(_describe_contract(each, reader.negotiation(each.id)) for each in changeset.contracts),
        checks=tuple(map(describe_check, changeset.checked.runs)),
        reviews=tuple(_describe_review(each, reader.measure(each.reviewer.name)) for each in reviews),
        weakened_tests=changeset.checked.weakened,
        opaque_files=changeset.checked.opaque,
        tests=tuple(
            form.TestsEvidence(**each.model_dump(), summary=summarize(each)) for each in changeset.checked.tests
        ),
        removals=tuple(form.RemovalEvidence(**each.model_dump()) for each in changeset.checked.removals),
    )


def describe_check(run: CheckRun) -> form.CheckEvidence:
    """Return a passed run as evidence. The format has no way to say that a check did not pass."""
    return form.CheckEvidence.model_validate(run.model_dump())


def _describe_task(reader: Reader, task: Task) -> form.TaskEvidence:
    assert task.build.candidate
    events = reader.events(task.id) if task.history.round > 1 or task.stack.built_on else ()
    causes = [event.findings[0] for event in events if isinstance(event, FindingsRaised)][-10:]
    not_done = (f"Its builder left this undone: {each}" for each in task.build.candidate.not_done)
    return form.TaskEvidence(
        id=task.id,
        title=task.spec.title,
        criteria=task.spec.criteria,
        assignment=task.spec.digest,
        candidate=task.build.candidate.commit,
        built_on=task.build.candidate.base,
        stacked_on=tuple(find_stack(events, task.build.candidate.base)),
        builders=tuple(map(_describe_party, task.history.builders)),
        package=task.build.candidate.package,
        repairs=tuple(form.Repair(source=each.source, text=one_line(each.text, 300)) for each in causes),
        issue=task.spec.issue,
        caveats=(*(each.text for each in task.build.candidate.caveats), *not_done),
        rejections=tuple(
            form.Rejection(by=each.reviewer.name, why=each.summary, candidate=each.commit)
            for each in reader.rejections(task)
        ),
        rounds=task.build.candidate.round,
        cost_usd=task.history.cost_usd,
        unpriced_attempts=task.history.unpriced_attempts,
        containment=form.Contained(**dict(contained)) if (contained := task.build.candidate.containment) else None,
    )


def _describe_party(actor: Actor) -> form.Party:
    return form.Party.model_validate(actor.model_dump())


def _describe_review(review: Review, measure: Measure | None) -> form.ReviewEvidence:
    """Return a review as evidence, with its reviewer's measure if that is of the same model, definition and prompt."""
    applies = measure and all(getattr(measure, key) == getattr(review, key) for key in ("model", "prompt", "identity"))
    measured = {"measured": measure.model_dump()} if measure and applies else {}
    return form.ReviewEvidence.model_validate(review.model_dump() | measured)


def _describe_contract(contract: Contract, negotiation: NegotiationState) -> form.ContractEvidence:
    return form.ContractEvidence(
        id=contract.id,
        version=contract.version,
        digest=contract.digest,
        producer=contract.producer,
        consumers=contract.consumers,
        acceptances=tuple(form.Acceptance(task=each.task, by=each.by) for each in negotiation.acceptances),
        open_questions=negotiation.open_questions,
    )
