"""Which ledger a clone uses. One that has been on PostgreSQL never falls back to SQLite unasked.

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


class _Elsewhere(Sqlite):
    """Takes the place of a ledger on PostgreSQL in a clone that lacks its URL. Only `verify` and the like work."""

    @property
    def exists(self) -> bool:
        return False

    def require_reachable(self) -> NoReturn:
        message = f"{POLICY_FILE} says that the ledger is on PostgreSQL, and {VARIABLE} is not set."
        raise Broken("ledger.elsewhere", message, "set it to the URL that your team uses")

    def transaction(self, *, writes: bool) -> NoReturn:
        self.require_reachable()


def database_of(repository: Repository, *, moving: bool = False) -> Database:
    """`moving` is for a restore, which is how a project goes from one kind to the other."""
    state = repository.state
    remembered, url = _text_of(state / _PROJECT), os.environ.get(VARIABLE, "").strip()
    if not (url := url or (_text_of(state / _ADDRESS) if os.environ.get("HARNESS_ATTEMPT") else "")):
        if remembered and not moving:
            message = f'this clone\'s ledger is the project "{remembered}" on PostgreSQL, and {VARIABLE} is not set.'
            raise BadInput("ledger.elsewhere", message, "set it. To move back, export with it and restore without it")
        own = Sqlite(state)
        return _Elsewhere(state) if not moving and _wants_postgres(repository, own) and not _is_in_use(own) else own
    address = read_address(url)
    if not all(map(importlib.util.find_spec, ("psycopg", "procrastinate"))):
        message = f"{VARIABLE} is set, but harness is installed without its `cluster` extra."
        raise BadInput("ledger.no-extra", message, "in the checkout of harness: pipx install --force '.[cluster]'")
    from harness.ledger.postgres import Postgres

    database = Postgres(address, address.project or remembered or _name_of(repository), (state / _ADDRESS,))
    if moving:
        return database
    if remembered and not database.exists:
        message = f'{database} does not exist, and this clone has used the project "{remembered}".'
        raise Refused("ledger.absent", message, f"correct {VARIABLE}. To start afresh, remove {state / _PROJECT}")
    if not remembered and not database.exists and _is_in_use(Sqlite(state)):
        hint = f"env -u {VARIABLE} harness ledger export DIR && harness ledger restore DIR"
        raise Refused("ledger.not-moved", f"this clone has a ledger of its own, and {database} has none.", hint)
    if database.project != remembered:
        database.once_open = partial(settle_on, repository, database)
    return database


def settle_on(repository: Repository, database: Database) -> None:
    """Its name is remembered, so that a change of the remote's address does not lead to another ledger."""
    repository.state.mkdir(mode=0o700, exist_ok=True)
    if name := getattr(database, "project", None):
        write_atomically(repository.state / _PROJECT, name.encode())
    else:
        for file in (_PROJECT, _ADDRESS):
            (repository.state / file).unlink(missing_ok=True)


def leave_address(repository: Repository) -> None:
    """For the `harness` that an agent starts. In a variable or an argument, the agent would be handed the password."""
    if (url := os.environ.get(VARIABLE, "").strip()) and url != _text_of(repository.state / _ADDRESS):
        write_atomically(repository.state / _ADDRESS, url.encode())


def holds_work(sql: Sql) -> bool:
    """A ledger that knows only its target does not."""
    tables = ("tasks", "obligations", "facts", "saves", "lessons", "designs")
    return any(sql.rows(f"SELECT 1 FROM {table} LIMIT 1") for table in tables)


def _wants_postgres(repository: Repository, own: Sqlite) -> bool:
    """Read `ledger` from the policy in the checkout. Only a clone with neither that nor a ledger asks git."""
    text = _text_of(repository.top / POLICY_FILE)
    if not text and not own.path.exists():
        files = (repository.objects.file(name, POLICY_FILE) for name in ("HEAD", *repository.default_branches()))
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


def _name_of(repository: Repository) -> str:
    """The same for every clone of one remote, by whatever protocol."""
    remote = next(iter(repository.remotes()), None)
    place = (repository.config(f"remote.{remote}.url") if remote else "") or str(repository.common_dir)
    url, scp = r"(?!file:)[\w+]+://(?:[^/]*@)?([^/:]+)(?::\d+)?(/.*)", r"(?:[^/@:]*@)?([^/:]+):(?!//)(.*)"
    if found := re.fullmatch(url, place) or re.fullmatch(scp, place):
        place = f"{found[1]}/{found[2].lstrip('/')}".lower()
    else:
        place = str((repository.top / place.removeprefix("file://")).resolve())
    place = place.rstrip("/").removesuffix(".git").rstrip("/")
    return f"{slug(ascii(place.rpartition('/')[2]))[:30]}-{digest(ascii(place))[:8]}"


def _text_of(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""
