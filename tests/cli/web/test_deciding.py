"""A decision in the browser reaches the task that it was meant for, and no other."""

import http.server
import threading

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Dashboard, asks
from tests.support.project import approves, eventually, write

pytestmark = pytest.mark.xdist_group("deciding")


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def two_parked(project, builds):
    project.configure(protected=["*.yml"], limits={"repairs": 0})
    for task in ("one", "two"):
        project.add(task, builds=builds)
    project.run(code=1)


@pytest.mark.parametrize(
    ("verb", "builds", "state"),
    [("Cancel task", asks("Why?"), "cancelled"), ("Reject", write("ci.yml"), "ready"), ("Retry", "false", "ready")],
    ids=["cancel", "reject", "retry"],
)
def test_a_double_click_makes_one_decision_which_can_be_taken_back(project, page, verb, builds, state):
    two_parked(project, builds)
    before = project.task("one")
    page.goto(Dashboard(project).url)
    box = button(page, verb).first.bounding_box()
    page.evaluate(
        """([x, y]) => new MutationObserver((_, observer) => {
            if (document.querySelectorAll("article").length > 1) return;
            observer.disconnect();
            (window.secondClick = document.elementFromPoint(x, y)).click();
        }).observe(document.querySelector("main"), {childList: true})""",
        [box["x"] + 10, box["y"] + 10],
    )

    button(page, verb).first.click()

    expect(page.get_by_role("article")).to_have_count(1)
    expect(button(page, verb)).to_be_enabled()
    assert page.evaluate("window.secondClick.textContent") == verb
    assert project.states() == {"one": state, "two": "parked"}
    expect(take_back := button(page, "Take back")).to_be_enabled()
    assert take_back.evaluate("it => getComputedStyle(it).color != getComputedStyle(it.parentNode).color")
    take_back.click()
    expect(page.get_by_role("article")).to_have_count(2)
    assert project.task("one") == before
    project.ok("ledger", "check")


def test_a_rejection_that_was_taken_back_no_longer_counts_and_a_later_one_cannot_be_mistaken_for_it(project):
    project.queue(a={"a.txt": "x"})
    dashboard = Dashboard(project)
    mistake = dashboard.post("/tasks/a/reject", text="A slip")["decision"]
    dashboard.post("/tasks/a/take-back", decision=mistake)
    cancel = dashboard.post("/tasks/a/cancel")["decision"]
    assert dashboard.post("/tasks/a/take-back", 409, decision=mistake)["error"]["code"] == "task.cannot-take-back"
    dashboard.post("/tasks/a/take-back", decision=cancel)

    project.run()

    assert len(project.calls("a")) == 1 and project.receipt("a")["changesets"][0]["tasks"][0]["rejections"] == []


def test_going_back_does_not_put_a_draft_into_another_tasks_box(project, page):
    two_parked(project, asks("Which?"))
    page.goto(Dashboard(project).url)
    page.get_by_role("link", name="Inbox").click()
    page.get_by_role("textbox").first.fill("Meant for one")
    page.get_by_role("link", name="Do one").click()
    page.get_by_role("textbox").fill("Ochre")
    button(page, "Send answer").click()
    expect(page.locator("#toast")).to_contain_text("Answered")

    page.go_back()

    expect(page.get_by_role("article")).to_have_count(1)
    expect(page.locator("#link")).to_have_text("Connected")
    assert page.get_by_role("textbox").input_value() == ""


def test_a_cancel_stops_a_task_whose_builder_has_just_finished(project, page):
    building, reviewing = project.pause(), project.pause()
    project.add("one", builds=building.script + write("one.txt"), reviews=reviewing.script + approves())
    run = project.start_run()
    building.reached()
    page.goto(Dashboard(project).url.replace("/?", "/tasks/one?"))
    page.get_by_text("Step in").click()
    page.get_by_role("textbox").fill("Not needed")
    building.release()
    reviewing.reached()

    button(page, "Cancel task").click()

    expect(page.locator("#toast")).to_contain_text("one is now cancelled")
    assert run.finish().code == 0 and not project.on_target("one.txt")


def test_a_protected_file_is_first_marked_and_whole_however_large_the_change(project, page):
    project.configure(protected=["z.yml"])
    project.add("ci", builds="for n in $(seq 304); do echo $n > f$n.txt; done; seq 1600 > z.yml")
    project.run(code=1)

    page.goto(Dashboard(project).url.replace("/?", "/tasks/ci?"))

    first = page.locator(".file").first
    assert first.locator("summary").inner_text().split()[:2] == ["z.yml", "protected"]
    assert first.locator(".added").count() == 1600


