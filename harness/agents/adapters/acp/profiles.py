"""Maps the name of each ACP program that harness knows to its profile."""

from harness.agents.adapters.acp.gemini import Gemini
from harness.agents.adapters.acp.opencode import OpenCode
from harness.agents.adapters.acp.profile import Profile
from harness.agents.adapters.acp.qwen import Qwen

_PROFILES: dict[str | None, Profile] = {"opencode": OpenCode(), "gemini": Gemini(), "qwen": Qwen()}


def get_profile(name: str | None) -> Profile:
    return _PROFILES.get(name, Profile())
