"""Writes the manual's generated pages from the commands, the models and the table of states. Run by `make generate`.

Keys, defaults and moves come from the code. A key is described by `descriptions.toml` if that has words for it, and
otherwise by its field.
"""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

from cyclopts import App
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from harness.cli.examples import find_examples
from harness.cli.main import build_app
from harness.model.config.plan import Plan
from harness.model.config.policy import Policy
from harness.model.design.pins import Concept
from harness.model.memory.facts import NewFact
from harness.model.memory.handoffs import NewHandoff
from harness.model.tasks.states import TRANSITIONS, State
from harness.tools.trials.suite import Script, Suite

DOCS = Path(__file__).parent
MARK = "<!-- Written by `make generate`. Edit the code or docs/descriptions.toml instead. -->"
WORDS = tomllib.loads((DOCS / "descriptions.toml").read_text(encoding="utf-8"))

# Each page of keys, with its documents: their name in `descriptions.toml`, their heading and their model.
KEY_PAGES: dict[str, list[tuple[str, str, type[BaseModel]]]] = {
    "policy.md": [("policy", "Top level", Policy)],
    "plan.md": [("plan", "Top level", Plan)],
    "suite.md": [("suite", "suite.toml", Suite), ("script", "script.toml", Script)],
    "notes.md": [("fact", "A fact", NewFact), ("handoff", "A handoff", NewHandoff), ("concept", "A design", Concept)],
}


def anchor_of(heading: str) -> str:
    """Returns the fragment that a forge gives a Markdown heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def open_page(name: str) -> str:
    title, _, introduction = WORDS["pages"][name].strip().partition("\n")
    return f"# {title}\n\n{MARK}\n{introduction}"


def format_row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def list_commands(app: App, words: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], App]]:
    for name in (name for name in app if not name.startswith("-")):
        yield (*words, name), app[name]
        yield from list_commands(app[name], (*words, name))


def write_commands() -> Iterator[str]:
    yield open_page("commands.md")
    for words, app in list_commands(build_app()):
        name = " ".join(words)
        yield f"\n{'##' if len(words) == 1 else '###'} {name}\n\n{app.help.strip().splitlines()[0]}"
        if more := WORDS["commands"].get(name):
            yield more
        arguments = app.assemble_argument_collection(parse_docstring=True) if app.default_command else []
        if arguments:
            yield ""
        for each in arguments:
            names = [each.name.upper()] if each.is_positional_only() else each.names
            listed = ", ".join(f"`{name}`" for name in names if name not in each.negatives)
            text = " ".join((each.parameter.help or "").split())
            yield f"- {listed}{' (required)' if each.required else ''}{': ' + text if text else ''}"
        if len(words) == 1 and (examples := find_examples(words)):
            yield "\n".join(["\n```sh", *examples, "```"])


def write_keys(page: str, links: dict[type[BaseModel], str]) -> Iterator[str]:
    """Writes a table for each model. `links` says where each model's table is, so that none is written twice."""

    def write_table(model: type[BaseModel], document: str, path: str, heading: str) -> Iterator[str]:
        words, inner = WORDS.get(f"{document}.{path}".rstrip("."), {}), []
        keys = {field.alias or name: field for name, field in model.model_fields.items()}
        if unknown := set(words) - set(keys) - {"_"}:
            raise ValueError(f"descriptions.toml describes keys that {heading} lacks: {sorted(unknown)}")
        yield f"\n## {heading}\n"
        if "_" in words:
            yield words["_"] + "\n"
        yield "| key | default | meaning |\n| --- | --- | --- |"
        for key, field in keys.items():
            text, table = words.get(key) or field.description or "", find_model(field.annotation)
            if table and table not in links:
                name = f"{path}.{key}{'.NAME' if field.default == {} else ''}".lstrip(".")
                title = f"`[[{name}]]`" if ... in get_args(field.annotation) else f"`[{name}]`"
                links[table] = f"{page}#{anchor_of(title)}"
                inner += write_table(table, document, name, title)
            if table:
                text += f" See [its keys]({links[table].removeprefix(page)})."
            if not text:
                raise ValueError(f"{key} of {heading} needs a description, on its field or in descriptions.toml")
            yield format_row(f"`{key}`", format_default(field), text)
        yield from inner

    yield open_page(page)
    for document, heading, model in KEY_PAGES[page]:
        yield from write_table(model, document, "", heading)


def find_model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(find_model, get_args(annotation))), None)


def format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if find_model(field.annotation) or field.default in (None, (), {}, ""):
        return ""
    return f"`{json.dumps(field.default)}`"


def write_states() -> Iterator[str]:
    """Draws the moves that all unlanded states share from one node, since an arrow for each would hide the rest."""

    def in_order(states: Iterable[State]) -> list[State]:
        return [state for state in State if state in states]

    unlanded = [state for state in State if state is not State.LANDED]
    shared = frozenset.intersection(*(TRANSITIONS[state] for state in unlanded))
    yield open_page("states.md")
    yield '\n```mermaid\nstateDiagram-v2\n    state "any state but landed" as any'
    for state in State:
        for following in in_order(TRANSITIONS[state] - (shared if state in unlanded else frozenset())):
            yield f"    {state} --> {following}"
    for following in in_order(shared):
        yield f"    any --> {following}"
    yield "```\n\n| state | meaning | can become |\n| --- | --- | --- |"
    for state in State:
        moves = ", ".join(f"`{following}`" for following in in_order(TRANSITIONS[state] - {state}))
        yield format_row(f"`{state}`", WORDS["states"][state], moves)
    yield "\n" + WORDS["states"]["_"].strip()


def pages() -> dict[str, str]:
    links: dict[type[BaseModel], str] = {}
    made = {
        "reference/commands.md": write_commands(),
        **{f"reference/{page}": write_keys(page, links) for page in KEY_PAGES},
        "design/states.md": write_states(),
    }
    return {name: "\n".join(lines) + "\n" for name, lines in made.items()}


if __name__ == "__main__":
    for name, content in pages().items():
        (DOCS / name).write_text(content, encoding="utf-8")
