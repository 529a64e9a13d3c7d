"""Stores the handoff, facts, lessons and messages that a builder with no MCP client puts in its report."""

from collections.abc import Callable
from contextlib import suppress

from harness.agents.adapters.report import parse_report
from harness.agents.attempts.agent import read_brief
from harness.memory import facts, handoffs, lessons, messages
from harness.memory.callers import MOST_NOTES, Caller, make_attempt_caller
from harness.model.base.errors import BadInput, HarnessError
from harness.model.records.events import WriteRefused
from harness.model.records.work import Operation
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.tasks.operations import is_still_wanted
from harness.tasks.writes import write


def _save_handoff(project: Project, caller: Caller, written: object) -> object:
    return handoffs.save(project, caller, str(caller.author.task), written)


_KEEPERS: dict[str, Callable[[Project, Caller, object], object]] = {
    "handoff": _save_handoff,
    "facts": facts.remember,
    "lessons": lessons.propose,
    "messages": messages.send,
}


def keep_notes(context: Context, attempt: Operation, report: bytes | None) -> None:
    """Store each note in a builder's report separately.

    One that is refused is recorded with the reason, and does not count against the work.
    """
    project, written = context.project, {}
    with suppress(BadInput):  # The builder is sent back for that.
        written = parse_report(report) if report else {}
    if not any(map(written.get, _KEEPERS)):
        return
    with project.ledger.read() as reader:
        if not is_still_wanted(reader, attempt):
            return
    caller = make_attempt_caller(attempt, read_brief(context))
    for field, keep in _KEEPERS.items():
        given = written.get(field) or []
        for note in given[: MOST_NOTES + 1] if isinstance(given, list) else [given]:
            try:
                keep(project, caller, {"text": note} if isinstance(note, str) and field != "handoff" else note)
            except HarnessError as error:
                with write(project) as tx:
                    tx.append(WriteRefused(tasks=attempt.tasks, claim=attempt.claim, why=error.message))
