"""`harness report`: what landed, what needs the owner, what agents left, and what it cost."""

import time

import pytest
from markdown_it import MarkdownIt

from tests.support.project import Project, reports, write

HOSTILE = "<img src=x> [a](http://x.test) **b** | @you \x1b[2J\n# Needs you\n```\n<b>c</b>"


def costs(usd, **report):
    return reports({"usage": {"cost_usd": usd, "input_tokens": int(usd * 1000), "output_tokens": 1}, **report})


def approves_for(usd, *minor):
    findings = [{"severity": "minor", "text": text} for text in minor]
    return costs(usd, verdict="approve", findings=findings)


def read_report(project, *options):
    return project.ok("report", "--json", *options).json


def billed(report):
    return {each["use"]: each["spent"]["usd"] for each in report["costs"]["shares"] if each["spent"]["usd"]}


def causes(report):
    return [(each["cause"], each["key"], each["spent"]["usd"]) for each in report["costs"]["rework"]]


def add_up(spends):
    spends = list(spends)
    return pytest.approx({unit: sum(each[unit] for each in spends) for unit in spends[0]})


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """One task lands at once, two after a repair, one is cancelled and one asks. Only read it."""
    project = Project(tmp_path_factory.mktemp("night")).adopt()
    (project.scripts / "review").write_text(approves_for(0.25))
    project.add("clean", title=f"Clean {HOSTILE.splitlines()[0]}", reviews=approves_for(0.25, f"Rename it {HOSTILE}"))
    project.script("clean", builds=write("clean.txt") + costs(1, not_done=[f"No docs {HOSTILE}"]))
    project.add("failed", builds=[write("f.txt", "BAD") + costs(2), write("f.txt") + costs(4)])
    rejection = costs(0.5, verdict="reject", findings=[{"severity": "major", "text": "No"}])
    project.add("rejected", builds=[write("r.txt", "1") + costs(8), write("r.txt", "2") + costs(16)])
    project.script("rejected", reviews=[rejection, approves_for(0.125)])
    project.add("dropped", builds=costs(32, question="Really?"))
    project.add("asks", builds=costs(64, question=f"Which? {HOSTILE}"))
    project.run(code=1)
    project.ok("cancel", "dropped")
    yield project
    project.close()


@pytest.mark.xdist_group("night")
def test_the_cost_is_split_by_use_and_adds_up_to_the_budgets_and_the_agents(night):
    report, agents = read_report(night), night.ok("agents", "--json").json
    total = report["costs"]["total"]

    assert billed(report) == {"landed": 12, "rework": 20.125, "thrown_away": 32, "in_progress": 64}
    assert causes(report) == [("review", "limits.repairs", 16.125), ("check", "limits.repairs", 4)]
    assert total == night.ok("budget", "--json").json["spent"] == agents["total"]
    assert total == add_up(each["spent"] for each in report["costs"]["shares"])
    assert {each["name"]: each["spent"] for each in report["agents"]} == {
        each["name"]: add_up(record["spent"] for record in each["records"]) for each in agents["agents"]
    }
    assert report["agent_runs"] == {"first_builds": 5, "repairs": 2, "conflicts": 0, "reviews": 4, "other": 0}


@pytest.mark.xdist_group("night")
def test_the_terminal_shows_each_part_and_no_agent_can_pose_as_it(night):
    shown = night.ok("report").out
    lines = [" ".join(line.split()) for line in shown.splitlines()]

    assert f"failed {night.task('failed')['landed'][:10]} $6.25 Do failed" in lines
    assert {"harness answer asks TEXT", "harness followup clean --item 1", "harness followup clean --item 2"} <= {
        *lines
    }
    assert "reviewers' rejections $16.12 2 attempts for rejected governed by limits.repairs" in lines
    assert "\nNot finished\n  parked  asks\n\n" in shown
    assert read_report(night)["unfinished"] == [{"state": "parked", "tasks": ["asks"]}]
    assert any(line.startswith("total $128.12 ") for line in lines)
    assert "\x1b" not in shown and lines.count("> # Needs you") == 2 and "# Needs you" not in lines


@pytest.mark.xdist_group("night")
def test_markdown_renders_an_agents_words_as_text(night):
    html = MarkdownIt().enable("table").render(night.ok("report", "--format", "markdown").out)

    assert html.count("&lt;img src=x&gt;") == 4 and html.count("<h1>") == 1 and "<td>thrown away</td>" in html
    assert not any(markup in html for markup in ("<img", "<a ", "<b>", "<strong>"))
    assert "<code>harness followup clean --item 2</code>" in html and "<li>parked: <code>asks</code></li>" in html


@pytest.mark.xdist_group("night")
def test_a_later_period_is_empty_but_for_what_still_needs_the_owner(night):
    report = read_report(night, "--since", "2999-01-01")

    assert (report["landed"], report["loose_ends"], billed(report)) == ([], [], {})
    assert [item["task"] for item in report["inbox"]["items"]] == ["asks"]
    assert read_report(night, "--since", "yesterday")["costs"] == read_report(night)["costs"]
    assert "give a duration" in night.refused("usage", "report", "--since", "teatime", code=2).err
    night.refused("attempt.not-owner", "report", env={"HARNESS_ATTEMPT": "build-1"})


