"""Runs the `harness` command: finds the subcommand, and turns any error into a message and an exit code."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from harness.cli import forwarding, output
from harness.cli.contents import print_contents
from harness.model.base.errors import BadInput, HarnessError, explain_os_error

_BUG_EXIT_CODE = 70


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # So that a command can stop what it has started. A shell's `&` leaves SIGINT ignored, for us and for our agents.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    gc.set_threshold(50_000)  # Imports make many objects and little garbage.
    try:
        code = _dispatch(words)
        sys.stdout.flush()
    except HarnessError as error:
        code = _report_error(error, words)
    except KeyboardInterrupt:
        code = _report_error(HarnessError("interrupted", "stopped by Ctrl-C or SIGTERM."), words)
    except BrokenPipeError:  # Such as `harness log | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except OSError as error:
        code = _report_error(explain_os_error(error), words)
    except Exception as error:
        if os.environ.get("HARNESS_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        _report_error(HarnessError("bug", f"a bug in harness: {error!r}.", "HARNESS_DEBUG=1 shows where"), words)
        code = _BUG_EXIT_CODE
    gc.freeze()  # Collecting them at exit takes longer than many a command.
    sys.exit(code)


def _dispatch(words: list[str]) -> int:
    words = _apply_verbose(_change_directories(words))
    if socket := forwarding.find_socket(words):
        return forwarding.forward(socket, words)
    for word in words:
        if any("\ud800" <= character <= "\udfff" for character in word):
            raise BadInput("usage", f"the argument {word!a} is not UTF-8.", "check your terminal's encoding")
    # Importing the parser is a third of the time of these two, and one of them is polled by prompts and scripts.
    if words in ([], ["--help"], ["-h"]):
        print_contents()
        return 0
    if words in (["status"], ["status", "--json"]):
        from harness.cli.commands.status import status

        forwarding.require_allowed(["status"])
        status(json="--json" in words)
        return 0
    from harness.cli.parsing import parse_and_call

    return parse_and_call(words)


def _change_directories(words: list[str]) -> list[str]:
    """Change directory for each `-C DIR`, as git does, and return the other words."""
    words = list(words)
    while "-C" in words[: words.index("--") if "--" in words else None]:
        forwarding.require_allowed(["-C"])  # The agent's side has obeyed its own.
        place = words.index("-C")
        try:
            os.chdir(words[place + 1])
        except IndexError:
            raise BadInput("usage", "-C needs a folder.", "harness -C DIR COMMAND") from None
        except OSError as error:
            raise BadInput("usage", f"-C {words[place + 1]}: {error.strerror}.", "check the path") from None
        del words[place : place + 2]
    return words


def _apply_verbose(words: list[str]) -> list[str]:
    """Show the log if `--verbose` is among the options, and return the other words."""
    end = words.index("--") if "--" in words else len(words)
    if "--verbose" in words[:end]:
        from harness.project import log  # `status` is quicker without it.

        log.show_all()
    return [word for word in words[:end] if word != "--verbose"] + words[end:]


def _report_error(error: HarnessError, words: list[str]) -> int:
    """Print an error, and return its exit code."""
    output.tell((f"error[{error.code}]:", "bold red"), f" {error.message}")
    if error.hint:
        output.tell(("hint:", "cyan"), f" {error.hint}")
    if "--json" in words:
        output.print_json(error.as_json())
    return error.exit_code
