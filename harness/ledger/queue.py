"""Carries each operation to its host, through Procrastinate.

A job is only a name: the ledger says what is wanted of it.
"""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import Any

import procrastinate
import psycopg

from harness.ledger.database import Database, Sql
from harness.ledger.postgres import Postgres, PostgresSql
from harness.model.base.errors import Broken
from harness.model.base.ids import digest

_JOB = "operation"
ERRORS = (procrastinate.exceptions.ProcrastinateException, psycopg.Error)

# It would log each lost connection, with the address. We say that ourselves.
for _name in ("procrastinate", "psycopg"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


@cache
def _get_sender() -> procrastinate.App:
    """Return the app that queues jobs. It never connects: each job goes by the ledger's own transaction."""
    return procrastinate.App(connector=procrastinate.SyncPsycopgConnector())


def enqueue(sql: Sql, host: str, operation: str) -> None:
    assert isinstance(sql, PostgresSql)
    _get_sender().configure_task(_JOB, queue=_name_queue(host), connection=sql.connection).defer(operation=operation)


def refill(sql: Sql, host: str, operations: Iterable[str]) -> None:
    """Replace a host's queued jobs with these operations, creating the queue if there is none.

    A worker that has lost its connection may have taken a job and never begun it.
    """
    assert isinstance(sql, PostgresSql)
    if not _list_objects(sql):
        sql.connection.execute(_get_sender().schema_manager.get_schema())
    require_current(sql)
    sql.rows("DELETE FROM procrastinate_jobs WHERE queue_name = :queue", queue=_name_queue(host))
    for operation in operations:
        enqueue(sql, host, operation)


def is_outdated(sql: Sql) -> bool:
    """Tell whether another version of Procrastinate made the queue.

    It records no version, but renames each function and type that it changes.
    """
    needed = re.findall(r"CREATE (FUNCTION|TABLE|TYPE) (\w+)", _get_sender().schema_manager.get_schema())
    return bool(found := _list_objects(sql)) and not found.issuperset(needed)


def require_current(sql: Sql) -> None:
    if is_outdated(sql):
        message = f"the hosts' queue lacks parts that Procrastinate {procrastinate.__version__} needs."
        raise Broken("ledger.older", message, "harness ledger migrate")


def drop(sql: Sql) -> None:
    """Remove all that Procrastinate made."""
    for kind, name in sorted(_list_objects(sql)):
        sql.rows(f'DROP {kind} IF EXISTS "{name}" CASCADE')


def _list_objects(sql: Sql) -> set[tuple[str, str]]:
    """List Procrastinate's functions, tables and types in this ledger's schema, each as its kind and name."""
    query = """SELECT kind, name FROM (
                   SELECT 'FUNCTION' AS kind, proname AS name, pronamespace AS space FROM pg_proc
                   UNION SELECT CASE relkind WHEN 'r' THEN 'TABLE' ELSE 'TYPE' END, relname, relnamespace
                       FROM pg_class WHERE relkind IN ('r', 'c')
                   UNION SELECT 'TYPE', typname, typnamespace FROM pg_type WHERE typtype = 'e'
               ) AS objects JOIN pg_namespace ON pg_namespace.oid = space
               WHERE nspname = current_schema() AND name LIKE 'procrastinate%'"""
    return set(map(tuple, sql.rows(query)))


async def work(database: Database, host: str, concurrency: int, carry_out: Callable[[str], Awaitable[None]]) -> None:
    """Carry out a host's jobs until this is cancelled, or loses the server."""
    assert isinstance(database, Postgres)
    connector = procrastinate.PsycopgConnector(conninfo=database.conninfo, min_size=1, max_size=2, timeout=5)
    app = procrastinate.App(connector=connector)

    @app.task(name=_JOB)
    async def job(operation: str) -> None:
        await carry_out(operation)

    asyncio.get_running_loop().set_exception_handler(_ignore_queue_errors)
    async with app.open_async():
        await app.run_worker_async(
            name=host,
            queues=[_name_queue(host)],
            concurrency=concurrency,
            delete_jobs="always",
            fetch_job_polling_interval=0.25,  # A notification is only a hint, and may never come.
            shutdown_graceful_timeout=0,
            install_signal_handlers=False,
        )


def _ignore_queue_errors(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Report any error but the queue's. A job whose end could not be noted there is no loss: the ledger has it."""
    if not isinstance(context.get("exception"), ERRORS):
        loop.default_exception_handler(context)


def _name_queue(host: str) -> str:
    """Return a host's queue name, which is a short hash since it becomes part of a channel's name."""
    return digest(host)[:16]
