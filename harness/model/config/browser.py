"""Defines a browser check as the owner declares it: the servers to start, and what a visitor does."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from harness.model.base.fields import Command, Name, Seconds, Strings, Text, UrlPath, Written
from harness.model.design.pins import MAIN

Width = Annotated[int, Field(ge=200, le=4000, strict=True)]
Yes = Literal[True] | None
_ACTIONS = ("open", "click", "fill", "choose", "press", "reload", "see", "gone", "field", "at", "break", "mend", "look")
_NEEDS = {"fill": "with", "choose": "with", "field": "holds"}


class Step(Written):
    """One action or one assertion. A control goes by its accessible name, or by `css=SELECTOR`."""

    open: UrlPath | None = None
    click: Text | None = None
    fill: Text | None = None
    choose: Text | None = None
    value: str | None = Field(None, alias="with")
    press: Text | None = Field(None, description="A key, such as Enter or Shift+Tab.")
    reload: Yes = None
    see: Text | None = None
    gone: Text | None = None
    field: Text | None = None
    holds: str | None = None
    at: UrlPath | None = None
    broken: Annotated[str, Field(pattern=r"^([A-Z]+ )?[/*]\S*$")] | None = Field(
        None, alias="break", description="Requests such as `POST /api/*` fail from here on."
    )
    status: Annotated[int, Field(ge=400, le=599, strict=True)] | None = Field(
        None, description="What they are answered with. By default, the connection drops."
    )
    mend: Yes = None
    look: Text | None = Field(None, description="Audits and photographs the page, under this name.")

    @model_validator(mode="after")
    def _check_one_action(self) -> Self:
        given = self.model_dump(exclude_none=True)
        if len(actions := [key for key in given if key in _ACTIONS]) != 1:
            raise ValueError(f"a step has exactly one of {', '.join(_ACTIONS)}")
        if (needed := _NEEDS.get(actions[0])) and needed not in given:
            raise ValueError(f"`{actions[0]}` needs `{needed}`")
        for key in given.keys() - {actions[0], needed, "status" if self.broken else None}:
            raise ValueError(f"`{key}` does not go with `{actions[0]}`")
        return self

    def __str__(self) -> str:
        given = self.model_dump(exclude_none=True).items()
        return " ".join(
            key if value is True else f'{key} "{value}"' if isinstance(value, str) else f"{key} {value}"
            for key, value in given
        )


class Flow(Written):
    """A named sequence of steps that a visitor takes."""

    name: Text
    steps: tuple[Step, ...] = Field(min_length=1)
    width: Width | None = Field(None, description="At which its steps are taken. By default, the widest.")
    scheme: Literal["light", "dark"] = "light"
    ignore: Strings = Field((), description="Besides the check's.")

    @model_validator(mode="after")
    def _check_first_step(self) -> Self:
        if not next((step for step in self.steps if not step.broken), self.steps[0]).open:
            raise ValueError('it must begin with a step such as { open = "/" }')
        return self


class Server(Written):
    """A server that runs for the length of a browser check."""

    name: Name
    start: Command = Field(description="Runs in the foreground, on `$HARNESS_PORT`.")
    ready: UrlPath = Field("/", description="It is ready once this answers with a status below 500.")
    timeout: Seconds = 60

    @property
    def variable(self) -> str:
        """The environment variable that gives this server's address to every server of the check."""
        return f"HARNESS_URL_{re.sub(r'[.-]', '_', self.name).upper()}"


class Browser(Written):
    """A check that starts servers and walks through flows in a browser."""

    server: tuple[Server, ...] = Field(min_length=1, max_length=10, description="In order. Flows open the last.")
    flow: tuple[Flow, ...] = Field(min_length=1)
    widths: tuple[Width, ...] = Field((375, 768, 1280), min_length=1, max_length=6)
    patience: Seconds = Field(10, description="For each step.")
    ignore: Strings = Field((), description="Problems that hold one of these texts do not count.")
    hosts: Strings = Field((), description="Those that the page may reach, besides this machine.")
    unfollowed: Strings = Field((), description="Links that must not be requested, such as `/logout*`.")
    design: Name | Literal[False] | None = Field(None, description="The pin to compare with. By default, `main`.")

    @property
    def design_name(self) -> str | None:
        """The design whose pin the pages are compared with, or None if comparing is turned off."""
        return MAIN if self.design is None else self.design or None

    @model_validator(mode="after")
    def _check_distinct_names(self) -> Self:
        for kind, names in (("servers", [s.variable for s in self.server]), ("flows", [f.name for f in self.flow])):
            if len(set(names)) < len(names):
                raise ValueError(f"two {kind} have the same name")
        return self
