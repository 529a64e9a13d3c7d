"""Defines the messages between harness and the program that drives the browser."""

from harness.model.base.fields import Model
from harness.model.config.browser import Browser
from harness.model.design.studies import Measured

REPORT = "report.json"


class Orders(Model):
    chromium: str
    out: str
    url: str = ""
    check: Browser | None = None
    study: str | None = None
    """An address, or the path of a picture."""


class Look(Model):
    """One page at one width."""

    name: str
    width: int
    file: str
    measured: Measured = Measured()


class Walked(Model):
    """What came of one flow."""

    name: str
    problems: tuple[str, ...]
    looks: tuple[Look, ...]
    trace: str
    log: str


class Report(Model):
    version: str = ""
    flows: tuple[Walked, ...] = ()
    studied: Look | None = None
    error: str | None = None
    """Why the browser could not tell."""
