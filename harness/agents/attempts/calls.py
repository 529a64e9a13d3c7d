"""Works out what an agent is started with in a workspace, and turns its adapter's command into a contained job."""

import os
from collections.abc import Sequence
from pathlib import Path

from harness.agents.adapters.protocol import Call, Invocation
from harness.agents.adapters.registry import find_program
from harness.agents.attempts import homes
from harness.agents.logins import find_login
from harness.model.base.errors import Broken
from harness.model.gate.protection import is_read_by_agent
from harness.model.records.spend import Grant
from harness.model.records.work import Containment
from harness.project.workspace.access import find_own_program, find_program_files
from harness.project.workspace.workspace import Workspace, make_environment
from harness.system.process.files import remove, write_atomically
from harness.system.process.job import Job


def make_call(
    workspace: Workspace, name: str, form: str, grant: Grant, home: Path, writable: Sequence[Path] = ()
) -> tuple[Call, dict[str, str]]:
    """Return a call with no prompt, session or server yet, and the agent's variables. Raise if it cannot be started.

    `home` is for an agent that has its own.
    """
    context = workspace.context
    agent, materials = context.policy.agents[name], context.materials
    if not (program := find_program(agent)):
        raise Broken("agent.missing", f"{name} is no longer installed.", "harness doctor")
    login = find_login(context.project, context.base, name)
    login.require_sandbox_holds()
    materials.mkdir(parents=True, exist_ok=True)
    words = [*program, *(agent.args if agent.capabilities.needs_sandbox else ())]  # A vendor reads its own outside.
    own_files = find_program_files(context.project, context.policy.sandbox, words)
    access = workspace.sandbox.decide_access(
        readable=[materials, *find_own_program(), *own_files], writable=writable, opened=agent.writable
    )
    call = Call(
        agent=agent,
        program=program,
        form=form,
        prompt="",
        worktree=workspace.worktree.path,
        materials=materials,
        grant=grant,
        resumes=None,
        access=access,
        inheritance=login.inheritance,
        home=home if agent.capabilities.has_own_home else None,
    )
    return call, make_environment(context, agent.pass_env) | agent.env | login.inheritance.env | workspace.variables


def contain_call(workspace: Workspace, call: Call, invocation: Invocation, job: Job, contained: Containment) -> Job:
    """Put in place all that the invocation needs, and return its job as it must be started."""
    if call.home:
        rules = workspace.context.policy.sandbox
        linked = (*call.agent.writable, *rules.writable, *rules.readable)
        homes.fill(call.home, invocation, call.inheritance.logins, linked, keep=call.resumes is not None)
        if not call.builds:
            _remove_configuration(call.worktree, Path(call.program[0]).name)
    else:
        for path, content in invocation.files.items():
            write_atomically(path, content.encode())
    job = workspace.sandbox.contain(job, contained, invocation.access or call.access, is_agent=True)
    return job._replace(client=invocation.client)


def _remove_configuration(worktree: Path, program: str) -> None:
    """Take agents' settings and instructions out of a tree, at any depth. No flag keeps an ACP agent from them all."""
    for folder, folders, files in os.walk(worktree):
        for name in (name for name in (*folders, *files) if is_read_by_agent(name, program)):
            remove(Path(folder, name))
