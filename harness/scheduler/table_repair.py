"""Rebuilds the ledger's tables when a run meets a row that it cannot read. The events hold all that the row did."""

from collections.abc import Callable
from typing import TypeVar

from harness.ledger import audit
from harness.ledger.rows import UnreadableRow
from harness.model.tasks.states import State
from harness.model.tasks.task import Alert
from harness.project.project import Project
from harness.tasks.alerts import set_alert

T = TypeVar("T")


def repair_tables(project: Project, damage: UnreadableRow) -> None:
    """Rebuild the tables, unless another thread just has, and tell the owner. Raise if the row is still unreadable."""
    with project.ledger.read() as reader:
        if not damage.is_still_in(reader.sql):
            return
    audit.rebuild(project.ledger)
    with project.ledger.read() as reader:
        if damage.is_still_in(reader.sql):
            raise damage
    reason = f"{damage.message.removesuffix('.')}, so the tables were rebuilt from the events; check the disk"
    set_alert(project, "tables", Alert(reason=reason, next="harness dismiss tables"))


def call_with_repair(project: Project, action: Callable[[], T]) -> T:
    """Call `action`, and call it again after repairing any row that it could not read."""
    while True:
        try:
            return action()
        except UnreadableRow as damage:
            repair_tables(project, damage)


def require_known_states(project: Project) -> None:
    """Raise for a task whose state is none of ours, since no query for open tasks would find it."""
    known = ", ".join(f"'{state}'" for state in State)
    with project.ledger.read() as reader:
        for state in reader.sql.column(f"SELECT state FROM tasks WHERE state NOT IN ({known})"):
            raise UnreadableRow("tasks", "state", state)
