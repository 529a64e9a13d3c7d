"""The owner's pins in all their repositories. Each ledger is the truth, and leaves a copy in the harness home."""

from contextlib import suppress

from pydantic import ValidationError

from harness.model.base.fields import Model
from harness.model.design.pins import Concept
from harness.project.project import Project
from harness.system.process.files import write_atomically

_FILE = "pins.json"


class _Copy(Model):
    concepts: dict[str, Concept]


def keep(project: Project) -> None:
    write_atomically(project.folder / _FILE, _Copy(concepts=_own(project)).model_dump_json().encode())


def others(project: Project, design: str) -> dict[str, Concept]:
    """Every pin but that design's own."""
    found = {name: concept for name, concept in _own(project).items() if name != design}
    for file in sorted(project.folder.parent.glob(f"*/{_FILE}")):
        with suppress(OSError, ValidationError):
            theirs = _Copy.model_validate_json(file.read_bytes()).concepts if file.parent != project.folder else {}
            found |= {f"{name} of {file.parent.name}": concept for name, concept in theirs.items()}
    return found


def _own(project: Project) -> dict[str, Concept]:
    with project.ledger.read() as reader:
        return {name: pin.concept for name, pin in reader.pins().items()}
