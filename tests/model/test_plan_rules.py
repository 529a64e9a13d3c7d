"""What makes a plan bad, whatever is on the board."""

import json

import pytest

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.config.plan import Plan
from harness.model.tasks.graph import refuse_cycles

PAIR = {"id": "c", "producer": "a", "consumers": ["b"], "check": "true", "agreed": True}


def task(id, **fields):
    return {"id": id, "title": id, **fields}


def read(written):
    return documents.read(Plan, json.dumps(written).encode(), "plan.json", "plan")


@pytest.mark.parametrize(
    ("error", "words", "written"),
    [
        ("plan.unknown-key", 'did you mean "criteria"', {"task": [task("a", critera=["x"])]}),
        ("plan.unknown-key", 'did you mean "task"', {"tasks": []}),
        ("plan.missing-key", 'task "a": title', {"task": [{"id": "a"}]}),
        ("plan.invalid", "cannot be an id", {"task": [task("../up")]}),
        ("plan.invalid", "priority", {"task": [task("a", priority="high")]}),
        ("plan.invalid", "matches nothing", {"task": [task("a", paths=["./src"])]}),
        ("plan.invalid", "table", []),
    ],
)
def test_a_bad_key_or_value_is_refused_with_its_cause(error, words, written):
    with pytest.raises(BadInput) as refusal:
        read(written)

    assert refusal.value.code == error and words in f"{refusal.value.message} {refusal.value.hint}"


@pytest.mark.parametrize(
    ("error", "words", "tasks", "contracts"),
    [
        ("plan.cycle", "a after b after a", [task("a", after=["b"]), task("b", after=["a"])], []),
        ("plan.cycle", "a after a", [task("a", after=["a"])], []),
        ("plan.cycle", "a+b", [task("a"), task("b", after=["x"]), task("x", after=["a"])], [PAIR]),
        ("plan.after-inside-contract", '"b"', [task("a"), task("b", after=["a"])], [PAIR]),
    ],
)
def test_an_order_that_cannot_be_kept_is_refused(error, words, tasks, contracts):
    plan = read({"task": tasks, "contract": contracts})

    with pytest.raises(BadInput) as refusal:
        refuse_cycles({spec.id: spec for spec in plan.task}, plan.contract, "plan.json")

    assert refusal.value.code == error and words in refusal.value.message
