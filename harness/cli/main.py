"""Runs the `harness` command: finds the subcommand, and turns any error into a message and an exit code."""

import gc
import keyword
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, MissingArgumentError, Parameter

from harness import __version__
from harness.cli import forwarding, output
from harness.model.base.errors import BadInput, Broken, HarnessError

_BUG_EXIT_CODE = 70
_COMMANDS = {
    "Every day": {
        "init": "Write harness.toml for this repository, and create this machine's key.",
        "doctor": "Try everything that a run needs, before anything is spent.",
        "add": "Add one task.",
        "run": "Build, check, review and land tasks, until all that is left needs you.",
        "status": "Show every task, and what needs you.",
        "report": "Show what landed, what needs you, what agents left undone, and what it cost.",
        "show": "Show one task's attempts, checks and findings.",
        "answer": "Reply to a builder's question, so that it can go on.",
        "approve": "Approve a change that is waiting for you.",
        "receipt": "Show the receipt of a landing.",
    },
    "Get started": {
        "demo": "Watch the whole job on a throw-away repository, with scripted agents.",
        "key": "Print this machine's public key, as `signers` takes it.",
        "completion": "Print a script with which your shell completes commands and options.",
    },
    "Plan work": {
        "plan": "Load a plan file's tasks, or have a plan drafted from a request.",
        "design": "Study references, have two concepts proposed, and pin one.",
        "contract": "List, show, compare, check, accept or retire contracts.",
        "defer": "Defer an obligation, with a reason.",
    },
    "Watch": {
        "watch": "Follow what agents say and do as they work, or replay it.",
        "serve": "Open the dashboard, and its JSON API.",
        "log": "List the ledger's events.",
        "diff": "Show a task's candidate.",
        "agents": "Show each agent's availability, first-pass rate, time and cost.",
        "budget": "Show what has been spent of the run's budget, or renew it.",
        "tests": "List the target's failing, flaky and slowest tests.",
        "artifact": "Print a stored prompt, log or agent output.",
    },
    "Change course": {
        "edit": "Change, pause or unpause a task, by options or in your editor.",
        "steer": "Give a task's builder an instruction, even while it works.",
        "followup": "Add a task that carries on from an earlier one, or from what its agents left.",
        "reject": "Send a candidate back to its builder.",
        "retry": "Try a parked or cancelled task again.",
        "cancel": "Stop a task, or close it as done elsewhere. Its work is kept, and never lands.",
        "stop": "End the run that is active, from another terminal.",
        "promote": "Test the previewed tasks on the target, and land them.",
        "undo": "Revert a landed task. The revert goes through the lane.",
        "dismiss": "Remove an item that needs no decision from the inbox.",
    },
    "Share memory": {
        "context": "Show what an attempt would be told, what is left out, and why.",
        "memory": "Add, find, resolve, export and share facts.",
        "handoff": "Show or save where work stands.",
        "lesson": "Propose, test and activate what builders should do differently.",
        "message": "List or send messages between tasks.",
        "mcp": "Serve the board and memory to an agent, or add that to your own chat.",
    },
    "Work by hand": {
        "claim": "Take a task, and get a worktree for it.",
        "take": "Stop a task's builder, and get a worktree with its files and its session.",
        "session": "Open an ACP builder's own session on a task that you have taken.",
        "try": "Run a task's candidate on the target, in a throw-away checkout.",
        "submit": "Offer a claim's worktree, or a commit, as the candidate.",
        "release": "Give up a claim, keeping its work.",
    },
    "Verify and measure": {
        "verify": "Verify the receipt of every landing.",
        "trial": "Measure whether harness helps, and what each reviewer catches.",
        "schema": "Print the JSON Schema of a document that harness reads or writes.",
    },
    "Manage data and hosts": {
        "ledger": "Check, back up, restore or export the ledger.",
        "gc": "Remove old logs and idle worktrees. Work and receipts stay.",
        "forget": "Remove an artifact's bytes, leaving the chain valid.",
        "host": "Run agents and checks here for a shared ledger, or list and drain hosts.",
    },
}

