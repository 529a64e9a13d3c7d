"""Defines what can be run on a tree, and the request by which the lane has a host run it."""

import re
from typing import Self

from pydantic import model_validator

from harness.model.base.fields import Command, Model
from harness.model.base.ids import Sha, TaskId
from harness.model.config.plan import Contract
from harness.model.config.policy import Check
from harness.model.design.pins import Pin

RequiredCheck = Check | Contract


class PinnedCheck(Check):
    """A browser check of a change that a pin covers. The pin is thus part of what a pass is keyed by."""

    pin: Pin

    @property
    def declared(self) -> Check:
        """The check as the owner declared it, without the pin."""
        return Check.model_construct(**{name: getattr(self, name) for name in Check.model_fields})


def make_select_prefix(select: Command) -> tuple[str, ...]:
    """Return the words that run a check's `select` on the tests that follow them."""
    if not isinstance(select, str):
        return select
    is_placed = re.search(r"\$\{?([@*1]|HARNESS_TEST_PATTERN)", select)
    return ("/bin/sh", "-c", select if is_placed else f'{select.rstrip()} "$@"', "sh")


class SelectedCheck(Check):
    """A check that is narrowed to some of its tests, and run by its `select`."""

    tests: tuple[str, ...]
    names: tuple[str, ...]
    times: int = 1
    """How often to run them in one workspace, unless they fail sooner."""

    @property
    def command(self) -> Command:
        """The command with the tests as its arguments. They are never part of a shell's script."""
        assert self.select
        return (*make_select_prefix(self.select), *(test for test in self.tests if not test.startswith("-")))

    @property
    def pattern(self) -> str:
        """A regular expression for the tests' own names, in the syntax that Go, Rust and JavaScript share."""
        escaped = (re.sub(r"[][\\^$.*+?(){}|/]", r"\\\g<0>", name) for name in dict.fromkeys(self.names))
        return f"({'|'.join(escaped)})$"


class ProducerAlone(Contract):
    """A contract without the parts that would try its consumers."""

    @model_validator(mode="after")
    def _can_be_tried(self) -> Self:
        return self


class Tree(Model):
    """A commit to check, and its label in the ledger."""

    commit: Sha
    label: str
    tasks: tuple[TaskId, ...] = ()
    beneath: Sha | None = None
    """The commit whose tests it is compared with. None is for a commit that is checked as a base itself."""
    is_one_change: bool = False
    """One changeset is all that sets it apart from that commit."""
    may_remove: tuple[str, ...] = ()
    """The names of the tests that are declared to go."""
    is_undo: bool = False
    mends: tuple[str, ...] = ()
    """The checks that its tasks are to mend, if all of them are there for that."""


class CheckRequest(Model):
    """A request that a host run one check on one tree."""

    tree: Tree
    check: PinnedCheck | SelectedCheck | Check | Contract | ProducerAlone
    after_failing: bool
