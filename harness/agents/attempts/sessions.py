"""Lets the owner carry on a builder's own session in a worktree that they have taken."""

import os
import shlex
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

from harness.agents.adapters.acp.profiles import get_profile
from harness.agents.adapters.registry import ADAPTERS, find_program
from harness.agents.attempts import homes
from harness.agents.attempts.calls import contain_call, make_call
from harness.agents.attempts.claim_worktrees import find_claim_worktree
from harness.agents.attempts.results import interpret_stored
from harness.agents.logins import find_login
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId
from harness.model.config.policy import Agent, Policy
from harness.model.records import events as ev
from harness.model.records.spend import Caps, Grant
from harness.model.records.work import Session
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.containment import choose_for_agent
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import open_workspace
from harness.system.process import tree
from harness.system.process.bubblewrap import make_command
from harness.system.process.job import Job

_GRACE = 3
"""Seconds for an agent to save its session."""


def write_session_command(project: Project, task_id: TaskId, worktree: Path) -> str | None:
    """Return a shell line that opens the last builder's session in `worktree`, or None if this machine cannot."""
    base, there = project.base(), f"cd {shlex.quote(str(worktree))} && "
    if not (session := _find_last_session(project, task_id, base.policy)):
        return None
    agent = base.policy.agents[session.agent]
    if agent.capabilities.has_own_home:
        return f"{there}harness session {task_id}" if _can_reopen(project, task_id, agent) else None
    if not (opening := ADAPTERS[agent.kind].open_session(agent, find_program(agent) or [], session.id, worktree)):
        return None
    find_login(project, base, session.agent)  # So that a secret in its `args` is known.
    words = [*(["env", *map("=".join, opening.env.items())] if opening.env else []), *opening.argv]
    return there + shlex.join(map(project.ledger.secrets.redact_text, words))


def open_session(project: Project, task_id: str) -> int:
    """Run an ACP builder on this terminal, in its session and its sandbox, on the claim's worktree.

    Return its exit code.
    """
    require_owner("open a builder's session")
    with project.ledger.read() as reader:
        task = reader.task(task_id)
    claim, base, home = task.ownership.claim, project.base(), homes.find_builders_home(project, task.id)
    if not (claim and (worktree := find_claim_worktree(project, task.id, claim.id)).exists):
        raise Refused("claim.none", f"{task.id} has not been taken on this machine.", f"harness take {task.id}")
    session = _find_last_session(project, task.id, base.policy)
    if not (session and _can_reopen(project, task.id, agent := base.policy.agents[session.agent])):
        message = f"{task.id} has no session of OpenCode, Gemini CLI or Qwen Code that can be opened here."
        raise Refused("session.none", message, "for Codex or Claude Code, use the command that `harness take` printed")
    context, grant = Context(project, base, f"session-{os.getpid()}"), Grant(allowance=Caps(), network=True)
    try:
        with open_workspace(context, worktree, choose_for_agent(base.policy, agent, grant, builds=True)) as workspace:
            call, env = make_call(workspace, session.agent, "build", grant, home)
            invocation = ADAPTERS[agent.kind].reopen(call := replace(call, resumes=session))
            assert invocation
            job = Job(invocation.argv, str(worktree.path), env | invocation.env, total=0)
            return _run_on_terminal(contain_call(workspace, call, invocation, job, workspace.containment))
    finally:
        homes.clear(project, home, keep=True)
        context.clean_up()


def _run_on_terminal(job: Job) -> int:
    """Run the job to its end. Outlive it if the terminal is closed, since the login must be taken out of its home."""
    with subprocess.Popen(make_command(job, marks_start=False), cwd=job.cwd, env=job.env) as agent:
        known, endings = tree.identify(agent.pid), (signal.SIGHUP, signal.SIGTERM)
        earlier = {each: signal.signal(each, lambda *_: tree.end(known, _GRACE)) for each in endings}
        earlier[signal.SIGINT] = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the agent's.
        try:
            return agent.wait()
        finally:
            for each, handler in earlier.items():
                signal.signal(each, handler)


def _can_reopen(project: Project, task_id: TaskId, agent: Agent) -> bool:
    """Tell whether an ACP agent's session can be opened in another worktree, which takes the sandbox."""
    is_kept = homes.find_builders_home(project, task_id).is_dir()
    return bool(is_kept and agent.sandbox and get_profile(agent.profile).resume_flag)


def _find_last_session(project: Project, task_id: TaskId, policy: Policy) -> Session | None:
    """Find the session of the task's last builder, if that ran on this machine and is still installed."""
    with project.ledger.read() as reader:
        launched = [reader.operation(e.operation) for e in reader.events(task_id) if isinstance(e, ev.AttemptLaunched)]
    last = next((each for each in reversed(launched) if each.kind == "build"), None)
    if not (last and last.agent and last.launch) or last.host:
        return None
    agent, reading = policy.agents.get(last.agent.name), interpret_stored(project, last, policy)
    if not (agent and agent.kind == last.agent.kind and find_program(agent)):
        return None
    if reading and reading.session:
        return Session(agent=last.agent.name, id=reading.session, folder=reading.session_folder)
    return last.launch.resumes
