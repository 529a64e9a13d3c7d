"""The dashboard says what is so, and hides nothing that the owner needs."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Dashboard, asks, spends
from tests.support.project import eventually, rejects, reports, write

pytestmark = pytest.mark.xdist_group("truthfulness")


def visit(page, dashboard, path):
    page.goto(dashboard.url.replace("/?", f"{path}{'&' if '?' in path else '?'}"))
    return page.locator("main")


def test_the_first_page_is_the_report(full, page):
    visit(page, full, "/")

    expect(page.get_by_role("heading", level=1)).to_have_text("Report")
    expect(page.locator("#landed li")).to_have_count(2)
    expect(page.get_by_role("article").filter(has_text="Should cancelled orders")).to_contain_text("Send answer")
    expect(page.locator("#left")).to_contain_text("harness followup report --item 1")
    expect(page.locator("#rework li").first).to_contain_text("Reviewers' rejections, governed by limits.repairs")
    expect(page.locator("#rework li")).to_have_count(2)
    billed = full.api("/spend")["budget"]["spent"]["usd"]
    expect(page.locator("#cost tfoot")).to_contain_text(f"${billed:.2f}")
    page.get_by_role("link", name="12 hours").click()
    expect(page.locator("#top time")).to_be_visible()
    assert full.api("/report?since=teatime", 400)["error"]["code"] == "usage"


@pytest.mark.parametrize("during", ["the build", "set-up"])
def test_a_killed_run_is_not_active_and_its_downtime_is_not_build_time(project, page, during):
    working = project.pause()
    project.add("a", builds=(working.script if during == "the build" else "") + write("a.txt"))
    if during == "set-up":
        project.configure(workspace={"setup": working.script})
    run, dashboard = project.start_run(), Dashboard(project)
    working.reached()
    visit(page, dashboard, "/board")
    expect(page.locator("#run")).to_have_text("A run is active")

    run.signal(signal.SIGKILL)
    working.release()

    expect(page.locator("#run")).to_have_text("No run is active")
    eventually(lambda: list(project.home.glob("**/build-*/*/exit.json")))
    finished = time.time()
    project.run()
    assert project.show("a")["attempts"][0]["ended_at"] <= finished


def test_the_timeline_draws_the_whole_run_with_ticks_totals_failures_and_zoom(project, page):
    project.configure(limits={"repairs": 0})
    for number in range(21):
        project.add(f"t{number}")
    project.add("bad", builds=write("bad.txt", "BAD"))
    project.add("refused", reviews=rejects())
    project.add("asks", builds=asks("Which?"))
    project.run(code=1)
    dashboard = Dashboard(project)
    visit(page, dashboard, "/timeline")

    assert dashboard.api("/timeline")["paging"]["total"] > 60
    expect(page.locator("#chart rect.is-build")).to_have_count(24)
    expect(page.locator("#totals")).to_contain_text(re.compile(r"build: 24 in .*review: 22 in [^,]+, 1 failed"))
    expect(page.locator("#chart .cross")).to_have_count(2)
    expect(page.locator("#lane-bad .failed.is-check, #lane-refused .failed.is-review")).to_have_count(2)
    drawn = page.locator("#chart rect[class]").count()
    page.get_by_role("link", name="Zoom in at 0").click()
    expect(page.get_by_role("link", name="Zoom out")).to_be_visible()
    assert 0 < page.locator("#chart rect[class]").count() < drawn
    assert dashboard.api("/timeline?start=1&end=2")["window"] is None
    for wrong in ("start=2&end=1", "start=nan", "end=1e99"):
        dashboard.api(f"/timeline?{wrong}", 400)


def test_spend_says_that_work_has_stopped_and_keeps_estimates_and_small_sums_apart(project, page):
    reviewer = project.policy["agents"]["reviewer"] | {"billing": "subscription"}
    project.configure(agents={"reviewer": reviewer})
    verdict = reports({"verdict": "approve", "usage": {"cost_usd": 2}})
    project.add("a", builds=write("a.txt") + spends(0.004, "Done"), reviews=verdict)
    project.run()
    project.policy["agents"]["maker"] = project.policy["agents"].pop("builder")
    project.configure(roles={"build": ["maker"]}, limits={"run_usd": 0.003})

    visit(page, Dashboard(project), "/spend")

    expect(page.locator("#stopped")).to_contain_text("no agent starts. To go on, run harness budget --renew")
    expect(page.locator("meter.is-spent")).to_have_count(1)
    expect(page.locator("#agents li").filter(has_text="removed").locator(".aside")).to_have_text("$0.004")
    for total in ("#total", "#costliest"):
        expect(page.locator(total)).to_contain_text("$0.004 and about $2.00 of subscription use")
    assert "no agent starts" in project.ok("budget").out


def test_what_the_owner_said_is_shown_whole_and_a_draft_outlasts_a_reload(project, page):
    question, answer = "Which? " + "q" * 500, "This `one`. " + "a" * 500
    project.configure(limits={"repairs": 0})
    script = f'if grep -q Advice "$HARNESS_BRIEF"; then {write("a.txt")} else {write("a.txt", "BAD")} fi\n'
    project.add("a", builds=f'if grep -q aaaaaaaaaaaa "$HARNESS_BRIEF"; then {script} else {asks(question)} fi')
    project.run(code=1)
    visit(page, Dashboard(project), "/tasks/a")
    page.get_by_role("button", name="Send answer").click()
    expect(page.get_by_role("alert")).to_have_text("The answer is empty.")

    page.get_by_role("textbox").fill(answer)
    page.reload()

    expect(page.get_by_role("textbox")).to_have_value(answer)
    page.get_by_role("button", name="Send answer").click()
    expect(page.locator("#toast")).to_contain_text("Answered")
    project.run(code=1)
    page.reload()
    expect(page.get_by_role("textbox")).to_have_value("")
    project.ok("retry", "a", "--why", "Advice")
    project.run()
    expect(page.locator("#said p, #said blockquote")).to_have_text([question, answer.replace("`", ""), "Advice"])
    assert all(words in project.ok("show", "a").out for words in (question, answer, "you advised: Advice"))


def test_an_empty_answer_to_a_message_is_refused_in_plain_words(project):
    project.add("a", builds=write("a.txt") + reports({"messages": [{"text": "Is Friday fine?", "to": "owner"}]}))
    project.run()
    dashboard = Dashboard(project)
    [item] = dashboard.api("/inbox")["items"]

    assert dashboard.post(f"/inbox/{item['id']}/answer", 400, text=" ")["error"]["message"] == "the answer is empty."


def test_one_rejection_is_shown_once_in_the_round_that_ran_and_a_log_from_its_end(project, page):
    project.configure(protected=["a.txt"])
    project.add("a", builds=write("a.txt") + "seq 40")
    project.run(code=1)
    project.ok("reject", "a", "--why", "Not like that")
    project.run(code=1)

    visit(page, Dashboard(project), "/tasks/a")

    expect(page.locator("#findings .stage").filter(has_text="owner")).to_have_count(1)
    expect(page.locator("#standing")).to_contain_text("after 4 rounds: the builder offered the same change")
    expect(page.locator("#top")).to_contain_text("round 4")
    assert "Not like that" in project.prompts("a")[-1]
    log = page.get_by_role("group", name="Log")
    box, text = log.bounding_box(), log.locator("span").bounding_box()
    assert text["y"] < box["y"] and text["y"] + text["height"] < box["y"] + box["height"]


def test_memory_shows_a_facts_scope_evidence_and_expiry_and_has_further_pages(project, page):
    project.ok("add", "One")
    project.remember("The oldest fact", "--type", "decision", "--task", "one", "--file", "README.md")
    for id in "abc":
        facts = [{"text": f"{id}{n}x needs {id}{n}y"} for n in range(17)]
        project.add(id, builds=write(id) + reports({"facts": facts}))
    project.ok("cancel", "one")
    project.run()
    project.remember("The newest fact", "--source", "A call with `ops`", "--expires", "3d")

    visit(page, Dashboard(project), "/memory")

    expect(page.locator("#facts li").first).to_contain_text(re.compile("whole project · expires in 2 days"))
    expect(page.locator("#facts li").first).to_contain_text("Evidence: A call with ops")
    expect(page.locator("#facts li")).to_have_count(50)
    page.get_by_role("link", name="More facts").click()
    expect(page.locator("#facts li").last).to_contain_text("for the task one · until README.md changes")


def test_a_contract_says_which_version_is_in_force(project, page):
    for id in ("api", "ui"):
        project.add(id)
    project.contracts["c"] = {"id": "c", "producer": "api", "consumers": ["ui"], "check": "true", "agreed": True}
    project.run()
    for id in ("api2", "ui2"):
        project.add(id)
    project.contracts["c"] |= {"version": "2.0.0", "producer": "api2", "consumers": ["ui2"]}
    project.plan()

    expect(visit(page, Dashboard(project), "/contracts")).to_contain_text("1.0.0, until 2.0.0 lands")
    expect(page.get_by_text("The terms of 1.0.0")).to_be_visible()
    assert "1.0.0 is in force" in project.ok("contract", "list").out


def test_receipts_and_obligations_say_what_was_undone_or_lost_and_a_clone_lists_them(project, page):
    project.obligations = {"it": {"id": "it", "text": "Have it"}}
    project.add("undone", covers=["it"])
    project.run()
    first = project.tip
    project.ok("undo", "undone")
    project.run(code=1)
    before = project.tip
    project.add("lost", covers=["it"])
    project.run()
    project.git("reset", "-q", "--hard", before)
    dashboard = Dashboard(project)

    visit(page, dashboard, "/receipts")
    expect(page.locator(".notice")).to_have_text(["main no longer holds lost.", "undone was undone by undo-undone."])
    expect(visit(page, dashboard, f"/receipts/{first}")).to_contain_text("undone was undone by undo-undone.")
    expect(visit(page, dashboard, "/obligations")).to_contain_text("undone: undone · no longer on the target: lost")

    project.git("clone", "-q", ".", clone := project.root / "clone")
    visit(page, Dashboard(project, cwd=clone), "/receipts")
    expect(page.get_by_text("Landed from another clone")).to_have_count(2)
    page.get_by_role("link", name="Do undone", exact=True).click()
    expect(page.get_by_label("Verification")).to_contain_text("verified")


def test_the_board_keeps_its_filter_in_sight_and_its_graph_whole_and_out_of_the_way(project, page):
    project.add("a-task-with-quite-a-long-name", title="Mend `parse`")
    project.add("later", after=["a-task-with-quite-a-long-name"])
    project.plan()
    dashboard = Dashboard(project)

    visit(page, dashboard, "/board?state=waiting&q=mend")
    expect(page.locator("#tools [aria-current]")).to_have_text("0 waiting")

    visit(page, dashboard, "/board")
    node = page.locator("#node-a-task-with-quite-a-long-name")
    expect(node.locator("text")).to_have_text("a-task-with-quite-a-long-name")
    label, box = node.locator("text").bounding_box(), node.locator("rect").bounding_box()
    assert label["x"] + label["width"] < box["x"] + box["width"]
    expect(page.locator("#tasks .title code")).to_have_text("parse")
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    expect(node).to_be_hidden()
    expect(page.locator("#tasks li").first).to_be_in_viewport()
