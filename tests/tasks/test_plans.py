import json

import pytest

from harness.model.base.errors import BadInput
from harness.tasks.plans.reading import read_plan
from tests.support.project import eventually, write

pytestmark = pytest.mark.both_databases

PLAN = """
[[task]]
id = "schema"
title = "Define orders"

[[task]]
id = "api"
title = "Serve orders"
after = ["schema"]
"""
PAIR = {"id": "c", "producer": "a", "consumers": ["b"], "check": "true", "agreed": True}


def task(id, **fields):
    return {"id": id, "title": id, **fields}


def test_loading_a_plan_again_writes_nothing(project):
    project.edit({"plan.toml": PLAN})
    assert project.ok("plan", "plan.toml", "--json").json["added"] == ["schema", "api"]
    events = project.events()

    assert project.ok("plan", "plan.toml", "--json").json["unchanged"] == ["schema", "api"]

    assert project.events() == events
    assert project.states() == {"schema": "ready", "api": "waiting"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_saved_on_windows_is_the_same_plan(project, encoding):
    plan = PLAN + 'brief = """\ntwo\nlines"""\n'
    project.edit({"plan.toml": plan})
    project.ok("plan", "plan.toml")
    (project.path / "PLAN.TOML").write_bytes(plan.replace("\n", "\r\n").encode(encoding))

    assert project.ok("plan", "PLAN.TOML", "--json").json["unchanged"] == ["schema", "api"]


@pytest.mark.parametrize(
    ("error", "words", "plan"),
    [
        ("plan.unknown-task", 'did you mean "api"', {"task": [task("api"), task("b", after=["apii"])]}),
        ("plan.unknown-key", 'did you mean "criteria"', {"task": [task("a", critera=["x"])]}),
        ("plan.unknown-agent", 'did you mean "codex"', {"task": [task("a", agent="codx")]}),
        ("plan.unknown-obligation", '"export"', {"task": [task("a", covers=["export"])]}),
        ("plan.duplicate-id", '"a"', {"task": [task("a"), task("a")]}),
        (
            "plan.cycle",
            "a+b",
            {"task": [task("a"), task("b", after=["x"]), task("x", after=["a"])], "contract": [PAIR]},
        ),
        ("plan.unknown-task", 'contract "c"', {"task": [task("a")], "contract": [PAIR]}),
    ],
)
def test_a_bad_plan_is_refused_whole_with_its_cause(project, error, words, plan):
    project.edit({"plan.json": json.dumps(plan)})

    assert words in project.refused(error, "plan", "plan.json", code=2).err

    assert project.states() == {}


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("p.toml", b'[[task]]\nid = "a\n', "plan.syntax"),
        ("p.json", b'{"task": [], "task": []}', "plan.syntax"),
        ("p.json", b"[" * 100_000, "plan.syntax"),
        ("p.json", b'{"task": [{"id": "a", "title": "\\ud800"}]}', "plan.syntax"),
        ("p.toml", b"title = '\xff'", "plan.encoding"),
        ("p.csv", b"", "plan.format"),
        ("p.toml", b"", "plan.empty"),
    ],
    ids=["toml", "repeated key", "deep", "half a character", "latin-1", "csv", "empty"],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, content, error):
    (tmp_path / name).write_bytes(content)

    with pytest.raises(BadInput) as refusal:
        read_plan(tmp_path / name)

    assert refusal.value.code == error and name in refusal.value.message


def test_a_missing_task_stays_unless_the_plan_is_pruned(project):
    project.add("keep")
    project.add("drop")
    project.plan()
    del project.tasks["drop"]

    assert project.plan()["missing"] == ["drop"]
    assert project.state("drop") == "ready"
    assert project.plan("--prune")["pruned"] == ["drop"]
    assert project.state("drop") == "cancelled"


def test_a_landed_id_with_different_text_refuses_the_whole_plan(project):
    project.add("api")
    project.run()
    project.tasks = {"new": task("new"), "api": task("api", brief="Something else")}

    project.refused("plan.landed-task", "plan", project.plan_file)

    assert project.states() == {"api": "landed"}


