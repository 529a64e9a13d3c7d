"""The dashboard in a real Chromium."""

import re
import signal

import pytest
from playwright.sync_api import expect

from harness.gate.browser.probe import Probe
from tests.support.dashboard import Dashboard, asks
from tests.support.project import reports, write

pytestmark = pytest.mark.xdist_group("pages")
SECTIONS = [
    "/",
    "/inbox",
    "/board",
    "/timeline",
    "/obligations",
    "/contracts",
    "/receipts",
    "/memory",
    "/design",
    "/spend",
]


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def faults_on(page, dashboard, paths, looks):
    found = []
    for path in paths:
        page.goto(dashboard.origin + path)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        probe = Probe(page)
        for width, scheme in looks:
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            found += [(path, width, scheme, each) for each in (*probe.misfits(), *probe.violations())]
    return found


def test_a_run_is_watched_live_and_its_question_answered_by_keyboard(project, page):
    dashboard, building = Dashboard(project), project.pause()
    page.goto(dashboard.url)
    assert "token" not in page.url
    page.get_by_role("link", name="Board").click()
    expect(page.get_by_role("heading", name="The board is empty")).to_be_visible()
    page.evaluate("window.neverReloaded = true")
    first = f"echo measuring the walls\n{building.script}{asks('Which colour?')}"
    project.add("paint", builds=f'if grep -q Ochre "$HARNESS_BRIEF"; then {write("wall")} else {first} fi')
    project.add("dry", after=["paint"])
    project.start_run("--watch")

    expect(page.locator("#task-paint .tag")).to_have_text("building")
    expect(page.get_by_role("link", name="dry, waiting")).to_be_visible()
    assert page.evaluate("window.neverReloaded")
    page.get_by_role("link", name="Do paint").click()
    expect(page.get_by_role("group", name="Log")).to_have_text("measuring the walls")
    page.get_by_role("link", name="Inbox").click()
    building.release()

    expect(page.get_by_role("heading", name="One thing needs you")).to_be_visible()
    expect(page.get_by_text("Which colour?")).to_be_visible()
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.name") == "text":
            break
    page.keyboard.type("Och")
    project.ok("add", "Meanwhile", "--after", "dry")
    expect(page.get_by_text("2 waiting")).to_be_visible()
    page.keyboard.type("re")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.get_by_role("heading", name="Everything is done")).to_be_visible()
    assert project.briefs("paint")[-1]["tasks"][0]["answers"] == [{"question": "Which colour?", "answer": "Ochre"}]


@pytest.mark.parametrize("path", ["/", "/inbox", "/tasks/ci"])
def test_an_approval_of_what_has_moved_is_refused_and_a_fresh_one_lands(project, page, path):
    project.configure(protected=["ci.yml"])
    project.add("ci", builds=[write("ci.yml", "first"), write("ci.yml", "second")])
    project.run(code=1)
    dashboard, old = Dashboard(project), project.task("ci")["candidate"]
    page.goto(dashboard.url)
    page.goto(dashboard.origin + path)
    project.ok("reject", "ci")
    project.run(code=1)
    new = project.task("ci")["candidate"]

    expect(page.get_by_text("This has changed since")).to_be_visible()
    expect(page.locator(".decide")).to_contain_text(old[:12])
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("no longer the one that you were shown")
    assert project.state("ci") == "parked"

    button(page, "Show it as it is now").click()
    expect(page.locator(".decide")).to_contain_text(new[:12])
    page.get_by_role("textbox").fill("Read it twice")
    button(page, "Approve").click()
    expect(page.locator("#toast")).to_contain_text("Approved")
    expect(button(page, "Approve")).to_have_count(0)
    project.run()
    assert project.on_target("ci.yml") == "second"
    assert project.receipt("ci")["changesets"][0]["reviews"][-1]["summary"] == "Read it twice"


def test_a_second_click_does_not_approve_what_slides_under_the_pointer(project, page):
    project.configure(protected=["*.txt"], land="branch")
    for task in ("one", "two"):
        project.add(task)
    project.run(code=1)
    page.goto(Dashboard(project).url)
    box = button(page, "Approve").first.bounding_box()
    page.evaluate(
        """([x, y]) => new MutationObserver((_, observer) => {
            if (document.querySelectorAll("article").length > 1) return;
            observer.disconnect();
            (window.secondClick = document.elementFromPoint(x, y)).click();
        }).observe(document.querySelector("main"), {childList: true})""",
        [box["x"] + 10, box["y"] + 10],
    )

    button(page, "Approve").first.click()

    expect(page.get_by_role("article")).to_have_count(1)
    expect(button(page, "Approve")).to_be_enabled()
    assert page.evaluate("window.secondClick.value") == "approve" and project.state("two") == "parked"
    project.run(code=1)
    expect(page.get_by_role("heading", name="2 things need you")).to_be_visible()
    expect(page.locator("#preview")).to_contain_text("harness promote")


