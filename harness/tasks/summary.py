"""Summarizes what the ledger has recorded since a given time."""

import re
import time
from datetime import datetime, timedelta

from pydantic import TypeAdapter

from harness.ledger.ledger import Ledger
from harness.model.base.errors import BadInput
from harness.model.base.fields import Seconds
from harness.model.records import events as ev
from harness.model.records.spend import add_up
from harness.tasks.overview import Period

_COUNTED = (ev.OperationEnded, ev.PreviewSet, ev.LandingObserved, ev.FindingsRaised, ev.AgentSetAside)


def summarize_period(ledger: Ledger, since: str) -> Period:
    start, events = parse_since(since), []
    if ledger.database.exists:
        with ledger.read() as reader:
            events = reader.events_of(*_COUNTED, after=reader.last_seq_before(start))
    attempts = [event for event in events if isinstance(event, ev.OperationEnded) and event.usage]
    previewed = (task for event in events if isinstance(event, ev.PreviewSet) for task in event.added)
    spent = add_up(attempt.charged for attempt in attempts)
    return Period(
        start=start,
        landed=[task for event in events if isinstance(event, ev.LandingObserved) for task in event.tasks],
        previewed=list(dict.fromkeys(previewed)),
        attempts=len(attempts),
        repairs=sum(isinstance(event, ev.FindingsRaised) for event in events),
        outages=sum(isinstance(event, ev.AgentSetAside) for event in events),
        billed_usd=spent.usd,
        estimate_usd=spent.estimate_usd,
        unpriced_attempts=spent.unpriced_attempts,
        tokens=spent.tokens,
    )


def parse_since(text: str) -> float:
    """Parse a duration, time or date into a timestamp. A time of day means its latest occurrence."""
    now, words = datetime.now(), text.strip().lower().removesuffix(" ago")
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    try:
        if words in ("today", "yesterday"):
            return (midnight - timedelta(days=words == "yesterday")).timestamp()
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", words):
            today = midnight.replace(hour=int(clock[1]), minute=int(clock[2]))
            return (today - timedelta(days=today > now)).timestamp()
        if re.match(r"\d{4}-", words):
            return datetime.fromisoformat(text.strip()).timestamp()
        seconds: float = TypeAdapter(Seconds).validate_python(words)
    except (ValueError, OverflowError):
        hint = "give a duration such as 12h, a time such as 22:30, a date such as 2026-01-31, or yesterday"
        raise BadInput("usage", f'--since: "{text}" is not a time.', hint) from None
    return max(time.time() - seconds, 0)
