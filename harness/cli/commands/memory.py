from pathlib import Path
from typing import Annotated, Literal, get_args

from cyclopts import App, Parameter, validators

from harness.cli import output
from harness.cli.options import Json, Prose, Why, given_fields, read_input
from harness.memory import callers, facts, handoffs, pages, showing, sources, sync
from harness.memory import export as exporting
from harness.memory import search as searching
from harness.memory.handoff_files import LARGEST_FILE, decode_handoff
from harness.model.base.text import count, listing
from harness.model.memory.facts import FactStatus, FactType
from harness.model.memory.handoffs import STANDING_BRIEF
from harness.model.memory.recalled import Recalled
from harness.project.project import Project

memory = App(name="memory")
source = App(name="source", help="Opt folders of notes, or other projects' exports, in as read-only facts.")
Id = Annotated[str, Parameter(help="The fact's id.")]

Remote = Annotated[str | None, Parameter(help="By default the target's remote, or else origin.")]


@memory.command
def add(
    text: Annotated[str, Prose],
    /,
    *,
    type: FactType | None = None,
    task: str | None = None,
    paths: Annotated[list[str] | None, Parameter(alias="--path")] = None,
    files: Annotated[list[str] | None, Parameter(alias="--file")] = None,
    about: str | None = None,
    source: str | None = None,
    expires: str | None = None,
    importance: int | None = None,
    replaces: str | None = None,
    contradicts: str | None = None,
    json: Json = False,
) -> None:
    """Record a fact. A decision of yours is firm: every attempt in its scope is given it.

    Parameters
    ----------
    text
        The fact, in a sentence or two.
    type
        By default, an observation.
    task
        It holds only for this task.
    paths
        It holds only for work on these, in gitignore syntax. Repeat for more.
    files
        It goes stale when this file changes. Repeat for more.
    about
        What it is about. Different facts about the same thing conflict.
    source
        The evidence: a place, command or link.
    expires
        How long it holds, such as 7d.
    importance
        From 1 to 5. By default, 3.
    replaces
        The fact that it is a new version of.
    contradicts
        A fact that it conflicts with. Both stay until you resolve that.
    """
    project = Project.at(Path.cwd())
    written = given_fields(text=text, type=type, task=task, paths=paths, files=files, about=about, source=source)
    written |= given_fields(expires=expires, importance=importance, replaces=replaces, contradicts=contradicts)
    _show_fact(facts.remember(project, callers.identify_caller(project), written), json=json)


@memory.command
def search(
    *query: Annotated[str, Prose],
    type: list[FactType | Literal["note"]] | None = None,
    task: str | None = None,
    path: str | None = None,
    source: Annotated[str | None, Parameter(name="--from")] = None,
    conflicts: bool = False,
    stale: bool = False,
    all: bool = False,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 20,
    json: Json = False,
) -> None:
    """Find facts, best first. With no words, list the newest.

    Parameters
    ----------
    query
        Words to look for.
    type
        Only of this type. Repeat for more.
    task
        Only those for or from this task.
    path
        Only those that are about this file or folder.
    source
        Only those from this opted-in folder.
    conflicts
        Only those in a conflict.
    stale
        Only those whose file has changed.
    all
        Expired, superseded and retired ones too.
    limit
        How many, at most. By default, 20.
    """
    project = Project.at(Path.cwd())
    statuses = ("stale",) if stale else get_args(FactStatus) if all else searching.Filter.standings
    wanted = searching.Filter(type or (), task, path, source, statuses, conflicts)
    found = searching.search(project, callers.identify_caller(project), " ".join(query), wanted, limit)
    if json:
        output.print_json(found)
        return
    output.print_markdown("\n\n".join(map(pages.fact, found.facts)) or "Nothing was found.")
    output.print_notes(found.notes)


@memory.command
def show(id: Id, /, *, json: Json = False) -> None:
    """Show a fact with every source, and the versions before it."""
    project = Project.at(Path.cwd())
    versions = showing.list_versions(project, callers.identify_caller(project), id)
    if json:
        output.print_json({"versions": versions})
        return
    for each in versions:
        output.print_markdown(pages.fact(each))
        until = pages.format_time(each.expires_at) if each.expires_at else ""
        details = {"version": str(each.version), "by": "; ".join(each.by), "evidence": "; ".join(each.evidence)}
        details |= {"expires": until, "why": each.why or ""}
        output.print_fields(details.items())


@memory.command
def accept(id: Id, /, *, json: Json = False) -> None:
    """Confirm a fact as it is now: a decision becomes firm, and a stale fact holds again."""
    _show_fact(facts.accept(Project.at(Path.cwd()), id), json=json)