def test_a_question_is_kept_and_shown_as_it_was_written(project, page):
    question = "Which?\na:\n  b: 1\nor\na:\nb: 1"
    project.add("one", builds=asks(question))
    project.run(code=1)

    page.goto(Dashboard(project).url)

    assert page.locator("blockquote").inner_text() == question
    for command in (["status"], ["show", "one"]):
        assert ">   b: 1\n" in project.ok(*command).out
    project.ok("answer", "one", "The first")
    assert project.events("task.answered")[0]["exchange"]["question"] == question


def test_another_local_server_is_sent_nothing_that_reads_the_dashboard(project, page):
    received = []

    class Other(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(dict(self.headers))
            self.send_error(404)

    project.ok("add", "Private plans")
    dashboard = Dashboard(project)
    page.goto(dashboard.url)
    page.goto(f"{dashboard.origin}/board")
    assert "Private plans" in page.inner_text("main")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Other) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()

    headers = {name: value for name, value in eventually(lambda: received)[0].items() if name != "Host"}
    assert httpx.get(f"{dashboard.origin}/board", headers=headers, trust_env=False).status_code == 401


def test_a_lost_landing_offers_to_land_it_again_and_has_no_plain_approve(project, page):
    project.add("one")
    project.run()
    project.git("reset", "--hard", "main~1")

    page.goto(Dashboard(project).url)

    labels = page.locator(".decide button").all_inner_texts()
    assert labels == ["Land it again", "The target does hold it", "Build it again", "Do without it"]


@pytest.mark.parametrize("width", [1280, 375])
def test_a_steer_from_the_task_page_reaches_the_running_builder_and_stays_text(project, page, width):
    pause = project.pause()
    project.add("api", builds=write("api.txt") + pause.script)
    run = project.start_run()
    pause.reached()
    dashboard = Dashboard(project)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(dashboard.url.replace("/?", "/tasks/api?"))

    page.get_by_text("Steer", exact=True).click()
    page.get_by_label("An instruction for its builder").fill("Use <script>alert(1)</script>")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    button(page, "Send instruction").click()

    expect(page.locator("#said")).to_contain_text("Use <script>alert(1)</script>")
    assert run.finish().code == 0 and "Use <script>alert(1)</script>" in project.prompts("api")[1]
    expect(page.locator("#steer")).to_have_count(0)


@pytest.mark.parametrize("width", [1280, 375])
def test_a_task_is_added_with_a_file_and_a_refusal_keeps_what_was_typed(project, page, width):
    dashboard = Dashboard(project)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(dashboard.url.replace("/?", "/board?"))
    page.get_by_text("Add a task", exact=True).click()
    page.get_by_label("What to do").fill("Fix login")
    page.get_by_label("It is done when").fill("One\n\nTwo")
    file = {"name": "<b>crash.log", "mimeType": "text/plain", "buffer": b"x" * (5 * 2**20 + 1)}
    page.get_by_label("Files").set_input_files(file)
    button(page, "Add task").click()
    expect(page.get_by_role("alert")).to_contain_text("over 5 MiB")
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.get_by_label("Files").set_input_files(file | {"buffer": b"boom"})
    button(page, "Add task").click()

    page.locator("#tasks").get_by_role("link", name="Fix login").click()
    page.get_by_role("link", name="<b>crash.log").click()
    expect(page.locator("body")).to_have_text("boom")
    assert project.show("fix-login")["spec"]["criteria"] == ["One", "Two"]


def test_a_task_from_the_dashboard_carries_no_command_and_names_no_file_to_read(project):
    dashboard = Dashboard(project)

    for more in (
        {"check": [{"name": "x", "run": "true"}]},
        {"attach": [{"name": "a.log", "data": "!!!"}]},
        {"id": "x"},
        {"attach": ["README.md"]},
        {"attach": [{"name": "a", "data": "A"}]},
    ):
        assert dashboard.post("/tasks", 400, title="Fix", **more)["error"]["code"].startswith("request.")
    assert dashboard.stranger.post("/api/v1/tasks", json={"title": "Fix"}).status_code == 401

    assert project.states() == {}
