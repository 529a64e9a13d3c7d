"""One private loopback for each workspace, and the lines of policy that give a check more."""

import socket
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.pair import CLIENT, HTTP, server
from tests.support.project import write


def connects(port):
    return f"bash -c ': > /dev/tcp/127.0.0.1/'{port}"


def service(**fields):
    listens = (
        "import os, socket, time; s = socket.create_server(('127.0.0.1', int(os.environ['PORT']))); time.sleep(99)"
    )
    start = [sys.executable, "-S", "-c", listens]
    return {"name": "db", "start": start, "ready": connects("$PORT"), "env": {"PORT": "$HARNESS_PORT"}} | fields


@pytest.fixture
def outside():
    """The port of a server on the machine's own loopback."""
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        yield listener.getsockname()[1]


def test_a_check_and_a_builder_reach_their_service_and_nothing_else_reaches_it(contained, outside):
    pause, tries = contained.pause(), f"{connects('$PORT')} && ! {connects(outside)}"
    contained.configure(sandbox={"mode": "auto"}, service=[service()], review={"approvals": 0})
    contained.checks(f"echo $PORT > {contained.scripts}/port\n{pause.script}{tries}")
    contained.add("a", builds=f"{tries} || exit 1\n{write('a.txt')}")
    run = contained.start_run()
    pause.reached()

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int((contained.scripts / "port").read_text())))
    pause.release()

    assert run.finish().code == 0
    assert not contained.receipt("a")["checks"][0]["containment"]["network"]


def test_checks_that_say_so_have_the_network_or_no_sandbox_and_the_receipt_records_it(contained, outside):
    reaches = f"{connects('$PORT')} && {connects(outside)}"
    online = {"name": "online", "run": f"{reaches} && ! test -e {contained.home}/key.pem", "network": True}
    docker = {"name": "docker", "run": f"{reaches} && test -e {contained.home}/key.pem", "sandbox": False}
    ready = f"{connects('$PORT')} && test -e {contained.home}/key.pem"
    contained.configure(service=[service(sandbox=False, ready=ready)], check=[online, docker])
    contained.add("a")

    contained.run()

    receipt = contained.receipt("a")
    assert [(each["containment"]["sandbox"], each["containment"]["network"]) for each in receipt["checks"]] == [
        ("bubblewrap", True),
        (None, True),
    ]
    assert receipt["caveats"] == [
        "The check docker ran outside the sandbox.",
        "The service db ran outside the sandbox.",
        "The command agent builder kept the network, since the policy names no `mode` under [sandbox].",
    ]


@pytest.mark.parametrize("wish", [{"network": True}, {"sandbox": False}])
def test_a_tasks_own_check_gets_no_more_than_the_policy_gives(contained, wish):
    contained.add("a", check=[{"name": "own", "run": "true", **wish}])

    assert "which policy" in contained.harness("plan", contained.plan_file).err and not contained.states()

    contained.checks("true", **wish)
    contained.plan()
    contained.checks("true")
    contained.run()

    assert {(c["containment"]["sandbox"], c["containment"]["network"]) for c in contained.show("a")["checks"]} == {
        ("bubblewrap", False)
    }


def test_harness_probes_a_contracts_server_on_the_private_loopback(pair, outside):
    pair.contain()
    alone = f"import os; assert os.system({connects(outside)!r})\n"
    pair.contracts["orders"] |= {"produce": None, "consume": None, "http": HTTP}
    pair.script("api", builds=write("api.py", alone + server()))
    pair.script("ui", builds=write("ui.py", CLIENT))

    pair.run()

    check = pair.show("api")["checks"][1]
    log = pair.ok("artifact", check["log"]).out
    assert '< 200 {"total": 990}' in log and "owes 990" in log and not check["containment"]["network"]


def test_no_one_is_blamed_when_the_loopback_is_killed(contained):
    pause = contained.pause()
    ready = f"[ -e a.txt ] && {{ {pause.script.strip()}; }}; {connects('$PORT')}"
    contained.configure(service=[service(ready=ready, timeout=10)], review={"approvals": 0}, limits={"repairs": 0})
    contained.add("a")
    run = contained.start_run()
    pause.reached()

    ours = run.descendants(lambda each: "loopback" in str(each.cmdline()))
    for holder in ours:
        with suppress(psutil.NoSuchProcess):  # It ended with its parent.
            holder.kill()
    pause.release()

    assert ours and run.finish().code == 0
    assert {check["outcome"] for check in contained.show("a")["checks"]} == {"pass"}
