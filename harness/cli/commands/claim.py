from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.agents.attempts import external
from harness.cli import output
from harness.cli.options import Json
from harness.project.project import Project


def claim(task: str | None = None, /, *, name: Annotated[str, Parameter(name="--as")], json: Json = False) -> None:
    """
    Parameters
    ----------
    task
        The task's id. By default, the best one that is ready.
    name
        Who is doing the work.
    """
    claimed = external.claim_task(Project.at(Path.cwd()), task, name)
    if json:
        output.print_json(claimed)
        return
    output.say((claimed.task, "bold"), " is yours.")
    output.columns([["worktree", claimed.worktree], ["prompt", claimed.prompt]], indent=2)
    output.next_command(f"harness submit {claimed.task} --claim {claimed.claim}")
