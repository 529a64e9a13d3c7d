"""Sixty tasks on three hosts, through every kind of failure."""

import signal
from collections import Counter

import pytest

from tests.support.binaries import need
from tests.support.cluster import Cable, Cluster
from tests.support.project import eventually, reports
from trials import postgres as postgresql

# It notes if an earlier builder of its task is still alive, and hangs for as long as the test holds its host.
BUILDER = """
host=$(basename "$HOME")
for pid in $(cat {root}/pids/$HARNESS_TASK 2> /dev/null); do
    if grep -qaz "^HARNESS_TASK=$HARNESS_TASK$" /proc/$pid/environ; then echo $HARNESS_TASK >> {root}/overlaps; fi
done
echo $$ >> {root}/pids/$HARNESS_TASK
echo "{{\\"total\\": 1}}" > "$HARNESS_TASK.txt"
if [ -e {root}/hold-$host ]; then touch {root}/held-$host; fi
while [ -e {root}/hold-$host ]; do sleep 0.1; done
"""


@pytest.fixture
def server():
    need(postgresql.programs(), "PostgreSQL's server")
    server = postgresql.Server()
    yield server
    server.close()


@pytest.mark.timeout(600)
def test_each_task_lands_once_and_every_receipt_verifies(server, project):
    cluster, cable, root = Cluster(project, server, lease=8), Cable(server.port), project.root
    cluster.configure(limits={"retries": 20})
    standby = cluster.standby()
    start = cluster.on_main("rev-parse", "main")
    (root / "pids").mkdir()
    (project.scripts / "build").write_text(BUILDER.format(root=root))
    (project.scripts / "negotiate").write_text(reports({"decision": "accept"}))
    for number in range(60):
        project.add(f"t{number}", after=[f"t{number - 20}"] if number >= 20 else [])
    for number in range(0, 60, 6):
        sides = {"producer": f"t{number}", "consumers": [f"t{number + 1}"], "agreed": number % 12 > 0}
        commands = {"produce": f"cat t{number}.txt", "consume": f"grep -q total && test -e t{number + 1}.txt"}
        project.contracts[number] = {"id": f"c{number}", "schema": {"required": ["total"]}, **sides, **commands}
    killed, frozen = cluster.host("killed", "--slots", 2), cluster.host("frozen", "--slots", 2)
    cut_off = cluster.host(cluster.machine("cut-off", cable), "--slots", 2)

    def landed():
        return cluster.on_main("ls-tree", "--name-only", "main").count(".txt")

    def hold(*hosts):
        for host in hosts:
            (root / f"hold-{host.name}").touch()
        eventually(lambda: all((root / f"held-{host.name}").exists() for host in hosts))

    def await_loss(*hosts):
        eventually(lambda: all(cluster.hosts()[host.name] == "lost" for host in hosts), every=0.5)
        for host in hosts:
            (root / f"hold-{host.name}").unlink()

    first = project.start_run("--watch")
    hold(killed, frozen, cut_off)
    second = standby.start("run", "--standby", "--watch")
    killed.process.signal(signal.SIGKILL)
    frozen.process.signal(signal.SIGSTOP)
    cable.cut()
    await_loss(killed, frozen, cut_off)
    frozen.process.signal(signal.SIGCONT)
    cable.mend()
    eventually(lambda: landed() >= 8, 200, every=0.2)
    server.stop()
    server.start()
    cluster.host(killed, "--slots", 2)
    eventually(lambda: landed() >= 20, 200, every=0.2)
    assert first.is_running and landed() < 60
    first.signal(signal.SIGKILL)
    eventually(lambda: landed() == 60 or not second.is_running, 300, every=0.5)
    eventually(lambda: standby.status()["done"], every=0.5)

    events = standby.events()
    trailers = cluster.on_main("log", "--format=%(trailers:key=Harness-Task,valueonly)", "--no-merges", "main").split()
    observed = [task for each in events if each["type"] == "landing.observed" for task in each["tasks"]]
    assert Counter(trailers) == Counter(observed) == Counter(project.tasks.keys())
    verified = cluster.machine("auditor").ok("verify", "--strict", "--json", f"{start}..origin/main").json["commits"]
    assert {each["signer"] for each in verified} == set(project.policy["signers"])
    assert not (root / "overlaps").exists()
    refusals = [each["why"] for each in events if each["type"] == "write.refused"]
    assert all(any(f"lease of {host.name} ran" in why for why in refusals) for host in (killed, frozen, cut_off))
    assert all(host.process.is_running for host in (killed, frozen, cut_off))
    standby.ok("ledger", "check")
