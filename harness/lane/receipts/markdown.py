"""Renders a receipt as Markdown, for a reviewer on a forge."""

import re
from functools import cache
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

from harness.model.base import markup, text
from harness.model.records.receipt import Statement

LARGEST = 60_000
"""Bytes. GitHub takes 65,536 characters, and a comment adds a little to this."""
_CUTS = ((1000, 2000), (100, 400), (20, 200), (8, 120), (3, 60), (1, 40))


def as_markdown(statement: Statement, commit: str, problem: str | None = None) -> str:
    """Render a receipt within the size limit.

    Lists and texts are cut, each saying so, until it fits. The verdict and the command to verify it never are.
    """
    template, evidence = load_templates().get_template("receipt.md.jinja"), statement.predicate
    base = re.sub("[^0-9a-f]", "", evidence.base)  # An unverified receipt may say anything.
    values = {"evidence": evidence, "base": base, "tree": statement.tree, "commit": commit, "problem": problem}
    for items, characters in _CUTS:
        page = template.render(values, most=items, longest=characters)
        if len(page.encode()) <= LARGEST:
            break
    return page


@cache
def load_templates() -> SandboxedEnvironment:
    """Return the template environment, which is sandboxed since a policy can name a template of its own."""
    environment = SandboxedEnvironment(
        loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(prose=markup.prose, code=markup.code, shell=text.shell, counted=text.count)
    return environment
