import shlex
import shutil
import subprocess

import pytest

from docs.generate import list_commands
from harness.cli.contents import EXAMPLES, find_examples
from harness.cli.parsing import build_app
from tests.support.binaries import need

COMPLETES = {
    "bash": 'source "$1"; COMP_WORDS=(harness submit --r); COMP_CWORD=2; _harness; echo "${COMPREPLY[@]}"',
    "fish": "source $argv[2]; complete -C 'harness submit --r' | cut -f1",
}


def test_every_command_has_an_example_and_every_example_parses():
    app = build_app()

    assert [name for name in app if not name.startswith("-") and not find_examples([name])] == []
    for example in EXAMPLES:
        command, _, _ = app.parse_args(shlex.split(example), exit_on_error=False)
        assert command.__module__.startswith("harness.cli.commands."), example


def test_every_argument_is_explained():
    runnable = [(words, app) for words, app in list_commands(build_app()) if app.default_command]
    arguments = [
        (words, each) for words, app in runnable for each in app.assemble_argument_collection(parse_docstring=True)
    ]

    assert len(arguments) > 300 and [(words, each.name) for words, each in arguments if not each.parameter.help] == []


def test_help_ends_with_the_examples_of_that_command_alone(new_repository):
    shown = new_repository.ok("memory", "search", "--help").out

    assert shown.split("Examples")[1].split() == ["harness", "memory", "search", "rounding"]


@pytest.mark.parametrize("shell", COMPLETES)
def test_a_shell_completes_an_option(new_repository, tmp_path, shell):
    need(shutil.which(shell), shell)
    (tmp_path / "script").write_text(new_repository.ok("completion", shell).out)

    command = [shell, "-c", COMPLETES[shell], shell, tmp_path / "script"]
    offered = subprocess.run(command, env=new_repository.env, capture_output=True, text=True, check=True).stdout

    assert offered.split() == ["--ref", "--removes"]
