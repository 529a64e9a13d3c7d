"""Brings an older ledger's tables to this version's format. Its events are never changed."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.ledger import audit
from harness.ledger.database import REVISIONS, Outdated
from harness.ledger.ledger import Ledger
from harness.project.controller_lock import only_controller
from harness.project.home import require_owner
from harness.project.project import Project


@dataclass(frozen=True)
class Migrated:
    format: str
    backup: str | None
    """The ledger as it was. None if there was nothing to do."""


def migrate(project: Project) -> Migrated:
    """A copy is migrated, and takes the original's place only once it is whole."""
    require_owner("migrate the ledger")
    database = project.ledger.database
    try:
        with project.ledger.read():
            return Migrated(REVISIONS[-1], None)
    except Outdated:
        from harness.ledger.migrate import migrate as upgrade

    with only_controller(project, "stop it first"), tempfile.TemporaryDirectory(dir=database.folder) as scratch:
        draft = database.copy_to(Path(scratch))
        upgrade(draft.path)
        audit.rebuild(Ledger(draft))
        return Migrated(REVISIONS[-1], str(database.replace_with(draft, f"before-{REVISIONS[-1]}")))
