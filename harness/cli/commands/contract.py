from pathlib import Path

from cyclopts import App

from harness.board import decisions
from harness.cli import output
from harness.cli.options import Json, Why
from harness.project.project import Project

contract = App(name="contract")


@contract.command
def retire(id: str, /, *, why: Why = None, json: Json = False) -> None:
    """Stop checking a contract, and let its unlanded sides land apart.

    Parameters
    ----------
    id
        The contract's id.
    """
    decisions.retire(Project.at(Path.cwd()), id, why)
    if json:
        output.document({"contract": id, "state": "retired"})
    else:
        output.say(f"{id} is retired. Take it out of your plan file too, or loading that will bring it back.")
