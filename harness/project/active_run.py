"""Says whether a run is alive. That rests on a lock, which the kernel frees however the run ends.

It imports little, so that `status` starts quickly.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.ledger.database import Database, Sql
from harness.system.git.repository import Repository
from harness.system.process.files import write_atomically
from harness.system.process.lock import Lock, is_locked

_LOCK, _NOTE = "run.lock", "run.json"


@dataclass(frozen=True)
class ActiveRun:
    name: str
    """Its process, its machine and when it began."""
    only: list[str]
    """The tasks that it was given, if it leaves the rest alone. Only its own machine knows them."""
    is_stopping: bool


def mark_active(repository: Repository, name: str, only: Sequence[str]) -> Lock:
    """Show this process as the active run, for as long as it holds the lock that is returned."""
    from harness.system.process.tree import identify

    note = {"name": name, "only": list(only), "process": list(identify(os.getpid()).items())}
    write_atomically(repository.state / _NOTE, json.dumps(note).encode())
    return Lock.wait_for(repository.state / _LOCK)


def find_active_run(repository: Repository, database: Database) -> ActiveRun | None:
    """Return the run that is alive, here or on another machine that shares the ledger, or None."""
    is_here, note = is_locked(repository.state / _LOCK), _read_note(repository)
    if not ((is_here or database.is_shared) and database.exists):
        return None
    with database.transaction(writes=False) as sql:
        name = note.get("name", "a run") if is_here else _find_leaseholder(sql)
        if not name or (not is_here and name == note.get("name")):  # The lease outlasts a run that was killed.
            return None
        return ActiveRun(name, note.get("only", []) if is_here else [], bool(read_stop_request(sql, name)))


def find_process(repository: Repository, run: ActiveRun) -> int | None:
    """Return a run's pid, or None unless it is that very process as this one sees it."""
    from harness.system.process.tree import identify

    note = _read_note(repository)
    known = note.get("process", ()) if note.get("name") == run.name else ()
    return next((pid for pid, start in known if identify(pid) == {pid: start}), None)


def read_stop_request(sql: Sql, run: str) -> str | None:
    """Return when the owner has asked this run to end, `now` or `drain`, or None."""
    when, _, addressed = (sql.value("SELECT value FROM settings WHERE id = 'stop'") or "").partition(" ")
    return when if when and addressed == run else None


def _find_leaseholder(sql: Sql) -> str | None:
    is_held = (sql.read_lease_states() or {}).get("controller") == "held"
    return sql.value("SELECT value FROM settings WHERE id = 'controller'") if is_held else None


def _read_note(repository: Repository) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((repository.state / _NOTE).read_bytes()))
    return {}