@memory.command
def retire(id: Id, /, *, why: Why = None, json: Json = False) -> None:
    """Stop giving a fact to anyone. It stays in the ledger."""
    _show_fact(facts.retire(Project.at(Path.cwd()), id, why), json=json)


@memory.command
def resolve(id: Id, /, *, why: Why = None, json: Json = False) -> None:
    """Keep this fact, and retire those that conflict with it."""
    _show_fact(facts.resolve(Project.at(Path.cwd()), id, why), json=json)


@memory.command
def brief(file: Annotated[Path | None, Prose] = None, /, *, json: Json = False) -> None:
    """Show or replace the standing brief, which every attempt is given.

    Parameters
    ----------
    file
        Its new text, or - for stdin.
    """
    project = Project.at(Path.cwd())
    if file:
        current = handoffs.save_brief(project, decode_handoff(read_input(file, LARGEST_FILE), str(file)))
    else:
        current = handoffs.read(project, callers.identify_caller(project), STANDING_BRIEF)[0]
    if json:
        output.print_json(current)
    elif file:
        output.say(f"The standing brief is version {current.save.id}.")
    else:
        output.print_markdown(current.save.sections.stands)
        pulled = [*([current.save.id] if current.place != "current" else []), *current.conflicts]
        output.print_notes(
            f"{id} was pulled, and does not apply: `harness handoff resolve {id}` takes it" for id in pulled
        )


@memory.command
def consolidate(*, agent: str | None = None, json: Json = False) -> None:
    """Ask a model to merge near-duplicates and write summaries.

    Parameters
    ----------
    agent
        By default, the first planner, reviewer or builder that is installed.
    """
    from harness.agents.attempts.consolidation import consolidate  # The other commands start no agent.

    done = consolidate(Project.at(Path.cwd()), agent)
    if json:
        output.print_json(done)
        return
    summary = f"{done.agent} read {count(done.groups, 'group')}, and wrote {count(len(done.facts), 'fact')}."
    parts = [*map(pages.fact, done.facts), summary if done.groups else "No facts are alike."]
    output.print_markdown("\n\n".join(parts))
    output.print_notes(f"refused {each}" for each in done.refused)


@memory.command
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


@memory.command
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


@memory.command
def pull(remote: Remote = None, /, *, json: Json = False) -> int:
    """Fetch what other machines have pushed."""
    done = sync.pull(Project.at(Path.cwd()), remote)
    if json:
        output.print_json(done)
    else:
        news = f"{count(done.facts, 'fact')}, {count(done.saves, 'save')} and {count(done.lessons, 'lesson')} are new"
        gone = f", and {done.withdrawn} withdrawn" if done.withdrawn else ""
        nothing = "Nothing was pulled." if done.problems else f"{done.remote} has no other machine's memory."
        output.say(f"From {listing(done.machines)}: {news}{gone}." if done.machines else nothing)
        output.print_notes(f"skipped {problem}" for problem in done.problems)
        if done.conflicts:
            output.say(("Conflict: ", "yellow"), f"more than one version of {listing(done.conflicts)} is current.")
            output.next_command("harness handoff")
    return 1 if done.problems else 0


memory.command(source)


@source.command(name="add")
def add_source(folder: Path, /, *, name: str | None = None, json: Json = False) -> None:
    """Read a folder's Markdown and text files, now and whenever they change.

    Parameters
    ----------
    folder
        The folder to read.
    name
        What its facts are attributed to. By default, the folder's.
    """
    _show_sources(sources.add(Project.at(Path.cwd()), folder, name), json=json)


@source.command(name="remove")
def remove_source(name: str, /, *, json: Json = False) -> None:
    """Stop reading a folder, and retire its facts.

    Parameters
    ----------
    name
        As `harness memory source list` shows it.
    """
    _show_sources(sources.remove(Project.at(Path.cwd()), name), json=json)


@source.command(name="list")
def list_sources(*, json: Json = False) -> None:
    """List the folders that are opted in."""
    _show_sources(sources.list_sources(Project.at(Path.cwd())), json=json)


def _show_fact(fact: Recalled, *, json: bool) -> None:
    if json:
        output.print_json(fact)
        return
    output.print_markdown(pages.fact(fact))
    output.next_command("harness memory resolve ID, for the one to keep" if fact.conflicts_with else None)


def _show_sources(folders: sources.Folders, *, json: bool) -> None:
    if json:
        output.print_json(folders)
        return
    output.columns([(each.name, "bold"), count(each.facts, "passage"), each.path] for each in folders.sources)
    if not folders.sources:
        output.say("No folder is opted in.")
    output.print_notes(folders.notes)
