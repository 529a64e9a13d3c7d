"""Grants and budgets."""

import signal

import pytest

from tests.support.project import approves, rejects, reports, write


def costs(id, usd=None, tokens=None):
    return write(f"{id}.txt") + reports({"usage": {"cost_usd": usd, "input_tokens": tokens}})


def spent(project):
    return project.ok("budget", "--json").json["spent"]


def allowances(project, id):
    return [attempt["grant"]["allowance"] for attempt in project.show(id)["attempts"]]


@pytest.mark.parametrize(("cap", "said"), [({"run_usd": 1}, "$1"), ({"run_tokens": 1000}, "1,000 tokens")])
def test_a_spent_budget_lets_owed_work_land_and_stays_spent_until_it_is_renewed(project, cap, said):
    project.configure(limits=cap, review={"approvals": 0})
    for id in "abc":
        project.add(id, builds=costs(id, 1.25, 1200))

    project.run("--workers", "1", code=1)
    project.run("--workers", "1", code=1)

    assert project.states() == {"a": "landed", "b": "ready", "c": "ready"}
    assert said in project.task("b")["reason"] and project.calls("b") == []
    assert [(item["task"], item["next"]) for item in project.status()["inbox"]] == [(None, "harness budget --renew")]

    assert project.ok("budget", "--renew", "--json").json["spent"]["usd"] == 0
    assert project.status()["inbox"] == []
    project.run("--workers", "1", code=1)

    assert project.states() == {"a": "landed", "b": "landed", "c": "ready"}
    project.configure(limits={name: value * 10 for name, value in cap.items()})
    project.run()
    assert project.status()["inbox"] == []


def test_builds_leave_the_review_share_so_that_what_was_paid_for_can_land(project):
    project.configure(limits={"run_usd": 10, "review_share": 0.3})
    for id in "ab":
        project.add(id, builds=costs(id, 7), reviews=reports({"verdict": "approve", "usage": {"cost_usd": 1}}))

    project.run("--workers", "1", code=1)

    assert project.states() == {"a": "landed", "b": "ready"}
    assert [allowance["usd"] for allowance in allowances(project, "a")] == [7, 3]
    assert "kept for reviews" in project.task("b")["reason"]


def test_attempts_that_run_at_once_are_never_allowed_more_than_is_left(project):
    project.configure(limits={"run_usd": 10, "attempt_usd": 4}, review={"approvals": 0})
    for id in "abcd":
        obeys = f'{write(f"{id}.txt")}echo "{{\\"usage\\": {{\\"cost_usd\\": $HARNESS_MAX_USD}}}}" > "$HARNESS_REPORT"'
        project.add(id, builds=obeys)

    project.run("--workers", "4", code=1)

    assert [task["cost_usd"] for task in project.status()["tasks"]] == [4, 4, 2, None]
    assert spent(project)["usd"] == 10


def test_a_task_that_spends_its_own_budget_parks_alone_until_a_retry_renews_it(project):
    project.configure(limits={"repairs": 9, "task_usd": 50})
    rounds = [write("a.txt", str(n)) + reports({"usage": {"cost_usd": 1}}) for n in range(3)]
    project.add("a", builds=rounds, reviews=[rejects(), rejects(), approves()], budget={"usd": 2})
    project.add("b")

    project.run(code=1)

    assert project.states() == {"a": "parked", "b": "landed"}
    assert len(project.calls("a")) == 2 and "$2" in project.task("a")["reason"]
    project.ok("retry", "a")
    project.run()


def test_a_task_that_never_finishes_runs_out_of_time_across_restarts(project):
    project.configure(limits={"task_time": 2.5, "attempt_time": 1, "repairs": 99}, review={"approvals": 0})
    first = project.pause()
    project.add("endless", builds=f"date +%N > tried.txt\n{first.script}sleep 60")
    run = project.start_run()
    first.reached()
    run.signal(signal.SIGKILL)
    run.finish()

    project.run(code=1)

    given = [allowance["seconds"] for allowance in allowances(project, "endless")]
    assert given[0] == 1 and len(given) <= 3 and sum(given) <= 2.5
    assert project.task("endless")["reason"] == "it has spent its 2.5s"


def test_an_attempt_that_is_killed_before_it_reports_is_assumed_to_cost_what_the_last_did(project):
    project.configure(limits={"run_usd": 8, "retries": 9}, review={"approvals": 0}, workers=1)
    project.add("first", builds=costs("first", 2))
    project.add("dies", builds="kill -9 $$", after=["first"])

    project.run(code=1)

    assert (len(project.calls("dies")), spent(project)["usd"], spent(project)["assumed_usd"]) == (3, 8, 6)
    assert project.task("dies")["cost_usd"] is None and "$6.00 of the above is assumed" in project.ok("budget").out


