"""Sends the log to a file beside the ledger, or to the terminal, with secrets and control characters taken out.

Modules log through the standard `logging`. DEBUG is for each event, INFO for decisions and for errors that were caught,
and WARNING for what the owner must see because the ledger could not record it.
"""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from weakref import WeakSet

from harness.model.base.secrets import Secrets
from harness.model.base.text import strip_controls

_ROOT = logging.getLogger("harness")
_MAX_FILE_BYTES = 5 * 2**20
_BACKUP_COUNT = 3
_secrets: WeakSet[Secrets] = WeakSet()
_subject: ContextVar[str] = ContextVar("subject", default="")


def redact_with(secrets: Secrets) -> None:
    """Keep these out of the log, with all that they learn later."""
    _secrets.add(secrets)


@contextmanager
def about(operation: str, tasks: Sequence[str]) -> Iterator[None]:
    """Put an operation's id and its tasks on each line that this thread logs."""
    token = _subject.set(f" [{' '.join([operation, *tasks])}]")
    try:
        yield
    finally:
        _subject.reset(token)


def show_all() -> None:
    """Print the whole log on stderr, for `--verbose`."""
    _attach(logging.StreamHandler(sys.stderr))


@contextmanager
def to_file(folder: Path, name: str) -> Iterator[None]:
    """Keep the log in a rotated file. A failure to write it, as on a full disk, stops nothing."""
    from logging.handlers import RotatingFileHandler  # It brings in sockets and pickling.

    class QuietFile(RotatingFileHandler):
        def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
            pass

    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
    file = QuietFile(folder / f"{name}.log", "a", _MAX_FILE_BYTES, _BACKUP_COUNT, "utf-8", delay=True)
    handlers, level = list(_ROOT.handlers), _ROOT.level
    if not handlers and logging.lastResort:  # It shows warnings by itself only while there is no other handler.
        _ROOT.addHandler(logging.lastResort)
    _attach(file)
    try:
        yield
    finally:
        _ROOT.handlers = handlers
        _ROOT.setLevel(level)
        with suppress(OSError):
            file.close()


def _attach(handler: logging.Handler) -> None:
    handler.setFormatter(_Formatter())
    _ROOT.addHandler(handler)
    _ROOT.setLevel(logging.DEBUG)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Indent all lines but the first, so that quoted text cannot pose as an entry."""
        text = super().format(record)
        for secrets in list(_secrets):
            text = secrets.redact_text(text)
        source = record.name.removeprefix("harness.") + _subject.get()
        return f"{self.formatTime(record)} {record.levelname} {source}: " + strip_controls(text).replace("\n", "\n    ")
