"""Sets up OpenCode, and reads from its database what it leaves out of the protocol."""

import json
import os
import re
import secrets
import sqlite3
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from harness.agents.adapters.acp.profile import Profile, Setup, fill_in, find_credentials, read_settings, take_login
from harness.agents.adapters.inheritance import Inheritance, Table, merge_tables, select_variables, table_at
from harness.agents.adapters.protocol import Call
from harness.model.base.errors import BadInput
from harness.model.config.policy import Agent

_CONFIG, _DATA = ".config/opencode", ".local/share/opencode"
_AT_URL = "custom"
"""The provider that an agent's `url` defines."""
_VARIABLE = r"\{env:(\w+)\}"
_OFF = ("AUTOUPDATE", "MODELS_FETCH", "PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS", "LSP_DOWNLOAD")
_SETTINGS = {
    "$schema": "https://opencode.ai/config.json",  # Or it rewrites the file to add this.
    "share": "disabled",
    "snapshot": False,
    # Both start programs from the tree's own node_modules or virtual environment.
    "lsp": False,
    "formatter": False,
    "agent": {"title": {"disable": True}},
}
_USAGE = """
    SELECT sum(tokens_input + tokens_cache_read + tokens_cache_write), sum(tokens_cache_read),
           sum(tokens_output + tokens_reasoning), sum(cost) FROM session
"""
_STATUS = "SELECT json_extract(data, '$.error.data.statusCode') FROM message ORDER BY time_created DESC LIMIT 1"


class OpenCode(Profile):
    protocol_flags = ("acp",)
    resume_flag = "--session"
    folders = (_CONFIG, _DATA, ".local/state/opencode", ".cache/opencode")
    read_only = (_CONFIG,)  # Or it downloads its kit for plugins into each new home.
    project_settings = (".opencode", "opencode.json", "opencode.jsonc")

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str]) -> Inheritance:
        if agent.url:
            return Inheritance(agent.args, _define_provider(agent), provider=agent.url)
        folder = _find_folder("CONFIG", ".config")
        files = [folder / each for each in ("config.json", "opencode.json", "opencode.jsonc")]
        files += [Path(os.environ["OPENCODE_CONFIG"])] if os.environ.get("OPENCODE_CONFIG") else []
        owners = merge_tables(*map(read_settings, files))
        provider, _, model = str(agent.model or owners.get("model") or _find_recent_model()).partition("/")
        if not model:  # It would choose a provider by itself, and one of them needs no login.
            hint = f'set model = "PROVIDER/MODEL" under [agents.{name}], as `opencode models` lists it'
            raise BadInput("agent.no-model", f"{name} has not been told which provider and model to use.", hint)
        inheritance, logins = Inheritance(agent.args, provider=provider), _find_folder("DATA", ".local/share")
        defined = _resolve(table_at(owners, "provider", provider), folder, inheritance)
        inheritance.settings = {"model": f"{provider}/{model}", "provider": {provider: defined} if defined else {}}
        inheritance.secrets |= dict(find_credentials(fill_in(defined, _VARIABLE, os.environ), provider))
        if login := table_at(read_settings(logins / "auth.json"), provider):
            take_login(inheritance, logins / "auth.json", f"{_DATA}/auth.json", {provider: login})
            inheritance.is_subscription = login.get("type") == "oauth"
        return inheritance

    def set_up(self, call: Call, home: Path) -> Setup:
        inherited, cache = call.inheritance.settings, _find_folder("CACHE", ".cache")
        denied = ("task", "skill", "question", *(() if call.builds else ("edit", "bash", "webfetch", "websearch")))
        settings = inherited | _SETTINGS | {"enabled_providers": [inherited["model"].partition("/")[0]]}
        settings["permission"] = {"*": "ask"} | dict.fromkeys(denied, "deny")
        env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _OFF}
        env["OPENCODE_SERVER_PASSWORD"] = secrets.token_hex()  # It also serves HTTP on loopback.
        env |= {"OPENCODE_MODELS_PATH": str(cache / "models.json")} if (cache / "models.json").is_file() else {}
        files = {f"{_CONFIG}/opencode.json": json.dumps(settings), f"{_CONFIG}/.gitignore": ""}  # It demands both.
        return Setup(["--pure"], env, files, inherited["model"])

    def read_records(self, home: Path) -> Table:
        """Read its usage and its last error's status. Through the protocol it gives one request's usage, and no status.

        A builder can write this database, so it may be anything.
        """
        path, deadline = home / _DATA / "opencode.db", time.monotonic() + 1
        if path.is_file() and path.resolve().is_relative_to(home):
            with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", 0, uri=True)) as database:
                database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
                counts, status = database.execute(_USAGE).fetchone(), database.execute(_STATUS).fetchone()
                numbers = (each if isinstance(each, int | float) else 0 for each in counts)
                usage = dict(zip(("input_tokens", "cached_tokens", "output_tokens", "cost_usd"), numbers, strict=True))
                return {"usage": usage, "status": status[0] if status and isinstance(status[0], int) else None}
        return {}


def _find_folder(kind: str, default: str) -> Path:
    return Path(os.environ.get(f"XDG_{kind}_HOME") or Path.home() / default) / "opencode"


def _find_recent_model() -> str:
    match read_settings(_find_folder("STATE", ".local/state") / "model.json"):
        case {"recent": [{"providerID": str(provider), "modelID": str(model)}, *_]}:
            return f"{provider}/{model}"
    return ""


def _define_provider(agent: Agent) -> Table:
    """Return the settings for a model behind an OpenAI-compatible address."""
    options = {"baseURL": agent.url} | ({"apiKey": f"{{env:{agent.key_env}}}"} if agent.key_env else {})
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {agent.model: {}}}
    return {"model": f"{_AT_URL}/{agent.model}", "provider": {_AT_URL: provider}}


def _resolve(provider: Table, folder: Path, inheritance: Inheritance) -> Any:
    """Fill in the files that a provider's settings name, and pass on the variables that they name."""

    def read_file(found: re.Match[str]) -> str:
        try:
            content = (folder / Path(found[1]).expanduser()).read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError) as error:
            message = f"cannot read {found[1]}, which OpenCode's settings name: {error}."
            raise BadInput("agent.bad-settings", message, "correct those settings") from error
        return json.dumps(content)[1:-1]

    text = json.dumps(provider, ensure_ascii=False)
    inheritance.pass_on(select_variables(os.environ, re.findall(_VARIABLE, text)))
    return json.loads(re.sub(r"\{file:([^}]+)\}", read_file, text))
