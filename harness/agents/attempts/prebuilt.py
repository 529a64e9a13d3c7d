"""Adds tasks that arrive already built, such as the revert of a landed task.

They go through the same checks, review and lane as any other.
"""

from collections.abc import Iterable

from harness.agents.attempts.work import keep_work, make_candidate
from harness.ledger.ledger import Writer
from harness.model.base.errors import Refused
from harness.model.base.ids import Sha, TaskId
from harness.model.config.plan import TaskSpec
from harness.model.gate.scope import is_contract_file
from harness.model.records import events as ev
from harness.model.records.work import Actor, Candidate, Review
from harness.model.tasks.task import Task
from harness.project.project import Project


def prepare_candidate(project: Project, spec: TaskSpec, base: Sha, tree: Sha) -> Candidate:
    """Commit `tree` on `base` in the owner's name, and return it as the task's candidate."""
    repository, task = project.repository, Task(spec=spec, position=0)
    name = project.owner_name
    commit = repository.commit(tree, [base], spec.title)
    return make_candidate(
        repository, task, keep_work(repository, task, commit, base, Actor(name=name, family=name, kind="external"))
    )


def add_prebuilt_task(
    tx: Writer, spec: TaskSpec, candidate: Candidate, *, undoes: tuple[TaskId, ...] = (), allowed: Iterable[str] = ()
) -> None:
    """Put a task on the board with its candidate.

    By asking, the owner has approved what it does to contracts and to `allowed`. If it changes only contracts, no model
    is asked.
    """
    if earlier := tx.find_task(spec.id):
        hint = f"harness retry {spec.id}" if earlier.cancelled else f"harness show {spec.id}"
        raise Refused("task.exists", f"{spec.id} is on the board already: it is {earlier.state}.", hint)
    tx.append(ev.TaskAdded(tasks=(spec.id,), spec=spec, undoes=undoes))
    tx.append(ev.CandidateSubmitted(tasks=(spec.id,), candidate=candidate))
    contracts = tuple(filter(is_contract_file, candidate.paths))
    if approved := (*contracts, *allowed):
        owner = candidate.author.but(family="owner", kind="owner")
        review = Review(subject=tx.changeset(spec.id).subject, reviewer=owner, verdict="approve", protected=approved)
        tx.append(ev.ReviewRecorded(tasks=(spec.id,), review=review.but(overrules=contracts == candidate.paths)))
