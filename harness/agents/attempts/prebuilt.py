"""Adds tasks that arrive already built: the revert of a landed task, or a lesson as a skill file.

They go through the same checks, review and lane as any other.
"""

from collections.abc import Iterable

from harness.agents.attempts.package import render_template
from harness.agents.attempts.work import keep_work, make_candidate
from harness.ledger.ledger import Writer
from harness.memory.lessons import report
from harness.model.base.errors import Refused
from harness.model.base.ids import Sha, TaskId
from harness.model.base.text import one_line
from harness.model.config.plan import TaskSpec
from harness.model.gate.scope import is_contract_file
from harness.model.records import events as ev
from harness.model.records.work import Actor, Candidate, Review
from harness.model.tasks.task import Task
from harness.project.project import Project
from harness.tasks.writes import write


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


_SKILL_FOLDERS = (".agents/skills", ".claude/skills")
_FEWEST_TASKS = 3


def offer_skill(project: Project, id: str) -> TaskId:
    """Add a task that turns a proven lesson into a skill file, and return its id."""
    [found] = report(project, id).lessons
    lesson, given, without = found.lesson, found.given, found.without
    if (
        lesson.state != "active"
        or given.count < _FEWEST_TASKS
        or without.rate is None
        or (given.rate or 0) <= without.rate
    ):
        message = f"{id} is {lesson.state}, and first passes are {given} with it and {without} without."
        hint = f"it must be active, and do better with it on at least {_FEWEST_TASKS} tasks that it was not learnt from"
        raise Refused("lesson.unproven", message, hint)
    name, base = f"lesson-{id.removeprefix('l-')}", project.base().commit
    text = render_template("lesson-skill", name=name, lesson=lesson).encode()
    spec = TaskSpec(
        id=TaskId(f"skill-{id}"),
        title=f"Add a skill: {one_line(lesson.text, 58)}",
        brief=f"Tasks passed first time in {given} cases with this advice, and in {without} without.",
        criteria=("The advice is true of this project, safe to follow, and says when it applies",),
    )
    files = {f"{folder}/{name}/SKILL.md": text for folder in _SKILL_FOLDERS}
    candidate = prepare_candidate(
        project, spec, base, project.repository.with_files(project.repository.objects.tree(base), files)
    )
    with write(project) as tx:
        add_prebuilt_task(tx, spec, candidate, allowed=files)
    return spec.id
