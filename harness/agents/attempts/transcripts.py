"""Reads one attempt's transcript: from its job's logs while it runs, and from its stored output afterwards."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from harness.agents.adapters.transcripts.events import TranscriptEvent, describe_usage
from harness.agents.adapters.transcripts.lines import LineReader, make_safe
from harness.agents.adapters.transcripts.registry import TRANSLATORS
from harness.agents.attempts.agent import agent_of
from harness.agents.attempts.meter import Meter
from harness.model.base.errors import HarnessError
from harness.model.records.work import Operation, Output
from harness.project.project import Project
from harness.system.process import launch
from harness.system.process.job import JobFolder
from harness.system.process.logs import LEFT_OUT, LogFollower

_CHUNK = 2**16
_USAGE_EVERY = 1.0
_RECENT_BYTES, _RECENT_EVENTS = 2**18, 100


class TranscriptReader:
    """A reader of one attempt that has been launched. It only reads files, so the agent never waits for it."""

    def __init__(self, project: Project, attempt: Operation, last_bytes: int | None = None) -> None:
        """With `last_bytes`, only about that much of the end of each stream is read."""
        assert attempt.launch
        project.learn_secrets()
        self._project, self._attempt, self._last_bytes = project, attempt, last_bytes
        self._folder = JobFolder(project.jobs / attempt.id / "agent")
        secrets, kind = project.ledger.secrets, TRANSLATORS.get(agent_of(attempt).kind)
        self._lines = (
            LineReader(secrets, "output", kind(secrets) if kind else None, attempt.launch.worktree),
            LineReader(secrets, "stderr", None, attempt.launch.worktree),
        )
        self._files = ExitStack()
        self._logs: list[LogFollower] = []
        self._meter: Meter | None = None
        self._usage, self._usage_due = "", 0.0
        self._has_begun = False
        self.is_behind = False
        """The last read found output, so there may be more at once."""
        self.is_finished = False

    def close(self) -> None:
        self._files.close()

    def is_agent_running(self) -> bool:
        """Tell whether the agent's process is alive on this machine."""
        with suppress(FileNotFoundError):
            return bool(self._logs) and not self._folder.exit.exists() and launch.is_running(self._folder)
        return False

    def read(self, attempt: Operation) -> Iterator[TranscriptEvent]:
        """Yield the next of its events. `attempt` is its record as the ledger has it now."""
        self._attempt = attempt
        return (replace(event, tasks=attempt.tasks, attempt=attempt.id) for event in self._read())

    def _read(self) -> Iterator[TranscriptEvent]:
        attempt = self._attempt
        if not self._logs and not attempt.output and not attempt.ended_at:
            yield from self._open_logs()
        yield from self._begin()
        self.is_behind = False
        for log, lines in zip(self._logs, self._lines, strict=False):
            data, missed = log.read()
            self.is_behind |= bool(data)
            yield from lines.read(data, missed) if data or missed else ()
        if not attempt.ended_at:
            yield from self._read_usage()
        elif not self.is_behind:
            yield from self._replay(attempt.output) if attempt.output and not self._logs else ()
            yield from self._end()

    def _begin(self) -> Iterator[TranscriptEvent]:
        if not self._has_begun:
            self._has_begun, attempt = True, self._attempt
            yield TranscriptEvent("started", f"{attempt.kind} by {agent_of(attempt).name} ({attempt.id})")
            if attempt.host and not (attempt.output or self._folder.path.parent.exists()):
                yield TranscriptEvent("note", f"it is on {attempt.host}, which sends its output when it ends")

    def _open_logs(self) -> Iterator[TranscriptEvent]:
        paths = self._folder.stdout, self._folder.stderr
        with suppress(FileNotFoundError), ExitStack() as files:
            self._logs = [LogFollower(path, files.enter_context(path.open("rb"))) for path in paths]
            self._files = files.pop_all()
        yield from self._begin()
        for log, lines in zip(self._logs, self._lines, strict=False):
            yield from lines.read(b"", log.skip_to_last(self._last_bytes) if self._last_bytes else 0)

    def _read_usage(self) -> Iterator[TranscriptEvent]:
        """Yield what the attempt has used, if that has changed. It is counted as its budget counts it."""
        is_counted = self._logs and agent_of(self._attempt).kind in TRANSLATORS
        if not is_counted or self.is_behind or (began := time.monotonic()) < self._usage_due:
            return
        with suppress(HarnessError, FileNotFoundError):  # The policy may be broken for now, or the job just removed.
            self._meter = self._meter or Meter(self._attempt, self._project.base().policy, self._folder)
            usage = self._meter.read_so_far().usage
            self._usage_due = time.monotonic() + max(_USAGE_EVERY, 20 * (time.monotonic() - began))
            if usage.tokens and (text := describe_usage(usage.tokens, usage.cost_usd)) != self._usage:
                self._usage = text
                yield TranscriptEvent("usage", f"{text} so far", tokens=usage.tokens, cost_usd=usage.cost_usd)

    def _replay(self, output: Output) -> Iterator[TranscriptEvent]:
        for digest, lines in zip((output.stdout, output.stderr), self._lines, strict=True):
            try:
                data = self._project.ledger.artifacts.get(digest)
            except HarnessError:
                yield TranscriptEvent("note", f"its stored output {digest[:12]} has been removed or damaged")
            else:
                yield from _read_stored(lines, data, max(len(data) - (self._last_bytes or len(data)), 0))
                yield from lines.finish()

    def _end(self) -> Iterator[TranscriptEvent]:
        for lines in self._lines if self._logs else ():
            yield from lines.finish()
        self.is_finished, usage = True, self._attempt.usage
        used = describe_usage(usage.tokens, usage.cost_usd)
        text = make_safe(self._attempt.result or "", self._project.ledger.secrets) + (f" ({used})" if used else "")
        yield TranscriptEvent("ended", text, tokens=usage.tokens or None, cost_usd=usage.cost_usd)


def _read_stored(lines: LineReader, data: bytes, start: int) -> Iterator[TranscriptEvent]:
    """Yield a stored stream's events from `start` on. The two lines that its cap cut in half are left out."""
    mark = LEFT_OUT.search(data, start)
    spans = [(start, mark.start() if mark else len(data), start)]
    spans += [(mark.end(), len(data), int(mark[1]))] if mark else []
    for begin, end, skipped in spans:
        yield from lines.read(b"", skipped)
        for at in range(begin, end, _CHUNK):
            yield from lines.read(data[at : min(at + _CHUNK, end)])


def read_recent_events(project: Project, attempt: Operation) -> list[TranscriptEvent]:
    """Return the end of an attempt's transcript as it stands, however fast that grows."""
    events: deque[TranscriptEvent] = deque(maxlen=_RECENT_EVENTS)
    with closing(TranscriptReader(project, attempt, _RECENT_BYTES)) as reader:
        for _ in range(_RECENT_BYTES // _CHUNK + 3):
            events.extend(reader.read(attempt))
            if not reader.is_behind:
                break
    return list(events)
