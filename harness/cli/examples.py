"""Holds the examples that `--help` shows beneath each command's options."""

from collections.abc import Sequence

_ALL = """
demo
init --yes --check "make test"
doctor
key
completion bash
add "Add a --version flag" --criterion "It prints the version and exits 0"
add "Document the endpoint" --after api --paths "docs/**"
plan plan.yaml
plan TODO.md --prune
plan --from REQUEST.md --out plan.toml
design study https://example.com --why "Dense tables that stay calm"
design propose "A notes app for field work"
design pin 2 --paths "web/**"
run plan.toml --workers 8
run --dry-run
run --watch
host --name build-1 --slots 4
host drain build-1
status --since yesterday
status --json
serve --port 8700
show api
log api --json
diff api --stat
agents --retry codex
budget --renew --why "A new night"
artifact 3f9c2ab41d
answer api "Use UTC everywhere"
retry api --why "The fixture is in tests/data now"
approve api --candidate 3f9c2ab41d
reject api --why "It drops the old route"
cancel api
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
submit api --ref my-branch
release api --why "Out of time"
receipt main
verify --strict
trial run smoke
trial reviewers --cases 20
schema plan
ledger check
ledger backup harness-backup.tar.gz
gc --older-than 7d --dry-run
forget 3f9c2ab41d --why "It holds a password"
"""
EXAMPLES = _ALL.strip().splitlines()


def find_examples(command: Sequence[str]) -> list[str]:
    return [f"harness {line}" for line in EXAMPLES if command and line.split()[: len(command)] == list(command)]
