"""Puts a plan on the board. Loading is one transaction, and loading the same plan again writes nothing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from harness.ledger.ledger import Writer
from harness.model.base import documents
from harness.model.base.errors import BadInput, Refused
from harness.model.base.fields import Model
from harness.model.base.ids import ContractId, TaskId
from harness.model.base.redaction import redact_record, refuse_secrets
from harness.model.base.text import slug
from harness.model.config.plan import Contract, Plan, TaskSpec
from harness.model.config.policy import Policy
from harness.model.records import events as ev
from harness.model.tasks import graph
from harness.model.tasks.edits import apply_changes
from harness.model.tasks.states import FINISHED
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.contracts.files import read_contracts
from harness.tasks.operations import stop_unwanted
from harness.tasks.plans import importing, titles, vetting
from harness.tasks.writes import write

Landed = Mapping[ContractId, Contract]
M = TypeVar("M", bound=Model)


@dataclass
class Loaded:
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Open tasks that the plan does not mention. They stay."""
    pruned: list[str] = field(default_factory=list)
    cancelled: list[str] = field(default_factory=list)
    """In the plan, but cancelled earlier. They stay cancelled until they are retried."""
    contracts: list[str] = field(default_factory=list)
    """Those that are new, changed or pruned."""
    obligations: list[str] = field(default_factory=list)
    overruled: list[str] = field(default_factory=list)
    """Contracts whose negotiated terms the plan's have replaced."""
    redacted: list[str] = field(default_factory=list)
    """Tasks whose text held the value of a secret."""
    edits_kept: list[str] = field(default_factory=list)
    """Tasks that differ from the plan, since the owner has edited fields that the plan has not changed."""
    edits_replaced: list[str] = field(default_factory=list)
    """Tasks of which the plan has changed a field that the owner had edited."""
    imported: importing.Report | None = None
    """How another tool's task list became these tasks."""


def load_plan(project: Project, plan: Plan, source: str, *, prune: bool = False, is_edit: bool = False) -> Loaded:
    """Load a plan for the owner, and stop the operations that it makes unwanted."""
    require_owner("change the plan")
    policy, landed = find_policy(project), read_landed_contracts(project, plan, prune=prune)
    plan = importing.compare_with_target(project, plan)
    with write(project) as tx:
        vetting.refuse_absent_attachments(tx, project.ledger.artifacts, plan.task, source)
        loaded = apply_plan(tx, plan, source, policy, landed, prune=prune, is_edit=is_edit)
    stop_unwanted(project)
    return loaded


def add_task(project: Project, title: str, fields: dict[str, object]) -> Loaded:
    """Add a task, or edit the one that `fields` names by its id. Without an id, the title gives one."""
    require_owner("change the plan")
    policy = find_policy(project)
    with write(project) as tx:
        written = titles.merge_fields(tx, {"id": titles.choose_id(tx, title, slug(title)), "title": title} | fields)
        spec = documents.validate(TaskSpec, written, "add", "plan")
        if "id" not in fields:
            titles.refuse_title_clash(tx, spec)
        loaded = apply_plan(tx, Plan(task=(spec,)), "add", policy, {}, is_edit=True)
    stop_unwanted(project)
    loaded.missing.clear()
    return loaded


def complete_fields(project: Project, fields: Mapping[str, object]) -> dict[str, object]:
    """Return the fields that a chat gives a task, with the rest from the board. It may not lift the owner's pause."""
    with project.ledger.read() as reader:
        task = reader.find_task(str(fields.get("id")))
        if task and task.spec.paused and fields.get("paused", True) is not True:
            hint = f"ask them to run: harness edit {task.id} --unpause"
            raise Refused("task.paused", f"only the owner may unpause {task.id}.", hint)
        return titles.merge_fields(reader, fields)


def find_policy(project: Project) -> Policy | None:
    """Return the policy, or None if there is none yet: a plan may be loaded first."""
    with suppress(BadInput):
        return project.base().policy
    return None


def read_landed_contracts(project: Project, plan: Plan, *, prune: bool = False) -> Landed:
    """Return the contracts on the target, or none if loading this plan does not need them."""
    if not (plan.contract or prune) or not project.repository.objects.find(project.target_ref):
        return {}
    return read_contracts(project.repository, project.tip())


