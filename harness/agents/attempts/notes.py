"""What a builder with no MCP client leaves for memory, in its report."""

from collections.abc import Callable
from contextlib import suppress

from harness.agents.adapters.report import parse_report
from harness.agents.attempts.agent import brief_of
from harness.memory import facts, handoffs, lessons, messages
from harness.memory.callers import MOST_NOTES, Caller, of_attempt
from harness.model.base.errors import BadInput, HarnessError
from harness.model.records.events import WriteRefused
from harness.model.records.work import Operation
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.tasks.operations import still_wanted
from harness.tasks.writes import write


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
