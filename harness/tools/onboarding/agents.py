"""Finds the built-in agents that are installed, and chooses the roles that a first policy gives them."""

import os
from dataclasses import dataclass

from harness.agents.adapters.login import Login, explain_missing_bubblewrap
from harness.agents.adapters.registry import find_program
from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE
from harness.model.base.text import listing
from harness.model.config.families import find_family
from harness.model.config.overrides import apply_settings
from harness.model.config.policy import Policy, Settings
from harness.project.policy import load_profiles

_API_KEYS = {
    "codex": "CODEX_API_KEY",
    "claude": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "qwen": "OPENAI_API_KEY",
}
_DEFAULT = ("codex", "claude")


@dataclass(frozen=True)
class FoundAgents:
    families: dict[str, str | None]
    """Of each agent that can be used, in order of preference."""
    models: dict[str, str]
    """Those that the owner's own settings choose, for the agents whose family only a model gives."""
    unusable: list[str]
    """A note for each other agent."""

    @property
    def is_one_family(self) -> bool:
        return bool(self.families) and len(set(filter(None, self.families.values()))) < 2

    @property
    def builders(self) -> list[str]:
        """The agents to give roles. One of unknown family is left out where reviews must be independent."""
        return [name for name, family in self.families.items() if family or self.is_one_family] or list(_DEFAULT)

    @property
    def reviewers(self) -> list[str]:
        return [*self.builders[1:], self.builders[0]]

    @property
    def key_variables(self) -> dict[str, str]:
        """The variable with each agent's API key, where that is set."""
        return {name: key for name in self.families if (key := _API_KEYS.get(name)) and key in os.environ}

    def list_notes(self) -> list[str]:
        notes, names = list(self.unusable), list(self.families)
        if not (names or notes):
            notes.append(
                f"None of {listing(load_profiles())} is on PATH. Install one, or define an agent in {POLICY_FILE}."
            )
        elif len(names) == 1:
            notes.append(f"Only {names[0]} is installed, so a fresh session of it reviews each change.")
        elif self.is_one_family:
            notes.append(f"{listing(names)} may be of one family, so a review need not be independent.")
        unlisted = (name for name in names if name not in self.builders)
        notes += [f"{name} has no role, since its model's family is unknown. Give it a `family`." for name in unlisted]
        return notes + [
            f"{key} is set, but {name} gets it only if you uncomment its lines in {POLICY_FILE}."
            for name, key in self.key_variables.items()
        ]


def find_agents() -> FoundAgents:
    policy, found = apply_settings(Policy(check=()), Settings(), load_profiles()), FoundAgents({}, {}, [])
    for name, profile in load_profiles().items():
        if not find_program(profile):
            continue
        if why := explain_missing_bubblewrap(profile, policy):
            found.unusable.append(f"{name} has no role, since it needs harness's sandbox or `sandbox = false`: {why}.")
        elif profile.family:
            found.families[name] = profile.family
        else:
            try:
                model = Login.find(name, policy).inheritance.settings.get("model")
            except BadInput as error:
                found.unusable.append(f"{error.message} To use {name}, {error.hint}, and list it under [roles].")
                continue
            found.families[name] = find_family(model)
            found.models.update({name: model} if model else {})
    return found
