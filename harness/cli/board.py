"""Renders the board."""

from collections import Counter

from harness.cli import output
from harness.cli.output import Part, columns, heading, say
from harness.core.states import FINISHED, State
from harness.core.text import one_line
from harness.ledger.database import Database
from harness.ledger.status import Status, status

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


def state(value: State) -> Part:
    return value.value, _STYLES[value]


def tally(board: Status) -> str:
    counts = Counter(task.state for task in board.tasks)
    return ", ".join(f"{counts[each]} {each}" for each in State if counts[each])


def show_board(board: Status) -> None:
    if not board.tasks:
        say("The board is empty.")
    columns(
        [
            (t.id, "bold"),
            state(t.state),
            one_line(t.title, 44),
            output.money(t.cost_usd, t.unpriced_attempts),
            (t.reason, "dim"),
        ]
        for t in board.tasks
    )
    if board.obligations:
        heading("Obligations")
        columns(([each.id, each.state, each.text] for each in board.obligations), indent=2)
    show_inbox(board)
    output.next_command(next_for(board))


def show_inbox(board: Status) -> None:
    if board.cooling_down:
        heading("Cooling down")
        columns(([(c.agent, "bold"), f"until {output.clock(c.until)}", c.reason] for c in board.cooling_down), indent=2)
    if board.inbox:
        heading("Needs you")
    for item in board.inbox:
        say("  ", (item.task or item.id, "bold yellow"), ": ", one_line(item.reason, 2000))
        say("    ", (item.next, "cyan"))


def next_for(board: Status) -> str | None:
    if not board.tasks:
        return "harness add TITLE, or harness plan FILE"
    asking = [item.task for item in board.inbox if item.task]
    if asking:
        return f"harness show {asking[0]}"
    unfinished = [task.next for task in board.tasks if task.state not in FINISHED]
    return board.inbox[0].next if board.inbox and unfinished else next(iter(unfinished), None)


def show_where(database: Database, task_id: str, *, json: bool) -> None:
    """Where one task stands, after a command that moved it."""
    task = next(task for task in status(database).tasks if task.id == task_id)
    if json:
        output.document(task)
    else:
        say((task.id, "bold"), " is ", state(task.state), f": {task.reason}.")
        output.next_command(task.next)