def test_stopping_a_run_does_not_spend_its_budget(project):
    project.configure(limits={"run_usd": 50})
    pause = project.pause()
    project.add("first", builds=costs("first", 1))
    project.add("second", builds=pause.script + write("second.txt"), after=["first"])
    run = project.start_run()
    pause.reached()

    run.signal(signal.SIGINT)

    assert run.finish().code == 1 and spent(project)["usd"] == 1


@pytest.mark.parametrize(
    "script",
    [
        reports({"question": "May I?", "summary": 7, "usage": {"cost_usd": 4, "input_tokens": "many"}})
        + write("a.txt"),
        reports({"usage": {"cost_usd": 4}}) + 'rm -rf "$PWD"',
    ],
    ids=["a bad field", "a lost worktree"],
)
def test_what_was_reported_is_charged_whatever_else_goes_wrong(project, script):
    project.add("a", builds=script)

    project.run(code=1)

    assert (project.state("a"), spent(project)["usd"]) == ("parked", 4)


def test_a_review_that_runs_out_of_its_allowance_gets_a_much_larger_one(project):
    project.configure(limits={"run_tokens": 100_000}, workers=20)
    runs_out = 'echo "{\\"usage\\": {\\"input_tokens\\": $HARNESS_MAX_TOKENS}}" > "$HARNESS_REPORT"; exit 1'
    project.add("a", reviews=f'if [ "$HARNESS_MAX_TOKENS" -lt 30000 ]; then {runs_out}; fi\n{approves()}')

    project.run()

    assert [allowance["tokens"] for allowance in allowances(project, "a")[1:]] == [10_000, 40_000]


def test_raising_a_tasks_cap_lets_it_go_on_and_only_the_side_that_is_short_is_asked_about(project):
    project.add("api", builds=costs("api", 2), budget={"usd": 2})
    project.add("ui")
    project.contracts["k"] = {"id": "k", "producer": "api", "consumers": ["ui"], "check": "true", "agreed": True}
    project.run(code=1)
    assert [item["task"] for item in project.status()["inbox"]] == ["api"]

    project.tasks["api"]["budget"] = {"usd": 5}
    project.run()

    assert len(project.calls("api")) == 1


def test_a_subscription_is_an_estimate_and_takes_over_when_the_money_is_spent(project):
    flat = project.policy["agents"]["builder"] | {"billing": "subscription"}
    project.configure(limits={"run_usd": 1}, review={"approvals": 0}, agents={"flat": flat})
    project.configure(roles={"build": ["builder", "flat"]})
    for id in "abc":
        project.add(id, builds=costs(id, 2))

    project.run("--workers", "1")

    assert [task["agent"] for task in project.status()["tasks"]] == ["builder", "flat", "flat"]
    assert (spent(project)["usd"], spent(project)["estimate_usd"]) == (2, 4)
    assert "an estimate" in project.ok("budget").out


@pytest.mark.parametrize("asks", [{"network": True}, {"budget": {"usd": 6}}, {"budget": {"time": "2h"}}])
def test_a_task_cannot_ask_for_more_than_the_run_has(project, asks):
    project.configure(limits={"run_usd": 5, "task_time": "1h"})
    project.add("greedy", **asks)

    project.refused("plan.wider-grant", "plan", project.plan_file, code=2)

    assert project.states() == {}


def test_a_grant_narrows_when_the_policy_does(project):
    project.env["SHOP_TOKEN"] = secret = "s3cr3t-0123456789abcdef"  # So the task is not stored as it is written.
    project.configure(workspace={"network": True})
    project.add("a", network=True, budget={"usd": 9}, brief=f"It logs {secret}")
    project.plan()
    project.configure(workspace={"network": False}, limits={"task_usd": 5, "review_share": 0})

    project.run()

    grant = project.show("a")["attempts"][0]["grant"]
    assert (grant["network"], grant["allowance"]["usd"]) == (False, 5)


def test_a_tasks_paths_cannot_reach_beyond_the_policys(project):
    project.configure(paths=["src/**"], limits={"repairs": 0})
    project.add("out", builds=write("ops/x.txt"), paths=["ops/**"])
    project.add("in", builds=write("src/x.txt"))

    project.run(code=1)

    assert project.states() == {"out": "parked", "in": "landed"}
    assert "may change only src/**" in project.task("out")["reason"] and "`src/**`" in project.prompts("in")[0]


def test_add_takes_a_grant(project):
    project.ok("add", "One", "--usd", "2", "--time", "10m", "--no-network")

    spec = project.show("one")["spec"]
    assert (spec["budget"], spec["network"]) == ({"usd": 2, "tokens": None, "time": 600}, False)
