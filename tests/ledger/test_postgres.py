import socket
import subprocess
import sys
from functools import partial

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from harness.ledger import tables
from harness.ledger.address import read_address
from harness.ledger.postgres import Postgres
from harness.project import ledgers
from harness.system.git.repository import Repository
from tests.support.cluster import use_postgres
from tests.support.project import Project
from trials.postgres import PASSWORD


def test_the_migration_makes_the_schema_that_the_models_describe(project, postgres):
    database = Postgres(read_address(postgres.url()), use_postgres(project, postgres))

    project.ok("add", "One")

    engine = create_engine("postgresql+psycopg://", creator=partial(psycopg.connect, database.conninfo))
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_type": False})
        differences = compare_metadata(context, tables.SQLModel.metadata)
    engine.dispose()
    assert sorted((kind, table.name) for kind, table in differences) == [
        ("remove_table", "artifacts"),
        ("remove_table", "leases"),
    ]


def test_a_project_moves_to_postgresql_and_back_with_its_chain_and_never_falls_back(project, postgres):
    project.add("one")
    project.run()
    project.remember("Totals are in cents")
    chain = project.ok("log", "--json").json
    project.ok("ledger", "export", project.root / "out")
    use_postgres(project, postgres)
    project.refused("ledger.not-moved", "add", "Two")

    project.ok("ledger", "restore", project.root / "out")

    assert project.ok("log", "--json").json == chain and project.search("cents") == ["Totals are in cents"]
    project.add("two")
    project.run()
    project.refused("restore.not-empty", "ledger", "restore", project.root / "out")
    project.ok("ledger", "export", project.root / "back")
    head, url = project.ok("ledger", "check", "--json").json, project.env.pop("HARNESS_LEDGER")
    project.refused("ledger.elsewhere", "status", code=2)
    project.ok("ledger", "restore", project.root / "back")
    assert project.ok("ledger", "check", "--json").json == head and set(project.states().values()) == {"landed"}
    replaced = project.ok("ledger", "restore", project.root / "out", "--replace", "--json", env={"HARNESS_LEDGER": url})
    assert "events_replaced_" in replaced.json["replaced"]


def test_one_database_holds_several_repositories_and_a_clone_finds_its_own(project, postgres, tmp_path):
    other, clone, env = (
        Project(tmp_path / "other").adopt(),
        Project(tmp_path / "clone"),
        {"HARNESS_LEDGER": postgres.url()},
    )
    clone.git("remote", "add", "origin", project.path)
    project.ok("add", "Ours", env=env)
    other.ok("add", "Theirs", env=env)
    project.git("remote", "add", "origin", tmp_path / "added-later.git")

    boards = [each.ok("status", "--json", env=env).json["tasks"] for each in (project, other, clone)]

    assert [[task["id"] for task in board] for board in boards] == [["ours"], ["theirs"], ["ours"]]
    assert not list(tmp_path.rglob("ledger.db"))
    project.refused("ledger.absent", "status", env={"HARNESS_LEDGER": postgres.url("typo")})
    assert project.ok("status", "--json", env=env).json["tasks"]


def test_a_remote_names_the_same_project_by_any_protocol(new_repository):
    def name(url):
        new_repository.git("config", "remote.origin.url", url)
        return ledgers._make_project_name(Repository.at(new_repository.path))

    urls = [
        "https://me:t0ken@Example.com/Acme/shop/",
        "git@example.com:acme/shop.git",
        "ssh://git@example.com:22/acme/shop",
    ]

    assert len(set(map(name, urls))) == 1 and name("git@example.com:other/shop.git") != name(urls[0])


@pytest.mark.parametrize(
    ("error", "url"),
    [
        ("bad-url", "mysql://me:{secret}@127.0.0.1:{port}/x"),
        ("bad-url", "host=127.0.0.1 password={secret}"),
        ("bad-url", "postgresql://me:{secret}/x"),
        ("bad-url", "postgresql://me:a@{secret}@127.0.0.1:{port}/x"),
        ("bad-url", "postgresql://me:1/{secret}@127.0.0.1:{port}/x"),
        ("bad-url", "postgresql://me:1?{secret}@127.0.0.1:{port}/x"),
        ("bad-url", "postgresql://me:%zz{secret}@127.0.0.1:{port}/x"),
        ("bad-url", "postgresql://me:{secret}@127.0.0.1:{port}/x?sslmod=require"),
        ("bad-url", "postgresql://me:{secret}@127.0.0.1:{port}/x?project=Two%20Words"),
        ("unreachable", "postgresql://harness:not-{secret}@127.0.0.1:{port}/postgres"),
        ("unreachable", "postgresql://harness@127.0.0.1:{port}/absent?password={secret}"),
        ("unreachable", "postgresql://harness:{secret}@127.0.0.1:{closed}/postgres"),
    ],
)
def test_a_bad_address_is_an_error_that_keeps_the_password_to_itself(project, postgres, error, url):
    with socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        url = url.format(secret=PASSWORD, port=postgres.port, closed=never_listens.getsockname()[1])
        for words in (["status"], ["add", "One"]):
            code = 2 if error == "bad-url" else 1
            result = project.refused(f"ledger.{error}", *words, "--json", env={"HARNESS_LEDGER": url}, code=code)
            assert PASSWORD not in result.out + result.err

    assert not list(project.path.glob(".git/harness/*"))


def test_the_default_install_needs_no_extra_and_says_which_one_is_missing(project, postgres):
    extras = "psycopg psycopg_pool procrastinate playwright axe_playwright_python"
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({extras.split()})); from harness.cli.main import main; main()"
    )
    project.add("one")

    def without_extras(*words, **env):
        command = [sys.executable, "-c", program, *map(str, words)]
        return subprocess.run(command, cwd=project.path, env=project.env | env, capture_output=True, text=True)

    assert [
        without_extras(*words).returncode for words in (["run", project.plan_file], ["schema"], ["host", "list"])
    ] == [0] * 3
    assert "error[ledger.no-extra]" in without_extras("status", HARNESS_LEDGER=postgres.url()).stderr
