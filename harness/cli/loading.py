"""Says what loading a plan has changed."""

from collections.abc import Iterator

from harness.cli import output
from harness.cli.imports import describe_import
from harness.model.base.text import listing
from harness.tasks.plans.loading import Loaded


def show_loaded(loaded: Loaded, *, json: bool, is_paused: bool = False) -> None:
    if json:
        output.print_json(loaded)
        return
    for line in describe_loaded(loaded):
        output.say(line)
    run = (
        " ".join(["harness run", *loaded.added, *loaded.changed]) + ", when it is to start"
        if is_paused
        else "harness run"
    )
    output.next_command(run if loaded.added or loaded.changed or loaded.contracts else None)


def describe_loaded(loaded: Loaded) -> Iterator[str]:
    """Yield a line for each kind of change that loading a plan made."""
    yield from describe_import(loaded.imported) if loaded.imported else ()
    for label, ids in (
        ("Added", loaded.added),
        ("Changed", loaded.changed),
        ("Unchanged", loaded.unchanged),
        ("Edited by you, and kept so", loaded.edits_kept),
        ("Your edit replaced, where the plan has changed the same field", loaded.edits_replaced),
        ("Still cancelled (`harness retry` revives one)", loaded.cancelled),
        ("Missing from the file, and kept (--prune cancels them)", loaded.missing),
        ("Pruned", loaded.pruned),
        ("Contracts", loaded.contracts),
        ("Negotiated terms replaced by the plan's (`harness contract diff` shows how)", loaded.overruled),
        ("Obligations", loaded.obligations),
        ("A secret's value was taken out of (`harness show` says whose)", loaded.redacted),
    ):
        if ids:
            yield f"{label}: {listing(ids, 30)}"
    if not (loaded.added or loaded.changed or loaded.unchanged or loaded.cancelled):
        yield "It has no task to load."