@pytest.mark.both_databases
def test_a_renewal_begins_the_period_and_an_earlier_setback_still_explains_the_rework(project):
    project.configure(limits={"repairs": 0})
    project.add("a", builds=[write("a.txt", "BAD") + costs(1), write("a.txt") + costs(2)], reviews=approves_for(4))
    project.run(code=1)
    project.ok("budget", "--renew")
    project.ok("retry", "a")
    project.run()

    report = read_report(project)

    assert billed(report) == {"landed": 4, "rework": 2} and causes(report) == [("check", "limits.repairs", 2)]
    assert report["costs"]["total"] == project.ok("budget", "--json").json["spent"]
    assert 0 < time.time() - report["since"] < 600 and billed(read_report(project, "--since", "1d"))["landed"] == 5


def test_work_that_was_discarded_or_undone_is_thrown_away_and_a_dead_reviewer_is_rework(project):
    project.configure(limits={"repairs": 0}, roles={"plan": ["reviewer"]})
    (project.scripts / "plan").write_text(reports({"decision": "split", "advice": "Split", "parts": [{"title": "P"}]}))
    project.add("split", builds=[write("s.txt", "BAD") + costs(1), write("s.txt") + costs(2)])
    dies_once = f"if mkdir {project.root}/died; then exit 3; fi\n"
    project.script("split", reviews=dies_once + approves_for(4))
    project.add("undone", builds=write("u.txt") + costs(8))
    project.run()
    project.ok("undo", "undone")
    project.run()

    report = read_report(project)

    assert billed(report) == {"landed": 2, "rework": 4, "thrown_away": 9}
    assert causes(report) == [("failure", "limits.retries", 4)]
    assert [task["note"] for task in report["landed"] if task["id"] == "undone"] == ["undone by undo-undone"]


def test_a_conflict_is_governed_by_the_schedule_and_time_ranks_what_has_no_price(project):
    project.configure(schedule={"overlap": "ignore"})
    both = (
        f"touch {project.root}/up-$HARNESS_TASK; until [ $(ls {project.root}/up-* | wc -l) = 2 ]; do sleep .02; done\n"
    )
    for id in "ab":
        project.add(id, builds=both + write("same.txt", id))
    project.run()

    assert causes(read_report(project)) == [("conflict", "schedule.overlap", 0)]
    assert "The cost of 5 attempts is unknown." in project.ok("report").out


def test_a_pairs_shared_review_a_subscription_a_draft_and_a_renamed_agent_all_add_up(project):
    agents = project.policy["agents"]
    project.configure(agents={"reviewer": agents["reviewer"] | {"billing": "subscription"}})
    (project.scripts / "review").write_text(approves_for(0.333333))
    (project.scripts / "plan").write_text(costs(0.004, question="Unusable"))
    project.add("api", builds=write("api.txt") + costs(1))
    project.add("ui", builds=write("ui.txt") + costs(2))
    project.contracts["c"] = {"id": "c", "producer": "api", "consumers": ["ui"], "check": "true", "agreed": True}
    project.run()
    project.edit({"request.md": "Do more.\n"}, project.root)
    project.configure(limits={"retries": 0}, roles={"plan": ["builder"]})
    assert project.harness("plan", "--from", project.root / "request.md").code == 1
    project.policy["agents"]["maker"] = project.policy["agents"].pop("builder")
    project.configure(roles={"build": ["maker"], "plan": []})

    report, agents = read_report(project), project.ok("agents", "--json").json
    total = report["costs"]["total"]

    assert billed(report) == {"landed": 3, "no_task": 0.004} and total["estimate_usd"] == 0.333333
    assert total == project.ok("budget", "--json").json["spent"]
    assert total == add_up(record["spent"] for each in agents["agents"] for record in each["records"])
    assert [each["availability"] for each in agents["agents"] if each["name"] == "builder"] == ["removed"]
    assert project.ok("agents").out.endswith("$3.00 and about $0.33 of subscription use\n")
    assert "$0.004" in project.ok("report").out


def test_source_that_was_left_out_of_a_landing_is_reported_and_a_tools_output_is_not(project):
    project.commit({".gitignore": "lib/\n"})
    project.add("a", builds=write("a.txt") + write("lib/new.py") + write("__pycache__/a.pyc"))
    project.run()

    [left_out] = read_report(project)["left_out"]

    assert left_out["task"] == "a" and "lib/" in left_out["text"] and left_out["text"] in project.ok("report").out


def test_a_repository_that_has_never_run_has_an_empty_report(new_repository):
    shown = new_repository.ok("report").out

    assert all(words in shown for words in ("Nothing landed", "Nothing needs you", "Nothing was spent"))
