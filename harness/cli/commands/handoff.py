from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from harness.cli import output
from harness.cli.options import Json, Prose, given_fields, read_input
from harness.memory import callers, handoffs, pages, rechecks, rollup
from harness.memory.handoff_files import LARGEST_FILE, read_handoff
from harness.model.base.errors import BadInput
from harness.model.memory.handoffs import Handoff
from harness.project.project import Project

handoff = App(name="handoff")
Scope = Annotated[str, Parameter(help="A task's id, or any short name for a line of work.")]
Lines = Annotated[list[str] | None, Prose]


@handoff.default
@handoff.command
def show(scope: str | None = None, /, *, at: str | None = None, json: Json = False) -> None:
    """Show where a task or line of work stands. With no scope, what is done, decided and blocked.

    Parameters
    ----------
    scope
        A task's id, or any short name for a line of work.
    at
        An earlier or conflicting version to show.
    """
    project = Project.at(Path.cwd())
    if scope or at:
        _show_versions(handoffs.read(project, callers.identify_caller(project), scope, at), json=json)
    elif json:
        output.print_json(rollup.roll_up(project))
    else:
        output.print_markdown(rollup.render_page(rollup.roll_up(project)))


@handoff.command
def resume(scope: Scope, /, *, json: Json = False) -> None:
    """Recheck a handoff's observations with the commands that policy allows, and show it with the changes first."""
    project = Project.at(Path.cwd())
    _show_versions(rechecks.resume(project, callers.identify_caller(project), scope), json=json)


@handoff.command
def save(
    scope: Scope,
    file: Annotated[Path | None, Prose] = None,
    /,
    *,
    stands: Annotated[str | None, Prose] = None,
    decisions: Annotated[Lines, Parameter(alias="--decision")] = None,
    traps: Annotated[Lines, Parameter(alias="--trap")] = None,
    next: Lines = None,
    observations: Annotated[Lines, Parameter(alias="--observation")] = None,
    questions: Annotated[Lines, Parameter(alias="--question")] = None,
    journal: Annotated[str | None, Prose] = None,
    on: str | None = None,
    resolve: bool = False,
    json: Json = False,
) -> int:
    """Save a whole new version. Exit 1 if it was made on a stale one, and so is kept as a conflict.

    Parameters
    ----------
    file
        Markdown as `harness handoff SCOPE` prints it, JSON or TOML. - is stdin. Options replace its sections.
    stands
        Where things stand.
    decisions
        What not to do, and why. Repeat for more, as with the next four.
    traps
        A trap or dead end.
    next
        A next step.
    observations
        Something seen. To give it a recheck command, use a file.
    questions
        An open question.
    journal
        One line on what this save changes.
    on
        The version that it was made on. By default the one that the file names, or else the current one.
    resolve
        Replace every conflicting version too.
    """
    project = Project.at(Path.cwd())
    written, parent = read_handoff(read_input(file, LARGEST_FILE), str(file)) if file else ({}, None)
    if not isinstance(written, dict):
        raise BadInput("handoff.invalid", f"{file}: must be a table of sections.", "harness schema handoff")
    written |= given_fields(stands=stands, decisions=decisions, traps=traps, next=next, observations=observations)
    written |= given_fields(questions=questions, journal=journal)
    saved = handoffs.save(project, callers.identify_caller(project), scope, written, on or parent, resolves=resolve)
    if json:
        output.print_json(saved)
    elif saved.place == "current":
        output.say(f"Saved {saved.save.id}.")
    else:
        output.say(("Conflict: ", "yellow"), f"{saved.save.id} is kept, but it was not made on the current version.")
        output.next_command(f"harness handoff {scope}")
    return 0 if saved.place == "current" else 1


@handoff.command
def resolve(version: str, /, *, json: Json = False) -> None:
    """Make a version the current one, in place of all that conflict.

    Parameters
    ----------
    version
        As `harness handoff SCOPE` shows it.
    """
    _show_versions([handoffs.resolve(Project.at(Path.cwd()), version)], json=json)


@handoff.command
def log(scope: str | None = None, /, *, json: Json = False) -> None:
    """List the journal, with one line for each save.

    Parameters
    ----------
    scope
        Only this task or line of work.
    """
    project = Project.at(Path.cwd())
    journal = handoffs.read_journal(project, callers.identify_caller(project), scope)
    if json:
        output.print_json(journal)
        return
    output.columns(
        [
            (pages.format_time(s.at), "dim"),
            (s.scope, "bold"),
            s.version,
            (s.place, "yellow" if s.place == "conflict" else "dim"),
            s.by,
            s.text,
        ]
        for s in journal.saves
    )
    if not journal.saves:
        output.say("Nothing has been saved.")


def _show_versions(versions: list[Handoff], *, json: bool) -> None:
    if json:
        output.print_json({"versions": versions})
        return
    output.print_markdown("\n\n".join(map(pages.handoff, versions)))
    if len(versions) > 1:
        output.print_notes(["choose with `harness handoff resolve VERSION`, or merge them and save with --resolve"])
