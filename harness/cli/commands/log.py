import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from harness.cli import output
from harness.cli.options import Json
from harness.memory.event_log import EventLog
from harness.model.base.text import listing
from harness.model.records.descriptions import describe_event
from harness.model.records.events import Entry
from harness.project.home import require_owner
from harness.project.project import Project

_PAGE_SIZE = 200
"""How many lines are aligned together."""
_BEFORE_FOLLOWING = 10


def log(
    task: str | None = None,
    /,
    *,
    since: str | None = None,
    last: Annotated[int | None, Parameter(name=("--last", "-n"), validator=validators.Number(gte=0, lt=2**31))] = None,
    follow: Annotated[bool, Parameter(name=("--follow", "-f"))] = False,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    task
        List only the events about this task.
    since
        List only the events since then: 12h, 22:30, yesterday or a date.
    last
        List only this many of the newest events.
    follow
        Begin with the last 10 events, and list new ones until stopped. With --json, each is one line.
    """
    if follow:
        require_owner("follow the log")
        last = _BEFORE_FOLLOWING if last is None and since is None else last
    events = EventLog(Project.at(Path.cwd()), task, since)
    if follow:
        with suppress(KeyboardInterrupt):  # That is how it is meant to end.
            for entries in events.follow(last):
                output.print_json_lines(entries) if json else _show_entries(entries, task)
    elif json:
        output.print_json_list("events", events.read(last))
    else:
        _show_entries(events.read(last), task)


def _show_entries(entries: Iterable[Entry], task: str | None) -> None:
    left = iter(entries)
    while page := list(islice(left, _PAGE_SIZE)):
        output.columns(
            [
                (str(entry.seq), "dim"),
                (time.strftime("%m-%d %H:%M:%S", time.localtime(entry.at)), "dim"),
                ("" if task else listing(entry.event.tasks, 2), "bold"),
                describe_event(entry.event),
            ]
            for entry in page
        )
