from pathlib import Path

from harness.cli import output, progress
from harness.cli.options import Json
from harness.cli.output import columns, heading, tell
from harness.cli.receipts import show_receipt, show_verification
from harness.lane.receipts.verifying import find_receipt
from harness.tools.trials.demo import run_demo, set_up_demo


def demo(*, folder: Path | None = None, json: Json = False) -> int:
    """
    Parameters
    ----------
    folder
        An empty folder to work in. By default, a new temporary one.
    """
    project = set_up_demo(folder)
    tell(("The agents in this demo are scripted: no model is called, and no key is needed.", "bold"))
    tell("Everything else is what a real run does: worktrees, checks, reviews, the lane and its receipts.")
    tell()
    with progress.follow_progress(project) as follow:
        outcome = run_demo(project, follow)
    if json:
        output.print_json(outcome)
        return 0 if outcome.ok else 1
    progress.show_summary(outcome.run)
    if outcome.ok:
        output.say()
        verdict, receipt = find_receipt(project, "orders")
        show_receipt(verdict, receipt.statement)
    heading("harness verify --strict")
    show_verification(outcome.verification)
    heading("The repository is yours to explore")
    columns(
        [
            [(f"cd {outcome.repository}", "cyan"), ""],
            [("harness show orders", "cyan"), "passed its own tests, but broke the contract"],
            [("harness show discount", "cyan"), "was sent back by its reviewer"],
            [("harness log scones", "cyan"), "changes the same file as coffee, so it was built on top of that, once"],
            [("git log --graph", "cyan"), "what landed"],
        ],
        indent=2,
    )
    return 0 if outcome.ok else 1
