"""Creates the schema. Alembic is slow to import, so only a ledger that needs it gets here."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, create_engine


def migrate(path: Path) -> None:
    engine = create_engine(URL.create("sqlite", database=str(path)))
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with engine.begin() as connection:
        connection.exec_driver_sql("BEGIN")  # Or the driver commits, and syncs, each statement by itself.
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    engine.dispose()
