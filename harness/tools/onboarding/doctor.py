"""Tries everything that a run will need, and calls no model."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlparse

from harness.agents.adapters.asking import ask_program
from harness.agents.adapters.login import Login
from harness.agents.adapters.registry import find_program
from harness.agents.logins import find_login
from harness.model.base.errors import HarnessError
from harness.model.base.ids import POLICY_FILE
from harness.model.base.text import count, listing
from harness.model.config.policy import Agent, Base
from harness.model.gate import verdicts
from harness.project.forges import connect_forge
from harness.project.project import Project
from harness.project.workspace.access import find_program_files
from harness.project.workspace.containment import choose_for_set_up, explain_missing_sandbox
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, lease_workspace, make_environment
from harness.scheduler.preflight import REQUIREMENTS, find_warnings
from harness.scheduler.snapshot import find_installed_agents
from harness.system.process.launch import Control, Lost
from harness.tasks.lost_work import drop_dead_refs
from harness.tools.onboarding.doctor_acp import diagnose_acp_agent
from harness.tools.onboarding.doctor_checks import Diagnosis, try_checks


@dataclass(frozen=True)
class Health:
    ok: bool
    diagnoses: list[Diagnosis]


def examine(project: Project, on_each: Callable[[Diagnosis], None], control: Control) -> Health:
    """Run every diagnosis, passing each to `on_each` as it is made, and return them all.

    Meanwhile, `control` says what is being done.
    """
    diagnoses = []
    for diagnosis in _diagnose_all(project, control):
        on_each(diagnosis)
        control.say("preparing the next step")
        diagnoses.append(diagnosis)
    return Health(all(diagnosis.result != "problem" for diagnosis in diagnoses), diagnoses)


def _diagnose_all(project: Project, control: Control) -> Iterator[Diagnosis]:
    subject = "refs"
    try:
        for dropped in drop_dead_refs(project):
            yield Diagnosis("refs", "problem", dropped, "`harness run` makes again whatever had not landed")
        subject = "policy"
        if remote := project.remote:
            subject = "remote"
            project.fetch(remote)
        subject = "policy"
        base = project.base()
        yield Diagnosis(
            "policy", "ok", f"{POLICY_FILE} on {base.target}, with {count(len(base.policy.check), 'check')}"
        )
        for warning in find_warnings(project, base):
            yield Diagnosis("policy", "warning", warning)
        yield from _suggest_early_starts(project, base)
        unmet = []
        for name, requirement in REQUIREMENTS.items():
            try:
                gap = explain_missing_sandbox(base.policy.sandbox) if name == "sandbox" else None
                yield Diagnosis(name, "warning", gap) if gap else Diagnosis(name, "ok", requirement(project, base))
            except HarnessError as error:
                unmet.append(name)
                yield Diagnosis(name, "problem", error.message, error.hint)
        if base.policy.landing.uses_forge and "landing" not in unmet:
            yield _diagnose_forge(project, base)
        subject = "checks"
        context = Context(project, base, f"doctor-{os.getpid()}", control)
        control.say("looking at the agents")
        yield from _diagnose_agents(context)
        yield from _find_editable_installs(context)
        try:
            yield from try_checks(context)
        finally:
            context.clean_up()
    except (Lost, SetupFailed) as lost:
        yield Diagnosis(subject, "problem", str(lost))
    except HarnessError as error:
        yield Diagnosis(subject, "problem", error.message, error.hint)


def _suggest_early_starts(project: Project, base: Base) -> Iterator[Diagnosis]:
    """Suggest `after = "built"` if open tasks come after one another, unless the policy has made its choice."""
    if "after" in base.policy.schedule.model_fields_set:
        return
    with project.ledger.read() as reader:
        specs = {task.id: task.spec for task in reader.open_tasks()}
    if later := sum(any(other in specs for other in spec.after) for spec in specs.values()):
        detail = f"{count(later, 'task')} will not start until earlier ones have landed"
        hint = 'to start each as soon as those are built, set after = "built" under [schedule]'
        yield Diagnosis("schedule", "ok", detail, hint)


def _diagnose_forge(project: Project, base: Base) -> Diagnosis:
    try:
        forge, merge = connect_forge(project, base), base.policy.forge.merge
        can_push, protection, checks = forge.can_push(), forge.protection(base.target), forge.checks(base.commit)
    except HarnessError as error:
        return Diagnosis("forge", "problem", error.message, error.hint)
    if can_push is False:
        return Diagnosis("forge", "problem", f"the token cannot write to {forge.repository}", "give it write access")
    if protection.has_queue:
        detail = f"{base.target} has a merge queue, so harness neither merges nor pushes to what is in it"
        return Diagnosis("forge", "ok" if merge == "never" else "warning", detail, "queue each pull request yourself")
    if merge not in ("never", "fast-forward") and not protection.up_to_date:
        detail = f"harness will not merge: it cannot see that {base.target} requires up-to-date branches of it"
        return Diagnosis("forge", "warning", detail, "require that, with no bypass, and let the token read the rule")
    required = f"{count(protection.approvals, 'approval')} and {listing(protection.checks) or 'no check'}"
    reads = f"the token reads {count(len(checks), 'check')} on {base.target}, and no write was tried"
    return Diagnosis("forge", "ok", f"{base.target} requires {required}; {reads}")


def _diagnose_agents(context: Context) -> Iterator[Diagnosis]:
    policy, installed = context.policy, find_installed_agents(context.policy)
    for name in policy.agents_in_use:
        yield _diagnose_agent(context, name)
    for name in (name for name in policy.agents if name in installed and name not in policy.agents_in_use):
        if policy.agents[name].profile == name and name not in policy.roles.design:
            yield Diagnosis(name, "ok", "installed, and has no role", "to use it, list it under [roles]")
    builders = [name for name in policy.roles.build if name in installed]
    usable = [
        name for name in builders if verdicts.can_be_reviewed([verdicts.make_actor(name, policy)], policy, installed)
    ]
    if usable:
        eligible = verdicts.list_eligible_reviewers([verdicts.make_actor(usable[0], policy)], [], policy, installed)
        reviewers = [agent.name for agent in eligible[: policy.review.approvals]]
        reviews = f"{listing(reviewers)} reviews" if reviewers else "model review is off"
        yield Diagnosis("roles", "ok", f"{usable[0]} builds, and {reviews}")
    elif builders:
        cure = verdicts.suggest_family(policy) or "list a reviewer of another family"
        hint = f"{cure}, or set same_family = true under [review]"
        yield Diagnosis("roles", "problem", f"too few reviewers are independent of {listing(builders)}", hint)
    elif policy.roles.build:
        yield Diagnosis(
            "roles", "problem", "no builder is installed", "install one of those under [roles], or list another there"
        )
    else:
        yield Diagnosis("roles", "ok", "no builder is named, so work comes only from `harness submit`")


def _diagnose_agent(context: Context, name: str) -> Diagnosis:
    agent = context.policy.agents[name]
    if not (program := find_program(agent)):
        return Diagnosis(name, "warning", "not installed, so it will not be used")
    try:
        login = find_login(context.project, context.base, name)
    except HarnessError as error:
        return Diagnosis(name, "problem", error.message, error.hint)
    billing = "on a subscription" if login.is_subscription() else "counted as billed"
    family = f"{'assumed to be ' if agent.family_is_assumed else ''}of the family {agent.family}"
    if agent.kind == "chat" and agent.key_env and not login.env.get(agent.key_env):
        return Diagnosis(name, "problem", f"{agent.key_env} is not set", "export it, or correct `key_env`")
    if agent.kind == "chat":
        return Diagnosis(name, "ok", f"{agent.model} {family}, which was not called, {billing}")
    if agent.kind == "command":
        if hidden := _find_hidden_program(context, agent, [*program, *agent.args]):
            hint = "move it out of /tmp and of hidden folders, or list its folder under writable in [sandbox]"
            return Diagnosis(name, "problem", f"its sandbox hides {hidden}", hint)
        return Diagnosis(name, "ok", f"a command agent {family}, {billing}")
    if agent.kind == "acp":
        return diagnose_acp_agent(context, name, billing)
    return _diagnose_vendor_agent(login, program, billing)


def _diagnose_vendor_agent(login: Login, program: list[str], billing: str) -> Diagnosis:
    """Ask Codex or Claude Code about its login, with the variables and settings that an attempt would have."""
    name, needs = login.name, login.inheritance.needs
    if (version := ask_program([*program, "--version"], login.env)) is None:
        return Diagnosis(name, "problem", f"{program[0]} does not run", f"try `{program[0]} --version`")
    found = version.rpartition("\n")[2]
    found += f", through {login.inheritance.provider}" if login.inheritance.provider else ""
    if missing := [key for key in needs or () if not login.env.get(key)]:
        hint = (
            f"export {listing(missing)}, and if `args` defines the provider, name it in pass_env under [agents.{name}]"
        )
        return Diagnosis(name, "problem", f"{found}, but not logged in", hint)
    if keys := [*(needs or ())] or login.list_keys():
        return Diagnosis(name, "ok", f"{found}, given {listing(keys)}, {billing}")
    if needs is not None:
        return Diagnosis(name, "ok", f"{found}, which was not called, {billing}")
    if login.ask_status() is None:
        hint = f"log in with {login.agent.kind}, or name an API key in pass_env under [agents.{name}]"
        return Diagnosis(name, "problem", f"{found}, but not logged in", hint)
    return Diagnosis(name, "ok", f"{found}, logged in, {billing}")


def _find_hidden_program(context: Context, agent: Agent, words: list[str]) -> str | None:
    """Return a file in the agent's command that its sandbox would hide, or None."""
    files = [word for each in words for word in each.split() if word.startswith("/") and Path(word).is_file()]
    if not (agent.sandbox and choose_for_set_up(context.policy).sandbox):
        return None
    with lease_workspace(context, "check", choose_for_set_up(context.policy)) as workspace:
        own = find_program_files(context.project, context.policy.sandbox, words)
        access = workspace.sandbox.decide_access(readable=own, opened=agent.writable)
    return next((file for file in files if access.find_level(Path(file).resolve()) == "hidden"), None)


def _find_editable_installs(context: Context) -> Iterator[Diagnosis]:
    """Warn of each Python package that is installed from the owner's checkout.

    A check that imports the project from there would pass whatever the candidate holds.
    """
    env, checkout = make_environment(context), context.repository.main_checkout
    script = (
        "import importlib.metadata as m, json;"
        "print(json.dumps([[d.name, json.loads(d.read_text('direct_url.json') or '{}')] for d in m.distributions()]))"
    )
    python = shutil.which("python3", path=env["PATH"])
    for name, origin in json.loads(((python and ask_program([python, "-c", script], env)) or "[]").rpartition("\n")[2]):
        source = Path(unquote(urlparse(origin.get("url", "")).path))
        if checkout and origin.get("dir_info", {}).get("editable") and source.resolve().is_relative_to(checkout):
            detail = f"{python} imports {name} from your checkout, so a check that uses it may test the wrong files"
            yield Diagnosis("python", "warning", detail, "give each worktree its own environment with `setup`")
