from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.project.project import Project
from harness.tasks import decisions


def defer(obligation: str, /, *, why: str, json: Json = False) -> None:
    """
    Parameters
    ----------
    obligation
        The obligation's id.
    why
        Your reason, which is recorded.
    """
    decisions.defer(Project.at(Path.cwd()), obligation, why)
    if json:
        output.print_json({"obligation": obligation, "state": "deferred"})
    else:
        output.say(f"{obligation} is deferred.")
