from collections.abc import Iterator
from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.core.text import listing
from harness.plans.loading import Loaded, load_plan
from harness.plans.reading import read_plan
from harness.project.project import Project


def plan(file: Path, /, *, prune: bool = False, json: Json = False) -> None:
    """
    Parameters
    ----------
    file
        The plan, in TOML or JSON.
    prune
        Cancel the open tasks that it does not mention.
    """
    show_loaded(load_plan(Project.at(Path.cwd()), read_plan(file), str(file), prune=prune), json=json)


def show_loaded(loaded: Loaded, *, json: bool) -> None:
    if json:
        output.document(loaded)
        return
    for line in list(describe(loaded)) or ["The plan has no tasks."]:
        output.say(line)
    output.next_command("harness run" if loaded.added or loaded.changed or loaded.contracts else None)


def describe(loaded: Loaded) -> Iterator[str]:
    for label, ids in (
        ("Added", loaded.added),
        ("Changed", loaded.changed),
        ("Unchanged", loaded.unchanged),
        ("Still cancelled (`harness retry` revives one)", loaded.cancelled),
        ("Missing from the file, and kept (--prune cancels them)", loaded.missing),
        ("Pruned", loaded.pruned),
        ("Contracts", loaded.contracts),
        ("Obligations", loaded.obligations),
        ("A secret's value was taken out of (`harness show` says whose)", loaded.redacted),
    ):
        if ids:
            yield f"{label}: {listing(ids, 30)}"
