"""Decides whether a reviewer's answer is about the change at all.

A server that enforces a schema gets a well-formed verdict out of any model. So one that has no tools must also back an
approval with lines of the diff. That shows that it read the change, and not that it judged rightly.
"""

from collections.abc import Callable

from harness.model.base.patches import list_changed_lines
from harness.model.base.text import listing, one_line
from harness.model.gate.verdicts import derive_verdict
from harness.model.records.brief import Brief
from harness.model.records.reports import QuotingReviewReport, ReviewReport

_PLACEHOLDERS = ("One or two sentences.", "…")
"""The texts in the example that the prompt gives."""
_SHORTEST_PART = 8
"""Characters. Less of a line than this could be hit upon by chance."""


def explain_groundless(report: ReviewReport, brief: Brief, exists: Callable[[str], bool]) -> str | None:
    """Return why a report is no verdict on this change, or None. `exists` tells whether the project has a path."""
    findings = report.findings or ()
    is_approval = derive_verdict(report) == "approve"
    echoes = [text in _PLACEHOLDERS for text in (report.summary, *(each.text for each in findings)) if text]
    if any(echoes) and (is_approval or all(echoes)):  # A rejection with any word of its own stands: doubt is no pass.
        return "its answer repeats the example in its prompt"
    if not (is_approval and isinstance(report, QuotingReviewReport)):
        return None
    if invented := [each.path for each in findings if each.path and not exists(each.path.removeprefix("./"))]:
        return f"it approves, but cites {one_line(invented[0], 100)}, which does not exist"
    evidence = report.evidence or ()
    if sorted({each.point for each in evidence}) != list(range(1, len(brief.points) + 1)):
        return "it approves, but its evidence is not for the points that it was asked about"
    if unmet := [str(each.point) for each in evidence if not each.met]:
        return f"it approves, but calls these points unmet: {listing(unmet)}"
    lines = [line for each in evidence for line in (each.quote or "").splitlines() if _squeeze(line)]
    return _explain_bad_quotes(lines, brief.change.diff) if brief.change and brief.change.diff else None


def _explain_bad_quotes(lines: list[str], diff: str) -> str | None:
    """Require that each quoted line is in the diff, and that one is a changed line. A rename alone has no such line."""
    shown = "".join(map(_squeeze, diff.splitlines()))
    if invented := [line for line in lines if _squeeze(line) not in shown]:
        return f"it approves, but quotes a line that is not in the diff: {one_line(invented[0], 100)}"
    changed = [_squeeze(line) for sign in "+-" for line in list_changed_lines(diff, sign)]
    joined = "".join(changed)
    is_backed = any(
        each in changed or (len(each) >= _SHORTEST_PART and each in joined) for each in map(_squeeze, lines)
    )
    return "it approves, but quotes no changed line" if joined and not is_backed else None


def _squeeze(text: str) -> str:
    """Drop what a faithful quotation may differ in: white space, and the diff's sign before it."""
    return "".join(text.split()).lstrip("+-")
