import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from harness.ledger import tables
from harness.ledger.apply import DERIVED
from harness.ledger.migrate import DIALECTS, MIGRATIONS, render_script


def test_the_migrations_make_the_schema_that_the_models_describe(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript(render_script("sqlite"))

    engine = create_engine(f"sqlite:///{tmp_path}/ledger.db")
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.SQLModel.metadata) == []
    engine.dispose()
    assert set(tables.SQLModel.metadata.tables) == {"events", *DERIVED}


def test_one_migration_makes_the_very_tables_of_the_stored_format(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "formats/1.tar.gz") as stored:
        (tmp_path / "old.db").write_bytes(stored.extractfile("repo/.git/harness/ledger.db").read())

    def describe(database):
        objects = sorted(database.execute("SELECT type, name, tbl_name FROM sqlite_master"))
        details = [database.execute(f"PRAGMA {kind}_xinfo({name})").fetchall() for kind, name, _ in objects]
        return objects, details, database.execute("SELECT * FROM alembic_version").fetchall()

    with closing(sqlite3.connect(tmp_path / "old.db")) as old, closing(sqlite3.connect(":memory:")) as new:
        new.executescript(render_script("sqlite"))
        assert describe(new) == describe(old)
    assert len(list(MIGRATIONS.glob("versions/*.py"))) == 1


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_new_ledger_is_what_the_migrations_would_make(dialect):
    assert (MIGRATIONS / f"{dialect}.sql").read_text() == render_script(dialect), "run `make generate`"


@pytest.mark.both_databases
def test_an_event_that_only_quotes_the_name_of_a_kind_is_not_taken_for_one(project):
    project.add("one", title="landing.observed")
    project.add("two", title="findings.raised", after=["one"])

    summary = project.run("--json").json

    assert [landing["tasks"] for landing in summary["landings"]] == [["one"], ["two"]]
    period = project.ok("status", "--since", "1h", "--json").json["since"]
    assert (period["landed"], period["repairs"]) == (["one", "two"], 0)


@pytest.mark.parametrize("size", [0, 100, 5000])
def test_a_truncated_ledger_is_never_shown_as_an_empty_board(project, size):
    project.ok("add", "One")
    file = project.path / ".git/harness/ledger.db"
    file.write_bytes(file.read_bytes()[:size])

    project.refused("ledger.unusable", "status")
    project.refused("ledger.unusable", "add", "Two")


def test_a_deleted_ledger_is_noticed(project):
    project.add("one")
    project.run()
    (project.path / ".git/harness/ledger.db").unlink()

    project.refused("ledger.unusable", "status")


def test_a_ledger_from_a_newer_version_is_refused(project):
    project.ok("add", "One")
    with closing(sqlite3.connect(project.path / ".git/harness/ledger.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")

    project.refused("ledger.too-new", "status")


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("edited")])
def test_a_lost_or_edited_artifact_is_noticed(project, damage):
    project.add("one")
    project.run()
    prompt = project.show("one")["attempts"][0]["launch"]["prompt"]
    damage(project.path / ".git/harness/artifacts" / prompt[:2] / prompt[2:])

    result = project.harness("ledger", "check")

    assert result.code == 1 and prompt in result.out


@pytest.mark.both_databases
def test_many_first_writers_make_one_ledger_and_one_chain(project):
    racing = [project.start("add", f"Task {n}") for n in range(12)]

    assert [command.finish().code for command in racing] == [0] * 12
    assert len(project.states()) == 12
    project.ok("ledger", "check")
