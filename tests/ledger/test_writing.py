"""The two ways to write to the ledger."""

from pathlib import Path

import pytest

import harness
from harness.model.records.events import TaskCancelled
from harness.project.project import Project


def test_only_the_task_transaction_opens_a_write_that_may_change_tasks():
    package = Path(harness.__file__).parent

    writers = [str(file.relative_to(package)) for file in package.rglob("*.py") if "ledger.write()" in file.read_text()]

    assert writers == ["tasks/writes.py"]


def test_a_record_that_would_change_a_task_is_refused_and_nothing_is_stored(project):
    project.add("a")
    project.plan()

    with pytest.raises(AssertionError, match="changed a task"), Project.at(project.path).ledger.record() as tx:
        tx.append(TaskCancelled(tasks=("a",), why=None))

    assert project.events("task.cancelled") == []
