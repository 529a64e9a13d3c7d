from pathlib import Path
from typing import Annotated, Literal

import tomlkit
from cyclopts import App, Parameter, validators

from harness.cli import output
from harness.cli.options import Json, Prose, Why
from harness.cli.output import Part, columns, heading, say
from harness.model.base.text import listing
from harness.model.design.comparing import Distance
from harness.model.design.pins import MAIN
from harness.project.project import Project
from harness.tools.design import pinning, proposing, studying
from harness.tools.design.report import DesignStatus, Placed, Studied, report_designs

design = App(name="design")
Name = Annotated[str, Parameter(help="Which design, where a repository has several. By default, `main`.")]


@design.default
@design.command
def show(*, design: str | None = None, json: Json = False) -> None:
    """Show each design: its pin, the proposed concepts, its references, and the distances between them.

    Parameters
    ----------
    design
        Only this one. By default, all.
    """
    found = report_designs(Project.at(Path.cwd()), design)
    if json:
        output.print_json(found)
    elif not found.designs:
        say("There is no design yet.")
        output.next_command("harness design study URL --why TEXT")
    else:
        for status in found.designs:
            _show_design(status, pin=True, offers=status.undecided or not status.pin, references=True)


@design.command
def study(
    source: str,
    /,
    *,
    why: Annotated[str, Prose],
    mobbin: bool = False,
    platform: Literal["web", "ios"] = "web",
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=15))] = 3,
    design: Name = MAIN,
    json: Json = False,
) -> None:
    """Record a reference, and measure its type, spacing and colour.

    Parameters
    ----------
    source
        An address, a screenshot's path or, with --mobbin, what to search for.
    why
        What about it fits your product.
    mobbin
        Search the Mobbin MCP server that your settings name.
    platform
        The platform of Mobbin's screens. By default, web.
    limit
        How many of Mobbin's screens to keep. By default, 3.
    """
    project = Project.at(Path.cwd())
    if mobbin:
        new = studying.study_mobbin(project, design, source, why, platform, limit)
    else:
        new = studying.study(project, design, source, why)
    found = report_designs(project, design)
    if json:
        output.print_json(found)
        return
    for each in (each for each in found.designs[0].references if each.reference.id in {one.id for one in new}):
        _show_reference(each)
    output.next_command(f"harness design propose TEXT{pinning.design_option(design)}")


@design.command
def drop(reference: str, /, *, design: Name = MAIN, json: Json = False) -> None:
    """Remove a reference, by its id.

    Parameters
    ----------
    reference
        As `harness design` shows it.
    """
    studying.drop_reference(project := Project.at(Path.cwd()), design, reference)
    if json:
        output.print_json(report_designs(project, design))
    else:
        say(f"{reference} is dropped.")


@design.command
def propose(
    request: Annotated[str, Prose], /, *, agent: str | None = None, design: Name = MAIN, json: Json = False
) -> None:
    """Have the design agent propose two concepts.

    Parameters
    ----------
    request
        What the product is, who it is for, and anything that you already want.
    agent
        Instead of the first for the role `design`.
    """
    proposing.propose(project := Project.at(Path.cwd()), design, request, agent)
    found = report_designs(project, design)
    if json:
        output.print_json(found)
    else:
        _show_design(found.designs[0], offers=True)


@design.command
def pin(
    concept: str,
    /,
    *,
    paths: Annotated[list[str] | None, Parameter(alias="--path")] = None,
    design: Name = MAIN,
    why: Why = None,
    json: Json = False,
) -> None:
    """Make a concept binding, as the design's next version.

    Parameters
    ----------
    concept
        Proposed concept 1 or 2, an earlier version such as v1, or a TOML or JSON file.
    paths
        It covers only changes to these, in gitignore syntax. Repeat for more. By default, as before, or everything.
    """
    pinning.pin_design(project := Project.at(Path.cwd()), design, concept, paths, why)
    found = report_designs(project, design)
    if json:
        output.print_json(found)
    else:
        _show_design(found.designs[0], pin=True)


@design.command
def export(number: int | None = None, /, *, design: Name = MAIN) -> None:
    """Print the pin, or a proposed concept, as a file to edit and pin.

    Parameters
    ----------
    number
        1 or 2. By default, the pin.
    """
    concept = pinning.get_concept(Project.at(Path.cwd()), design, number)
    output.print_bytes(tomlkit.dumps(concept.model_dump(mode="json", exclude_defaults=True)).encode())


def _show_design(status: DesignStatus, *, pin: bool = False, offers: bool = False, references: bool = False) -> None:
    if pin and status.pin and status.pinned:
        _show_concept(f"Pinned as {status.pin.label}, for {listing(status.pin.paths) or 'every path'}", status.pinned)
        output.print_notes(status.warnings)
    for number, placed in enumerate(status.offered if offers else (), start=1):
        _show_concept(f"Concept {number} for {status.id}", placed)
    if references and status.references:
        heading(f"References for {status.id}")
        for each in status.references:
            _show_reference(each)
    if offers and status.offered:
        output.next_command(f"harness design pin NUMBER{pinning.design_option(status.id)}")


def _show_concept(title: str, placed: Placed) -> None:
    concept = placed.concept
    heading(f"{title}: {concept.title}")
    rows = {
        "idea": concept.idea,
        "palette": ", ".join(f"{role} {colour}" for role, colour in concept.palette.items()),
        "dark": ", ".join(f"{role} {colour}" for role, colour in concept.dark.items()),
        "fonts": "; ".join(f"{font.family} for {font.use} ({font.licence})" for font in concept.fonts),
        "sizes": ", ".join(f"{size:g}" for size in concept.sizes),
        "voice": concept.voice,
        "density": concept.density,
        "interaction": concept.interaction,
    }
    output.print_fields(rows.items())
    if distances := [*placed.from_references, *placed.from_other_pins]:
        say()
        titles = ("distance, 0 to 1, from", "overall", "colour", "type", "density", "")
        columns([[(each, "dim") for each in titles], *map(_format_distance, distances)], indent=2)


def _format_distance(distance: Distance) -> list[Part]:
    figures = (distance.overall, distance.colour, distance.type, distance.density)
    return [distance.other, *("-" if n is None else f"{n:.2f}" for n in figures), ("alike" * distance.alike, "yellow")]


def _show_reference(studied: Studied) -> None:
    reference, traits = studied.reference, studied.traits
    say((f"  {reference.id} ", "bold"), reference.source, (f"  screenshot {reference.screenshot[:12]}", "dim"))
    colours = {"background": traits.background, "text": traits.text, "accent": traits.accent}
    sizes = listing(each.value for each in reference.measured.sizes)
    rows = {
        "why": reference.why,
        "colour": ", ".join(f"{role} {colour}" for role, colour in colours.items() if colour),
        "type": f"{listing(traits.fonts)} at {sizes}px, with a line height of {traits.leading}" if traits.fonts else "",
        "spacing": f"{traits.density}, with a median of {traits.space:g}px" if traits.space else "",
    }
    output.print_fields(rows.items(), indent=4)
