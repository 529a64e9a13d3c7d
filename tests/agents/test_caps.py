"""Every billed agent is held by some cap."""

import tomllib

import pytest

from tests.gate.test_panel import chat  # noqa: F401
from tests.support.model import Verdict

# ruff: noqa: F811


def test_init_writes_caps_in_money_and_in_tokens(new_repository):
    new_repository.commit({"README.md": "hello"})

    new_repository.ok("init", "--yes", "--check", "true")

    limits = tomllib.loads((new_repository.path / "harness.toml").read_text())["limits"]
    assert limits["run_usd"] > 0 and limits["run_tokens"] > 0


@pytest.mark.parametrize(
    ("limits", "budget"),
    [({"run_usd": 5}, {}), ({"task_usd": 5, "run_tokens": 10**6}, {}), ({"attempt_usd": 5}, {}), ({}, {"usd": 1})],
)
def test_a_cap_on_money_that_cannot_hold_an_agent_stops_the_run_before_it_starts(project, chat, limits, budget):
    model = chat(Verdict("approve"))
    project.configure(limits=limits | {"repairs": 1})
    project.add("api", budget=budget)

    assert "qwen reports no cost" in project.refused("budget.unheld", "run", project.plan_file).err

    assert project.calls("api") == [] and model.requests == []


def test_a_cap_on_tokens_beside_it_holds_an_agent_with_no_price(project, chat):
    chat(Verdict("approve"))
    project.configure(limits={"run_usd": 5, "run_tokens": 10**6})
    project.add("api")

    project.run()


def test_such_a_cap_that_is_added_during_a_run_starts_no_such_agent(project, chat):
    model, pause = chat(Verdict("approve")), project.pause()
    project.add("api", builds=pause.script + "echo x > a.txt")
    run = project.start_run()
    pause.reached()
    project.configure(limits={"run_usd": 5})

    pause.release()

    assert run.finish().code == 1 and model.requests == []
