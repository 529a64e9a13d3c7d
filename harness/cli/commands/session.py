from pathlib import Path

from harness.agents.attempts.sessions import open_session
from harness.cli.options import TaskArgument
from harness.project.project import Project


def session(task: TaskArgument, /) -> int:
    return int(open_session(Project.at(Path.cwd()), task) != 0)