def test_an_edited_task_stops_keeps_its_work_and_starts_again_without_spending_a_repair(project):
    pause = project.pause()
    project.configure(limits={"repairs": 0})
    project.add("api", builds=f"echo line >> api.txt\n{pause.script}")
    run = project.start_run()
    pause.reached()

    project.tasks["api"]["brief"] = "A new idea."
    assert project.plan()["changed"] == ["api"]

    assert run.finish().code == 0
    assert project.on_target("api.txt") == "line\nline"
    assert "A new idea." in project.prompts("api")[1]


def test_a_new_priority_does_not_disturb_the_builder(project):
    pause = project.pause()
    project.add("api", builds=write("api.txt") + pause.script)
    run = project.start_run()
    pause.reached()
    project.tasks["api"]["priority"] = 5
    project.plan()
    pause.release()

    assert run.finish().code == 0
    assert len(project.calls("api")) == 1


def test_a_task_added_during_a_run_is_picked_up(project):
    pause = project.pause()
    project.add("slow", builds=write("slow.txt") + pause.script)
    run = project.start_run()
    pause.reached()

    project.ok("add", "Quick")

    eventually(lambda: project.state("quick") == "landed")
    pause.release()
    assert run.finish().code == 0


def test_add_is_repeat_safe_and_keeps_titles_apart(project):
    for title in ("Fix the café", "Fix the café", "Fix the cafe!", "修复", "重试"):
        project.ok("add", title)

    assert [task["title"] for task in project.status()["tasks"]] == ["Fix the café", "Fix the cafe!", "修复", "重试"]
    assert project.status()["tasks"][0]["id"] == "fix-the-cafe"


def test_add_takes_the_labels_of_a_host(project):
    project.ok("add", "Train", "--label", "gpu", "--label", "linux")

    assert project.show("train")["spec"]["labels"] == ["gpu", "linux"]


def test_adding_one_cap_to_a_task_keeps_its_others(project):
    project.ok("add", "Train", "--usd", "2")
    project.ok("add", "Train", "--tokens", "5000")

    assert project.show("train")["spec"]["budget"] == {"usd": 2, "tokens": 5000, "time": None}


def test_add_takes_every_field_of_a_task(project):
    project.ok("add", "First")
    project.ok(
        "add",
        "Second",
        "--id",
        "b",
        "--after",
        "first",
        "--path",
        "src/**",
        "--criterion",
        "-v works",
        "--priority",
        "-2",
    )

    spec = project.show("b")["spec"]
    assert (spec["after"], spec["paths"], spec["criteria"], spec["priority"]) == (
        ["first"],
        ["src/**"],
        ["-v works"],
        -2,
    )


def test_the_dependants_of_a_cancelled_task_say_so_and_go_on_when_it_is_revived(project):
    project.add("a")
    project.add("b", after=["a"])
    project.add("c", after=["b"])
    project.plan()
    project.ok("cancel", "a")

    project.run(code=1)

    assert project.states() == {"a": "cancelled", "b": "parked", "c": "waiting"}
    assert "a, which is cancelled" in project.task("b")["reason"]
    assert "b is parked" in project.task("c")["reason"]
    project.ok("retry", "a")
    project.run()


def test_the_dependants_of_a_parked_task_name_it_and_the_command_that_moves_it(project):
    project.add("a", builds="exit 1")
    project.add("b", after=["a"])
    project.add("c", after=["b"])

    project.run(code=1)

    for dependant in ("b", "c"):
        assert "a is parked" in project.task(dependant)["reason"]
        assert project.task(dependant)["next"].startswith("harness retry a")
        assert project.calls(dependant) == []


def test_an_obligation_that_nothing_covers_fails_the_run_until_it_is_deferred(project):
    project.obligations = {name: {"id": name, "text": f"It can {name}"} for name in ("export", "import")}
    project.add("api", covers=["export"])

    project.run(code=1)

    assert [each["state"] for each in project.status()["obligations"]] == ["met", "uncovered"]
    project.ok("defer", "import", "--why", "next week")
    project.run()
