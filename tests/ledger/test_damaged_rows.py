"""A row that cannot be read is made again from the events, and stops nothing."""

from contextlib import closing

import pytest

from harness.ledger.address import read_address
from harness.ledger.postgres import Postgres
from harness.ledger.sqlite import Sqlite
from tests.support.project import write


def damage(project, statement):
    address = (url := project.env.get("HARNESS_LEDGER")) and read_address(url)
    database = Postgres(address, address.project) if address else Sqlite(project.path / ".git/harness")
    with closing(database), database.transaction(writes=True) as sql:
        sql.rows(statement)


@pytest.mark.parametrize("change", ["doc = '{'", "state = 'raedy'", "doc = CAST(x'7bff' AS TEXT)"])
def test_a_task_that_is_unreadable_before_the_run(project, change):
    project.add("bad")
    project.add("good")
    project.plan()
    damage(project, f"UPDATE tasks SET {change} WHERE id = 'bad'")

    project.run()

    assert "cannot be read, so the tables were rebuilt" in project.status()["inbox"][0]["reason"]
    project.ok("ledger", "check")


@pytest.mark.both_databases
@pytest.mark.parametrize("table", ["tasks", "operations"])
def test_a_row_that_becomes_unreadable_under_a_builder(project, table):
    pause = project.pause()
    project.add("api", builds=write("api.txt") + pause.script)
    project.add("ui", after=["api"])
    run = project.start_run()
    pause.reached()

    damage(project, f"UPDATE {table} SET doc = '[]'")
    pause.release()

    assert run.finish().code == 0 and len(project.calls("api")) == 1
