"""Writes the manual's generated pages, and the generated tables in its other pages. Run by `make generate`.

Commands, keys, defaults, moves, tools and routes come from the code. A key is described by `descriptions.toml` if that
has words for it, and otherwise by its field.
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

from harness.cli.contents import find_examples
from harness.cli.mcp import tools
from harness.cli.parsing import build_app
from harness.cli.web.api import VIEWS, Params
from harness.model.config.plan import Plan
from harness.model.config.policy import Policy
from harness.model.design.pins import Concept
from harness.model.memory.facts import NewFact
from harness.model.memory.handoffs import NewHandoff
from harness.model.records import receipt, reports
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

# The JSON documents of `fields.md`, by their heading.
DOCUMENTS: dict[str, type[BaseModel]] = {
    "A builder's report": reports.BuildReport,
    "A reviewer's report": reports.ReviewReport,
    "A receipt": receipt.Statement,
}
DESCRIBED_ELSEWHERE = {"NewFact": "[a fact](notes.md#a-fact)", "NewHandoff": "[a handoff](notes.md#a-handoff)"}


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
        for each in (each for each in arguments if not each.children):  # A group of options has no name of its own.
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


def write_fields() -> Iterator[str]:
    """Writes a table for each document, with a row for every field at any depth. An object is spelt out only once."""
    known = dict(DESCRIBED_ELSEWHERE)

    def write_rows(title: str, definitions: dict[str, Any], path: str) -> Iterator[str]:
        schema, words = definitions[title], WORDS["fields"].get(title, {})
        if unknown := set(words) - set(schema["properties"]):
            raise ValueError(f"descriptions.toml describes fields that {title} lacks: {sorted(unknown)}")
        for key, field in schema["properties"].items():
            named = re.findall(r'"#/\$defs/(\w+)"', json.dumps(field))
            inner = next((name for name in named if "properties" in definitions[name]), None)
            holds, text = format_type(field, known), words.get(key) or field.get("description", "")
            yield format_row(f"`{path}{key}`", holds, "yes" if key in schema.get("required", ()) else "", text)
            if inner and inner not in known:
                name = path + key + ("[]" if holds.startswith("list") else "")
                known[inner] = f"as `{name}`"
                yield from write_rows(inner, definitions, f"{name}.")

    yield open_page("fields.md")
    for heading, model in DOCUMENTS.items():
        schema = model.model_json_schema()
        yield f"\n## {heading}\n\n| field | type | required | meaning |\n| --- | --- | --- | --- |"
        yield from write_rows(model.__name__, schema["$defs"] | {model.__name__: schema}, "")


def format_type(schema: dict[str, Any], known: dict[str, str]) -> str:
    if "$ref" in schema:
        return known.get(schema["$ref"].rpartition("/")[2], "object")
    if "anyOf" in schema:
        return " or ".join(format_type(each, known) for each in schema["anyOf"])
    if "const" in schema or "enum" in schema:
        return " or ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        each = format_type(schema.get("items") or schema["prefixItems"][0], known)
        return f"list of {each}s" if each.isalpha() else f"list, each {each}"
    return str(schema["type"])


def write_tools() -> Iterator[str]:
    callers = {tools.CHAT: "your chat", tools.BUILDER: "a builder", tools.READER: "other roles"}
    yield "| tool | offered to | arguments | what the agent is told |\n| --- | --- | --- | --- |"
    for name, tool in tools.TOOLS.items():
        arguments = ", ".join(f"`{field.alias or key}`" for key, field in tool.arguments.model_fields.items())
        yield format_row(
            f"`{name}`", ", ".join(map(callers.__getitem__, tool.offered_to)), arguments, tool.run.__doc__ or ""
        )


def write_routes() -> Iterator[str]:
    """A view's parameters are the fields of the request that its function reads."""
    yield "| route | schema | parameters |\n| --- | --- | --- |"
    for view in VIEWS:
        read = [f"`{name}`" for name in Params.model_fields if name != "id" and name in view.read.__code__.co_names]
        schema = f"[`api-{view.name}`](../../contracts/api-{view.name}.schema.json)"
        yield format_row(f"`GET {view.path.replace('{id}', 'ID')}`", schema, ", ".join(read))


def fill_tables(page: str, **tables: Iterator[str]) -> list[str]:
    """Returns a page that is written by hand, with each table put between the two comments that mark its place."""
    text = (DOCS / page).read_text(encoding="utf-8")
    for name, rows in tables.items():
        before, start, rest = text.partition(f"<!-- generated: {name} -->\n")
        if not start:
            raise ValueError(f"{page} has no place for the table of {name}")
        text = before + start + "\n".join(["", *rows, "", ""]) + rest[rest.index("<!-- end -->") :]
    return text.splitlines()


def pages() -> dict[str, str]:
    links: dict[type[BaseModel], str] = {}
    made: dict[str, Iterable[str]] = {
        "reference/commands.md": write_commands(),
        **{f"reference/{page}": write_keys(page, links) for page in KEY_PAGES},
        "reference/fields.md": write_fields(),
        "reference/interfaces.md": fill_tables("reference/interfaces.md", tools=write_tools(), routes=write_routes()),
        "design/states.md": write_states(),
    }
    return {name: "\n".join(lines) + "\n" for name, lines in made.items()}


if __name__ == "__main__":
    for name, content in pages().items():
        (DOCS / name).write_text(content, encoding="utf-8")
