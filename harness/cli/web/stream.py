"""Streams the ledger's new events as server-sent events."""

from collections.abc import AsyncIterator, Callable

import anyio
from pydantic_core import to_json

from harness.model.base.errors import HarnessError
from harness.model.records.descriptions import describe_event
from harness.model.records.events import Entry

_POLL, _HEARTBEAT = 0.25, 15.0
BATCH = 200


async def stream_events(
    read: Callable[[int], list[Entry]], after: int, is_closing: Callable[[], bool]
) -> AsyncIterator[bytes]:
    """Yield the events that follow `after` as they are recorded, with a heartbeat in between.

    A ledger that cannot be read ends the stream, and the client's next request is told why.
    """
    yield b"retry: 2000\n\n"
    spoke = anyio.current_time()
    while not is_closing():
        try:
            entries = await anyio.to_thread.run_sync(read, after)
        except HarnessError:
            return
        if entries or anyio.current_time() - spoke > _HEARTBEAT:
            yield b"".join(map(_format_event, entries)) or b":\n\n"
            after, spoke = entries[-1].seq if entries else after, anyio.current_time()
        if len(entries) < BATCH:
            await anyio.sleep(_POLL)


def _format_event(entry: Entry) -> bytes:
    data = to_json(entry.model_dump(mode="json") | {"text": describe_event(entry.event)})
    return b"id: %d\ndata: %s\n\n" % (entry.seq, data)
