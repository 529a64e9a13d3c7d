"""Loads the built-in agents, which need no definition in a policy."""

import tomllib
from functools import cache

from harness.bundled import bundled
from harness.model.config.policy import Agent


@cache
def load_profiles() -> dict[str, Agent]:
    written = tomllib.loads(bundled("agents/profiles.toml").read_text(encoding="utf-8"))
    return {name: Agent.model_validate(fields) for name, fields in written.items()}
