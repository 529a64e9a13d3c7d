"""python -m trials.bench [GROUP…]. Exits 1 if a target is missed."""

import sys
import tempfile
from pathlib import Path

from trials.bench import growth, overlap, pace, peer, reports, stacks, watching
from trials.rig import use_home

GROUPS = {
    "lane": peer.lane,
    "commands": peer.commands,
    "history": growth.history,
    "memory": growth.memory,
    "dispatch": pace.dispatch,
    "bookkeeping": pace.bookkeeping,
    "lookahead": pace.lookahead,
    "graph": pace.graph,
    "tasks": growth.tasks,
    "files": growth.files,
    "idle": pace.idle,
    "stacks": stacks.stacks,
    "reports": reports.reports,
    "watching": watching.watching,
    "backlog": growth.backlog,
    "overlap": overlap.overlap,
}
USUAL = [group for group in GROUPS if group not in ("backlog", "overlap")]

if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"There is no group {', '.join(sorted(unknown))}. The groups are {', '.join(GROUPS)}.")
print("| work | harness | against | ratio | at most | met |\n| --- | --- | --- | --- | --- | --- |")
rows = []
for group in sys.argv[1:] or USUAL:
    with tempfile.TemporaryDirectory(prefix="harness-bench-") as scratch:
        folder = Path(scratch).resolve()
        for row in GROUPS[group](folder, use_home(folder)):
            print(row, flush=True)
            rows.append(row)
sys.exit(not all(row.is_met for row in rows))