def apply_plan(
    tx: Writer,
    plan: Plan,
    source: str,
    policy: Policy | None,
    landed: Landed,
    *,
    prune: bool = False,
    is_edit: bool = False,
) -> Loaded:
    """Check a plan against the board and record what is new or changed, in the caller's transaction.

    With `is_edit`, it is the owner's word on these tasks, which outlasts the next loading of a file that has them.
    """
    if isinstance(plan, importing.ImportedPlan):
        found = importing.resolve(tx, plan)
        loaded = _apply_resolved(tx, Plan(task=found.specs), source, policy, landed, prune=False)
        # A list speaks only for its own tasks.
        loaded.missing = [id for id in loaded.missing if tx.task(id).spec.task_list == plan.task_list.file]
        if prune:
            _cancel_missing(tx, source, loaded)
        loaded.imported = importing.record(tx, plan, found)
        loaded.unchanged = [id for id in loaded.unchanged if id not in (*found.done, *found.dropped)]
        return loaded
    if documents.detect_language(source) == "Markdown":
        plan = plan.but(task=titles.resolve_checklist(tx, plan.task, source))
    return _apply_resolved(tx, plan, source, policy, landed, prune=prune, is_edit=is_edit)


def _apply_resolved(
    tx: Writer, plan: Plan, source: str, policy: Policy | None, landed: Landed, *, prune: bool, is_edit: bool = False
) -> Loaded:
    refuse_secrets(plan, tx.secrets, source, "plan")
    loaded, in_file = Loaded(), tuple(_as_stored(tx, spec) for spec in plan.task)
    loaded.redacted += [stored.id for stored, spec in zip(in_file, plan.task, strict=True) if stored != spec]
    plan = plan.but(task=in_file if is_edit else tuple(_keep_edits(tx, spec, loaded) for spec in in_file))
    vetting.vet_plan(tx, plan, source, policy)
    known = tx.obligations()
    for obligation in plan.obligation:
        if known.get(obligation.id) != _as_stored(tx, obligation):
            tx.append(ev.ObligationRecorded(obligation=obligation))
            loaded.obligations.append(obligation.id)
    for spec, planned in zip(plan.task, in_file, strict=True):
        _load_task(tx, spec, None if is_edit else planned, source, loaded)
    for contract in plan.contract:
        _load_contract(tx, contract, landed.get(contract.id), source, loaded)
    mentioned = {spec.id for spec in plan.task}
    loaded.missing = [task.id for task in tx.open_tasks() if mentioned.isdisjoint((task.id, task.part_of))]
    if prune:
        _prune(tx, plan, landed, source, loaded)
    unlanded = {task.id: task.spec for task in tx.unlanded_tasks()}
    graph.refuse_cycles(unlanded, tx.contracts(), source, [spec.id for spec in plan.task])
    return loaded


def _as_stored(tx: Writer, written: M) -> M:
    """Redact a value as the ledger would, or a plan with a secret would seem changed at every load."""
    return redact_record(written, tx.secrets) if tx.secrets.are_in(written.model_dump_json()) else written


def _keep_edits(tx: Writer, spec: TaskSpec, loaded: Loaded) -> TaskSpec:
    """Return a plan's task with the owner's edits, in each field that the plan has not changed since."""
    if not ((task := tx.find_task(spec.id)) and (planned := task.history.in_plan)):
        return spec
    merged = apply_changes(planned, spec, task.spec)
    loaded.edits_kept += [spec.id] if merged != spec else []
    loaded.edits_replaced += [spec.id] if merged != apply_changes(planned, task.spec, spec) else []
    return _as_stored(tx, merged)  # An edit may hold what has only since become known as a secret.


def _load_task(tx: Writer, spec: TaskSpec, in_file: TaskSpec | None, source: str, loaded: Loaded) -> None:
    """Record a task if it is new or changed. `in_file` is how its plan has it, or None for an edit."""
    task, by_checklist = tx.find_task(spec.id), documents.detect_language(source) == "Markdown"
    if task is None:
        tx.append(ev.TaskAdded(tasks=(spec.id,), spec=spec, by_checklist=by_checklist))
        loaded.added.append(spec.id)
        return
    planned = in_file or task.planned_spec
    if (task.spec, task.planned_spec) != (spec, planned):
        restart = task.spec.digest != spec.digest
        if restart and task.delivery.landed:
            message = f'{source}: task "{spec.id}" has landed, and its text here is different.'
            raise Refused("plan.landed-task", message, "put the text back, and give the new work a new id")
        record_edit(tx, task, spec, planned, restart=restart, by_checklist=by_checklist)
    (loaded.cancelled if task.cancelled else loaded.unchanged if task.spec == spec else loaded.changed).append(spec.id)


