"""The parameters that several commands share."""

from typing import Annotated

from cyclopts import Parameter, validators

Json = Annotated[bool, Parameter(help="Print one JSON document.")]
TaskArgument = Annotated[
    str,
    Parameter(
        help="The task's id, or its inbox item's.", converter=lambda _, tokens: tokens[0].value.removeprefix("task:")
    ),
]
Why = Annotated[str | None, Parameter(help="Your reason, which is recorded.", allow_leading_hyphen=True)]
Token = Annotated[str | None, Parameter(help="The token that `harness claim` gave.")]
Workers = Annotated[
    int | None, Parameter(help="How many agents work at once.", validator=validators.Number(gte=1, lte=256))
]
