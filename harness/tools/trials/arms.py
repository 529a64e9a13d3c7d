"""Defines a trial's arms, which are its ways of coordinating agents, and the terms that they must share."""

import re
import sys
import tomllib
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.agents.adapters.inheritance import merge_tables
from harness.agents.adapters.registry import find_program
from harness.bundled import bundled
from harness.model.base import documents
from harness.model.base.errors import BadInput, Refused, did_you_mean
from harness.model.base.fields import Command
from harness.model.base.ids import Digest, digest
from harness.model.config.overrides import apply_settings
from harness.model.config.policy import Policy, Settings
from harness.project.policy import load_profiles
from harness.tools.trials.suite import LoadedSuite

SCRIPTED = ("scripted-a", "scripted-b", "scripted-c")
_FIXED_SETTINGS: dict[str, Any] = {"target": "main", "land": "direct", "notify": {}, "signers": []}


@dataclass(frozen=True)
class Arm:
    name: str
    kind: Literal["harness", "lead", "command"]
    command: Command = ()
    lead: str | None = None
    changes: dict[str, Any] = field(default_factory=dict)
    """Its changes to the suite's policy."""


@dataclass(frozen=True)
class ArmSetup:
    """An arm, with the policy that it runs under."""

    arm: Arm
    policy: Policy


def parse_arms(words: list[str], suite: LoadedSuite) -> tuple[Arm, Arm]:
    """Return the arm on trial and its baseline."""
    starts = "|".join(map(re.escape, ("harness", "script", "serial", "lead", "command", *suite.rules.arms)))
    names = words if len(words) == 2 else re.split(rf",\s*(?=(?:{starts})(?:[:,]|$))", ",".join(words))
    names = names if len(names) > 1 else names[0].split(",")
    if len(names) != 2:
        raise BadInput("trial.arms", "a trial has two arms.", "such as --arms harness,script")
    first, second = (_parse_arm(name.strip(), suite) for name in names)
    if first.name == second.name:
        second = replace(second, name=f"{second.name} (again)")
    return (second, first) if second.kind == "harness" != first.kind else (first, second)


def _parse_arm(name: str, suite: LoadedSuite) -> Arm:
    kind, _, rest = name.partition(":")
    if name in suite.rules.arms:
        return Arm(name, "command", suite.rules.arms[name])
    if kind == "command" and rest:
        return Arm(name, "command", rest)
    if name in ("script", "serial"):
        command = (sys.executable, "-I", "-S", str(bundled("trials/arms/script.py")))
        return Arm(name, "command", command, changes={"workers": 1} if name == "serial" else {})
    if kind == "lead":
        return Arm(name, "lead", lead=rest or None)
    if kind != "harness":
        hint = did_you_mean(
            kind, ["harness", "script", "serial", "lead"], "use harness, script, serial, lead, or command:COMMAND"
        )
        raise BadInput("trial.unknown-arm", f'there is no arm "{name}".', hint)
    try:
        return Arm(name, "harness", changes=tomllib.loads(rest))
    except ValueError:
        raise BadInput(
            "trial.arms", f'"{rest}" is not a setting in TOML.', "such as harness:limits.repairs=0"
        ) from None


def make_arm_policy(suite: LoadedSuite, arm: Arm, personal: Settings, *, scripted: bool) -> Policy:
    """Return the suite's policy with the arm's changes, and the owner's own or scripted agents. Work lands directly."""
    written: dict[str, Any] = {key: value for key, value in suite.policy.items() if key != "remote"} | _FIXED_SETTINGS
    if scripted:
        agents = {name: {"command": "scripted"} for name in SCRIPTED}
        roles = {"build": SCRIPTED[:1], "review": SCRIPTED[1:2]}
        written |= {"agents": written.get("agents", {}) | agents, "roles": roles}
    has_roles = not scripted and "roles" in personal.model_fields_set
    own = Settings(agents=personal.agents, roles=personal.roles) if has_roles else Settings(agents=personal.agents)
    policy = apply_settings(
        documents.validate(Policy, merge_tables(written, arm.changes), arm.name, "policy"), own, load_profiles()
    )
    present = {name for name, agent in policy.agents.items() if (scripted and name in SCRIPTED) or find_program(agent)}
    roles = {role: tuple(name for name in names if name in present) for role, names in policy.roles}
    policy = policy.but(roles=policy.roles.but(**roles), agents={name: policy.agents[name] for name in sorted(present)})
    if not policy.roles.build:
        raise Refused("agent.missing", "no builder is installed.", "install codex or claude, or see [roles]")
    for name in policy.agents_in_use:
        if (kind := policy.agents[name].kind) in ("chat", "acp"):
            message = f"{name} is {'a chat' if kind == 'chat' else 'an ACP'} agent, which a trial cannot observe."
            raise BadInput("suite.unsupported", message, "use another")
    return policy


def choose_lead(arm: Arm, policy: Policy) -> str:
    """Return the agent that coordinates a `lead` arm."""
    eligible = [name for name, agent in policy.agents.items() if agent.kind in ("codex", "claude")]
    if (name := arm.lead or next(iter(eligible), None)) and name in eligible:
        return name
    raise Refused(
        "agent.missing", f"{arm.lead or 'neither codex nor claude'} cannot be found to lead.", "harness doctor"
    )


def digest_terms(suite: LoadedSuite, policy: Policy) -> dict[str, Digest]:
    """Return a digest of each term that arms must share, from the very policy and plan that start a run's workers."""
    by_role = {role: [policy.agents[name] for name in getattr(policy.roles, role)] for role in ("build", "review")}
    checks = [*policy.check, *(check for task in suite.plan.task for check in task.check), *suite.plan.contract]
    return {
        "briefs": digest([[task.digest for task in suite.plan.task], policy.context]),
        "checks": digest([[each.digest_without() for each in checks], policy.review.approvals]),
        "models": digest({role: [[each.family, each.identity] for each in agents] for role, agents in by_role.items()}),
        "tools": digest([policy.workspace.digest_without(), [each.sandbox for each in by_role["build"]]]),
        "concurrency": digest(policy.workers),
    }
