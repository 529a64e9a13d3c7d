"""Shows a run as it goes: its milestones as lines, and its summary."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from harness.cli import board, output
from harness.cli.output import Part, columns, heading, say
from harness.ledger.status import TaskStatus
from harness.model.base.ids import PREVIEW_BRANCH, TaskId
from harness.model.base.text import count, listing
from harness.model.records import events as ev
from harness.model.records.descriptions import describe_event, is_milestone
from harness.model.tasks.states import FINISHED, State
from harness.model.tasks.status import PROMOTE
from harness.project.project import Project
from harness.scheduler.loop import Running
from harness.scheduler.run import RunSummary


@contextmanager
def follow_progress(project: Project) -> Iterator[Callable[[Running], None]]:
    """Yield the function that a controller calls whenever there may be something new to show."""
    milestones = _Milestones(project)
    if not sys.stderr.isatty():
        yield lambda _: milestones.announce_new(lambda margin, text, style: output.tell(*margin, text))
        return
    from harness.cli.live import live_board  # rich is slow to import.

    with live_board(project) as live:

        def follow(running: Running) -> None:
            seen = milestones.seq
            milestones.announce_new(live.announce)
            live.show(running, has_changed=milestones.seq != seen)

        yield follow


class _Milestones:
    def __init__(self, project: Project) -> None:
        self._project, self._began = project, time.time()
        with project.ledger.read() as reader:
            self.seq = reader.head()[0]
            self._width = min(max((len(changeset.name) for changeset in reader.open_changesets()), default=0), 24)

    def announce_new(self, announce: Callable[[Sequence[Part], str, str], None]) -> None:
        """Pass each new milestone to `announce`, as its margin, its text and a style."""
        with self._project.ledger.read() as reader:
            entries = reader.entries(after=self.seq)
        for entry in entries:
            self.seq = entry.seq
            if is_milestone(entry.event):
                announce(*self._format_line(entry))

    def _format_line(self, entry: ev.Entry) -> tuple[Sequence[Part], str, str]:
        event = entry.event
        style = "green" if isinstance(event, ev.LandingObserved) else ""
        if isinstance(event, ev.AgentSetAside) and event.until:
            event = event.but(reason=f"{event.reason} (until {output.clock(event.until)})")
        style = "yellow" if isinstance(event, ev.FindingsRaised | ev.TaskMoved | ev.FailureCounted) else style
        label = "+".join(event.tasks) if len(event.tasks) <= 3 else count(len(event.tasks), "task")
        elapsed = output.duration(max(entry.at - self._began, 0))
        return ((f"{elapsed:>6}  ", "dim"), (f"{label:{self._width}}  ", "bold")), describe_event(event), style


def show_summary(summary: RunSummary, only: Sequence[str] = ()) -> None:
    landed = {task: each.own_commits.get(task, each.commit) for each in summary.landings for task in each.tasks}
    if landed:
        heading(f"Landed {count(len(landed), 'task')} on {summary.target} in {output.duration(summary.seconds)}")
        rows = (task for task in summary.tasks if task.id in landed)
        columns(
            (
                [(t.id, "bold"), landed[TaskId(t.id)][:10], output.money(t.cost_usd, t.unpriced_attempts), t.title]
                for t in rows
            ),
            indent=2,
        )
    if closed := [task for task in summary.tasks if task.id in summary.closed]:
        heading("Done already")
        columns(([(task.id, "bold"), task.title, (task.reason, "dim")] for task in closed), indent=2)
    previewed = [task for task in summary.tasks if task.next == PROMOTE and task.state is State.QUEUED]
    if previewed:
        heading(f"On {PREVIEW_BRANCH}: git log -p {summary.target}..{PREVIEW_BRANCH}")
        columns(([(t.id, "bold"), t.title, (t.reason.partition("; ")[2], "yellow")] for t in previewed), indent=2)
    if offered := [task for task in summary.tasks if task.pull_request and task.state is State.QUEUED]:
        heading("In pull requests")
        columns(([(task.id, "bold"), (task.pull_request or "", "cyan"), task.reason] for task in offered), indent=2)
    if not (landed or closed or previewed or offered):
        heading("Nothing landed" if summary.tasks else "The board is empty")
    shown = {*(item.task for item in summary.inbox), *(task.id for task in (*previewed, *offered))}
    _show_unfinished([task for task in summary.tasks if task.state not in FINISHED and task.id not in shown], only)
    if runs := summary.agent_runs.describe():
        say()
        say(runs)
    board.show_loose_ends(summary.loose_ends)
    board.show_inbox(summary)
    if summary.interrupted:
        say()
        say("Stopped as you asked. The agents' work is kept, and the next run carries on from it.")


def _show_unfinished(tasks: Sequence[TaskStatus], only: Sequence[str]) -> None:
    """List the tasks that the run was to finish, and only name those that are paused or that it was not given."""
    if left := [task for task in tasks if not task.paused and (not only or task.id in only)]:
        heading("Not finished")
        columns(([(task.id, "bold"), board.styled_state(task.state), task.reason] for task in left), indent=2)
    if paused := [task.id for task in tasks if task.paused]:
        say()
        say(("Paused, or waiting for a task that is: ", "bold"), listing(paused, 30))
    if others := [task.id for task in tasks if only and not task.paused and task.id not in only]:
        say()
        say(("Also on the board: ", "bold"), listing(others, 30))
