"""Writes the two references from the commands and models themselves. Run by `make generate`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from cyclopts import App
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from harness.cli.examples import find_examples
from harness.cli.main import build_app
from harness.model.config.policy import Policy

MARK = "<!-- Written by `make generate`. -->"


def commands(app: App, words: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], App]]:
    for name in (name for name in app if not name.startswith("-")):
        yield (*words, name), app[name]
        yield from commands(app[name], (*words, name))


def command_reference() -> Iterator[str]:
    yield f"# Command reference\n\n{MARK}\nWhat `--help` says of each command. [Commands](commands.md) is the overview."
    for words, app in commands(build_app()):
        yield f"\n## {' '.join(words)}\n\n{app.help.strip().splitlines()[0]}"
        arguments = app.assemble_argument_collection(parse_docstring=True) if app.default_command else []
        if arguments:
            yield ""
        for each in arguments:
            names = [each.name.upper()] if each.is_positional_only() else each.names
            names = [name for name in names if name not in each.negatives]
            yield _item(names, "required" if each.required else "", each.parameter.help)
        if len(words) == 1 and (examples := find_examples(words)):
            yield "\n".join(["\n```sh", *examples, "```"])


def policy_reference() -> Iterator[str]:
    yield f"# Policy reference\n\n{MARK}\nEvery key of `harness.toml`, with its default. Times are in seconds."
    yield "[Policy](policy.md) explains them."
    yield from _table(Policy, "", "Top level")


def _table(model: type[BaseModel], prefix: str, title: str) -> Iterator[str]:
    yield f"\n## {title}\n"
    inner = []
    for name, field in model.model_fields.items():
        key = field.alias or name
        if table := _model_in(field.annotation):
            path = f"{prefix}{key}.NAME" if field.default == {} else prefix + key
            is_list = ... in get_args(field.annotation)
            inner += _table(table, f"{path}.", f"`[[{path}]]`" if is_list else f"`[{path}]`")
        else:
            yield _item([key], _default(field), field.description)
    yield from inner


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, (), {}, "") else f"`{json.dumps(field.default)}`"


def _item(names: Any, note: str, text: str | None) -> str:
    listed = ", ".join(f"`{name}`" for name in names)
    return f"- {listed}{f' ({note})' if note else ''}{': ' + ' '.join(text.split()) if text else ''}"


def pages() -> dict[str, str]:
    made = {"command-reference.md": command_reference(), "policy-reference.md": policy_reference()}
    return {name: "\n".join(lines) + "\n" for name, lines in made.items()}


if __name__ == "__main__":
    for page, content in pages().items():
        Path(__file__).with_name(page).write_text(content, encoding="utf-8")
