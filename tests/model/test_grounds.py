"""A well-formed answer that is not about the change is no verdict."""

import pytest

from harness.model.gate.grounds import explain_groundless
from harness.model.records.brief import Assignment, Brief, Change
from harness.model.records.reports import QuotingReviewReport, ReviewReport

DIFF = "diff --git a/m.py b/m.py\n@@ -1 +1,3 @@\n import math\n+def add(a, b):\n+    return a + b\n"
RENAME = "diff --git a/old.py b/m.py\nrename from old.py\nrename to m.py\n"
EXAMPLE = {"severity": "major", "text": "…", "path": "src/api.py", "line": 12}


def explain(report, diff=DIFF):
    task = Assignment(id="add", title="Add", brief="", criteria=("It adds", "It is pure"), paths=(), owner_notes=())
    change = Change(paths=("m.py",), diff=diff, left_out=(), full_diff="0" * 64)
    brief = Brief(
        role="review", round=1, base="0" * 40, tasks=(task,), contracts=(), context=(), checks=(), change=change
    )
    return explain_groundless(report, brief, {"m.py"}.__contains__)


def approval(*quotes, met=True, **fields):
    evidence = [{"point": number, "quote": quote, "met": met} for number, quote in enumerate(quotes, start=1)]
    return QuotingReviewReport.model_validate({"verdict": "approve", "evidence": evidence} | fields)


@pytest.mark.parametrize(
    ("report", "why"),
    [
        (approval(), "not for the points"),
        (approval("return a + b"), "not for the points"),
        (approval("return a + b", None, None), "not for the points"),
        (approval("return a + b", None, met=False), "unmet: 1"),
        (approval("return a + b", "It is pure"), "not in the diff: It is pure"),
        (approval("…", "…"), "not in the diff"),
        (approval(None, " "), "no changed line"),
        (approval("import math", "add"), "no changed line"),
        (approval("return a + b", None, summary="One or two sentences."), "repeats the example"),
        (approval("return a + b", None, findings=[EXAMPLE | {"severity": "minor", "text": "Odd"}]), "cites src/api.py"),
        (ReviewReport(verdict="reject", summary="One or two sentences.", findings=[EXAMPLE]), "repeats the example"),
    ],
)
def test_nonsense_is_no_verdict(report, why):
    assert why in explain(report)


@pytest.mark.parametrize(
    ("report", "diff"),
    [
        (approval("+    return a+b", None), DIFF),
        (approval("def add(a, b): return a + b", "import math"), DIFF),
        (approval("+def add(a, b):\n+\n+    return a + b", None), DIFF),
        (approval(None, None), RENAME),
        (approval(findings=[EXAMPLE | {"text": "It subtracts"}], summary="One or two sentences."), DIFF),
        (ReviewReport(verdict="approve"), DIFF),
    ],
    ids=["respaced", "joined", "several lines", "nothing to quote", "a rejection", "a reviewer with tools"],
)
def test_a_faithful_quotation_a_rejection_and_a_reviewer_with_tools_stand(report, diff):
    assert explain(report, diff) is None
