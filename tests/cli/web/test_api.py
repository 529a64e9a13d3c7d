import json
import re
import socket
from pathlib import Path

import jsonschema
import psutil
import pytest

from harness.cli.web.api import VIEWS
from tests.support.dashboard import Dashboard, asks
from tests.support.project import eventually, write

ROOT = Path(__file__).parents[3]
reading = pytest.mark.xdist_group("api")


@reading
@pytest.mark.parametrize("view", VIEWS, ids=lambda view: view.name)
def test_each_view_is_documented_json_that_fits_its_schema(full, view):
    document = full.api(view.path.replace("{id}", "orders"))

    jsonschema.validate(document, json.loads((ROOT / f"contracts/api-{view.name}.schema.json").read_text()))
    assert f"`GET {view.path.replace('{id}', 'ID')}" in (ROOT / "docs/reference/interfaces.md").read_text()


@reading
def test_a_tasks_story_has_its_diff_findings_log_and_package(full):
    task = full.api("/tasks/orders")

    assert [(file["path"], file["added"], file["removed"]) for file in task["diffs"][0]["files"]] == [
        ("shop/orders.py", 2, 1)
    ]
    assert task["story"]["findings"][0]["line"] == 3 and task["attempt"]["log"].endswith("14 tests passed")
    assert {"task", "contract", "design", "finding"} <= {item["kind"] for item in task["attempt"]["manifest"]["items"]}
    reply = full.get(f"/artifacts/{task['story']['attempts'][-2]['output']['stdout']}")
    assert "<script>" in reply.text and reply.headers["content-type"].startswith("text/plain")
    graph = full.api("/board")["graph"]
    columns = {node["id"]: node["column"] for node in graph["nodes"]}
    assert columns == {"orders": 0, "report": 0, "csv": 1, "cache": 1, "mail": 2, "docs": 2}
    assert {"start": "orders", "to": "report", "contract": "totals"} in graph["edges"]


@reading
@pytest.mark.parametrize("path", ["/", "/api/v1/board", "/api/v1/events", "/artifacts/0", "/absent", "/static"])
@pytest.mark.parametrize("given", [{}, {"Authorization": "Bearer wrong"}, {"Cookie": "harness=\u00e9".encode()}])
def test_nothing_is_shown_without_the_token(full, path, given):
    reply = full.stranger.get(f"{path}?token=wrong", headers=given)

    assert reply.status_code == 401 and "repo" not in reply.text and "set-cookie" not in reply.headers
    assert "default-src 'none'" in (policy := reply.headers["content-security-policy"]) and "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy


@reading
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Host": "example.com@127.0.0.1"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "laptop.example.net", "Origin": "https://laptop.example.net"}, 200),
        ({"Origin": "https://laptop.example.net"}, 200),
    ],
)
def test_host_and_origin_are_checked_even_with_the_token(full, headers, status):
    assert full.stranger.get("/api/v1/inbox", headers=full.key | headers).status_code == status


@reading
def test_it_listens_on_loopback_alone_and_gives_a_browser_nothing_that_it_would_send_to_another_port(full):
    listening = [
        each.laddr.ip for each in psutil.Process(full.command.pid).net_connections() if each.status == "LISTEN"
    ]
    signed_in = full.stranger.get(full.url)
    artifact = re.search(r'href="(/artifacts/\w+)\?(key=\w+)"', full.get("/tasks/orders").text)

    assert listening == ["127.0.0.1"] and "set-cookie" not in signed_in.headers and full.token not in signed_in.text
    assert full.stranger.get("/board").status_code == 401
    assert full.stranger.get(f"{artifact[1]}?{artifact[2]}").status_code == 200
    assert full.stranger.get(f"/board?{artifact[2]}").status_code == 401
    assert full.stranger.post(f"/api/v1/tasks/csv/cancel?token={full.token}").status_code == 401


