"""Errors, split by who must act. Anything else that is raised is a bug of ours."""

import difflib
from collections.abc import Iterable
from typing import ClassVar, TypeVar

E = TypeVar("E", bound=BaseException)


class HarnessError(Exception):
    """A stable code, one sentence that names the cause, and what to do next."""

    exit_code: ClassVar[int] = 1

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.code, self.message, self.hint = code, message, hint


class BadInput(HarnessError):
    """Whoever wrote the file or typed the command must change it."""

    exit_code = 2


class Refused(HarnessError):
    """A well-formed request that the board does not allow as it stands."""


class Broken(HarnessError):
    """The machine, the repository or the ledger needs the owner's attention."""


def did_you_mean(word: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f'did you mean "{close[0]}"?' if close else otherwise


def behind(error: BaseException | None, kind: type[E]) -> E | None:
    """The error itself, or one that it was raised from, if that is of this kind."""
    return error if error is None or isinstance(error, kind) else behind(error.__cause__, kind)
