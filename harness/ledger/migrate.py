"""Writes the SQL scripts from which a new ledger is made, since Alembic is too slow to import for that."""

import io
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import VARCHAR, String
from sqlalchemy.ext.compiler import compiles

MIGRATIONS = Path(__file__).with_name("migrations")
DIALECTS = ("sqlite", "postgresql")


@compiles(String, "postgresql")
@compiles(VARCHAR, "postgresql")
def _collate_as_sqlite(*_: object, **__: object) -> str:
    """Make text sort as it does in SQLite.

    Otherwise the order of ids, and so the bytes of a package, would depend on the server's language.
    """
    return 'TEXT COLLATE "C"'


def render_script(dialect: str) -> str:
    """Return the SQL that creates a ledger in this dialect."""
    written = io.StringIO()
    command.upgrade(
        _make_config(dialect_name=dialect, output_buffer=written, transactional_ddl=False), "head", sql=True
    )
    statements = [" ".join(line.split()) for line in written.getvalue().split(";\n")]
    statements = [each.partition(" -> ")[2][5:] if each.startswith("--") else each for each in statements]
    statements = [each.partition(" RETURNING ")[0] for each in statements if each]
    statements.sort(key=lambda each: each if each.startswith("CREATE INDEX") else "")  # They come in no fixed order.
    return "-- Written from the migrations by `make generate`.\n" + "".join(f"{each};\n" for each in statements)


def _make_config(**context: object) -> Config:
    config = Config(attributes={"context": context})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


if __name__ == "__main__":
    for name in DIALECTS:
        (MIGRATIONS / f"{name}.sql").write_text(render_script(name))
