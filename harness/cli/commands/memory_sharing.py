from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from harness.cli import output
from harness.cli.options import Json
from harness.memory import export as exporting
from harness.memory import sources, sync
from harness.model.base.text import count, listing
from harness.project.project import Project

source = App(name="source", help="Opt folders of notes, or other projects' exports, in as read-only facts.")
Remote = Annotated[str | None, Parameter(help="By default the target's remote, or else origin.")]


def export(folder: Path = Path("harness-memory"), /, *, json: Json = False) -> None:
    """Write memory out as plain Markdown.

    Parameters
    ----------
    folder
        A new folder, or an earlier export. By default, harness-memory.
    """
    done = exporting.export(Project.at(Path.cwd()), folder)
    if json:
        output.print_json(done)
    else:
        output.say(f"Wrote {count(len(done.files), 'file')} in {done.folder}. Start at README.md.")


def push(remote: Remote = None, /, *, withdraw: bool = False, json: Json = False) -> None:
    """Publish this machine's facts, handoffs and active lessons, for everyone who can read the remote.

    Parameters
    ----------
    withdraw
        Publish nothing in their place, so that others' copies of its facts are retired. The ref's history keeps them.
    """
    done = sync.push(Project.at(Path.cwd()), remote, withdraw=withdraw)
    if json:
        output.print_json(done)
        return
    parts = f"{count(done.facts, 'fact')}, {count(done.saves, 'save')} and {count(done.lessons, 'lesson')}"
    output.say(f"{done.remote} {'now' if done.changed else 'already'} has {parts} from this machine, {done.machine}.")


def pull(remote: Remote = None, /, *, json: Json = False) -> int:
    """Take in what other machines have pushed."""
    done = sync.pull(Project.at(Path.cwd()), remote)
    if json:
        output.print_json(done)
    else:
        news = f"{count(done.facts, 'fact')}, {count(done.saves, 'save')} and {count(done.lessons, 'lesson')} are new"
        gone = f", and {done.withdrawn} withdrawn" if done.withdrawn else ""
        nothing = "Nothing was taken in." if done.problems else f"{done.remote} has no other machine's memory."
        output.say(f"From {listing(done.machines)}: {news}{gone}." if done.machines else nothing)
        output.print_notes(f"passed over {problem}" for problem in done.problems)
        if done.conflicts:
            output.say(("Conflict: ", "yellow"), f"more than one version stands of {listing(done.conflicts)}.")
            output.next_command("harness handoff")
    return 1 if done.problems else 0


@source.command
def add(folder: Path, /, *, name: str | None = None, json: Json = False) -> None:
    """Read a folder's Markdown and text files, now and whenever they change.

    Parameters
    ----------
    folder
        The one to read.
    name
        What its facts are attributed to. By default, the folder's.
    """
    _show(sources.add(Project.at(Path.cwd()), folder, name), json=json)


@source.command
def remove(name: str, /, *, json: Json = False) -> None:
    """Stop reading a folder, and retire its facts.

    Parameters
    ----------
    name
        As `harness memory source list` shows it.
    """
    _show(sources.remove(Project.at(Path.cwd()), name), json=json)


@source.command(name="list")
def list_all(*, json: Json = False) -> None:
    """List the folders that are opted in."""
    _show(sources.list_sources(Project.at(Path.cwd())), json=json)


def _show(folders: sources.Folders, *, json: bool) -> None:
    if json:
        output.print_json(folders)
        return
    output.columns([(each.name, "bold"), count(each.facts, "passage"), each.path] for each in folders.sources)
    if not folders.sources:
        output.say("No folder is opted in.")
    output.print_notes(folders.notes)
