from pathlib import Path

from cyclopts import App

from harness.attempts import reading
from harness.cli import output
from harness.cli.options import Json
from harness.core.text import count
from harness.ledger import audit
from harness.project.project import Project

ledger = App(name="ledger")


@ledger.command
def check(*, json: Json = False) -> int:
    """Check the hash chain, the artifacts, and that the tables are what the events give."""
    return _show(audit.check(Project.at(Path.cwd()).ledger), "The ledger is intact", json=json)


@ledger.command
def rebuild(*, json: Json = False) -> int:
    """Make the tables again from the events."""
    return _show(audit.rebuild(Project.at(Path.cwd()).ledger), "The tables were rebuilt", json=json)


@ledger.command
def reread(*, json: Json = False) -> None:
    """Read stored agent output again, where there is a newer parser or a new price, and correct its cost."""
    result = reading.reread(Project.at(Path.cwd()))
    if json:
        output.document(result)
    else:
        output.say(f"Read {count(len(result.attempts), 'attempt')} again.")


def _show(result: audit.Audit, if_ok: str, *, json: bool) -> int:
    if json:
        output.document(result)
    elif result.ok:
        output.say(f"{if_ok}: {count(result.events, 'event')}, ending in {result.head[:12]}.")
    else:
        output.say(("The ledger is damaged:", "bold red"))
        output.block("\n".join(result.problems), indent=2)
        output.next_command(result.next)
    return 0 if result.ok else 1
