"""Fits a list of findings into a prompt."""

from collections.abc import Sequence
from typing import get_args

from harness.model.base.text import truncate
from harness.model.memory.selection import estimate_tokens
from harness.model.records.reports import Severity
from harness.model.records.work import Finding

_HEADING = 25
"""Tokens of the wording around each."""
_LONGEST = 20_000
"""Characters of one finding's text."""


def cut_to_fit(findings: Sequence[Finding], room: int) -> tuple[Finding, ...]:
    """Return as many findings as fit in `room` tokens, and a last one that counts the rest.

    The owner's are always kept, and then the most severe come first.
    """
    findings = [each if each.source == "owner" else each.but(text=truncate(each.text, _LONGEST)) for each in findings]
    ranks = [(each.source != "owner", get_args(Severity).index(each.severity)) for each in findings]
    kept: set[int] = set()
    for place in sorted(range(len(findings)), key=ranks.__getitem__):
        finding = findings[place]
        room -= _HEADING + estimate_tokens(f"{finding.text}{finding.path}{finding.output}")
        if room < 0 and kept and finding.source != "owner":
            break
        kept.add(place)
    shown = tuple(finding for place, finding in enumerate(findings) if place in kept)
    if not (rest := [finding for place, finding in enumerate(findings) if place not in kept]):
        return shown
    text = f"{len(rest):,} more of the {len(findings):,} findings do not fit here. `harness show` lists them all."
    return (*shown, Finding(source=rest[0].source, severity=rest[0].severity, text=text))
