"""Renders the board."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.cli import output
from harness.cli.output import Part, columns, heading, say
from harness.ledger.database import Database
from harness.ledger.status import HostStatus, InboxItem, ObligationStatus, Status, read_status
from harness.model.base.text import count, listing, one_line
from harness.model.scheduling.hot_file import HotFile
from harness.model.tasks.states import FINISHED, State
from harness.tasks.overview import Overview, Period
from harness.tasks.progress import INTERRUPTED

if TYPE_CHECKING:
    from harness.tasks.loose_ends import LooseEnd

_FINISHED_SHOWN = 50
_STYLES = {
    State.WAITING: "dim",
    State.READY: "",
    State.BUILDING: "blue",
    State.CHECKING: "cyan",
    State.REVIEWING: "magenta",
    State.QUEUED: "cyan",
    State.LANDED: "green",
    State.PARKED: "yellow",
    State.CANCELLED: "dim",
}


def styled_state(value: State) -> Part:
    return value.value, _STYLES[value]


def format_tally(board: Status) -> str:
    """Return the number of tasks in each state, as one line."""
    counts = Counter(task.state for task in board.tasks)
    return ", ".join(f"{counts[each]} {each}" for each in State if counts[each])


def show_board(board: Overview, *, show_all: bool = False) -> None:
    tasks = board.tasks
    _show_run(board)
    if board.since:
        _show_period(board.since)
        tasks = [task for task in tasks if task.state not in FINISHED or task.id in board.since.landed]
    elif not show_all and (older := set([task.id for task in tasks if task.state in FINISHED][:-_FINISHED_SHOWN])):
        say((f"Not shown: {count(len(older), 'earlier task')}, landed or cancelled. --all shows them.", "dim"))
        tasks = [task for task in tasks if task.id not in older]
    if not board.tasks:
        say("The board is empty.")
    columns(
        [
            (t.id, "bold"),
            (t.phase, "yellow" if t.phase == INTERRUPTED else _STYLES[t.state]) if t.phase else styled_state(t.state),
            one_line(t.title, 44),
            format_time(t.phase_seconds, t.seconds),
            output.money(t.cost_usd, t.unpriced_attempts),
            (t.reason, "dim"),
        ]
        for t in tasks
    )
    if board.obligations:
        heading("Obligations")
        columns(map(_format_obligation, board.obligations), indent=2)
    if board.hosts:
        heading("Hosts")
        show_hosts(board.hosts, indent=2)
    if moves := board.without_receipt:
        heading(f"On {board.target} without a receipt")
        columns(([(move.commit[:10], "dim"), one_line(move.subject, 80)] for move in moves[:5]), indent=2)
        if len(moves) > 5:
            say((f"  and {len(moves) - 5} more", "dim"))
    show_hot_file(board.hot_file)
    show_inbox(board)
    command = suggest_next(board)
    output.next_command(None if board.run and (command or "").startswith("harness run") else command)


def _show_run(board: Overview) -> None:
    if run := board.run:
        only = f" It runs only {listing(run.only)}, and what that needs." if run.only else ""
        say(("A run is active", "green"), f": {run.name}.{only}", " It is stopping." if run.is_stopping else "")
    elif any(task.phase == INTERRUPTED for task in board.tasks):
        say(("No run is active: the last one died.", "yellow"), " Its agents may still be at work.")
        say("`harness run` carries on, and `harness stop` stops them.")
    elif not board.done:
        say("No run is active.")
    else:
        return
    say()


def format_time(phase_seconds: float | None, seconds: float | None) -> str:
    """Return how long a task's phase has lasted, if it is in one, and how long agents have worked on it."""
    phase, total = ("" if each is None else output.duration(each) for each in (phase_seconds, seconds))
    return f"{phase} (agents {total})" if phase and total and phase != total else phase or total


def show_hot_file(hot_file: HotFile | None) -> None:
    if hot_file:
        heading(hot_file.describe())
        output.block(hot_file.cure, indent=2)


