"""Each cell of the manual's table, for what runs under bubblewrap."""

import socket

import pytest

from tests.support.project import approves, write
from tests.support.reach import documented, machine

COLUMNS = {
    "set-up": "set-up",
    "service": "check",
    "check": "check",
    "build": "command agent",
    "review": "command agent",
}


def try_everything(project, mode, *, network):
    with machine(project) as owners:
        script = {who: f"({owners.script(who)}) > {project.scripts}/{who}.managed\n" for who in COLUMNS}
        service = {
            "name": "s",
            "start": f"{script['service']}touch $TMPDIR/up; sleep 60",
            "ready": "test -e $TMPDIR/up",
        }
        (project.root / "home/out").mkdir()
        project.configure(
            sandbox=owners.sandbox | {"mode": mode},
            workspace={"setup": script["set-up"]},
            service=[service],
            check=[{"name": "tests", "run": script["check"], "network": network}],
            agents={name: agent | {"network": network} for name, agent in project.policy["agents"].items()},
        )
        project.add("a", builds=script["build"] + write("a.txt"), reviews=script["review"] + approves())
        project.run()
        return {who: owners.managed(who, (project.scripts / f"{who}.managed").read_text()) for who in COLUMNS}


@pytest.mark.parametrize("network", [False, True])
def test_nothing_that_runs_a_candidates_code_can_do_more_than_the_manual_says(contained, network):
    managed = try_everything(contained, "auto", network=network)

    for who, column in COLUMNS.items():
        assert managed[who] == {row for row, can in documented(column, has_network=network).items() if can}, who
    receipt = contained.receipt("a")
    [changeset] = receipt["changesets"]
    parts = (*receipt["checks"], *changeset["tasks"], *changeset["reviews"])
    assert [(part["containment"]["sandbox"], part["containment"]["network"]) for part in parts] == [
        ("bubblewrap", network)
    ] * 3
    assert "(bubblewrap" in contained.ok("receipt").out and not receipt["caveats"]


def test_with_the_sandbox_off_every_try_succeeds(project):
    managed = try_everything(project, "off", network=False)

    assert all(rows == set(documented("check", has_network=True)) for rows in managed.values()), managed
    assert "no sandbox" in project.ok("receipt").out


def test_a_servers_socket_is_hidden_until_the_policy_opens_it(contained):
    (folder := contained.root / "home/run").mkdir()
    with socket.create_server("/".join([str(folder), "s"]), family=socket.AF_UNIX):
        connects = f"import socket; socket.socket(socket.AF_UNIX).connect('{folder}/s')"
        contained.checks(["python", "-S", "-c", connects], network=True)
        contained.add("a")
        contained.run(code=1)

        contained.configure(sandbox={"readable": ["~/run"]})
        contained.run()
