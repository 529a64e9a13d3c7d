"""Reports each design, and how far its concepts are from its references and from the owner's other pins."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.model.base.fields import match_paths
from harness.model.design.comparing import Distance, Traits, derive_page_traits, get_concept_traits, measure_distance
from harness.model.design.pins import Concept, Pin
from harness.model.design.studies import Design, Reference
from harness.model.memory.places import may_overlap
from harness.project.project import Project
from harness.tools.design.pinning import design_alert_id, find_other_pins, get_design, list_browser_checks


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


def report_designs(project: Project, name: str | None = None) -> Designs:
    with project.ledger.read() as reader:
        designs = [get_design(reader, name)] if name else reader.designs()
    return Designs([_describe_design(project, design) for design in designs])


def _describe_design(project: Project, design: Design) -> DesignStatus:
    references = [Studied(each, derive_page_traits(each.measured)) for each in design.references]
    others = {name: get_concept_traits(concept) for name, concept in find_other_pins(project, design.id).items()}

    def placed(concept: Concept) -> Placed:
        own = get_concept_traits(concept)
        from_references = [measure_distance(own, each.traits, each.reference.id) for each in references]
        return Placed(
            concept, from_references, [measure_distance(own, traits, name) for name, traits in others.items()]
        )

    with project.ledger.read() as reader:
        undecided = reader.alert(design_alert_id(design.id)) is not None
    pin, offered = design.pin, list(map(placed, design.concepts))
    digest, pinned, warnings = (
        (pin.digest, placed(pin.concept), [*_find_warnings(project, pin)]) if pin else (None, None, [])
    )
    return DesignStatus(design.id, pin, digest, pinned, warnings, undecided, [*design.pins[:-1]], offered, references)


def _find_warnings(project: Project, pin: Pin) -> Iterator[str]:
    checks = [each for each in list_browser_checks(project) if each.browser and each.browser.design_name == pin.design]
    if not any(may_overlap(check.paths, pin.paths) for check in checks):
        yield "no browser check in the policy compares the pages of this pin's paths with it"
    if pin.paths and (tip := project.repository.objects.find(project.target_ref)):
        files = project.repository.paths(tip)
        for pattern in (each for each in pin.paths if not each.startswith("!") and not match_paths([each], files)):
            yield f"no file on {project.target} matches {pattern} yet"
