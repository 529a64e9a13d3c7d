"""A review counts only if its model is of another family, and read the whole prompt."""

import pytest

from tests.gate.test_panel import chat  # noqa: F401
from tests.support.model import HttpError, Verdict
from tests.support.project import reports

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("builder", "model"),
    [
        ({"kind": "codex", "command": "true"}, "gpt-5"),
        ({"kind": "claude", "command": "true", "sandbox": False}, "us.anthropic.claude-sonnet-4-5-v1:0"),
        ({"command": "true --model=o3"}, "openai/gpt-oss-120b"),
    ],
    ids=["codex", "claude", "command"],
)
def test_a_chat_model_is_not_independent_of_a_builder_from_its_maker(project, chat, builder, model):
    chat(Verdict("approve"), model=model)
    project.configure(agents={"builder": builder})

    assert "too few reviewers are independent" in project.harness("doctor").out


def test_a_receipt_says_what_was_assumed_of_a_reviewer(project, chat):
    chat(Verdict("approve"), model="house-model").context = 0
    project.add("api")

    project.run()

    family, prompt = project.receipt("api")["caveats"]
    assert "family of qwen was assumed" in family and "did not say how much of the prompt" in prompt


def test_an_alias_that_answers_as_the_builders_model_does_not_count(project):
    agents = project.policy["agents"]
    agents["builder"]["family"] = "openai"
    del agents["reviewer"]["family"]
    project.configure(limits={"retries": 0})
    project.add("api", reviews=reports({"verdict": "approve", "usage": {"model": "gpt-5-2026"}}))

    project.run(code=1)

    assert "of its builder's family" in project.task("api")["reason"]


@pytest.mark.parametrize(("context", "state"), [(2050, "parked"), (16_384, "parked"), (None, "landed")])
def test_an_approval_of_a_prompt_that_the_server_cut_does_not_count(project, chat, context, state):
    chat(Verdict("approve")).context = context
    project.add("api", builds="yes 'total = price * quantity' | head -n 2200 > api.txt")

    project.run(code=int(state != "landed"))

    task = project.task("api")
    assert task["state"] == state and (not context or f"read only {context:,} tokens" in task["reason"])


@pytest.mark.parametrize(("context", "state"), [(8000, "parked"), (None, "landed")])
def test_a_cut_is_noticed_in_a_script_that_has_no_spaces(project, chat, context, state):
    chat(Verdict("approve")).context = context
    line = "这个函数会在用户没有登录的时候返回错误信息并且记录到日志文件里面" * 4
    project.add("api", builds=f"yes {line} | head -n 410 > api.txt")

    project.run(code=int(state != "landed"))

    task = project.task("api")
    assert task["state"] == state and (not context or f"read only {context:,} tokens" in task["reason"])


def test_a_chat_account_with_no_credit_is_no_outage(project, chat):
    chat(HttpError(429, "insufficient_quota"))
    project.configure(limits={"outages": 1})
    project.add("api")

    project.run(code=1)

    assert [event["until"] for event in project.events("agent.set-aside")] == [None]
