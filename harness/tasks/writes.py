"""Opens the transaction in which tasks change. Callers record events; the states that follow are derived here."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.ledger.ledger import Writer
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId
from harness.model.records.events import LandingRegained, TaskMoved
from harness.model.tasks.states import State, is_legal
from harness.model.tasks.status import derive_status
from harness.model.tasks.task import DerivedStatus, Task
from harness.project.project import Project
from harness.tasks.learning import learn_from_events


@contextmanager
def write(project: Project) -> Iterator[Writer]:
    """Open a write transaction that updates the affected tasks' states, and memory, before it commits."""
    project.learn_secrets()
    with project.ledger.write() as tx:
        yield tx
        update_states(tx)
        learn_from_events(tx)


def update_states(tx: Writer) -> None:
    """Derive and record the state of every task that this transaction has affected, however indirectly."""
    while tx.touched:
        pending = list(tx.touched)
        settled: set[TaskId] = set()
        tx.touched.clear()
        for task_id in pending:
            if task_id in settled:
                continue
            changeset = tx.changeset(task_id)
            prerequisites, beneath = tx.prerequisites(changeset), list(map(tx.task, changeset.beneath))
            settled.update(changeset.ids)
            for task in changeset.tasks:
                if (new := derive_status(task, changeset, prerequisites, beneath)) != task.status:
                    _move_task(tx, task, new)


def _move_task(tx: Writer, task: Task, new: DerivedStatus) -> None:
    if task.delivery.landing and new.state is not State.QUEUED:
        message = f"{task.id} is being landed at this moment, so it cannot be changed."
        raise Refused("task.landing", message, "look again with `harness status`; `harness run` finishes a landing")
    is_regained = new.state is State.LANDED and any(isinstance(event, LandingRegained) for event in tx.appended)
    if not is_legal(task.state, new.state, merged=bool(task.delivery.pull or task.delivery.closed) or is_regained):
        raise AssertionError(f"{task.id} cannot go from {task.state} to {new.state}")
    tx.append(TaskMoved(tasks=(task.id,), standing=new))
    tx.touched.update(dict.fromkeys(tx.affected_by(task.id)))
