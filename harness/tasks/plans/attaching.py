"""Stores the files that tasks carry as artifacts, so that no attempt depends on where they came from."""

from pathlib import Path

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.ids import digest_bytes
from harness.model.base.text import one_line
from harness.model.config.plan import AttachedFile, Plan, TaskSpec
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.plans.reading import read_with_source

LARGEST = 5 * 2**20
"""Bytes in one file."""


def attach_bytes(project: Project, name: str, data: bytes, *, dry_run: bool = False) -> AttachedFile:
    """Store a file's content with its secrets redacted, and return what a task keeps of it."""
    require_owner("attach a file")
    name = one_line(name.rpartition("/")[2], 100) or "file"
    if len(data) > LARGEST:
        message = f"{name} is over {LARGEST >> 20} MiB, the limit of an attachment."
        raise BadInput("attachment.too-large", message, "attach a part of it, or a smaller picture")
    project.learn_secrets()
    ledger = project.ledger
    digest = digest_bytes(ledger.secrets.redact(data)) if dry_run else ledger.artifacts.put(data)
    return AttachedFile(file=ledger.secrets.redact_text(name), digest=digest)


def attach_file(project: Project, path: Path, *, dry_run: bool = False) -> AttachedFile:
    """Store a file from disk, and return what a task keeps of it."""
    if not path.is_file():
        raise BadInput("attachment.unreadable", f"{path} is not a file.", "check the path")
    with path.open("rb") as file:
        return attach_bytes(project, path.name, file.read(LARGEST + 1), dry_run=dry_run)


def read_with_attachments(project: Project, path: Path, *, dry_run: bool = False) -> tuple[Plan, str]:
    """Read a plan, and store the files that its tasks name. Return it with its source.

    They must be inside its folder, or a plan that someone else wrote could send a model any file of the owner's.
    """
    (plan, source), folder = read_with_source(path), path.parent.resolve()

    def store(spec: TaskSpec, place: int, each: AttachedFile) -> AttachedFile:
        if each.digest:
            return each
        if "\0" in each.file or not (folder / each.file).resolve().is_relative_to(folder):
            where = documents.locate(source, "task", place, "attach")
            message = f'{where}: task "{spec.id}" attaches {one_line(each.file)}, which is outside the plan\'s folder.'
            raise BadInput("attachment.outside", message, "copy it into that folder")
        return attach_file(project, folder / each.file, dry_run=dry_run)

    tasks = (
        spec.but(attach=tuple(store(spec, place, each) for each in spec.attach)) for place, spec in enumerate(plan.task)
    )
    return plan.but(task=tuple(tasks)) if any(spec.attach for spec in plan.task) else plan, source
