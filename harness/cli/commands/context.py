from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from harness.agents.attempts import inspection
from harness.cli import output
from harness.cli.options import Json, TaskArgument
from harness.cli.output import Part, columns, heading, say
from harness.model.base.errors import BadInput
from harness.model.base.text import count
from harness.model.memory.selection import Choice, Manifest
from harness.project.project import Project

_LEFT_OUT_SHOWN = 25


def context(
    task: TaskArgument,
    /,
    *,
    budget: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    role: Literal["build", "review"] = "build",
    attempt: str | None = None,
    prompt: bool = False,
    json: Json = False,
) -> int:
    """
    Parameters
    ----------
    budget
        In tokens, instead of the policy's.
    role
        Whose package to show.
    attempt
        Instead, the package that this past attempt was given.
    prompt
        Print the prompt itself, byte for byte.
    """
    project = Project.at(Path.cwd())
    if attempt and budget:
        raise BadInput("usage", "a past package had its own budget.", "leave out --budget")
    found = (
        inspection.inspect_past(project, task, attempt)
        if attempt
        else inspection.inspect_next(project, task, role, budget)
    )
    if json:
        output.print_json(found)
    elif prompt and found.fits:
        output.print_bytes(found.prompt.encode())
    elif found.manifest:
        _show_package(found, found.manifest, inspection.read_excerpts(project, found.manifest))
    return 0 if found.fits else 1


def _show_package(found: inspection.Inspection, manifest: Manifest, excerpts: dict[str, str]) -> None:
    def format_row(item: Choice, reason: str) -> list[Part]:
        return [
            item.kind,
            (item.id, "bold"),
            f"{item.tokens:>6,}" if item.tokens else "",
            (reason, "dim"),
            excerpts.get(item.id, ""),
        ]

    label = (f"{found.attempt or found.role} of {found.task}: ", "bold")
    if not found.fits:
        say(
            label, (f"{manifest.required_tokens:,} tokens are required, over the budget of {manifest.budget:,}.", "red")
        )
        heading("Required")
        columns((format_row(item, "") for item in manifest.items if item.required), indent=2)
        output.next_command("shorten these, or raise `budget` under [memory] in harness.toml")
        return
    say(label, f"package {found.package[:12]}, {manifest.tokens:,} of {manifest.budget:,} tokens")
    for title, required in (("Required", True), ("Optional", False)):
        if items := [item for item in manifest.items if item.included and item.required == required]:
            heading(title)
            columns((format_row(item, item.reason) for item in items), indent=2)
    left_out = sorted((item for item in manifest.items if not item.included), key=lambda i: i.lacked_room)
    rest = [f"{len(left_out) - _LEFT_OUT_SHOWN} more, which --json lists"] if len(left_out) > _LEFT_OUT_SHOWN else []
    if manifest.other_facts:
        rest.append(f"{count(manifest.other_facts, 'other fact')}: retired, superseded or ranked too low")
    if left_out or rest:
        heading("Left out")
        columns((format_row(item, item.reason) for item in left_out[:_LEFT_OUT_SHOWN]), indent=2)
        output.block("\n".join(rest), indent=2, style="dim")
    output.print_notes(manifest.notes)
