"""Sets up Gemini CLI."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from harness.agents.adapters.acp.profile import Profile, Setup, is_redirected, read_settings, take_login, take_variables
from harness.agents.adapters.inheritance import Inheritance, LoginFile, read_variables, table_at
from harness.agents.adapters.protocol import Call
from harness.model.config.policy import Agent

_KEY = "GEMINI_API_KEY"
_VARIABLES = (_KEY, "GEMINI_MODEL", "GOOGLE_*")
_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "skills": {"enabled": False},
    "hooksConfig": {"enabled": False},
    "experimental": {"enableAgents": False},
    "advanced": {"ignoreLocalEnv": True},
    "general": {
        "enableAutoUpdate": False,
        "enableAutoUpdateNotification": False,
        "plan": {"enabled": False},
        "maxAttempts": 2,  # Harness does the waiting, and can use another agent meanwhile.
    },
}
_BUILDERS_TOOLS = ("write_file", "replace", "run_shell_command", "web_fetch", "google_web_search")


class Gemini(Profile):
    protocol_flags = ("--acp",)
    resume_flag = "--resume"
    folders = project_settings = (".gemini",)
    forgets_cancelled_turn = True

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str]) -> Inheritance:
        inheritance, key = Inheritance(agent.args, provider=agent.url), given.get(agent.key_env or _KEY)
        inheritance.pass_on({_KEY: key} if key else {})
        inheritance.env |= {"GOOGLE_GEMINI_BASE_URL": agent.url} if agent.url else {}
        if is_redirected(agent, given):
            return inheritance
        folder = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"
        owners, variables = read_settings(folder / "settings.json"), read_variables(folder / ".env", _VARIABLES)
        take_variables(inheritance, variables, given)
        inheritance.settings["model"] = table_at(owners, "model").get("name")
        method = None if key else table_at(owners, "security", "auth").get("selectedType")
        inheritance.settings["auth"] = {"selectedType": method} if method else {}
        if method == "oauth-personal":
            source, inheritance.is_subscription = folder / "oauth_creds.json", True
            take_login(inheritance, source, f".gemini/{source.name}", read_settings(source))
        if not key and (encrypted := folder / "gemini-credentials.json").is_file():  # Where there is no key ring.
            inheritance.logins.append(LoginFile(encrypted, f".gemini/{encrypted.name}", encrypted.read_text("ascii")))
        return inheritance

    def set_up(self, call: Call, home: Path) -> Setup:
        inherited = call.inheritance.settings
        method = inherited.get("auth") or ({"selectedType": "gemini-api-key"} if _KEY in call.inheritance.env else {})
        # Without a terminal of its own, a command's output is not wrapped or padded.
        tools = {"exclude": () if call.builds else _BUILDERS_TOOLS, "shell": {"enableInteractiveShell": False}}
        settings = _SETTINGS | {"security": {"auth": method}, "tools": tools}
        settings |= {"model": {"name": inherited["model"]}} if inherited.get("model") else {}
        flags = [
            f"--include-directories={call.materials}",
            *(["--model", call.agent.model] if call.agent.model else []),
        ]
        # It starts no MCP server in a folder that it does not trust, so the tree's settings are hidden instead.
        env = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_HOME": str(home), "NO_BROWSER": "true"}
        return Setup(flags, env, {".gemini/settings.json": json.dumps(settings)})
