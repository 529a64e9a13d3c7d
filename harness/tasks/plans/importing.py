"""Turns another tool's task list into a plan for the board as it stands, and records where each task came from.

These hold whenever a list is loaded again:

- A step that is on the board keeps its task, and a task that has landed is never changed.
- Ticking, renumbering or reordering steps does not disturb a task that has started.
- A field that the owner has edited stays so, until the list itself changes that field.
"""

import re
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from pydantic import Field

from harness.ledger.ledger import Writer
from harness.ledger.status import find_undone_tasks
from harness.model.base.ids import Digest, Sha, TaskId, digest
from harness.model.base.redaction import redact_record
from harness.model.base.text import listing
from harness.model.config.plan import Plan, TaskSpec
from harness.model.records import events as ev
from harness.model.records.origins import Origin
from harness.model.tasks.task import Task
from harness.project.project import Project
from harness.tasks.plans.assignments import find_prerequisites, leave_out_blocked, write_spec
from harness.tasks.plans.importers.protocol import DONE, Step, TaskList
from harness.tasks.plans.matching import Share, select_own, share_out, simplify

_FROM_THE_LIST = ("title", "brief", "criteria", "touches", "priority", "task_list")


class ImportedPlan(Plan):
    """A task list, with the tasks that it gives on an empty board."""

    task_list: TaskList = Field(exclude=True)
    tip: Sha | None = Field(None, exclude=True)
    gone: tuple[str, ...] = Field((), exclude=True)
    """The files of lists that were loaded before, and are no longer there."""


@dataclass(frozen=True)
class ImportedTask:
    task: str
    title: str
    steps: list[str]
    """Their labels in the list."""


@dataclass
class Report:
    """How a task list became tasks."""

    kind: str
    rule: str
    tasks: list[ImportedTask] = field(default_factory=list)
    """Those that are still to land."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The labels of the items and steps that are not to be built, by the reason."""
    notes: list[str] = field(default_factory=list)


@dataclass
class Resolved:
    """What loading a task list is to do to the board."""

    report: Report
    specs: tuple[TaskSpec, ...] = ()
    origins: dict[TaskId, Origin] = field(default_factory=dict)
    """Those that are new or have changed."""
    done: list[TaskId] = field(default_factory=list)
    """Tasks that have not started, and that the list now marks as done."""
    dropped: dict[TaskId, str] = field(default_factory=dict)
    """Those that it leaves out for another reason, with that."""


def make_plan(task_list: TaskList) -> ImportedPlan:
    return ImportedPlan(task=_resolve(task_list, {}, {}, set(), ()).specs, task_list=task_list)


def compare_with_target(project: Project, plan: Plan) -> Plan:
    """Add to an imported plan what git and the checkout have to tell, before any transaction is open."""
    if not isinstance(plan, ImportedPlan):
        return plan
    repository, task_list = project.repository, plan.task_list
    tip = project.tip() if repository.objects.find(project.target_ref) else None
    if unseen := [each for each in task_list.spec if not (tip and repository.objects.find(f"{tip}:{each}"))]:
        note = f"Agents cannot read these until you commit them to the target: {listing(unseen)}"
        task_list = task_list.but(notes=(*task_list.notes, note))
    with project.ledger.read() as reader:
        files = {event.origin.file for event in reader.events_of(ev.TaskImported)}
    checkout = repository.here.work_tree or repository.main_checkout
    gone = tuple(file for file in files if checkout and not (checkout / file).exists())
    return plan.but(task_list=task_list, tip=tip, gone=gone)


def resolve(tx: Writer, plan: ImportedPlan) -> Resolved:
    """Work out what the list asks of the board, and write nothing."""
    task_list = redact_record(plan.task_list, tx.secrets)
    known = {event.tasks[0]: event.origin for event in tx.events_of(ev.TaskImported)}
    origins = select_own(task_list, known, plan.gone) | _find_checklist_tasks(tx, task_list, known)
    tasks = {id: tx.task(id) for id in origins}
    return _resolve(task_list, origins, tasks, set(tx.task_ids()), find_undone_tasks(tx.sql))


