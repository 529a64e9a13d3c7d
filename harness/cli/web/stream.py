"""The ledger's new events, as server-sent events."""

from collections.abc import AsyncIterator, Callable

import anyio
from pydantic_core import to_json

from harness.model.base.errors import HarnessError
from harness.model.records.descriptions import tell
from harness.model.records.events import Entry

_POLL, _HEARTBEAT = 0.25, 15.0
BATCH = 200


async def events(
    read: Callable[[int], list[Entry]], after: int, is_closing: Callable[[], bool]
) -> AsyncIterator[bytes]:
    """A ledger that cannot be read ends the stream, and the client's next request is told why."""
    yield b"retry: 2000\n\n"
    spoke = anyio.current_time()
    while not is_closing():
        try:
            entries = await anyio.to_thread.run_sync(read, after)
        except HarnessError:
            return
        if entries or anyio.current_time() - spoke > _HEARTBEAT:
            yield b"".join(map(_message, entries)) or b":\n\n"
            after, spoke = entries[-1].seq if entries else after, anyio.current_time()
        if len(entries) < BATCH:
            await anyio.sleep(_POLL)


def _message(entry: Entry) -> bytes:
    data = to_json(entry.model_dump(mode="json") | {"text": tell(entry.event)})
    return b"id: %d\ndata: %s\n\n" % (entry.seq, data)
