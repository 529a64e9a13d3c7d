"""Sends a host's running attempt to the shared database every few seconds, so that any machine can watch it."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from harness.agents.attempts.bulletins import Bulletin
from harness.agents.attempts.changes import read_live_patches
from harness.agents.attempts.transcripts import TranscriptReader, is_replayed
from harness.model.base.errors import HarnessError
from harness.model.records.work import Operation
from harness.project.project import Project
from harness.system.errors import log_and_ignore

_EVERY = 2.0
_MOST_EVENTS = 200


@contextmanager
def relay_attempt(project: Project, attempt: Operation) -> Iterator[None]:
    """Relay an attempt while the block runs, if it is a host's. Nothing waits for that, since the server may hang."""
    done = threading.Event()
    if attempt.host and project.is_shared:
        threading.Thread(target=_relay, args=(project, attempt, done), daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _relay(project: Project, attempt: Operation, done: threading.Event) -> None:
    if done.wait(_EVERY):
        return
    database, pause = project.ledger.database, 0.0
    bulletin = sent = Bulletin()
    with closing(TranscriptReader(project, attempt, is_recent_only=True)) as reader:
        while not done.wait(pause):
            began = time.monotonic()
            with log_and_ignore("relaying what the agent does", HarnessError, OSError):
                bulletin = _add_events(bulletin, reader, attempt).but(patches=read_live_patches(project, attempt))
                if bulletin != sent:
                    database.post_bulletin(attempt.id, bulletin.model_dump_json().encode())
                    sent = bulletin
            pause = min(max(_EVERY, 10 * (time.monotonic() - began)), 5 * _EVERY)
    with log_and_ignore("removing what was relayed", HarnessError):
        database.remove_bulletin(attempt.id)


def _add_events(bulletin: Bulletin, reader: TranscriptReader, attempt: Operation) -> Bulletin:
    new = [event for event in reader.catch_up(attempt) if event.kind != "started"]
    errors = sum(event.kind == "stderr" for event in new)
    counts = bulletin.counts[0] + sum(map(is_replayed, new)) - errors, bulletin.counts[1] + errors
    return bulletin.but(events=(*bulletin.events, *new)[-_MOST_EVENTS:], total=bulletin.total + len(new), counts=counts)
