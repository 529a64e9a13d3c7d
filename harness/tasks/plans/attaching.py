"""Stores the files that tasks carry as artifacts, so that no attempt depends on where they came from."""

import os
from contextlib import suppress
from pathlib import Path

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.ids import digest_bytes
from harness.model.base.text import one_line, strip_controls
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
    if b"\0" not in data and ledger.secrets.are_in(plain := strip_controls(data.decode(errors="replace"))):
        data = plain.encode()  # A colour code may stand in the middle of the secret.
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

    They must be inside its folder, and neither hidden nor among the copied files. Otherwise a plan that someone else
    wrote could send a model any file of the owner's.
    """
    (plan, source), folder = read_with_source(path), path.parent.resolve()

    def store(spec: TaskSpec, place: int, each: AttachedFile) -> AttachedFile:
        if each.digest:
            return each
        said = f'{documents.locate(source, "task", place, "attach")}: task "{spec.id}" attaches {one_line(each.file)}'
        if "\0" in each.file or not (real := Path(os.path.realpath(folder / each.file))).is_relative_to(folder):
            raise BadInput(
                "attachment.outside", f"{said}, which is outside the plan's folder.", "copy it into that folder"
            )
        if any(part.startswith(".") for part in real.relative_to(folder).parts) or real in _list_copied(project):
            hint = "if you mean a model to read it, copy it under another name"
            raise BadInput("attachment.private", f"{said}, which is hidden or is one of your copied files.", hint)
        return attach_file(project, folder / each.file, dry_run=dry_run)

    tasks = (
        spec.but(attach=tuple(store(spec, place, each) for each in spec.attach)) for place, spec in enumerate(plan.task)
    )
    return plan.but(task=tuple(tasks)) if any(spec.attach for spec in plan.task) else plan, source


def _list_copied(project: Project) -> set[Path]:
    with suppress(BadInput):  # A plan may be loaded before there is a policy.
        return {path.resolve() for path in project.provided(project.base()).values()}
    return set()
