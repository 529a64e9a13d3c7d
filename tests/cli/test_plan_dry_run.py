"""`plan --dry-run` shows the order that a plan would be built in, and loads nothing."""

import json
import re
from pathlib import Path

import jsonschema

from harness.model.base.marks import UNPREDICTED
from harness.model.records.events import ChangesetPlaced
from harness.project.project import Project
from harness.tasks.writes import write as write_ledger

SCHEMA = Path(__file__).parents[2] / "contracts/plan-dry-run-output.schema.json"


def add(project, **touches):
    for id, paths in touches.items():
        project.add(id, touches=paths.split())


def steps(forecast):
    return {"+".join(build["tasks"]): build["step"] for build in forecast["order"]}


def beneath(forecast):
    found = {build["tasks"][0]: build["on_top_of"] for build in forecast["order"]}
    return {id: [(each["task"], each["path"]) for each in some] for id, some in found.items() if some}


def learn(project, *observations):
    project.ok("add", "Earlier")
    with write_ledger(Project.at(project.path)) as tx:
        for observed in observations:
            tx.append(ChangesetPlaced(tasks=("earlier",), place=1, placement=None, observed=observed))
    project.ok("cancel", "earlier")


def test_it_shows_the_order_the_overlaps_and_the_longest_chain_and_agrees_with_a_run(project):
    add(project, a="x.py", b="x.py y.py", c="y.py", d="z.py")
    project.add("e", after=["b"], brief="Describe it in README.md.")
    project.add("f", after=["b"], brief="So does this, in README.md.")

    forecast, shown = project.plan("--dry-run"), project.ok("plan", project.plan_file, "--dry-run").out

    jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text())).validate(forecast)
    assert steps(forecast) == {"b": 1, "d": 1, "a": 2, "c": 2, "e": 2, "f": 3}
    assert [each["task"] for each in project.run("--dry-run", "--json").json["start"]] == ["b", "d"]
    assert [" ".join(line.split()) for line in shown.splitlines()[:-2] if line] == [
        "Nothing was loaded. Loading it would report:",
        "Added: a, b, c, d, e, f",
        "Expected order: the tasks of one step can be built side by side",
        "1 b, d",
        "2 a on top of b, for x.py",
        "2 c on top of b, for y.py",
        "2 e after b",
        "3 f after b; on top of e, for README.md",
        "Overlaps",
        "README.md ordered chance of a conflict 50% e, f",
        "x.py ordered chance of a conflict 50% b, a",
        "y.py ordered chance of a conflict 50% b, c",
        "Longest chain: 3 builds, one after another",
        "b, e, f",
    ]
    assert project.states() == {}


def test_priority_contracts_and_seals_count_as_in_a_run(project):
    add(project, low="x.py", api="x.py", web="x.py", first="y.py")
    project.contracts["c"] = {"id": "c", "producer": "api", "consumers": ["web"], "check": "true", "agreed": True}
    project.tasks["api"]["priority"] = 1
    project.add("urgent", touches=["y.py"], after=["first"], priority=9)
    for id in ("one", "two"):
        project.add(id, touches=["x.py"], seal="race")

    forecast = project.plan("--dry-run")

    assert steps(forecast) == {"api+web": 1, "first": 1, "one": 1, "two": 1, "low": 2, "urgent": 2}
    assert beneath(forecast) == {"low": [("api", "x.py")]}


def test_no_task_goes_on_top_of_one_of_lower_priority(project):
    add(project, low="x.py", other="y.py")
    project.add("urgent", touches=["x.py"], after=["other"], priority=9)

    assert beneath(project.plan("--dry-run")) == {}


def test_the_hot_file_is_named_until_it_is_cured_or_overlap_is_ignored(project):
    add(project, **dict.fromkeys("abcd", "NEWS.md"))
    assert "NEWS.md orders 3 of the 4 unfinished tasks" in project.ok("plan", project.plan_file, "--dry-run").out

    project.configure(schedule={"overlap": "ignore"})
    ignored = project.plan("--dry-run")
    project.configure(schedule={"overlap": "avoid"})
    project.commit({".gitattributes": "NEWS.md merge=union\n"})
    cured = project.plan("--dry-run")

    assert steps(ignored) == steps(cured) == dict.fromkeys("abcd", 1)
    assert ignored["hot_file"] is cured["hot_file"] is None
    assert ([each["is_ordered"] for each in ignored["overlaps"]], cured["overlaps"]) == ([False], [])


def test_learned_rates_free_a_file_and_order_the_tasks_that_name_none(project):
    learn(project, *[{"long.py": False}] * 3, *[{UNPREDICTED: True}] * 4)
    add(project, a="long.py", b="long.py", c="", d="")
    assert set(steps(project.plan("--dry-run")).values()) == {1}
    learn(project, {UNPREDICTED: True})

    forecast = project.plan("--dry-run")

    assert steps(forecast) == {"a": 1, "b": 1, "c": 2, "d": 3}
    assert beneath(forecast) == {"c": [("b", None)], "d": [("c", None)]}


def test_it_counts_the_board_as_it_is_and_honours_prune(project):
    add(project, queued="queued.txt", dropped="x.py")
    project.add("parked", after=["dropped"])
    project.tasks, later = {}, project.tasks
    project.queue(queued={"queued.txt": "1"})
    project.tasks = later | project.tasks
    project.plan()
    del project.tasks["dropped"]
    add(project, new="queued.txt x.py")
    before = project.events()

    kept, pruned = project.plan("--dry-run"), project.plan("--dry-run", "--prune")

    assert steps(kept) == {"queued": 0, "dropped": 1, "new": 2, "parked": 2}
    assert (steps(pruned), pruned["parked"]) == ({"queued": 0, "new": 1}, ["parked"])
    assert (beneath(pruned), pruned["would_load"]["pruned"]) == ({"new": [("queued", "queued.txt")]}, ["dropped"])
    assert project.events() == before


def test_a_task_that_is_added_by_hand_can_say_what_it_touches(project):
    project.ok("add", "First", "--touches", "x.py", "--touches", "y.py")
    add(project, second="y.py")

    assert re.search(r"touches +x.py, y.py", project.ok("show", "first").out)
    assert beneath(project.plan("--dry-run")) == {"second": [("first", "y.py")]}


def test_a_large_plan_is_summed_up_in_a_screen_or_so(project):
    add(project, **{f"t{number}": "NEWS.md" for number in range(300)})

    shown = project.ok("plan", project.plan_file, "--dry-run").out

    assert len(shown.splitlines()) < 50 and len(shown) < 3000
    assert re.search("and 270 more tasks up to step 300.*Longest chain: 300 builds", shown, re.S)


def test_it_needs_a_plan_file_and_drafts_nothing(project):
    project.refused("usage", "plan", "--dry-run", "--from", "README.md", code=2)


def test_both_rehearsals_know_a_landed_task_that_quotes_a_copied_files_secret(project):
    project.configure(workspace={"copy": [".env"]})
    project.edit({".env": "SHOP_TOKEN=s3cr3t-0123456789abcdef\n"})
    project.add("a", brief="It logs s3cr3t-0123456789abcdef")
    project.run()

    assert project.plan("--dry-run")["would_load"]["unchanged"] == ["a"]
    assert project.run("--dry-run", "--json").json["start"] == []
