from pathlib import Path

from harness.cli import output
from harness.cli.options import Json, TaskArgument
from harness.memory.seals import find_seals
from harness.project.project import Project
from harness.system.git.command import decode_output
from harness.tasks.history import fetch_latest_work


def diff(task: TaskArgument, /, *, stat: bool = False, json: Json = False) -> None:
    """
    Parameters
    ----------
    stat
        List the files, without their content.
    """
    project = Project.at(Path.cwd())
    find_seals(project).require_diff(task)
    work = fetch_latest_work(project, task)
    patch = project.repository.diff(work.base, work.commit, "--stat" if stat else "--patch")
    if json:
        output.print_json({"task": task, "base": work.base, "commit": work.commit, "diff": decode_output(patch)})
    else:
        output.print_bytes(patch)