def record_edit(
    tx: Writer, task: Task, spec: TaskSpec, planned: TaskSpec, *, restart: bool, by_checklist: bool = False
) -> None:
    """Record a task's new version. Its unfinished parts are cancelled by a restart, and otherwise pause with it."""
    if restart:
        _refuse_if_claimed(task)
    for part in (each for each in map(tx.task, task.replan.parts) if each.state not in FINISHED):
        if restart:
            _refuse_if_claimed(part)
            tx.append(ev.TaskCancelled(tasks=(part.id,), why=f"{spec.id}, which it is a part of, was edited"))
        elif spec.paused != task.spec.paused:
            record_edit(tx, part, part.spec.but(paused=spec.paused), part.planned_spec, restart=False)
    edited = ev.TaskEdited(tasks=(spec.id,), spec=spec, restart=restart, by_checklist=by_checklist)
    tx.append(edited.but(planned=planned if planned != spec else None))


def _refuse_if_claimed(task: Task) -> None:
    """Raise if a person holds the task, since nothing would tell them that their claim had ended."""
    if task.ownership.is_external:
        message = f"{task.id} is claimed, and this edit would leave the claim's files behind."
        raise Refused("task.claimed", message, f"harness release {task.id}, which keeps them, and then this again")


def _load_contract(tx: Writer, contract: Contract, landed: Contract | None, source: str, loaded: Loaded) -> None:
    old, negotiated = tx.find_contract(contract.id), tx.find_negotiation(contract.id)
    done = [party for party in contract.parties if tx.task(party).delivery.landed]
    is_over = len(done) == len(contract.parties)
    if negotiated and negotiated.planned == contract and (old or is_over):
        return
    if landed and landed.digest != contract.digest:
        from harness.tasks.contracts.versions import check_new_version  # jsonschema is slow to import.

        if refusal := check_new_version(landed, contract, done):
            raise Refused(refusal.code, f"{source}: {refusal.message}", refusal.hint)
    if is_over and not (landed and landed.digest == contract.digest):
        message = f'{source}: every side of contract "{contract.id}" has landed, so no task would carry this version.'
        raise Refused("plan.contract-without-task", message, "list a new task as its producer or as a consumer")
    is_new_version = old is None or old.digest != contract.digest
    affected = tuple(dict.fromkeys((*contract.parties, *(old.parties if old else ()))))
    tx.append(ev.ContractRecorded(tasks=affected, contract=contract))
    loaded.contracts.append(contract.id)
    if (
        is_new_version
        and old
        and negotiated
        and old.digest not in (negotiated.planned.digest, landed and landed.digest)
    ):
        loaded.overruled.append(contract.id)
    for task in map(tx.task, affected if is_new_version else ()):
        if not task.delivery.landed and (task.ownership.claim or task.build.work):
            _refuse_if_claimed(task)
            tx.append(ev.TaskEdited(tasks=(task.id,), spec=task.spec, restart=True, planned=task.history.in_plan))


def _cancel_missing(tx: Writer, source: str, loaded: Loaded) -> str:
    """Cancel the tasks that are missing from a file, and return the reason that is recorded."""
    why = f"pruned, as it is not in {source}"
    loaded.pruned, loaded.missing = loaded.missing, []
    for task in loaded.pruned:
        tx.append(ev.TaskCancelled(tasks=(TaskId(task),), why=why))
    return why


def _prune(tx: Writer, plan: Plan, landed: Landed, source: str, loaded: Loaded) -> None:
    """Cancel the tasks and retire the contracts that the plan does not mention.

    A contract's landed version stays in force: it is a file, and guards code that is on the target.
    """
    why = _cancel_missing(tx, source, loaded)
    mentioned = {each.id for each in plan.contract}
    for contract in (each for each in tx.contracts() if each.id not in mentioned):
        if contract.id not in landed or landed[contract.id].digest != contract.digest:
            tx.append(ev.ContractRetired(tasks=contract.parties, contract=contract.id, why=why))
            loaded.contracts.append(contract.id)