def record(tx: Writer, plan: ImportedPlan, found: Resolved) -> Report:
    """Record the origins of tasks that are now on the board, and end those that the list no longer wants built."""
    for id, origin in found.origins.items():
        tx.append(ev.TaskImported(tasks=(id,), origin=origin))
    for id in found.done:
        why = f"{plan.task_list.file} marks it as done"
        tx.append(
            ev.TaskClosed(tasks=(id,), commit=plan.tip, why=why) if plan.tip else ev.TaskCancelled(tasks=(id,), why=why)
        )
    for id, reason in found.dropped.items():
        tx.append(ev.TaskCancelled(tasks=(id,), why=f"left out of {plan.task_list.file}, {reason}"))
    return found.report


def _find_checklist_tasks(tx: Writer, task_list: TaskList, known: Mapping[TaskId, Origin]) -> dict[TaskId, Origin]:
    """Return an origin for each task that was made of one line of this list, when it was read as a plain checklist."""
    if not task_list.is_sequence:
        return {}
    added = (event.spec for event in tx.events_of(ev.TaskAdded) if event.by_checklist and event.spec.id not in known)
    by_title = {simplify(re.sub(r"^\W*T(?=\d)", "", spec.title)): spec.id for spec in added}
    found = {}
    for item in task_list.items:
        for step in item.steps or [Step(label=item.label, text=item.title)]:
            id = by_title.get(simplify(f"{step.label.removeprefix('T')} {step.text}"))
            if id and not tx.task(id).cancelled:
                found[id] = _make_origin(task_list, Share(id, item, [step] if item.steps else []))
    return found


def _resolve(
    task_list: TaskList,
    origins: Mapping[TaskId, Origin],
    tasks: Mapping[TaskId, Task],
    taken: set[str],
    undone: Container[str],
) -> Resolved:
    task_list = leave_out_blocked(task_list)
    landed = {id for id, task in tasks.items() if task.delivery.landed}
    settled = landed | {id for id, origin in origins.items() if not origin.digests}
    shares = share_out(task_list, origins, settled, taken)
    found = Resolved(Report(task_list.kind, task_list.rule, notes=list(task_list.notes)))
    remarks: dict[str, list[str]] = defaultdict(list)
    unwanted = {each.id: why for each in shares if each.id not in landed and (why := _explain_unwanted(each))}
    for id, reason in unwanted.items():
        if _has_started(tasks[id]) and not tasks[id].cancelled:
            remarks["No longer wanted by the list, but started, so kept (`harness cancel` drops one)"].append(id)
        elif reason == DONE:
            found.done.append(id)
        elif not tasks[id].cancelled:
            found.dropped[id] = reason
    gone = {id for id in unwanted if id in found.dropped or (tasks[id].cancelled and id not in found.done)}
    after = find_prerequisites(task_list, [each for each in shares if each.id not in gone], landed | {*found.done})
    specs = []
    for share in shares:
        task, old = tasks.get(share.id), origins.get(share.id)
        if task and (share.id in settled or share.id in unwanted):
            specs.append(task.spec)
            origin = old and _update_landed(old, task_list, share) if share.id in landed else old
            _remark_on_landed(share, task, remarks, is_undone=task.id in undone)
        else:
            spec, origin = _write_task(task_list, share, after[share.id], task, old, landed, remarks)
            specs.append(spec)
        if origin and origin != old:
            found.origins[share.id] = origin
        if share.id not in landed and share.id not in unwanted:
            found.report.tasks.append(ImportedTask(share.id, specs[-1].title, _list_open_labels(share)))
    remarks["Closed, as the list marks them as done"] += found.done
    remarks["Cancelled, as the list now leaves them out"] += found.dropped
    found.specs, found.report.left_out = tuple(specs), _list_left_out(task_list)
    found.report.notes += [f"{remark}: {listing(names, 12)}" for remark, names in remarks.items() if names]
    return found


