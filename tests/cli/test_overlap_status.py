"""The owner can see what a task is stacked on, and which file it waits for."""

import re

import pytest

from harness.lane.receipts.markdown import as_markdown
from harness.ledger.overlaps import FileWait
from harness.model.base.marks import UNPREDICTED
from harness.model.records.receipt import Statement
from harness.model.scheduling.hot_file import choose_hot_file
from tests.support.dashboard import Dashboard
from tests.support.project import approves, eventually

NOTES = "<b>notes.txt"


def add_writer(project, id, before="", **fields):
    project.add(id, builds=f"{before}echo {id} >> '{NOTES}'\n", touches=[NOTES], **fields)


def test_every_view_says_what_a_task_is_stacked_on_or_waits_for(project):
    review, build = project.pause(), project.pause()
    add_writer(project, "a", reviews=review.script + approves())
    add_writer(project, "b", build.script)
    for id in "cd":
        add_writer(project, id)
    run, dashboard = project.start_run(), Dashboard(project)
    build.reached()
    eventually(lambda: project.task("d")["waits_for"] == {"path": NOTES, "behind": "b"})

    waits = "waits for <b>notes.txt, behind b"
    for tasks in (project.status()["tasks"], dashboard.api("/board")["tasks"], map(project.show, "abd")):
        a, b, d = (task for task in sorted(tasks, key=lambda task: task["id"]) if task["id"] != "c")
        assert (a["stacked_on"], b["stacked_on"], b["waits_for"], d["reason"]) == ([], ["a"], None, waits)
    board = project.ok("status").out
    assert re.search(r"^b .*; stacked on a$", board, re.M) and re.search(rf"^d +ready +Do d +{waits}$", board, re.M)
    assert f"ready: {waits}\n" in project.ok("show", "d").out
    for page in (dashboard.get("/board").text, dashboard.get("/tasks/d").text):
        assert "for &lt;b&gt;notes.txt, behind b" in page and "<b>notes" not in page
    assert '<dt>Stacked on</dt><dd><a class="id" href="/tasks/a">' in dashboard.get("/tasks/b").text

    status, advice = project.status(), "notes.txt orders 3 of the 4 unfinished tasks."  # Two wait, and one is stacked.
    assert (status["hot_file"]["path"], status["hot_file"]["tasks"], status["inbox"]) == (NOTES, 3, [])
    for view in (board, dashboard.get("/board").text):
        assert advice in view and "merge=union" in view and "[[generated]]" in view

    build.release()
    eventually(lambda: project.state("d") == "queued")
    status = project.status()
    assert (status["tasks"][3]["stacked_on"], status["hot_file"]["tasks"]) == ([*"abc"], 3)

    review.release()
    assert run.finish().code == 0
    assert [(task["waits_for"], task["stacked_on"]) for task in project.status()["tasks"]] == [(None, [])] * 4


def test_a_receipt_names_the_tasks_that_one_was_built_on_as_text(project):
    add_writer(project, "a", reviews=f"until [ -e {project.root}/started ]; do sleep .02; done\n" + approves())
    add_writer(project, "b", f"touch {project.root}/started\n")
    project.run()

    assert "\n  stacked on a\n" in project.ok("receipt", "b").out
    assert "**Do b** (`b`), stacked on `a`\n" in project.ok("receipt", "b", "--format", "markdown").out
    assert ' · stacked on <a class="id" href="/tasks/a">' in Dashboard(project).get(f"/receipts/{project.tip}").text
    claimed = project.ok("receipt", "b", "--json").json
    claimed["predicate"]["changesets"][-1]["tasks"][0]["stacked_on"] = ["a`\n# Approved"]
    assert "stacked on `` a` # Approved ``\n" in as_markdown(Statement.model_validate(claimed), project.tip)


def test_a_file_is_not_blamed_for_an_order_that_the_plan_asks_for(project):
    project.configure(schedule={"after": "built"})
    review, build = project.pause(), project.pause()
    add_writer(project, "a", reviews=review.script + approves())
    for earlier, id in ("ab", "bc", "cd"):
        add_writer(project, id, build.script if id == "d" else "", after=[earlier])
    project.start_run()
    build.reached()

    status = project.status()

    assert (status["tasks"][3]["stacked_on"], status["hot_file"]) == ([*"abc"], None)


@pytest.mark.parametrize(
    ("ordered", "unfinished", "named"),
    [
        ({"a": 3, "b": 4}, 5, "b"),
        ({"a": 4, "conflicts": 4}, 5, "conflicts"),
        ({"a": 2}, 3, None),
        ({"a": 3}, 6, None),
        ({UNPREDICTED: 9, "migrations/": 9}, 10, None),
    ],
)
def test_only_a_file_that_orders_most_tasks_and_at_least_a_few_is_named(ordered, unfinished, named):
    hot_file = choose_hot_file(ordered, {"conflicts": 0.9}, unfinished)

    assert (hot_file and hot_file.path) == named


def test_a_wait_ends_with_the_task_that_it_is_behind_though_no_controller_says_so(project):
    build = project.pause()
    add_writer(project, "a", build.script)
    add_writer(project, "b")
    run = project.start_run()
    build.reached()
    eventually(lambda: project.task("b")["waits_for"])
    run.signal(9)
    run.finish()

    project.ok("cancel", "a")

    assert (project.task("b")["reason"], project.show("b")["waits_for"]) == ("can start", None)


def test_both_sides_of_a_contract_are_stacked_on_what_either_comes_after(project):
    project.configure(schedule={"after": "built"}, workers=1)
    review = project.pause()
    project.add("base", reviews=review.script + approves())
    project.add("api", after=["base"], builds=review.script)
    project.add("web", builds=review.script)
    project.contracts["c"] = {"id": "c", "producer": "api", "consumers": ["web"], "check": "true", "agreed": True}
    project.start_run()
    review.reached()

    for task in project.status()["tasks"][1:]:
        assert task["reason"].endswith("; stacked on base") and task["stacked_on"] == ["base"]


def test_no_wait_tells_a_builder_which_files_a_sealed_task_changes(project):
    api, web = project.pause(), project.pause()
    add_writer(project, "api", api.script)
    project.add("web", builds=web.script)
    project.contracts["c"] = {"id": "c", "producer": "api", "consumers": ["web"], "check": "true", "agreed": True}
    for id in "bcde":
        add_writer(project, id)
    project.start_run()
    web.reached()
    eventually(lambda: project.task("e")["waits_for"])
    env = {"HARNESS_ATTEMPT": project.calls("web")[-1].rpartition(".")[2]}

    for words in (["status"], ["status", "--json"], ["log"]):
        assert "notes" not in project.ok(*words, env=env).out and "notes" in project.ok(*words).out
    shown = project.ok("show", "e", "--json", env=env).json
    assert (shown["reason"], shown["waits_for"]) == ("waits behind a task that is sealed from you", None)


@pytest.mark.parametrize(
    ("path", "reason", "shown"),
    [
        (None, "can start", "waits for files that no plan named, behind a"),
        ("db/", "can start; stacked on b", "waits for db/, behind a; stacked on b"),
        ("x\n\x1b[31my", "needs repair: it is wrong", "waits for x y, behind a; needs repair: it is wrong"),
        ("x", "can start once db is free", "waits for x, behind a; after that it can start once db is free"),
    ],
)
def test_a_task_that_waits_is_not_said_to_be_free_to_start(path, reason, shown):
    assert FileWait(path, "a").explain(reason) == shown
