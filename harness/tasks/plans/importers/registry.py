"""Lists the importers, and finds the one for a file."""

from pathlib import Path

from harness.model.base import documents
from harness.tasks.plans.importers import beads, kiro, spec_kit, task_master
from harness.tasks.plans.importers.protocol import Importer, ListFile, TaskList

IMPORTERS: tuple[Importer, ...] = (spec_kit, kiro, task_master, beads)


def read_task_list(path: Path, source: documents.Source) -> TaskList | None:
    """Return the file as another tool's task list, or None if it is not one."""
    file = ListFile(path.resolve(), source)
    return next((importer.read(file) for importer in IMPORTERS if importer.accepts(file)), None)
