"""Chooses which ledger a clone uses. One that has been on PostgreSQL never falls back to SQLite unasked.

Like `ledger.status`, it imports little.
"""

import importlib.util
import os
import re
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from harness.ledger.address import VARIABLE, read_address
from harness.ledger.database import Database, Sql
from harness.ledger.sqlite import Sqlite
from harness.model.base.errors import BadInput, Broken, Refused
from harness.model.base.ids import POLICY_FILE, digest
from harness.model.base.text import slug
from harness.system.git.repository import Repository
from harness.system.process.files import write_atomically

_PROJECT, _ADDRESS = "postgres-project", "postgres-address"


def make_no_address_error() -> Broken:
    message = f"{POLICY_FILE} says that the ledger is on PostgreSQL, and {VARIABLE} is not set."
    return Broken("ledger.elsewhere", message, "set it to the URL that your team uses")


class _UnreachableLedger(Sqlite):
    """A stand-in for a ledger on PostgreSQL in a clone that lacks its URL. Only `verify` and the like work."""

    @property
    def exists(self) -> bool:
        return False

    def require_reachable(self) -> NoReturn:
        raise make_no_address_error()

    def transaction(self, *, writes: bool) -> NoReturn:
        self.require_reachable()


def choose_database(repository: Repository, *, moving: bool = False) -> Database:
    """Return the database that holds this clone's ledger.

    `moving` is for a restore, which is how a project goes from one kind to the other.
    """
    state = repository.state
    remembered, url = _read_text(state / _PROJECT), os.environ.get(VARIABLE, "").strip()
    if not (url := url or (_read_text(state / _ADDRESS) if os.environ.get("HARNESS_ATTEMPT") else "")):
        if remembered and not moving:
            message = f'this clone\'s ledger is the project "{remembered}" on PostgreSQL, and {VARIABLE} is not set.'
            raise BadInput("ledger.elsewhere", message, "set it. To move back, export with it and restore without it")
        own = Sqlite(state)
        is_elsewhere = not moving and _wants_postgres(repository, own) and not _is_in_use(own)
        return _UnreachableLedger(state) if is_elsewhere else own
    address = read_address(url)
    if not all(map(importlib.util.find_spec, ("psycopg", "procrastinate"))):
        message = f"{VARIABLE} is set, but harness is installed without its `cluster` extra."
        raise BadInput("ledger.no-extra", message, "in the checkout of harness: pipx install --force '.[cluster]'")
    from harness.ledger.postgres import Postgres

    database = Postgres(address, address.project or remembered or _make_project_name(repository), (state / _ADDRESS,))
    if moving:
        return database
    if remembered and not database.exists:
        message = f'{database} does not exist, and this clone has used the project "{remembered}".'
        raise Refused("ledger.absent", message, f"correct {VARIABLE}. To start afresh, remove {state / _PROJECT}")
    if not remembered and not database.exists and _is_in_use(Sqlite(state)):
        hint = f"env -u {VARIABLE} harness ledger export DIR && harness ledger restore DIR"
        raise Refused("ledger.not-moved", f"this clone has a ledger of its own, and {database} has none.", hint)
    if database.project != remembered:
        database.once_open = partial(remember_database, repository, database)
    return database


def remember_database(repository: Repository, database: Database) -> None:
    """Record which ledger this clone uses, so that a change of the remote's address does not lead to another."""
    repository.state.mkdir(mode=0o700, exist_ok=True)
    if name := getattr(database, "project", None):
        write_atomically(repository.state / _PROJECT, name.encode())
    else:
        for file in (_PROJECT, _ADDRESS):
            (repository.state / file).unlink(missing_ok=True)


def save_address(repository: Repository) -> None:
    """Write the ledger's URL to a file, for the `harness` that an agent starts.

    In a variable or an argument, the agent would be handed the password.
    """
    if (url := os.environ.get(VARIABLE, "").strip()) and url != _read_text(repository.state / _ADDRESS):
        write_atomically(repository.state / _ADDRESS, url.encode())


def holds_work(sql: Sql) -> bool:
    """Tell whether a ledger holds any tasks, obligations, memory or designs. Its target alone does not count."""
    tables = ("tasks", "obligations", "facts", "saves", "lessons", "designs")
    return any(sql.rows(f"SELECT 1 FROM {table} LIMIT 1") for table in tables)


def _wants_postgres(repository: Repository, own: Sqlite) -> bool:
    """Tell whether the policy in the checkout asks for PostgreSQL.

    Only a clone with neither that file nor a ledger asks git.
    """
    text = _read_text(repository.top / POLICY_FILE)
    if not text and not own.path.exists():
        files = (repository.objects.file(name, POLICY_FILE) for name in ("HEAD", *repository.list_default_branches()))
        text = next(filter(None, files), b"").decode(errors="replace")
    if "postgresql" not in text:
        return False
    from harness.model.base import documents

    with suppress(BadInput):
        return bool(documents.parse(text.encode(), POLICY_FILE, "policy").get("ledger") == "postgresql")
    return False


def _is_in_use(own: Sqlite) -> bool:
    if not own.exists:
        return False
    with closing(own), own.transaction(writes=False) as sql:
        return holds_work(sql)


def _make_project_name(repository: Repository) -> str:
    """Return a project name that is the same for every clone of one remote, by whatever protocol."""
    remote = repository.default_remote()
    place = (repository.config(f"remote.{remote}.url") if remote else "") or str(repository.common_dir)
    url, scp = r"(?!file:)[\w+]+://(?:[^/]*@)?([^/:]+)(?::\d+)?(/.*)", r"(?:[^/@:]*@)?([^/:]+):(?!//)(.*)"
    if found := re.fullmatch(url, place) or re.fullmatch(scp, place):
        place = f"{found[1]}/{found[2].lstrip('/')}".lower()
    else:
        place = str((repository.top / place.removeprefix("file://")).resolve())
    place = place.rstrip("/").removesuffix(".git").rstrip("/")
    return f"{slug(ascii(place.rpartition('/')[2]))[:30]}-{digest(ascii(place))[:8]}"


def _read_text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""