def show_hosts(hosts: list[HostStatus], indent: int = 0) -> None:
    def format_row(host: HostStatus) -> list[Part]:
        style = {"working": "green", "left": "dim"}.get(host.state, "yellow")
        capacity = count(host.slots, "slot"), ", ".join(host.agents), ", ".join(host.labels)
        return [(host.name, "bold"), (host.state, style), *capacity, (listing(host.operations), "dim")]

    columns(map(format_row, hosts), indent)


def _format_obligation(each: ObligationStatus) -> list[Part]:
    evidence = each.reason or each.next or ", ".join(commit[:10] for commit in each.evidence)
    evidence += f" (without {', '.join(each.cancelled)}, cancelled)" if each.cancelled else ""
    return [each.id, each.state, one_line(each.text, 70), (evidence, "dim")]


def _show_period(period: Period) -> None:
    counts = [f"{len(period.landed)} landed", *([f"{len(period.previewed)} previewed"] if period.previewed else [])]
    counts += [count(period.attempts, "attempt"), f"{period.repairs} sent back"]
    counts += [count(period.outages, "outage")] if period.outages else []
    spent = [f"{output.money(period.billed_usd)} billed"] if period.billed_usd else []
    spent += [f"about {output.money(period.estimate_usd)} of subscription use"] if period.estimate_usd else []
    spent += [f"{count(period.unpriced_attempts, 'attempt')} of unknown cost"] if period.unpriced_attempts else []
    summary = "; ".join(", ".join(parts) for parts in (counts, spent) if parts)
    say((f"Since {output.clock(period.start)}: ", "bold"), f"{summary}.")
    say()


def show_inbox(board: Status) -> None:
    if board.cooling_down:
        heading("Cooling down")
        columns(([(c.agent, "bold"), f"until {output.clock(c.until)}", c.reason] for c in board.cooling_down), indent=2)
    if board.inbox:
        heading("Needs you")
    show_inbox_items(board.inbox)


def show_inbox_items(items: Sequence[InboxItem]) -> None:
    for item in items:
        output.say_quoted("  ", (item.task or item.id, "bold yellow"), ": ", text=item.reason)
        lines = (item.evidence or "").splitlines()
        repeats = bool(lines) and item.reason.endswith(lines[0].partition(": ")[2] or lines[0])
        output.block("\n".join(f"| {line}" for line in lines[repeats:]), style="dim")
        say("    ", (item.next, "cyan"))


def show_loose_ends(ends: "Sequence[LooseEnd]") -> None:
    """List what agents left for later, each with its follow-up or the command that makes one."""
    if ends:
        heading("Left for later")
    for end in ends:
        place = f", at {end.place}" if end.place else ""
        output.say_quoted("  ", (end.task, "bold"), f", from its {end.source}{one_line(place)}: ", text=end.text)
        say("    ", (f"followed up by {end.followup}", "dim") if end.followup else (end.command, "cyan"))


def suggest_next(board: Status) -> str | None:
    """Return the command that the owner should run next, or None."""
    if not board.tasks:
        return "harness add TITLE, or harness plan FILE"
    in_inbox = [item.task for item in board.inbox if item.task]
    if in_inbox:
        return f"harness show {in_inbox[0]}"
    open_tasks = (task for task in board.tasks if task.state not in FINISHED)
    unfinished = [task.next for task in sorted(open_tasks, key=lambda task: task.paused)]
    if board.inbox and unfinished:
        return board.inbox[0].next
    return next(iter(unfinished), None)


def show_task_state(database: Database, task_id: str, *, json: bool) -> None:
    """Print one task's state, after a command that moved it."""
    show_task_states(database, [task_id], json=json)


def show_task_states(database: Database, task_ids: Sequence[str], *, json: bool) -> None:
    """Print the state of each task that a command has moved. In JSON, several come as a list under `tasks`."""
    on_board = {task.id: task for task in read_status(database).tasks}
    tasks = [on_board[id] for id in dict.fromkeys(task_ids)]
    if json:
        output.print_json(tasks[0] if len(task_ids) == 1 else {"tasks": tasks})
        return
    for task in tasks:
        say((task.id, "bold"), " is ", styled_state(task.state), f": {one_line(task.reason, 2000)}.")
    output.next_command(next((task.next for task in tasks if task.next), None))
