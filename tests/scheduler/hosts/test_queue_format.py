"""A queue that an older Procrastinate made."""

from importlib.resources import files

import psycopg

from harness.ledger.address import read_address
from harness.ledger.postgres import Postgres
from tests.support.cluster import Cluster


def test_a_host_names_an_outdated_queue_and_migrate_makes_it_again(project, postgres):
    cluster = Cluster(project, postgres)
    project.add("one")
    project.plan()
    migrations = sorted(files("procrastinate.sql").joinpath("migrations").glob("*.sql"))
    with psycopg.connect(Postgres(read_address(postgres.url()), cluster.name).conninfo, autocommit=True) as connection:
        for migration in (each for each in migrations if each.name < "03.01"):
            connection.execute(migration.read_text())
    refused = project.start("host").finish(20)
    assert refused.code == 1 and "harness ledger migrate" in refused.err

    assert project.ok("ledger", "migrate", "--json").json["queue"]

    cluster.host("a")
    project.run()
    assert project.show("one")["attempts"][0]["host"] == "a"
    assert not project.ok("ledger", "migrate", "--json").json["queue"]
