"""Reads one attempt's transcript: from its logs or its host's bulletins while it runs, and then from the ledger."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import islice

from harness.agents.adapters.transcripts.events import TranscriptEvent, describe_usage
from harness.agents.adapters.transcripts.lines import LineReader, make_safe
from harness.agents.adapters.transcripts.registry import TRANSLATORS
from harness.agents.attempts.bulletins import Bulletin, read_bulletin
from harness.agents.attempts.meter import Meter
from harness.model.base.errors import HarnessError
from harness.model.records.work import Operation, Output
from harness.project.project import Project
from harness.system.process import launch
from harness.system.process.logs import LEFT_OUT, LogFollower

_CHUNK = 2**16
_USAGE_EVERY = _BULLETIN_EVERY = 1.0
_RECENT_BYTES, _RECENT_EVENTS = 2**18, 100


class TranscriptReader:
    """A reader of one attempt that has been launched. It only reads files, so the agent never waits for it."""

    def __init__(self, project: Project, attempt: Operation, *, is_recent_only: bool = False) -> None:
        """With `is_recent_only`, it skips to near the end of a stream whenever it is far behind."""
        assert attempt.launch and attempt.agent
        project.learn_secrets()
        self._project, self._attempt, self._agent = project, attempt, attempt.agent
        self._last_bytes = _RECENT_BYTES if is_recent_only else None
        self._heard, self._bulletin_due = Bulletin(), 0.0
        self._folder = project.get_agent_job(attempt.id)
        secrets, kind = project.ledger.secrets, TRANSLATORS.get(self._agent.kind)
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

    def catch_up(self, attempt: Operation) -> Iterator[TranscriptEvent]:
        """Yield the recent events, and stop even if the agent prints faster than they are read."""
        for _ in range(_RECENT_BYTES // _CHUNK + 3):
            yield from self.read(attempt)
            if not self.is_behind:
                return

    def _read(self) -> Iterator[TranscriptEvent]:
        attempt = self._attempt
        if not self._logs and not attempt.output and not attempt.ended_at:
            self._open_logs()
        if not self._has_begun:
            self._has_begun, where = True, f" on {attempt.host}" if attempt.host else ""
            yield TranscriptEvent("started", f"{attempt.kind} by {self._agent.name}{where} ({attempt.id})")
        self.is_behind = False
        for log, lines in zip(self._logs, self._lines, strict=False):
            skipped = log.skip_to_last(self._last_bytes) if self._last_bytes else 0
            data, missed = log.read()
            missed += skipped
            self.is_behind |= bool(data)
            yield from lines.read(data, missed) if data or missed else ()
        if not attempt.ended_at:
            yield from self._read_usage() if self._logs else self._read_bulletin()
        elif not self.is_behind:
            yield from self._replay(attempt.output) if attempt.output and not self._logs else ()
            yield from self._end()

    def _open_logs(self) -> None:
        paths = self._folder.stdout, self._folder.stderr
        with suppress(FileNotFoundError), ExitStack() as files:
            self._logs = [LogFollower(path, files.enter_context(path.open("rb"))) for path in paths]
            self._files = files.pop_all()

    def _read_bulletin(self) -> Iterator[TranscriptEvent]:
        """Yield what its host has relayed since the last time."""
        if time.monotonic() < self._bulletin_due:
            return
        self._bulletin_due = time.monotonic() + _BULLETIN_EVERY
        if (bulletin := read_bulletin(self._project, self._attempt)) and bulletin.total > self._heard.total:
            new, self._heard = bulletin.total - self._heard.total, bulletin
            if new > len(bulletin.events):
                yield TranscriptEvent("note", f"{new - len(bulletin.events):,} events are left out")
            for event in bulletin.events[-new:]:
                yield replace(event, text=make_safe(event.text, self._project.ledger.secrets))

    def _read_usage(self) -> Iterator[TranscriptEvent]:
        """Yield what the attempt has used, if that has changed. It is counted as its budget counts it."""
        is_counted = self._agent.kind in TRANSLATORS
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
        """Yield the events in its stored output, less those that its host has relayed."""
        for digest, lines, heard in zip((output.stdout, output.stderr), self._lines, self._heard.counts, strict=True):
            try:
                data = self._project.ledger.artifacts.get(digest)
            except HarnessError:
                yield TranscriptEvent("note", f"its stored output {digest[:12]} has been removed or damaged")
            else:
                events = _read_stored(lines, data, max(len(data) - (self._last_bytes or len(data)), 0))
                deque(islice(filter(is_replayed, events), heard), maxlen=0)
                yield from events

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
    yield from lines.finish()


def is_replayed(event: TranscriptEvent) -> bool:
    """Tell whether the stored output is sure to give this event too. Notes and counts depend on when it is read."""
    return event.kind not in ("note", "usage")


def read_recent_events(project: Project, attempt: Operation) -> list[TranscriptEvent]:
    """Return the end of an attempt's transcript as it stands, however fast that grows."""
    with closing(TranscriptReader(project, attempt, is_recent_only=True)) as reader:
        return list(deque(reader.catch_up(attempt), maxlen=_RECENT_EVENTS))
