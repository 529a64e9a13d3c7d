"""Each design as it stands, and how far its concepts are from its references and from the owner's other pins."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.model.base.fields import matching
from harness.model.design.comparing import Distance, Traits, distance, traits_of_concept, traits_of_page
from harness.model.design.pins import Concept, Pin
from harness.model.design.studies import Design, Reference
from harness.model.memory.places import may_overlap
from harness.project.project import Project
from harness.system.git.command import decoded
from harness.tools.design import pinning
from harness.tools.design.pinning import alert_of, browser_checks, design_named


@dataclass(frozen=True)
class Studied:
    reference: Reference
    traits: Traits


@dataclass(frozen=True)
class Placed:
    concept: Concept
    from_references: list[Distance]
    from_other_pins: list[Distance]


@dataclass(frozen=True)
class DesignStatus:
    id: str
    pin: Pin | None
    digest: str | None
    pinned: Placed | None
    warnings: list[str]
    """Ways in which its pin may bind less than it seems to."""
    undecided: bool
    """The owner has not chosen since the concepts were offered."""
    earlier: list[Pin]
    offered: list[Placed]
    references: list[Studied]


@dataclass(frozen=True)
class Designs:
    designs: list[DesignStatus]


def report(project: Project, name: str | None = None) -> Designs:
    with project.ledger.read() as reader:
        designs = [design_named(reader, name)] if name else reader.designs()
    return Designs([_status(project, design) for design in designs])


def _status(project: Project, design: Design) -> DesignStatus:
    references = [Studied(each, traits_of_page(each.measured)) for each in design.references]
    others = {name: traits_of_concept(concept) for name, concept in pinning.others(project, design.id).items()}

    def placed(concept: Concept) -> Placed:
        own = traits_of_concept(concept)
        from_references = [distance(own, each.traits, each.reference.id) for each in references]
        return Placed(concept, from_references, [distance(own, traits, name) for name, traits in others.items()])

    with project.ledger.read() as reader:
        undecided = reader.alert(alert_of(design.id)) is not None
    pin, offered = design.pin, list(map(placed, design.concepts))
    digest, pinned, warnings = (
        (pin.digest, placed(pin.concept), [*_warnings(project, pin)]) if pin else (None, None, [])
    )
    return DesignStatus(design.id, pin, digest, pinned, warnings, undecided, [*design.pins[:-1]], offered, references)


def _warnings(project: Project, pin: Pin) -> Iterator[str]:
    checks = [each for each in browser_checks(project) if each.browser and each.browser.design_name == pin.design]
    if not any(may_overlap(check.paths, pin.paths) for check in checks):
        yield "no browser check in the policy compares the pages of this pin's paths with it"
    if pin.paths and (tip := project.repository.objects.find(project.target_ref)):
        files = [decoded(entry.partition(b"\t")[2]) for entry in project.repository.files(tip)]
        for pattern in (each for each in pin.paths if not each.startswith("!") and not matching([each], files)):
            yield f"no file on {project.target} matches {pattern} yet"
