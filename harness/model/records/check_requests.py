"""Defines what can be run on a tree, and the request by which the lane has a host run it."""

from typing import Self

from pydantic import model_validator

from harness.model.base.fields import Model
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


class CheckRequest(Model):
    """A request that a host run one check on one tree."""

    tree: Tree
    check: PinnedCheck | Check | Contract | ProducerAlone
    after_failing: bool