@reading
@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("/board?page=0", None, 400, "request.invalid"),
        ("/board?state=done", None, 400, "request.invalid"),
        ("/events?after=soon", None, 400, "request.invalid"),
        ("/receipts/--all", None, 400, "request.invalid"),
        ("/receipts/absent", None, 404, "git.unknown-revision"),
        ("/tasks/ordrs", None, 404, "task.unknown"),
        ("/tasks/orders?attempt=absent", None, 404, "attempt.unknown"),
        ("/artifacts/xyz", None, 404, "ledger.unknown-artifact"),
        ("/tasks/ci/cancel", None, 405, "web.method"),
        ("/tasks/ci/land", b"", 404, "web.unknown"),
        ("/tasks/ci/approve", b"{}", 400, "request.missing-key"),
        ("/tasks/ci/approve", b'{"seen": {"subject": "0"}}', 409, "task.stale"),
        ("/tasks/cache/retry", b'{"seen": {"subject": "0"}}', 409, "task.stale"),
        ("/tasks/ci/reject", b'{"seen": {"protected": []}}', 409, "task.stale"),
        ("/tasks/csv/answer", b'{"text": "Yes", "seen": {"question": "Another?"}}', 409, "task.stale"),
        ("/tasks/csv/answer", b'{"text": " "}', 400, "answer.empty"),
        ("/tasks/csv/answer", b'{"txet": "Yes"}', 400, "request.unknown-key"),
        ("/tasks/csv/answer", b'{"text": "\\ud800"}', 400, "request.syntax"),
        ("/tasks/csv/answer", b"[", 400, "request.syntax"),
        pytest.param("/tasks/csv/answer", b" " * (2**20 + 1), 413, "web.too-large", id="large"),
        ("/tasks/orders/cancel", b"", 409, "task.cannot-cancel"),
    ],
)
def test_a_bad_request_gets_a_code_and_changes_nothing(full, path, body, status, code):
    before = full.api("/board")

    reply = full.stranger.request("GET" if body is None else "POST", f"/api/v1{path}", headers=full.key, content=body)

    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)
    assert full.api("/board") == before


def test_the_stream_gives_each_event_once_and_resumes(project):
    project.add("one", builds=asks("Which?"))
    project.run(code=1)
    dashboard, count = Dashboard(project), len(project.events())

    with dashboard.stranger.stream("GET", "/api/v1/events", headers=dashboard.key | {"Last-Event-ID": "2"}) as reply:
        assert dashboard.post("/tasks/one/answer", text="That one")["state"] == "ready"
        entries = (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: "))
        heard = [next(entries) for _ in range(count - 1)]

    assert [entry["seq"] for entry in heard] == list(range(3, count + 2))
    assert heard[-1]["text"] == "the owner answers: That one"


def test_the_log_of_a_running_attempt_is_redacted(project):
    project.commit({".gitignore": ".env\n"})
    project.edit({".env": "API_KEY=k3y-0123456789abcdef\n"})
    project.configure(workspace={"copy": [".env"]})
    pause = project.pause()
    project.add("one", builds="cat .env\n" + pause.script + write("one"))
    dashboard = Dashboard(project)
    project.start_run()
    pause.reached()

    assert eventually(lambda: dashboard.api("/tasks/one")["attempt"]["log"]) == "API_KEY=[redacted API_KEY]"


def test_serve_refuses_what_it_cannot_do_and_takes_a_fixed_token(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        project.refused("web.port", "serve", "--port", taken.getsockname()[1])
    project.refused("usage", "serve", "--allow-host", "*", code=2)
    project.refused("web.weak-token", "serve", env={"HARNESS_SERVE_TOKEN": "short"}, code=2)
    project.refused("attempt.not-owner", "serve", env={"HARNESS_ATTEMPT": "build-1"})

    assert Dashboard(project, env={"HARNESS_SERVE_TOKEN": "a1" * 16}).token == "a1" * 16
