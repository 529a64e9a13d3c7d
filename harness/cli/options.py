"""Defines the parameters that several commands share."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from harness.cli.forwarding import open_file
from harness.model.base.errors import BadInput

Json = Annotated[bool, Parameter(help="Print one JSON document.")]
TaskArgument = Annotated[
    str,
    Parameter(
        help="The task's id, or its inbox item's.", converter=lambda _, tokens: tokens[0].value.removeprefix("task:")
    ),
]
TaskOrCommit = Annotated[TaskArgument, Parameter(help="The task's id, its inbox item's, or a commit that it landed.")]
TaskArguments = Annotated[
    list[str],
    Parameter(
        help="The id of each task, or of its inbox item. If one is refused, none is changed.",
        converter=lambda _, tokens: [token.value.removeprefix("task:") for token in tokens],
    ),
]
Why = Annotated[str | None, Parameter(help="Your reason, which is recorded.", allow_leading_hyphen=True)]
Token = Annotated[str | None, Parameter(help="The token that `harness claim` gave. In its worktree you need none.")]
Workers = Annotated[
    int | None, Parameter(help="How many agents work at once.", validator=validators.Number(gte=1, lte=256))
]
Prose = Parameter(allow_leading_hyphen=True)


def read_input(file: Path, limit: int) -> bytes:
    """Read a file, or stdin for `-`. One byte over the limit is read, so that the caller can tell it is too long."""
    try:
        with nullcontext(sys.stdin.buffer) if str(file) == "-" else open_file(file) as stream:
            return stream.read(limit + 1)
    except OSError as error:
        raise BadInput("usage", f"{file}: {error.strerror}.", "check the path") from None


def given_fields(**fields: object) -> dict[str, object]:
    """Return the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
