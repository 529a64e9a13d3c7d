from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.project.project import Project
from harness.tasks import alerts


def dismiss(item: str, /, *, json: Json = False) -> None:
    """
    Parameters
    ----------
    item
        Its id, as `harness status` shows it.
    """
    alerts.dismiss(Project.at(Path.cwd()), item)
    if json:
        output.print_json({"dismissed": item})
    else:
        output.say(f"{item} is dismissed.")
