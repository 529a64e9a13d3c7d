from pathlib import Path

from harness.cli import output
from harness.cli.options import Json, TaskArgument
from harness.project.project import Project
from harness.scheduler.taking import take_task


def take(task: TaskArgument, /, *, json: Json = False) -> None:
    taken = take_task(Project.at(Path.cwd()), task)
    if taken.warning:
        output.warn(taken.warning)
    if json:
        output.print_json(taken)
        return
    output.say((taken.task, "bold"), " is yours.")
    fields = {
        "worktree": taken.worktree,
        "prompt": taken.prompt,
        "token": taken.claim,
        "session": taken.session_command,
    }
    output.print_fields(fields.items())
    output.say()
    output.say(f"In that worktree, hand it back with `harness submit {taken.task}` or `harness release {taken.task}`.")
