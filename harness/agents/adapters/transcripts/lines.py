"""Turns one stream of an agent's bytes into transcript events that are redacted, short and safe to show."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from harness.agents.adapters.protocol import parse_events
from harness.agents.adapters.transcripts.events import EventKind, TranscriptEvent
from harness.agents.adapters.transcripts.protocol import Translator
from harness.model.base.secrets import Secrets
from harness.model.base.text import strip_controls, tail, truncate

_LONGEST_LINE = 4 * 2**20
_LONGEST_TEXT, _LONGEST_RESULT = 8000, 2000


class LineReader:
    """A reader of one stream. Only whole lines are shown, so a secret is whole when it is redacted."""

    def __init__(self, secrets: Secrets, plain: EventKind, translator: Translator | None, worktree: str) -> None:
        """`plain` is the kind of event for a line that is not the translator's. Paths are shown from `worktree`."""
        self._secrets, self._plain, self._translator, self._inside = secrets, plain, translator, f"{worktree}/"
        self._partial = b""
        self._is_skipping = False
        """The line that is arriving has lost its start, and so may begin in the middle of a secret."""

    def read(self, data: bytes, skipped: int = 0) -> Iterator[TranscriptEvent]:
        """Yield the events that this data completes. `skipped` bytes were lost just before it."""
        if skipped:
            self._skip()
            yield TranscriptEvent("note", f"{skipped:,} bytes are left out")
        if self._is_skipping:
            _, found, data = data.partition(b"\n")
            self._is_skipping = not found
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            yield from self._clean(self._translate(line))
        if len(self._partial) > _LONGEST_LINE:
            self._skip()
            yield TranscriptEvent("note", f"a line of over {_LONGEST_LINE >> 20} MiB is left out")

    def finish(self) -> Iterator[TranscriptEvent]:
        """Yield what is left once the stream has ended."""
        yield from self.read(b"\n")
        yield from self._clean(self._translator.finish() if self._translator else ())

    def _skip(self) -> None:
        self._partial, self._is_skipping = b"", True
        if self._translator:
            self._translator.skip()

    def _translate(self, line: bytes) -> Iterator[TranscriptEvent]:
        if self._translator and line.startswith(b"{"):
            for message in parse_events(line):
                yield from self._translator.translate(message)
        else:
            yield TranscriptEvent(self._plain, line.decode(errors="replace").removesuffix("\r"))

    def _clean(self, events: Iterable[TranscriptEvent]) -> Iterator[TranscriptEvent]:
        for event in events:
            text = make_safe(event.text, self._secrets).rstrip().lstrip("\n")
            if event.kind in ("edit", "tool"):
                text = text.replace(self._inside, "")
            if text or event.call:
                text = tail(text, _LONGEST_RESULT) if event.kind == "result" else truncate(text, _LONGEST_TEXT)
                call = event.call and truncate(make_safe(event.call, self._secrets), 200)
                yield event if (text, call) == (event.text, event.call) else replace(event, text=text, call=call)


def make_safe(text: str, secrets: Secrets) -> str:
    """Return the text without secrets or control characters. Removing a colour code can make a secret whole."""
    plain = strip_controls(redacted := secrets.redact_text(text))
    return plain if plain == redacted else secrets.redact_text(plain)
