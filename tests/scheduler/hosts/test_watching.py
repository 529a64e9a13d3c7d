"""An attempt on one machine is watched from another."""

import psycopg

from tests.support.cluster import Cluster
from tests.support.dashboard import Dashboard
from tests.support.project import eventually, write


def test_an_attempt_on_a_host_is_watched_live_with_each_line_once_and_no_secret_of_the_hosts(project, postgres):
    cluster, pause = Cluster(project, postgres), project.pause()
    cluster.configure(workspace={"copy": [".env"]}, review={"approvals": 0})
    machine = cluster.machine("forge")
    machine.edit({".env": "API_KEY=k3y-0123456789abcdef\n"})
    cluster.host(machine)
    early = f"cat .env; echo early >&2; {write('a.txt', 'draft')}"
    project.add("api", builds=f"{early}{pause.script}echo late; echo last >&2")
    run = project.start_run()
    pause.reached()
    watch, dashboard = project.start("watch", "api"), Dashboard(project)

    eventually(lambda: "output API_KEY=[redacted API_KEY]" in watch.out and "stderr early" in watch.out)
    attempt = dashboard.api("/tasks/api")["attempt"]
    assert [(file["path"], file["added"]) for file in attempt["changes"]["files"]] == [("a.txt", 1)]
    assert "early" in [event["text"] for event in attempt["transcript"]]
    pause.release()

    assert run.finish().code == watch.finish().code == 0
    lines = [line.split(maxsplit=1)[1] for line in watch.out.splitlines()]
    assert "on forge" in lines[0] and sorted(lines[1:-1]) == ["API_KEY=[redacted API_KEY]", "early", "last", "late"]
    with psycopg.connect(postgres.url(), autocommit=True) as server:
        eventually(lambda: not server.execute(f'SELECT 1 FROM "harness_{cluster.name}".bulletins').fetchall())
    project.ok("ledger", "check")
