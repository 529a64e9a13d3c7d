import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.memory.seals import find_seals
from harness.model.base.text import listing
from harness.model.records.descriptions import describe_event
from harness.model.records.events import Entry
from harness.project.project import Project

_PAGE_SIZE = 200
"""How many lines are aligned together."""


def log(task: str | None = None, /, *, json: Json = False) -> None:
    """
    Parameters
    ----------
    task
        List only the events about this task.
    """
    entries = _select_entries(Project.at(Path.cwd()), task)
    if json:
        output.print_json_list("events", entries)
        return
    while page := list(islice(entries, _PAGE_SIZE)):
        output.columns(
            [
                (str(entry.seq), "dim"),
                (time.strftime("%m-%d %H:%M:%S", time.localtime(entry.at)), "dim"),
                ("" if task else listing(entry.event.tasks, 2), "bold"),
                describe_event(entry.event),
            ]
            for entry in page
        )


def _select_entries(project: Project, task: str | None) -> Iterator[Entry]:
    """Return the events that the caller may see, for one task or for all."""
    seals = find_seals(project)
    with project.ledger.read() as reader:
        about = reader.task(task).id if task else None
    if about:
        seals.require_story(about)
    return (entry for entry in project.ledger.scan(task=about) if seals.allow(entry.event))
