"""What a builder with no MCP client leaves for memory, in its report."""

from collections.abc import Callable
from contextlib import suppress

from harness.agents.report import parse_report
from harness.attempts.agent import brief_of
from harness.board.operations import still_wanted
from harness.board.writes import write
from harness.core.errors import BadInput, HarnessError
from harness.core.events import WriteRefused
from harness.core.records import Operation
from harness.memory import facts, handoffs, lessons, messages
from harness.memory.callers import MOST_NOTES, Caller, of_attempt
from harness.project.project import Project
from harness.workspace.context import Context


def _save(project: Project, caller: Caller, written: object) -> object:
    return handoffs.save(project, caller, str(caller.author.task), written)


_KEEPERS: dict[str, Callable[[Project, Caller, object], object]] = {
    "handoff": _save,
    "facts": facts.remember,
    "lessons": lessons.propose,
    "messages": messages.send,
}


def keep_notes(context: Context, attempt: Operation, report: bytes | None) -> None:
    """Each is judged by itself. One that is refused is recorded with the reason, and costs the work nothing."""
    project, written = context.project, {}
    with suppress(BadInput):  # The builder is sent back for that.
        written = parse_report(report) if report else {}
    if not any(map(written.get, _KEEPERS)):
        return
    with project.ledger.read() as reader:
        if not still_wanted(reader, attempt):
            return
    caller = of_attempt(attempt, brief_of(context))
    for field, keep in _KEEPERS.items():
        given = written.get(field) or []
        for note in given[: MOST_NOTES + 1] if isinstance(given, list) else [given]:
            try:
                keep(project, caller, {"text": note} if isinstance(note, str) and field != "handoff" else note)
            except HarnessError as error:
                with write(project) as tx:
                    tx.append(WriteRefused(tasks=attempt.tasks, claim=attempt.claim, why=error.message))
