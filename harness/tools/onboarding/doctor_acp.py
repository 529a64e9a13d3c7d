"""Tries an ACP agent as far as it goes without calling its model: starts it in its sandbox, and opens a session."""

from harness.agents.adapters.protocol import Transcript, parse_events
from harness.agents.adapters.registry import ADAPTERS
from harness.agents.attempts import homes
from harness.agents.attempts.calls import contain_call, make_call
from harness.model.base.errors import HarnessError
from harness.model.gate import verdicts
from harness.model.records.spend import Caps, Grant
from harness.project.workspace.containment import choose_for_agent
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import lease_workspace
from harness.system.process.job import Job
from harness.tools.onboarding.doctor_checks import Diagnosis

_TIMEOUT = 120


def diagnose_acp_agent(context: Context, name: str, billing: str) -> Diagnosis:
    agent = context.policy.agents[name]
    try:
        transcript = _open_session(context, name)
    except HarnessError as error:
        return Diagnosis(name, "problem", error.message, error.hint)
    if failure := ADAPTERS[agent.kind].read(transcript, None).failure:
        login = f"log in with its own program, or name an API key in pass_env under [agents.{name}]"
        hint = login if failure.kind == "account" else f"check `command`, `args` and `model` under [agents.{name}]"
        return Diagnosis(name, "problem", f"it opens no session: {failure.detail}", hint)
    program = next((each.get("program") for each in parse_events(transcript.stdout) if each["type"] == "session"), None)
    rights = "it and its shell have the network" if agent.sandbox else "it runs with your rights"
    found = f"{program or 'it'} opens a session, {billing}; {rights}"
    if verdicts.has_unknown_family(verdicts.make_actor(name, context.policy)):
        hint = f"give a well-known `model` or a `family` under [agents.{name}]"
        return Diagnosis(name, "warning", f"{found}; its family is unknown, so it is independent of nobody", hint)
    return Diagnosis(name, "ok", f"{found}; its family is {agent.family}")


def _open_session(context: Context, name: str) -> Transcript:
    agent, grant = context.policy.agents[name], Grant(allowance=Caps(), network=True)
    home = homes.name_home(context.project, context.folder.name)
    with lease_workspace(context, "review", choose_for_agent(context.policy, agent, grant, builds=False)) as workspace:
        workspace.worktree.reset(context.base.commit)
        call, env = make_call(workspace, name, "review", grant, home)
        invocation = ADAPTERS[agent.kind].invoke(call)
        job = Job(invocation.argv, str(call.worktree), env | invocation.env, total=_TIMEOUT)
        try:
            job = contain_call(workspace, call, invocation, job, workspace.containment)
            ran = workspace.run_job(name, job, invocation.stdin.encode())
        finally:
            homes.clear(context.project, home, keep=False)
    return Transcript(ran.exit, context.redact(ran.stdout), context.redact(ran.stderr), None)
