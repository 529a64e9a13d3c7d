"""Draws the live table of tasks beneath a run's milestones on a terminal."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.live import Live
from rich.table import Column, Table

from harness.cli import board, output
from harness.cli.output import Part, styled
from harness.ledger.status import Status, read_status
from harness.model.base.text import one_line
from harness.model.tasks.states import FINISHED
from harness.project.project import Project
from harness.scheduler.loop import Running


@contextmanager
def live_board(project: Project) -> Iterator["LiveBoard"]:
    console = output.console(stderr=True)
    with Live(
        console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
    ) as live:
        yield LiveBoard(project, live)


class LiveBoard:
    def __init__(self, project: Project, live: Live) -> None:
        self._database, self._live = project.ledger.database, live
        self._board = read_status(self._database)

    def announce(self, margin: Sequence[Part], text: str, style: str) -> None:
        """Print a milestone above the table."""
        line = Table.grid(Column(no_wrap=True), Column(overflow="fold"))
        line.add_row(styled(*margin), styled((text, style)))
        self._live.console.print(line)

    def show(self, running: Running, *, has_changed: bool) -> None:
        self._board = read_status(self._database) if has_changed else self._board
        self._live.update(_build_table(self._board, running), refresh=True)


def _build_table(current: Status, running: Running) -> Table:
    busy = {str(task): (operation, control) for operation, control in running for task in operation.tasks}
    max_rows = max(output.console(stderr=True).height - 8, 4)
    visible = sorted(current.tasks, key=lambda task: (task.id not in busy, task.state in FINISHED))[:max_rows]
    table = Table(box=None, expand=True, pad_edge=False, header_style="dim", caption=board.format_tally(current))
    table.caption_justify, table.title = "left", " "
    for name in ("task", "state", "agent", "doing", "time", "cost"):
        table.add_column(
            name, no_wrap=True, ratio=1 if name == "doing" else None, max_width=None if name == "doing" else 28
        )
    for task in (task for task in current.tasks if task in visible):
        agent, doing, elapsed = task.agent, task.reason, ""
        if task.id in busy:
            operation, control = busy[task.id]
            agent, doing = operation.agent.name if operation.agent else None, control.activity()
            elapsed = output.duration(time.time() - operation.started_at)
        cost = output.money(task.cost_usd, task.unpriced_attempts)
        cells = (task.id, "bold"), board.styled_state(task.state), agent or "", one_line(doing), elapsed, cost
        table.add_row(*map(styled, cells))
    return table
