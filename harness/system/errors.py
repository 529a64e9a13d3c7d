"""Passes over an error that work can go on without, and leaves a trace of it in the log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

_LOG = logging.getLogger(__name__)


@contextmanager
def log_and_ignore(what: str, *kinds: type[Exception]) -> Iterator[None]:
    """Leave the block at an error of these kinds, as `suppress` does, and log that `what` failed."""
    try:
        yield
    except kinds as error:
        _LOG.info("%s failed: %s", what, error)
