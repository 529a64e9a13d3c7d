"""Defines the errors, split by who must act. Anything else that is raised is a bug of ours."""

import difflib
from collections.abc import Iterable
from typing import ClassVar, TypeVar

E = TypeVar("E", bound=BaseException)


class HarnessError(Exception):
    """An error with a stable code, one sentence that names the cause, and a hint of what to do next."""

    exit_code: ClassVar[int] = 1

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.code, self.message, self.hint = code, message, hint

    def as_json(self) -> dict[str, dict[str, str | None]]:
        return {"error": {"code": self.code, "message": self.message, "hint": self.hint}}


class BadInput(HarnessError):
    """An error that whoever wrote the file or typed the command must correct."""

    exit_code = 2


class Refused(HarnessError):
    """A well-formed request that the board does not allow as it stands."""


class Broken(HarnessError):
    """A fault in the machine, the repository or the ledger, which needs the owner's attention."""


def explain_os_error(error: OSError) -> Broken:
    """Return the error to show for one of the operating system's that nothing has handled."""
    return Broken("system", f"{error}.", "fix that, and try again")


def did_you_mean(word: str, known: Iterable[str], otherwise: str) -> str:
    """Return a hint that names the closest known word, or `otherwise` if none is close."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f'did you mean "{close[0]}"?' if close else otherwise


def find_cause(error: BaseException | None, kind: type[E]) -> E | None:
    """Return the first error of this kind among the error and those that it was raised from, or None."""
    return error if error is None or isinstance(error, kind) else find_cause(error.__cause__, kind)
