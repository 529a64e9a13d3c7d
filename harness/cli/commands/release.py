from pathlib import Path

from harness.agents.attempts import external
from harness.cli import output
from harness.cli.board import show_task_state
from harness.cli.options import Json, TaskArgument, Token, Why
from harness.project.project import Project


def release(task: TaskArgument, /, *, claim: Token = None, why: Why = None, json: Json = False) -> None:
    project = Project.at(Path.cwd())
    if not external.release_claim(project, task, claim, why):
        hint = f"If another machine has it, `harness submit {task}` in that worktree keeps them"
        output.warn(f"the claim's worktree is not here, so its files were not saved. {hint}")
    show_task_state(project.ledger.database, task, json=json)