def _write_task(
    task_list: TaskList,
    share: Share,
    after: list[TaskId],
    task: Task | None,
    old: Origin | None,
    landed: set[TaskId],
    remarks: dict[str, list[str]],
) -> tuple[TaskSpec, Origin]:
    """Return a task with what the list has changed since it was last loaded, and its origin as it now is."""
    has_started = bool(task and _has_started(task))
    begun = {simplify(each) for each in task.spec.criteria} if task and has_started else set()
    steps = [
        each for each in share.steps if not each.left_out or (each.left_out == DONE and simplify(each.text) in begun)
    ]
    spec = write_spec(task_list, share, steps, after)
    origin = _make_origin(task_list, share).but(after=spec.after, digests=_digest_fields(spec))
    if not (task and old):
        return spec, origin
    changed = [name for name in _FROM_THE_LIST if origin.digests[name] != old.digests.get(name)]
    added = [id for id in after if id not in (*old.after, *task.spec.after) and id not in landed]
    removed = [id for id in old.after if id not in after and id not in landed]
    if has_started:
        remarks["Started, so their place in the order stays (`harness edit` changes it)"] += [task.id] if added else []
        added, removed, origin = [], [], origin.but(after=old.after)
    edits = {name: getattr(spec, name) for name in changed}
    return task.spec.but(**edits, after=(*(id for id in task.spec.after if id not in removed), *added)), origin


def _digest_fields(spec: TaskSpec) -> dict[str, Digest]:
    """Return a digest of each field that a list gives, whatever its step numbers, spacing and order of lines."""

    def list_lines(value: object) -> list[str]:
        text = "\n".join(value) if isinstance(value, tuple) else str(value)
        lines = re.sub(r"\bT\d{3,4}[a-z]?\b|\bPhase \d+", "", text).split("\n")
        return sorted(" ".join(line.split()) for line in lines if line.strip())

    return {name: digest(list_lines(getattr(spec, name))) for name in _FROM_THE_LIST}


def _make_origin(task_list: TaskList, share: Share) -> Origin:
    """Return a share's origin. A step that is neither built nor done is not held, so it can still become work."""
    steps = tuple((step.label, step.text) for step in share.steps if step.left_out in (None, DONE))
    item = share.item
    return Origin(
        kind=task_list.kind, name=task_list.name, file=task_list.file, label=item.label, title=item.title, steps=steps
    )


def _update_landed(old: Origin, task_list: TaskList, share: Share) -> Origin:
    """Return a landed task's origin, with where the list is now. It keeps its steps as they were built."""
    now = _make_origin(task_list, share)
    return old.but(name=now.name, file=now.file, steps=old.steps or now.steps)


def _has_started(task: Task) -> bool:
    return bool(task.ownership.claim or task.build.work or task.build.candidate or task.replan.parts)


def _explain_unwanted(share: Share) -> str | None:
    """Return why nothing in a share is to be built, or None if something is."""
    reasons = [step.left_out for step in share.steps] or [share.item.left_out]
    return None if None in reasons else DONE if DONE in reasons else reasons[0]


def _list_open_labels(share: Share) -> list[str]:
    if share.steps:
        return [step.label for step in share.steps if not step.left_out]
    return [] if share.item.left_out or share.item.steps else [share.item.label]


def _remark_on_landed(share: Share, task: Task, remarks: dict[str, list[str]], *, is_undone: bool) -> None:
    """Say what has become of each step that the list still has open, though its task has landed."""
    criteria, candidate = {simplify(each) for each in task.spec.criteria}, task.build.candidate
    dropped = [step.label for step in share.steps if simplify(step.text) not in criteria]
    for label in _list_open_labels(share) if task.delivery.landed else ():
        if is_undone:
            remark = "Landed and then undone, and not built again (`harness followup` asks for that)"
        elif label in share.reworded:
            remark = "Reworded since they landed, and not built again (`harness followup` asks for more)"
        elif label in dropped:
            remark = "Not built, as they were edited out of their task"
        elif candidate and candidate.not_done:
            remark = f"Landed with something left undone, which `harness show {task.id}` gives"
        else:
            remark = "Landed, so you can mark them as done in the list"
        remarks[remark].append(label)


def _list_left_out(task_list: TaskList) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for item in task_list.items:
        for part in [item] if item.left_out else item.steps:
            if part.left_out:
                found.setdefault(part.left_out, []).append(part.label)
    return found
