"""Defines what the lane asks of the place where a train goes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from harness.model.base.ids import Sha
from harness.model.records.work import CheckRun
from harness.model.scheduling.steps import RunTrain
from harness.project.workspace.context import Context
from harness.system.git.obstacles import CheckoutState
from harness.tasks.compose import Composed


class Destination(ABC):
    """The place where one train goes."""

    verb: ClassVar[str]
    """What has happened to a changeset that was delivered there."""
    is_final: ClassVar[bool] = True
    """Whether the train is signed for the target. Otherwise it is tested again before it lands."""

    def __init__(self, context: Context, step: RunTrain) -> None:
        self.context, self.step = context, step

    def prepare(self) -> bool:
        """Bring the context's base up to date, and return whether the train can go on as it was decided."""
        return True

    def read_checkout(self) -> CheckoutState | None:
        """Return the state of the owner's checkout, if delivering would update it."""
        return None

    @abstractmethod
    def deliver(self, train: Sequence[Composed], runs: Sequence[CheckRun]) -> Sha | None:
        """Deliver a train that passed, which may be empty.

        Return the commit that later changesets stand on, or None if what the train was tested on has changed.
        """
