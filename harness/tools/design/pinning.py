"""Pins the design that the owner chose, which later prompts and browser checks then use.

Each pin is also copied to the harness home, so that a new design can be compared with the owner's others.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base import documents
from harness.model.base.errors import BadInput, HarnessError, did_you_mean
from harness.model.base.fields import Model, Name, Patterns, Written, matching
from harness.model.config.policy import Check
from harness.model.design.comparing import illegible
from harness.model.design.pins import MAIN, Concept, Pin
from harness.model.design.studies import Design
from harness.model.records.events import AlertSet, ChecksVoided, DesignPinned
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.process.files import write_atomically
from harness.tasks.writes import write


class _Options(Written):
    design: Name
    paths: Patterns = ()


def pin(project: Project, name: str, choice: str, paths: Sequence[str] | None, why: str | None) -> None:
    """`choice` is an offered concept's number, an earlier version such as v2, or a file. None keeps the last paths."""
    require_owner("pin a design")
    documents.validate(_Options, {"design": name, "paths": paths or ()}, "", "design")
    checks = browser_checks(project)
    with write(project) as tx:
        design = tx.find_design(name) or Design(id=name)
        concept, last = _chosen(design, choice), design.pin
        covered = tuple(paths) if paths is not None else last.paths if last else ()
        if not last or (last.concept, last.paths) != (concept, covered):
            last = Pin(design=name, version=len(design.pins) + 1, concept=concept, paths=covered, why=why)
            tx.append(DesignPinned(pin=last))
            _void_checks(tx, last, has_checks=bool(checks))
        if tx.alert(alert_of(name)):
            tx.append(AlertSet(id=alert_of(name), alert=None))
    keep(project)


def concept_of(project: Project, name: str, number: int | None) -> Concept:
    """That one of those on offer, or else the pinned one."""
    with project.ledger.read() as reader:
        design = design_named(reader, name)
    if number is None and design.pin:
        return design.pin.concept
    if number is not None and 1 <= number <= len(design.concepts):
        return design.concepts[number - 1]
    message = f"{name} has no {'pin' if number is None else f'concept {number}'}."
    raise BadInput("design.unknown-concept", message, "`harness design` shows what it has")


def _chosen(design: Design, choice: str) -> Concept:
    known = {str(number): concept for number, concept in enumerate(design.concepts, start=1)}
    known |= {f"v{each.version}": each.concept for each in design.pins}
    if choice in known:
        return known[choice]
    if not Path(choice).is_file():
        propose = f"harness design propose TEXT{option_for(design.id)}"
        hint = f"choose {', '.join(known)} or a file" if known else propose
        raise BadInput("design.unknown-concept", f'"{choice}" is no concept, version or file.', hint)
    with Path(choice).open("rb") as file:
        concept = documents.read(Concept, file.read(documents.LARGEST + 1), choice, "design")
    require_legible(concept, choice)
    return concept


def _void_checks(tx: Writer, pin: Pin, *, has_checks: bool) -> None:
    """One that is being landed at this moment goes on, and its receipt names the pin that it was compared with."""
    for changeset in tx.open_changesets():
        changed = changeset.paths
        is_covered = not pin.paths or matching(pin.paths, changed)
        is_compared = has_checks or any(check.browser for task in changeset.tasks for check in task.spec.check)
        if changeset.checked and is_covered and is_compared and not any(task.landing for task in changeset.tasks):
            tx.append(ChecksVoided(tasks=changeset.ids, why=f"the design is now {pin.label}"))


def browser_checks(project: Project) -> list[Check]:
    with suppress(HarnessError):  # A design can be pinned before there is a policy.
        return [check for check in project.base().policy.check if check.browser]
    return []


def require_legible(concept: Concept, source: str) -> None:
    if problem := illegible(concept):
        raise BadInput("design.illegible", f"{source}: {problem}.", "move the two further apart")


def require_name(name: str) -> None:
    documents.validate(_Options, {"design": name}, "", "design")


def design_named(reader: Reader, name: str) -> Design:
    if not (design := reader.find_design(name)):
        hint = did_you_mean(name, (each.id for each in reader.designs()), "`harness design` lists them")
        raise BadInput("design.unknown", f'there is no design "{name}".', hint)
    return design


def alert_of(name: str) -> str:
    return f"design:{name}"


def option_for(name: str) -> str:
    return "" if name == MAIN else f" --design {name}"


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