def test_a_draft_outlasts_a_change_of_the_form_around_it(project, page):
    project.ok("add", "One")
    page.goto(Dashboard(project).url.replace("/?", "/tasks/one?"))
    page.get_by_text("Step in").click()
    page.get_by_role("textbox").fill("Half a thought")

    project.ok("cancel", "one")

    expect(button(page, "Retry")).to_be_visible()
    expect(page.get_by_role("textbox")).to_have_value("Half a thought")
    expect(page.get_by_role("textbox")).to_be_focused()


def test_the_owner_rejects_retries_cancels_and_answers_a_message_on_a_phone(project, page):
    project.configure(protected=["ci.yml"], limits={"repairs": 0})
    project.add("ci", builds=write("ci.yml"))
    project.add("bad", builds=write("bad.txt", "BAD"))
    project.add("moot", builds=asks("Really?"))
    project.add("chatty", builds=write("c") + reports({"messages": [{"text": "Is Friday fine?", "to": "owner"}]}))
    project.run(code=1)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(Dashboard(project).url)

    for words, verb in (
        ("Do ci", "Reject"),
        ("Do bad", "Retry"),
        ("Do moot", "Cancel task"),
        ("Friday", "Send answer"),
    ):
        card = page.get_by_role("article").filter(has_text=words)
        card.get_by_role("textbox").fill(f"{verb}, please")
        button(card, verb).click()
        expect(card).to_have_count(0)

    assert project.states() == {"ci": "ready", "bad": "ready", "moot": "cancelled", "chatty": "landed"}
    assert project.show("ci")["findings"][0]["text"] == "Reject, please"
    assert project.events("message.recorded")[-1]["message"]["text"] == "Send answer, please"


def test_every_page_is_accessible_fits_a_phone_and_shows_markup_as_text(full, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(full.url)
    paths = [*SECTIONS, "/tasks/orders", "/tasks/ci", "/tasks/csv", "/tasks/cache", "/tasks/mail", "/receipts/orders"]

    assert faults_on(page, full, paths, [(360, "dark"), (1280, "light")]) == []

    for path in ("/", "/board", "/tasks/orders", "/obligations", "/contracts", "/receipts/orders", "/memory"):
        page.goto(full.origin + path)
        assert "<script>alert(2)" in page.inner_text("main") and "\u202e" not in page.inner_text("main"), path
        assert page.locator("main script, main img").count() == 0
    page.goto(f"{full.origin}/tasks/ci")
    expect(page.locator(".diff")).to_contain_text("</script>⟨U+202E⟩")
    assert all(url.startswith(full.origin) for url in asked)


def test_empty_and_error_pages_are_accessible_and_say_what_to_do(new_repository, page):
    dashboard = Dashboard(new_repository)
    assert faults_on(page, dashboard, ["/"], [(360, "light")]) == []
    expect(page.get_by_role("heading")).to_have_text("This dashboard is locked")
    page.goto(dashboard.url)

    assert faults_on(page, dashboard, [*SECTIONS, "/tasks/absent"], [(360, "light")]) == []

    expect(page.get_by_text('There is no task "absent".')).to_be_visible()
    page.goto(f"{dashboard.origin}/spend")
    expect(page.get_by_text("harness init")).to_be_visible()
    expect(page.locator("#link")).to_have_text("Connected")
    dashboard.command.signal(signal.SIGTERM)
    assert dashboard.command.finish().code == 0
    expect(page.locator("#link")).to_have_text("Not connected")


def test_the_board_stays_small_and_searchable_with_1250_tasks(project, page):
    for number in range(1250):
        project.tasks[number] = {
            "id": f"t{number}",
            "title": f"Job {number}",
            "after": [f"t{number - 1}"] * (number % 5 > 0),
        }
    project.plan()
    dashboard = Dashboard(project)
    page.goto(dashboard.url)
    page.get_by_role("link", name="1,000 waiting").click()

    expect(page.get_by_text("1 to 50 of 1,000")).to_be_visible()
    assert page.locator("*").count() < 1500 and page.locator("#graph a").count() == 60
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("51 to 100 of 1,000")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.type("/job 1231\n")
    expect(page.locator("#tasks li")).to_have_text(re.compile("Job 1231"))
    expect(page.locator("#graph a")).to_have_count(3)
    project.ok("cancel", "t1231")
    expect(page.get_by_role("heading", name="No task matches")).to_be_visible()
