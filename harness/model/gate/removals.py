"""Reads a declaration that tests are meant to go."""

import re

from harness.model.records.results import Removal


def parse_removals(text: str) -> list[Removal]:
    """Read `NAME: REASON`, or return nothing if either is missing.

    There may be several names in backticks. What is in brackets, or is a new name after an arrow, is passed over.
    """
    if not (found := re.fullmatch(r"(?s)\s*((?:`[^`]*`|[^`])+?)(?::\**\s+|\s+[\u2013\u2014-]\s+)(\S.*)", text[:2000])):
        return []
    named = re.sub(
        r"(`[^`]*`)|\([^()]*\)|(?:\u2192|->|\b(?:renamed )?to\b)\s*`[^`]*`", lambda each: each[1] or "", found[1]
    )
    names = re.findall(r"`([^`]+)`", named) or [found[1].strip("* ")]
    return [Removal(name=name.strip(), why=found[2].strip()) for name in names]
