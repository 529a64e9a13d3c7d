"""Sets up Qwen Code."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from harness.agents.adapters.acp.profile import (
    Profile,
    Setup,
    fill_in,
    find_credentials,
    is_redirected,
    read_settings,
    take_login,
    take_variables,
)
from harness.agents.adapters.inheritance import Inheritance, merge_tables, read_variables, select_variables, table_at
from harness.agents.adapters.protocol import Call
from harness.model.config.policy import Agent

_KEY = "OPENAI_API_KEY"
_VARIABLES = ("*_API_KEY", "*_BASE_URL", "*_MODEL")
_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False},
    # Each of these asks the model in the background.
    "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    "ui": {"enableFollowupSuggestions": False},
}
_UNWANTED_TOOLS = (
    *("agent", "ask_user_question", "enter_plan_mode", "enter_worktree", "cron_create", "loop_wakeup", "skill"),
    "report_findings",  # A reviewer would put its findings there, and not in its verdict.
    *("tool_search", "tool_call"),  # With these, it hides the tools of MCP servers behind a search.
)
_BUILDERS_TOOLS = ("write_file", "edit", "notebook_edit", "run_shell_command", "monitor", "web_fetch")


class Qwen(Profile):
    protocol_flags = ("--acp",)
    resume_flag = "--resume"
    folders = project_settings = (".qwen",)
    server_delay = 5.0

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str]) -> Inheritance:
        inheritance = Inheritance(agent.args, provider=agent.url)
        if agent.url:  # It demands a key, even of a server that takes none.
            inheritance.pass_on({"OPENAI_BASE_URL": agent.url, _KEY: given.get(agent.key_env or _KEY, "none")})
        if is_redirected(agent, given):
            return inheritance
        folder = Path(os.environ.get("QWEN_HOME") or Path.home() / ".qwen")
        owners = read_settings(folder / "settings.json")
        model, method = table_at(owners, "model"), table_at(owners, "security", "auth")
        provider = {
            "security": {"auth": method},
            "modelProviders": table_at(owners, "modelProviders"),
            "model": {key: model[key] for key in ("name", "generationConfig") if key in model},
        }
        named = re.findall(r'(?:"envKey": "|\$\{?)(\w+)', json.dumps(provider))
        variables = select_variables(table_at(owners, "env"), [*_VARIABLES, *named])
        variables |= read_variables(folder / ".env", [*_VARIABLES, *named]) | select_variables(os.environ, named)
        take_variables(inheritance, variables, given)
        inheritance.settings = {"model": model.get("name"), "provider": provider}
        filled = fill_in(provider, r'(?<=[" ])\$\{?(\w+)\}?(?=")', {**given, **inheritance.env})
        inheritance.secrets |= dict(find_credentials(filled, "settings.json"))
        if method.get("selectedType") == "qwen-oauth":
            source, inheritance.is_subscription = folder / "oauth_creds.json", True
            take_login(inheritance, source, f".qwen/{source.name}", read_settings(source))
        return inheritance

    def set_up(self, call: Call, home: Path) -> Setup:
        # Harness does the waiting, and can use another agent meanwhile.
        defaults = {"security": {"auth": {"selectedType": "openai"}}, "model": {"generationConfig": {"maxRetries": 0}}}
        settings = merge_tables(defaults, call.inheritance.settings.get("provider", {}), _SETTINGS)
        excluded = ",".join((*_UNWANTED_TOOLS, *(() if call.builds else _BUILDERS_TOOLS)))
        flags = ["--safe-mode", f"--exclude-tools={excluded}", f"--include-directories={call.materials}"]
        flags += ["--model", call.agent.model] if call.agent.model else []
        env = {"QWEN_HOME": str(home / ".qwen"), "NO_BROWSER": "true"}
        return Setup(flags, env, {".qwen/settings.json": json.dumps(settings)})
