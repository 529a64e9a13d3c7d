import sys
from contextlib import suppress
from pathlib import Path

from harness.cli import output
from harness.cli.options import TaskArgument
from harness.gate import trying
from harness.project.project import Project


def try_(task: TaskArgument, /, *command: str) -> int:
    """
    Parameters
    ----------
    command
        What to run there, after `--`. Without one, the checkout and its services stay until Ctrl-C.
    """
    with suppress(KeyboardInterrupt), trying.open_candidate(Project.at(Path.cwd()), task) as workspace:
        if not workspace.containment.sandbox:
            output.warn(f"it runs with your rights, since {workspace.containment.why or 'the sandbox is off'}")
        output.tell((task, "bold"), f" is checked out in {workspace.worktree.path}")
        for name, value in trying.list_variables(workspace).items():
            output.tell(f"  {name}={value}")
        if command:
            exit = trying.run_command(workspace, command, sys.stdin.fileno() if sys.stdin else None, _show)
            if not exit.is_clean:
                output.tell(f"The command {exit}.")
            return int(not exit.is_clean)
        output.tell(f"For a shell there, run: harness try {task} -- sh -i")
        output.tell("Ctrl-C ends it, and throws away what was changed there.")
        workspace.context.control.stop.wait()
    return int(bool(command))


def _show(text: str) -> None:
    if text:
        output.print_bytes(text.encode())
        sys.stdout.flush()
