"""Parses a command's arguments, and calls it."""

import keyword

from cyclopts import App, CycloptsError, Group, MissingArgumentError, Parameter

from harness import __version__
from harness.cli import forwarding
from harness.cli.contents import ABOUT, COMMANDS, USAGE, find_examples
from harness.model.base.errors import BadInput


def build_app(only: str | None = None) -> App:
    """Build the parser. `only` limits it to one command, since each further command slows parsing."""
    app = App(
        name="harness",
        usage=USAGE,
        help=ABOUT,
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_int_as_exit_code_else_zero",
        suppress_keyboard_interrupt=False,
    )
    for title, commands in COMMANDS.items():
        group = Group.create_ordered(title)
        for place, (name, summary) in enumerate(commands.items()):
            if only in (None, name):
                code = f"{name}_" if keyword.iskeyword(name) else name
                app.command(f"harness.cli.commands.{code}:{code}", name=name, help=summary, group=group, sort_key=place)
    return app


def parse_and_call(words: list[str]) -> int:
    known = words[0] if words and any(words[0] in commands for commands in COMMANDS.values()) else None
    app = build_app(known)
    try:
        forwarding.require_allowed(app.parse_commands(words)[0])
        if {"--help", "-h"} & set(words[: words.index("--") if "--" in words else None]):
            _add_examples(app, [word for word in words if word not in ("--help", "-h")])
        return int(app(words, exit_on_error=False, print_error=False, verbose=False))
    except CycloptsError as error:
        raise BadInput(
            "usage", _explain_usage_error(error), f"harness {known} --help" if known else "harness --help"
        ) from None


def _explain_usage_error(error: CycloptsError) -> str:
    """Return a parser error's message, saying plainly when a required option was left out.

    Cyclopts has the same words for that as for an option that lacks its value.
    """
    argument = error.argument if isinstance(error, MissingArgumentError) and error.keyword is None else None
    is_option = argument and argument.field_info.kind.name == "KEYWORD_ONLY"
    return f"{argument.name} is required." if argument and is_option else str(error)


def _add_examples(app: App, words: list[str]) -> None:
    command, apps, _ = app.parse_commands(words)
    if examples := find_examples(command):
        apps[-1].help_epilogue = "  \n".join(["**Examples**", *(f"`{example}`" for example in examples)])
