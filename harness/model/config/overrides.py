"""Lays a person's own settings over the policy, and fills each agent in from its built-in profile."""

from collections.abc import Mapping
from typing import Any

from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.fields import Model
from harness.model.config.families import UNKNOWN_FAMILY, find_family, find_model_option, normalise_family
from harness.model.config.policy import Agent, Policy, Settings


def apply_settings(policy: Policy, personal: Settings, profiles: Mapping[str, Agent]) -> Policy:
    """Return the policy with this person's settings laid over it, and every agent filled in from its profile."""
    agents = {}
    for name in {**profiles, **policy.agents, **personal.agents}:
        fields = _get_given_fields(policy.agents.get(name)) | _get_given_fields(personal.agents.get(name))
        profile = _choose_profile(name, fields, profiles)
        agent, author = profile.but(**fields), personal if name in personal.agents else policy
        if fault := _find_fault(agent):
            code, what, hint = fault
            raise BadInput(code, f'{author.at("agents", name)}: agent "{name}" {what}.', hint)
        passed = (*profile.pass_env, *fields.get("pass_env", ()), *filter(None, [agent.key_env]))
        family, is_assumed = _choose_family(name, agent, fields.get("family"))
        agents[name] = agent.but(family=family, env=profile.env | agent.env, pass_env=passed)
        agents[name]._family_is_assumed = is_assumed
    roles = policy.roles.but(**_get_given_fields(personal.roles))
    for role, names in roles:
        author = personal if role in personal.roles.model_fields_set else policy
        for name in names:
            if name not in agents:
                message = f'{author.at("roles", role)}: roles.{role}: no agent is named "{name}".'
                hint = did_you_mean(name, agents, f"define it under [agents.{name}]")
                raise BadInput("policy.unknown-agent", message, hint)
            if role == "build" and not agents[name].capabilities.has_tools:
                message = f'{author.at("roles", role)}: roles.build: "{name}" is a chat agent, which has no tools.'
                raise BadInput("policy.cannot-build", message, "list it under `review`")
    return policy.but(**_get_given_fields(personal) | {"agents": agents, "roles": roles})


def _choose_profile(name: str, fields: Mapping[str, Any], profiles: Mapping[str, Agent]) -> Agent:
    """Return the built-in profile for an agent with these given fields, or the defaults.

    A table that has a command and no kind is a command agent, even under the name of an ACP program.
    """
    kind, command = fields.get("kind"), fields.get("command", ())
    if kind == "acp" or fields.get("profile"):
        program = next(iter([command] if isinstance(command, str) else command), "").rpartition("/")[2]
        found = (profiles[each] for each in (fields.get("profile", ""), program, name) if each in profiles)
        return next((each for each in found if each.kind == "acp"), Agent(start_time=120, silence=1200))
    profile = profiles.get(kind or name, Agent())
    return Agent() if profile.kind == "acp" and command else profile


def _find_fault(agent: Agent) -> tuple[str, str, str] | None:
    """Return the code, the words and the hint of an error, if an agent's keys do not fit its kind."""
    can = agent.capabilities
    if (agent.kind == "chat" and not (agent.url and agent.model)) or (agent.profile and agent.url and not agent.model):
        return "policy.missing-key", "needs a `url` and a `model`", 'such as url = "http://localhost:11434/v1"'
    if not agent.command and agent.kind != "chat":
        return "policy.missing-key", "has no command", 'give it a `command`, a `profile`, or kind = "codex" or "claude"'
    if (can.has_own_home or not can.has_login) and (agent.mcp_servers or agent.hooks or agent.plugins):
        what = "cannot be given `mcp_servers`, `hooks` or `plugins`"
        return "policy.unknown-key", what, 'they are for kind = "codex" or "claude"'
    if agent.profile and agent.kind != "acp":
        return "policy.unknown-key", "cannot be given a `profile`", 'that is for kind = "acp"'
    if agent.kind == "acp" and agent.url and not agent.profile:
        return "policy.unknown-key", "cannot be given a `url`", "tell its program the address through `args` or `env`"
    if can.needs_network and agent.network is False:
        return "policy.unknown-key", "cannot be kept from the network", "it reaches its model from inside its sandbox"
    return None


def _choose_family(name: str, agent: Agent, written: str | None) -> tuple[str, bool]:
    """Return the agent's family, and whether that is only assumed."""
    if written:
        return normalise_family(written), False
    command = [agent.command] if isinstance(agent.command, str) else agent.command
    model = agent.model or find_model_option([*command, *agent.args])
    if known := find_family(model):
        return known, False
    if agent.kind == "acp" and (model or not agent.family):
        return UNKNOWN_FAMILY, True
    if agent.family:  # Its profile's, which is right for its vendor's default model.
        return agent.family, bool(model)
    if agent.kind == "chat":
        return model or name, True
    program = next(iter(" ".join(command).split()), None)
    return find_family(program) or find_family(name) or name, True


def _get_given_fields(model: Model | None) -> dict[str, Any]:
    return {name: getattr(model, name) for name in model.model_fields_set} if model else {}
