"""A command agent in the sandbox: its model, its own folder, and the `harness` commands that it can run."""

import http.server
import json
import sys
import threading

import pytest
import tomlkit

from harness.system.process.self_test import can_overlay, explain_unusable
from tests.support.binaries import need
from tests.support.project import approves, write

# It keeps its settings and its history in its own folder, and asks its model what to write.
AGENT = """
import json, os, pathlib, sys, urllib.request
own = pathlib.Path.home() / ".agent"
reply = urllib.request.urlopen((own / "model").read_text(), sys.stdin.buffer.read()).read().decode()
for path in (own / "history", own.with_name(".agent-lock"), own.with_name(".agent-cache") / "replies"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(reply)
if os.environ["HARNESS_ROLE"] == "build":
    pathlib.Path("answer.txt").write_text(reply)
else:
    pathlib.Path(os.environ["HARNESS_REPORT"]).write_text(json.dumps({"verdict": "approve"}))
"""
MCP_CLIENT = """
import json, os, subprocess
server = json.load(open(os.environ["HARNESS_MCP"]))["mcpServers"]["harness"]
pipe, env = subprocess.PIPE, {"PATH": os.environ["PATH"]} | server["env"]
line = subprocess.Popen([server["command"], *server["args"]], env=env, stdin=pipe, stdout=pipe, text=True)
def send(method, params, **id):
    print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}), file=line.stdin, flush=True)
    return id and json.loads(line.stdout.readline())["result"]
client = {"name": "a", "version": "1"}
send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=1)
send("notifications/initialized", {})
assert not send("tools/call", {"name": "remember", "arguments": {"text": "Told by a tool."}}, id=2)["isError"]
"""


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"42")


@pytest.fixture
def model():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("writable", [[], ["~/.agent"]])
def test_an_agent_that_calls_its_model_and_writes_under_its_home_goes_from_init_to_a_landing(
    new_repository, model, writable
):
    project, home = new_repository, new_repository.root / "home"
    project.edit({".agent/model": model, "agent.py": AGENT}, home)
    need(not explain_unusable() and (writable or can_overlay((home / ".agent",))), "bubblewrap 0.11")
    agent = {"command": [sys.executable, str(home / "agent.py")], "writable": writable}
    settings = {"roles": {"build": ["a"], "review": ["b"]}, "agents": {"a": agent, "b": agent}}
    project.edit({"settings.toml": tomlkit.dumps(settings)}, project.home)
    project.commit({"Makefile": "test:\n\ttrue\n"})
    project.ok("init", "--yes")
    project.git("add", "harness.toml")
    project.git("commit", "-qm", "Configure harness")
    project.ok("add", "Answer")

    project.ok("run")

    receipt = project.receipt("answer")
    assert project.on_target("answer.txt") == "42" and "a kept the network" in " ".join(receipt["caveats"])
    assert receipt["changesets"][0]["tasks"][0]["containment"]["sandbox"] == "bubblewrap"
    assert (home / ".agent/history").exists() == bool(writable)
    assert not (home / ".agent-lock").exists() and not (home / ".agent-cache").exists()


@pytest.mark.both_databases
def test_memory_handoffs_and_tools_work_inside_with_no_network(contained):
    contained.edit({"client.py": MCP_CLIENT}, contained.scripts)
    contained.configure(sandbox={"mode": "auto"})
    contained.remember("Totals are in cents.")
    builds = f"""
        harness memory search cents > a.txt
        HARNESS_ATTEMPT= harness memory add 'Told by a command.' --file a.txt
        echo '{json.dumps({"stands": "From a file."})}' > /tmp/handoff.json
        (cd /; harness -C /tmp handoff save a handoff.json)
        echo '{json.dumps({"stands": "From stdin."})}' | harness handoff save a -
        python {contained.scripts}/client.py
    """
    contained.add("a", builds=builds, reviews=f"harness memory search cents | grep -q Totals\n{approves()}")

    contained.run()

    assert "Totals are in cents." in contained.on_target("a.txt")
    told = [event["fact"] for event in contained.events("fact.recorded") if "Told" in event["fact"]["text"]]
    attempt = contained.show("a")["attempts"][0]["id"]
    assert [fact["sources"][0]["author"]["attempt"] for fact in told] == [attempt] * 2
    assert all(words in str(contained.events("handoff.saved")) for words in ("From a file.", "From stdin."))
    assert "cut short" not in str(contained.receipt("a")["caveats"])


def test_the_server_outside_acts_only_as_that_attempt_and_opens_no_file_for_it(contained):
    contained.edit({".aws/credentials": '{"stands": "DUMMY"}'}, contained.root / "home")
    said, out = contained.scripts / "said", contained.root / "out"
    by_hand = "import sys, pathlib, os; from harness.cli.forwarding import forward as f"
    by_hand += "; sys.exit(f(pathlib.Path(os.environ['HARNESS_SOCKET']), sys.argv[1:]))"
    tries = {
        "harness cancel a": "attempt.not-owner",
        "harness budget --renew": "attempt.not-owner",
        f"harness memory export {out}": "attempt.not-owner",
        "harness ledger export": "attempt.not-owner",
        "harness handoff save a ~/.aws/credentials": "usage",
        f'python -c "{by_hand}" -C {contained.root} status': "attempt.not-owner",
        f'python -c "{by_hand}" schema --out {out}': "attempt.not-owner",
    }
    script = "".join(f"{command} 2>> {said} && exit 1\n" for command in tries)
    contained.add("a", builds=f"unset HARNESS_ATTEMPT\n{script}harness schema plan > /dev/null\n{write('a.txt')}")

    contained.run()

    errors = [line.partition("]")[0] for line in said.read_text().splitlines() if line.startswith("error")]
    assert errors == [f"error[{code}" for code in tries.values()]
    assert not out.exists() and "DUMMY" not in str(contained.events())


def test_its_commands_still_work_after_the_controller_has_died(contained):
    pause = contained.pause()
    contained.add("a", builds=f"{pause.script}harness memory add 'Still here.'\n{write('a.txt')}")
    run = contained.start_run()
    pause.reached()
    run.signal(9)
    run.finish()
    pause.release()

    contained.run()

    assert "Still here." in contained.search("here") and len(contained.calls("a")) == 1
