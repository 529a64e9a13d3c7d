"""Pins the concept that the owner chose, for later prompts and browser checks.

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
from harness.model.base.fields import Model, Name, Patterns, Written, match_paths
from harness.model.config.policy import Check
from harness.model.design.comparing import explain_low_contrast
from harness.model.design.pins import MAIN, Concept, Pin
from harness.model.design.studies import Design
from harness.model.records.events import AlertSet, ChecksVoided, DesignPinned
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.process.files import write_atomically
from harness.tasks.writes import write

_PINS_FILE = "pins.json"


class _Options(Written):
    design: Name
    paths: Patterns = ()


def pin_design(project: Project, name: str, choice: str, paths: Sequence[str] | None, why: str | None) -> None:
    """Make a concept binding for a design, and void the checks that it affects.

    `choice` is an offered concept's number, an earlier version such as v2, or a file. If `paths` is None, the last
    pin's are kept.
    """
    require_owner("pin a design")
    documents.validate(_Options, {"design": name, "paths": paths or ()}, "", "design")
    checks = list_browser_checks(project)
    with write(project) as tx:
        design = tx.find_design(name) or Design(id=name)
        concept, last = _resolve_choice(design, choice), design.pin
        covered = tuple(paths) if paths is not None else last.paths if last else ()
        if not last or (last.concept, last.paths) != (concept, covered):
            last = Pin(design=name, version=len(design.pins) + 1, concept=concept, paths=covered, why=why)
            tx.append(DesignPinned(pin=last))
            _void_checks(tx, last, has_checks=bool(checks))
        if tx.alert(design_alert_id(name)):
            tx.append(AlertSet(id=design_alert_id(name), alert=None))
    _copy_pins_to_home(project)


def get_concept(project: Project, name: str, number: int | None) -> Concept:
    """Return the offered concept with that number, or the pinned one if `number` is None."""
    with project.ledger.read() as reader:
        design = get_design(reader, name)
    if number is None and design.pin:
        return design.pin.concept
    if number is not None and 1 <= number <= len(design.concepts):
        return design.concepts[number - 1]
    message = f"{name} has no {'pin' if number is None else f'concept {number}'}."
    raise BadInput("design.unknown-concept", message, "`harness design` shows what it has")


def _resolve_choice(design: Design, choice: str) -> Concept:
    known = {str(number): concept for number, concept in enumerate(design.concepts, start=1)}
    known |= {f"v{each.version}": each.concept for each in design.pins}
    if choice in known:
        return known[choice]
    if not Path(choice).is_file():
        propose = f"harness design propose TEXT{design_option(design.id)}"
        hint = f"choose {', '.join(known)} or a file" if known else propose
        raise BadInput("design.unknown-concept", f'"{choice}" is no concept, version or file.', hint)
    with Path(choice).open("rb") as file:
        concept = documents.read(Concept, file.read(documents.LARGEST + 1), choice, "design")
    require_legible(concept, choice)
    return concept


def _void_checks(tx: Writer, pin: Pin, *, has_checks: bool) -> None:
    """Void the checks of open changesets that the new pin covers.

    One that is being landed at this moment goes on, and its receipt names the pin that it was compared with.
    """
    for changeset in tx.open_changesets():
        changed = changeset.paths
        is_covered = not pin.paths or match_paths(pin.paths, changed)
        is_compared = has_checks or any(check.browser for task in changeset.tasks for check in task.spec.check)
        if (
            changeset.checked
            and is_covered
            and is_compared
            and not any(task.delivery.landing for task in changeset.tasks)
        ):
            tx.append(ChecksVoided(tasks=changeset.ids, why=f"the design is now {pin.label}"))


def list_browser_checks(project: Project) -> list[Check]:
    with suppress(HarnessError):  # A design can be pinned before there is a policy.
        return [check for check in project.base().policy.check if check.browser]
    return []


def require_legible(concept: Concept, source: str) -> None:
    if problem := explain_low_contrast(concept):
        raise BadInput("design.illegible", f"{source}: {problem}.", "move the two further apart")


def require_name(name: str) -> None:
    documents.validate(_Options, {"design": name}, "", "design")


def get_design(reader: Reader, name: str) -> Design:
    if not (design := reader.find_design(name)):
        hint = did_you_mean(name, (each.id for each in reader.designs()), "`harness design` lists them")
        raise BadInput("design.unknown", f'there is no design "{name}".', hint)
    return design


def design_alert_id(name: str) -> str:
    return f"design:{name}"


def design_option(name: str) -> str:
    """Return the `--design` option for a command in a hint, which is empty for the main design."""
    return "" if name == MAIN else f" --design {name}"


class _Copy(Model):
    concepts: dict[str, Concept]


def _copy_pins_to_home(project: Project) -> None:
    write_atomically(project.folder / _PINS_FILE, _Copy(concepts=_read_own_pins(project)).model_dump_json().encode())


def find_other_pins(project: Project, design: str) -> dict[str, Concept]:
    """Return every pinned concept but that design's own, including those of the owner's other repositories."""
    found = {name: concept for name, concept in _read_own_pins(project).items() if name != design}
    for file in sorted(project.folder.parent.glob(f"*/{_PINS_FILE}")):
        with suppress(OSError, ValidationError):
            theirs = _Copy.model_validate_json(file.read_bytes()).concepts if file.parent != project.folder else {}
            found |= {f"{name} of {file.parent.name}": concept for name, concept in theirs.items()}
    return found


def _read_own_pins(project: Project) -> dict[str, Concept]:
    with project.ledger.read() as reader:
        return {name: pin.concept for name, pin in reader.pins().items()}
