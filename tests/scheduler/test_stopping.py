"""A signal is obeyed, whatever the process waits for and however it was started."""

import fcntl
import signal
import sqlite3
from contextlib import closing, contextmanager
from functools import partial

import pytest

from harness.ledger.address import read_address
from harness.ledger.postgres import Postgres
from tests.support.cluster import Cluster, use_postgres
from tests.support.project import eventually, write


@contextmanager
def writers_lock(project):
    with (project.path / ".git/harness/ledger.lock").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def sqlites_lock(project):
    with closing(sqlite3.connect(project.path / ".git/harness/ledger.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def servers_lock(project):
    address = read_address(project.env["HARNESS_LEDGER"])
    with closing(Postgres(address, address.project)) as database, database.transaction(writes=True) as sql:
        sql.rows("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield


@pytest.mark.parametrize("lock", [writers_lock, sqlites_lock, servers_lock])
def test_sigterm_ends_a_run_while_another_process_holds_the_ledger_and_nothing_is_lost(project, lock, request):
    if lock is servers_lock:
        use_postgres(project, request.getfixturevalue("postgres"))
    quick, slow = project.pause(), project.pause()
    project.add("quick", builds=write("quick.txt") + quick.script + f"touch {project.root}/done")
    project.add("slow", builds=write("slow.txt") + slow.script)
    run = project.start_run()
    quick.reached()
    slow.reached()

    with lock(project):
        quick.release()
        eventually((project.root / "done").exists)
        run.signal(signal.SIGTERM)
        assert run.finish(20).code == 1

    project.script("slow", builds="test -e slow.txt; touch more.txt")
    project.run()
    assert len(project.calls("quick")) == 1 and project.events("failure.counted") == []


def test_sigterm_ends_a_host_while_another_process_holds_the_ledger(project, postgres):
    host = Cluster(project, postgres).host("a")

    with servers_lock(project):
        host.process.signal(signal.SIGTERM)
        assert "error[ledger.busy]" in host.process.finish(20).err


def test_ctrl_c_is_obeyed_by_a_command_that_a_script_started_in_the_background(project):
    pause = project.pause()
    project.checks(pause.script)
    doctor = project.start("doctor", first=partial(signal.signal, signal.SIGINT, signal.SIG_IGN))
    pause.reached()

    doctor.signal(signal.SIGINT)

    assert "error[interrupted]" in doctor.finish(15).err
