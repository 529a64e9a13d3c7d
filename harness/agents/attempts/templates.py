"""Renders prompts from the templates in the folder `agents`."""

import json
import threading
from functools import cache
from typing import TYPE_CHECKING

from harness.bundled import bundled
from harness.memory import pages
from harness.model.base import text
from harness.model.base.ids import Digest, digest
from harness.model.records.brief import Brief

if TYPE_CHECKING:
    from jinja2 import Environment

_COMPILING = threading.Lock()
"""Or each of a run's first attempts would compile the same templates."""


def render_prompt(brief: Brief, materials: str, *, has_tools: bool) -> str:
    return render_template(brief.form, brief=brief, materials=materials, has_tools=has_tools)


def render_template(name: str, /, **values: object) -> str:
    with _COMPILING:
        return _load_templates().get_template(f"{name}.md").render(values) + "\n"


@cache
def optional_heading() -> str:
    """Return the heading above a package's optional items."""
    return str(vars(_load_templates().get_template("shared.md").module)["recalled"]())


def digest_review_prompt() -> Digest:
    """Return a digest of the reviewers' prompt templates, before they are filled in."""
    return digest([bundled(f"agents/{name}.md").read_text(encoding="utf-8") for name in ("review", "shared")])


@cache
def _load_templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # A run that starts no agent does without.

    templates = Environment(
        loader=FileSystemLoader(bundled("agents")), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals["pages"] = pages
    templates.filters.update(
        quoted=text.quoted,
        fenced=text.fenced,
        harmless=text.sanitize,
        one_line=text.one_line,
        shell=text.shell,
        compact=lambda value: json.dumps(value, ensure_ascii=False),
        json=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    )
    return templates
