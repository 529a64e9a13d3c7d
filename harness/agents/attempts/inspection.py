"""Shows the package that an attempt would get, or that one did get."""

from dataclasses import dataclass, replace
from typing import Literal

from harness.agents.attempts.briefs import make_build_brief, make_review_brief
from harness.agents.attempts.package import compile_package
from harness.agents.attempts.start import find_starting_point
from harness.model.base.errors import BadInput, Refused
from harness.model.base.ids import Digest, OperationId, digest_bytes
from harness.model.base.text import one_line
from harness.model.memory.selection import Manifest
from harness.model.records.brief import Brief
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.tasks.stacking import merge_without_blame


@dataclass(frozen=True)
class Inspection:
    task: str
    role: str
    attempt: str | None
    fits: bool
    package: Digest
    manifest: Manifest | None
    prompt: str
    """Empty if what is required does not fit."""


def inspect_next(project: Project, task_id: str, role: Literal["build", "review"], budget: int | None) -> Inspection:
    """Return the package that the task's next build or review would get. Run no recheck, and record nothing."""
    require_owner("read another attempt's package")
    with project.ledger.read() as reader:
        task, changeset = reader.task(task_id), reader.changeset(task_id)
    with Context.temporary(project, project.build_base().base, role) as context:
        project.obtain(*changeset.commits)
        brief = _brief_for_build(context, task, changeset) if role == "build" else _brief_for_review(context, changeset)
        package = compile_package(project, context.base, brief, context.materials, budget=budget)
    name = digest_bytes(project.ledger.secrets.redact(package.data))
    prompt = project.ledger.secrets.redact(package.prompt.encode()).decode()
    return Inspection(task.id, role, None, package.manifest.fits, name, package.manifest, prompt)


def _brief_for_build(context: Context, task: Task, changeset: Changeset) -> Brief:
    afresh = replace(task, build=replace(task.build, work=None))
    beneath = merge_without_blame(context, changeset)
    start = find_starting_point(beneath, afresh if task.delivery.landed else task, changeset)
    return make_build_brief(context, task, changeset, start.base, start.conflicts).but(
        resumed=task.build.session is not None, stacked_on=tuple(beneath.candidates)
    )


def _brief_for_review(context: Context, changeset: Changeset) -> Brief:
    if not changeset.checked:
        message = f"{changeset.name} has no checked candidate to review."
        raise Refused("context.nothing-to-review", message, f"harness context {changeset.ids[0]} --attempt ID")
    return make_review_brief(context, changeset, changeset.checked, next(iter(context.policy.roles.review), ""))


def inspect_past(project: Project, task_id: str, attempt_id: str) -> Inspection:
    """Return the package that an earlier attempt was given."""
    require_owner("read another attempt's package")
    with project.ledger.read() as reader:
        task, attempt = reader.task(task_id), reader.find_operation(OperationId(attempt_id))
        forgotten = reader.forgotten()
    if not (attempt and attempt.launch and task.id in attempt.tasks):
        raise BadInput("attempt.unknown", f'{task.id} has no attempt "{attempt_id}".', f"harness show {task.id}")
    artifacts, launch = project.ledger.artifacts, attempt.launch
    for each in (launch.package, launch.prompt):
        if each in forgotten and not artifacts.is_intact(each):
            raise Refused("ledger.forgotten", f"its package was forgotten: {forgotten[each]}.", "look in a backup")
    manifest = Brief.model_validate_json(artifacts.get(launch.package)).manifest
    return Inspection(
        task.id, attempt.kind, attempt.id, True, launch.package, manifest, artifacts.get(launch.prompt).decode()
    )


def read_prompt(project: Project, attempt: OperationId) -> str:
    with project.ledger.read() as reader:
        launch = reader.operation(attempt).launch
    assert launch
    return project.ledger.artifacts.get(launch.prompt).decode()


def read_excerpts(project: Project, manifest: Manifest) -> dict[str, str]:
    """Return how each item of memory in a manifest begins, for the owner. A manifest itself quotes nothing."""
    with project.ledger.read() as reader:
        memory = reader.memory

        def text_of(id: str) -> str:
            if save := memory.find_save(id):
                return save.journal
            found = memory.find_fact(id) or memory.find_lesson(id) or memory.find_message(id)
            return found.text if found else ""

        return {item.id: one_line(text_of(item.id), 200 if item.included else 60) for item in manifest.items}
