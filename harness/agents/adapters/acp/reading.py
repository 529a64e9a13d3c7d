"""Works out an attempt's result, usage and kind of failure from the lines that the ACP client printed."""

import re
from typing import Any

from harness.agents.adapters.answers import extract_document
from harness.agents.adapters.protocol import (
    AgentResult,
    Failure,
    FailureKind,
    Transcript,
    classify_status,
    parse_events,
)
from harness.model.base.text import one_line
from harness.model.records.reports import Usage
from harness.model.records.work import Session

LOGIN_NEEDED = -32000
_UNFINISHED = {
    "refusal": Failure("setup", "its model refused the task"),
    "max_tokens": Failure("work", "its reply was cut short"),
    "max_turn_requests": Failure("work", "it reached a limit on its requests"),
}
_WORDS: tuple[tuple[FailureKind, str], ...] = (
    ("work", r"ContextOverflowError|context (?:length|window)|maximum number of tokens"),
    ("outage", r"(?:rate|usage).limit|too many requests|overloaded|exhausted|\b(?:429|5\d\d)\b"),
    ("account", r"insufficient_quota|api[ _-]?key|not logged in|unauthori[sz]ed|invalid_grant|ProviderAuthError"),
    ("outage", r"connect|fetch failed|network|socket|timed? ?out|terminated|ENOTFOUND|EAI_AGAIN|APIError"),
)


class LastMessage:
    """What an agent has said since it last called a tool."""

    def __init__(self) -> None:
        self._pieces: list[str] = []

    def add(self, update: dict[str, Any]) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(piece)}} if piece:
                self._pieces.append(piece)
            case {"sessionUpdate": "tool_call" | "user_message_chunk"}:
                self._pieces.clear()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @property
    def has_begun(self) -> bool:
        return bool(self._pieces)


class _UsageCount:
    """Adds up usage from each place where agents report it."""

    def __init__(self) -> None:
        self._records: list[Usage] = []
        self._requests = self._turns = Usage()
        self._contexts = 0
        """The context after each request of an unfinished turn, added up. Each request reads all of it."""
        self._session_cost: float | None = None

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "records", "usage": dict(totals)}:
                self._records[1:] = [Usage(**totals)]
            case {"type": "usage", "usage": dict(usage)}:
                self._turns, self._contexts = self._turns.with_tokens_of(_read_tokens(usage), 1), 0
            case {"update": {"_meta": {"usage": dict(usage)}}}:
                self._requests = self._requests.with_tokens_of(_read_tokens(usage), 1)
            case {"update": {"sessionUpdate": "usage_update", "used": int(used), **update}}:
                self._contexts += used
                match update:
                    case {"cost": {"amount": int(usd) | float(usd), "currency": "USD"}}:
                        self._session_cost = usd

    def total(self, earlier_cost: float) -> Usage:
        """Return this attempt's usage from the fullest source. A cost of nothing means that the price is unknown."""
        if len(self._records) > 1:
            first, last = self._records
            cost = max((last.cost_usd or 0) - (first.cost_usd or 0), 0)
            return last.with_tokens_of(first, -1).but(cost_usd=round(cost, 8) or None)
        unfinished = Usage(input_tokens=self._contexts, output_tokens=0) if self._contexts else Usage()
        usage = self._requests if self._requests.tokens else self._turns.with_tokens_of(unfinished, 1)
        return usage.but(cost_usd=max((self._session_cost or 0) - earlier_cost, 0) or None)


def read_output(transcript: Transcript, resumed: Session | None) -> AgentResult:
    session: dict[str, Any] = {}
    result, status, message, count = None, None, LastMessage(), _UsageCount()
    for event in parse_events(transcript.stdout):
        count.add(event)
        match event:
            case {"type": "session"}:
                session = event
            case {"type": "turn" | "permission"}:
                message = LastMessage()
            case {"type": "update", "update": dict(update)}:
                message.add(update)
            case {"type": "records"}:
                status = event.get("status")
            case {"type": "result"}:
                result = event
    usage = count.total(resumed.cost_usd if resumed and resumed.id == session.get("id") else 0)
    match result:
        case {"stop_reason": "end_turn"}:
            failure = None
        case {"stop_reason": str(reason)} if reason in _UNFINISHED:
            failure = _UNFINISHED[reason]
        case {"error": dict(error)} if transcript.exit.cause in ("exit", "after-result"):
            failure = _classify_error(error, status, has_session=bool(session))
        case {"stop_reason": _} if transcript.exit.is_clean:
            failure = Failure("work", "it cancelled its own turn")
        case _:
            failure = transcript.unexplained(began=bool(session))
    said = message.text or None
    return AgentResult(
        failure, said, extract_document(message.text), usage, session.get("id"), session_folder=session.get("folder")
    )


def _read_tokens(usage: dict[str, Any]) -> Usage:
    """Read the protocol's counts. Agents differ on whether input includes what was cached, so the total decides."""
    total, output = usage.get("totalTokens"), usage.get("outputTokens")
    read = usage.get("inputTokens") if total is None else max(total - (output or 0), 0)
    return Usage(input_tokens=read, cached_tokens=usage.get("cachedReadTokens"), output_tokens=output)


def _classify_error(error: dict[str, Any], recorded_status: int | None, *, has_session: bool) -> Failure:
    """Classify an error by the provider's HTTP status, wherever the agent has put that, and by its words."""
    code, data = error.get("code"), error.get("data")
    details = str(data.get("details") or data.get("errorName") or "") if isinstance(data, dict) else str(data or "")
    text = one_line(": ".join(filter(None, (str(error.get("message")), details))), 500)
    leading = re.match(r"[45]\d\d\b", details)
    status = code if isinstance(code, int) and 400 <= code < 600 else int(leading[0]) if leading else recorded_status
    by_status = classify_status(status) if status else "account" if code == LOGIN_NEEDED else None
    by_words = (kind for kind, words in _WORDS if re.search(words, text, re.IGNORECASE))
    if by_status in ("account", "outage") and "insufficient_quota" not in text:  # OpenAI gives that as a 429.
        kind: FailureKind = by_status
    else:  # Google gives a bad key as a 400, and all give a prompt that is too long so.
        unknown: FailureKind = "work" if has_session else "setup"
        kind = next((each for each in by_words if not (by_status and each == "outage")), by_status or unknown)
    return Failure(kind, f"HTTP {status}: {text}" if status else text)
