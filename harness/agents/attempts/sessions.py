"""Works out the command with which the owner can carry on a builder's own session."""

import shlex
from pathlib import Path

from harness.agents.adapters.registry import ADAPTERS, find_program
from harness.agents.attempts.results import interpret_stored
from harness.agents.logins import find_login
from harness.model.base.ids import TaskId
from harness.model.records import events as ev
from harness.project.project import Project


def write_session_command(project: Project, task_id: TaskId, worktree: Path) -> str | None:
    """Return a shell line that opens the last builder's session in `worktree`, or None if this machine cannot."""
    with project.ledger.read() as reader:
        launched = [reader.operation(e.operation) for e in reader.events(task_id) if isinstance(e, ev.AttemptLaunched)]
    last, base = next((each for each in reversed(launched) if each.kind == "build"), None), project.base()
    if not (last and last.agent and last.launch) or last.host:
        return None
    agent, reading = base.policy.agents.get(last.agent.name), interpret_stored(project, last, base.policy)
    session = (reading and reading.session) or (last.launch.resumes and last.launch.resumes.id)
    if not (session and agent and agent.kind == last.agent.kind and (program := find_program(agent))):
        return None
    if not (opening := ADAPTERS[agent.kind].open_session(agent, program, session, worktree)):
        return None
    find_login(project, base, last.agent.name)  # So that a secret in its `args` is known.
    words = [*(["env", *map("=".join, opening.env.items())] if opening.env else []), *opening.argv]
    return f"cd {shlex.quote(str(worktree))} && {shlex.join(map(project.ledger.secrets.redact_text, words))}"