# `--help` shows these beneath each command's options.
EXAMPLES = """
demo
init --yes --check "make test"
doctor
key
completion bash
add "Add a --version flag" --criterion "It prints the version and exits 0"
add "Document the endpoint" --after api --paths "docs/**"
plan plan.yaml
plan plan.yaml --dry-run
plan TODO.md --prune
plan --from REQUEST.md --out plan.toml
design study https://example.com --why "Dense tables that stay calm"
design propose "A notes app for field work"
design pin 2 --paths "web/**"
run plan.toml --workers 8
run --dry-run
run --watch
run search export
stop
stop --drain
host --name build-1 --slots 4
host drain build-1
status --since yesterday
status --json
report --since 22:00
report --format markdown
watch
watch api
serve --port 8700
show api
log api --json
log --since 2h -n 50
log --follow
diff api --stat
agents --retry codex
budget --renew --why "A new night"
tests --json
artifact 3f9c2ab41d
answer api "Use UTC everywhere"
retry api --why "The fixture is in tests/data now"
approve api --candidate 3f9c2ab41d
reject api --why "It drops the old route"
cancel api
cancel search export --done --why "Merged by hand"
edit search
edit search --drop-after db --priority 5
edit search export --pause
steer api "Use the existing parser"
followup api "Also accept dates"
promote api docs
undo api --why "It slowed the checkout page"
defer offline --why "Not before the next release"
dismiss ITEM
contract show orders
contract diff orders@1.0.0 orders@1.1.0
contract accept orders --digest 3f9c2ab41d
context api --budget 20000
memory add "Money is held in cents" --type decision --paths "src/billing/**"
memory search rounding
handoff api
handoff save api --stands "The route is done, and its tests are not"
lesson propose "Run the formatter before you finish" --paths "src/**"
lesson list
message api
message send "Is the total in cents?" --to api
mcp install claude
claim api --as me
take api
session api
try api -- ls
submit api --ref my-branch
release api --why "Out of time"
receipt main
verify --strict
verify --reissue
trial run smoke
trial reviewers --cases 20
schema plan
ledger check
ledger backup harness-backup.tar.gz
gc --older-than 7d --dry-run
forget 3f9c2ab41d --why "It holds a password"
""".strip().splitlines()


def build_app(only: str | None = None) -> App:
    """Build the parser. `only` limits it to one command, since each further command slows parsing."""
    app = App(
        name="harness",
        usage="harness [-C DIR] [--verbose] COMMAND",
        help="Run coding agents on one git repository, and land only what passes checks and review.",
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_int_as_exit_code_else_zero",
        suppress_keyboard_interrupt=False,
    )
    for title, commands in _COMMANDS.items():
        group = Group.create_ordered(title)
        for place, (name, summary) in enumerate(commands.items()):
            if only in (None, name):
                code = f"{name}_" if keyword.iskeyword(name) else name
                app.command(f"harness.cli.commands.{code}:{code}", name=name, help=summary, group=group, sort_key=place)
    return app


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
        code = _report_error(Broken("system", f"{error}.", "fix that, and try again"), words)
    except Exception as error:
        if os.environ.get("HARNESS_DEBUG"):
            traceback.print_exc()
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
    known = words[0] if words and any(words[0] in commands for commands in _COMMANDS.values()) else None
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


def find_examples(command: Sequence[str]) -> list[str]:
    return [f"harness {line}" for line in EXAMPLES if command and line.split()[: len(command)] == list(command)]


def _add_examples(app: App, words: list[str]) -> None:
    command, apps, _ = app.parse_commands(words)
    if examples := find_examples(command):
        apps[-1].help_epilogue = "  \n".join(["**Examples**", *(f"`{example}`" for example in examples)])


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
        output.print_json({"error": {"code": error.code, "message": error.message, "hint": error.hint}})
    return error.exit_code
