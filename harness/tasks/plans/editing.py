"""Changes tasks that are on the board, as the owner asks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from harness.model.base import documents
from harness.model.base.errors import BadInput, Refused, did_you_mean
from harness.model.base.text import listing
from harness.model.config.plan import Plan, TaskSpec
from harness.model.records.events import ClaimReleased
from harness.model.tasks.edits import list_changed_fields
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.decisions import discard_work
from harness.tasks.operations import stop_unwanted
from harness.tasks.plans.loading import apply_plan, find_policy, record_edit
from harness.tasks.plans.vetting import refuse_absent_attachments
from harness.tasks.rewrites import audit_if_local
from harness.tasks.writes import write

_SOURCE = "edit"
_CAPS = ("usd", "tokens", "time")
_CLEARABLE = [*(name for name, each in TaskSpec.model_fields.items() if not each.is_required()), *_CAPS]
_OF_ONE_TASK = ("title", "brief", "message", "issue")


@dataclass(frozen=True)
class Changes:
    """What to change in a task. Whatever is cleared gets its default before `given` is applied."""

    given: Mapping[str, object] = field(default_factory=dict)
    clear: Collection[str] = ()
    drop_after: Collection[str] = ()

    def apply(self, spec: TaskSpec) -> TaskSpec:
        """Return the task with these changes, or raise if they make no valid task."""
        for name in (each for each in self.clear if each not in _CLEARABLE):
            hint = did_you_mean(name, _CLEARABLE, f"these can be: {', '.join(_CLEARABLE)}")
            raise BadInput("edit.unknown-field", f'"{name}" is not a field that can be cleared.', hint)
        written = {name: value for name, value in spec.model_dump().items() if name not in self.clear}
        caps = {name: value for name, value in written.get("budget", {}).items() if name not in self.clear}
        caps |= given if isinstance(given := self.given.get("budget"), dict) else {}
        edited = documents.validate(TaskSpec, {**written, **self.given, "budget": caps}, _SOURCE, "plan")
        return edited.but(after=tuple(other for other in edited.after if other not in self.drop_after))


@dataclass(frozen=True)
class Edited:
    before: TaskSpec
    after: TaskSpec
    discarded_work: bool

    @property
    def fields(self) -> list[str]:
        return list_changed_fields(self.before, self.after)


def edit_tasks(project: Project, task_ids: Sequence[str], changes: Changes, *, fresh: bool = False) -> list[Edited]:
    """Make the same changes to each of these tasks, or to none if any is refused."""
    if len(set(task_ids)) > 1 and (own := [name for name in _OF_ONE_TASK if name in changes.given]):
        raise BadInput("usage", f"--{own[0]} is for one task, and several are named.", "edit each by itself")

    def change(specs: Sequence[TaskSpec]) -> list[TaskSpec]:
        after = list(dict.fromkeys(other for spec in specs for other in spec.after))
        for other in (each for each in changes.drop_after if each not in after):
            message = f'"{other}" is not a task that {listing(spec.id for spec in specs)} comes after.'
            hint = did_you_mean(other, after, f"it comes after {listing(after) or 'nothing'}")
            raise BadInput("edit.unknown-dependency", message, hint)
        return [changes.apply(spec) for spec in specs]

    return rewrite_tasks(project, task_ids, change, fresh=fresh)


def rewrite_tasks(
    project: Project,
    task_ids: Sequence[str],
    change: Callable[[Sequence[TaskSpec]], Sequence[TaskSpec]],
    *,
    fresh: bool = False,
) -> list[Edited]:
    """Replace these tasks by what `change` makes of them, in one transaction and by the rules of a plan.

    With `fresh`, each also starts again from nothing, with its limits reset.
    """
    require_owner("edit a task")
    policy = find_policy(project)
    audit_if_local(project)
    with write(project) as tx:
        tasks = [require_editable(tx.task(id)) for id in dict.fromkeys(task_ids)]
        specs = tuple(change([task.spec for task in tasks]))
        refuse_absent_attachments(tx, project.ledger.artifacts, specs, _SOURCE)
        for task in tasks:
            if fresh and task.ownership.is_external:
                tx.append(ClaimReleased(tasks=(task.id,), why="the task starts afresh"))
        apply_plan(tx, Plan(task=specs), _SOURCE, policy, {}, is_edit=True)
        edits = []
        for before in tasks:
            task = tx.task(before.id)
            if fresh and task.spec.digest == before.spec.digest:
                record_edit(tx, task, task.spec, task.planned_spec, restart=True)
            edits.append(Edited(before.spec, task.spec, fresh and discard_work(tx, before)))
    stop_unwanted(project)
    return edits


def require_editable(task: Task) -> Task:
    if task.delivery.landed:
        hint = f'harness followup {task.id} "TEXT"'
        raise Refused("task.cannot-edit", f"cannot edit {task.id}: it has landed.", hint)
    return task
