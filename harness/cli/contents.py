"""Lists the commands with their summaries and examples, and prints the help that names them all."""

from collections.abc import Sequence

from harness.cli import output

USAGE = "harness [-C DIR] [--verbose] COMMAND"
ABOUT = "Run coding agents on one git repository, and land only what passes checks and review."
COMMANDS = {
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


def print_contents() -> None:
    output.say(("Usage: ", "bold"), USAGE)
    output.say()
    output.say(ABOUT)
    width = max(len(name) for commands in COMMANDS.values() for name in commands)
    for title, commands in COMMANDS.items():
        output.heading(title)
        for name, summary in commands.items():
            output.say((f"  {name:{width}}  ", "cyan"), summary)
    output.say()
    output.say("`harness COMMAND --help` explains one command, and `harness --version` prints the version.")


def find_examples(command: Sequence[str]) -> list[str]:
    return [f"harness {line}" for line in EXAMPLES if command and line.split()[: len(command)] == list(command)]
