"""Shows a run as it goes: its milestones as lines, and on a terminal a live table beneath them."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.table import Column, Table

from harness.cli import board, output
from harness.cli.output import columns, heading, say, styled
from harness.controller.loop import Running
from harness.controller.run import RunSummary
from harness.core import events as ev
from harness.core.ids import PREVIEW_BRANCH
from harness.core.standing import PROMOTE
from harness.core.states import FINISHED, State
from harness.core.story import is_milestone, tell
from harness.core.text import count, one_line
from harness.ledger.status import Status, status
from harness.project.project import Project


@contextmanager
def following(project: Project) -> Iterator[Callable[[Running], None]]:
    """Yields the function that a controller calls whenever there may be something new to show."""
    if not sys.stderr.isatty():
        yield _Progress(project, None).update
        return
    with Live(
        console=output.console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as live:
        yield _Progress(project, live).update


class _Progress:
    def __init__(self, project: Project, live: Live | None) -> None:
        self._project, self._live, self._began = project, live, time.time()
        with project.ledger.read() as reader:
            self._seq = reader.head()[0]
            self._width = min(max((len(changeset.name) for changeset in reader.open_changesets()), default=0), 24)
        self._board = status(project.ledger.database)

    def update(self, running: Running) -> None:
        with self._project.ledger.read() as reader:
            entries = reader.entries(after=self._seq)
        for entry in entries:
            self._seq = entry.seq
            if is_milestone(entry.event):
                self._announce(entry)
        if self._live:
            self._board = status(self._project.ledger.database) if entries else self._board
            self._live.update(self._table(self._board, running), refresh=True)

    def _announce(self, entry: ev.Entry) -> None:
        event = entry.event
        style = "green" if isinstance(event, ev.LandingObserved) else ""
        if isinstance(event, ev.AgentSetAside) and event.until:
            event = event.but(reason=f"{event.reason} (until {output.clock(event.until)})")
        style = "yellow" if isinstance(event, ev.FindingsRaised | ev.TaskMoved | ev.FailureCounted) else style
        label = "+".join(event.tasks) if len(event.tasks) <= 3 else count(len(event.tasks), "task")
        elapsed = output.duration(max(entry.at - self._began, 0))
        margin = (f"{elapsed:>6}  ", "dim"), (f"{label:{self._width}}  ", "bold")
        if self._live:
            line = Table.grid(Column(no_wrap=True), Column(overflow="fold"))
            line.add_row(styled(*margin), styled((tell(event), style)))
            self._live.console.print(line)
        else:
            output.tell(*margin, tell(event))

    def _table(self, current: Status, running: Running) -> Table:
        busy = {str(task): (operation, control) for operation, control in running for task in operation.tasks}
        room = max(output.console(stderr=True).height - 8, 4)
        first = sorted(current.tasks, key=lambda task: (task.id not in busy, task.state in FINISHED))[:room]
        table = Table(box=None, expand=True, pad_edge=False, header_style="dim", caption=board.tally(current))
        table.caption_justify, table.title = "left", " "
        for name in ("task", "state", "agent", "doing", "time", "cost"):
            table.add_column(
                name, no_wrap=True, ratio=1 if name == "doing" else None, max_width=None if name == "doing" else 28
            )
        for task in (task for task in current.tasks if task in first):
            agent, doing, elapsed = task.agent, task.reason, ""
            if task.id in busy:
                operation, control = busy[task.id]
                agent, doing = operation.agent.name if operation.agent else None, control.doing()
                elapsed = output.duration(time.time() - operation.started_at)
            cost = output.money(task.cost_usd, task.unpriced_attempts)
            cells = (task.id, "bold"), board.state(task.state), agent or "", one_line(doing), elapsed, cost
            table.add_row(*map(styled, cells))
        return table


def show_summary(summary: RunSummary) -> None:
    landed = {task for landing in summary.landings for task in landing.tasks}
    if landed:
        heading(f"Landed {count(len(landed), 'task')} on {summary.target} in {output.duration(summary.seconds)}")
        rows = (task for task in summary.tasks if task.id in landed)
        columns(
            (
                [(t.id, "bold"), (t.landed or "")[:10], output.money(t.cost_usd, t.unpriced_attempts), t.title]
                for t in rows
            ),
            indent=2,
        )
    previewed = [task for task in summary.tasks if task.next == PROMOTE and task.state is State.QUEUED]
    if previewed:
        heading(f"On {PREVIEW_BRANCH}: git log -p {summary.target}..{PREVIEW_BRANCH}")
        columns(([(t.id, "bold"), t.title, (t.reason.partition("; ")[2], "yellow")] for t in previewed), indent=2)
    if offered := [task for task in summary.tasks if task.pull_request and task.state is State.QUEUED]:
        heading("In pull requests")
        columns(([(task.id, "bold"), (task.pull_request or "", "cyan"), task.reason] for task in offered), indent=2)
    if not (landed or previewed or offered):
        heading("Nothing landed" if summary.tasks else "The board is empty")
    asking = {*(item.task for item in summary.inbox), *(task.id for task in (*previewed, *offered))}
    if left := [task for task in summary.tasks if task.state not in FINISHED and task.id not in asking]:
        heading("Not finished")
        columns(([(task.id, "bold"), board.state(task.state), task.reason] for task in left), indent=2)
    board.show_inbox(summary)
    if summary.interrupted:
        say()
        say("Stopped as you asked. The agents' work is kept, and the next run carries on from it.")
