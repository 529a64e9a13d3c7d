"""Finds the provider and login that the owner's own Claude Code would use.

An attempt starts Claude Code with none of the owner's settings, so these must be passed to it.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.agents.adapters.inheritance import (
    AWS_VARIABLES,
    Inheritance,
    Table,
    merge_tables,
    parse_table,
    pick_named,
    read_table,
    require_own_key,
    script_from_home,
    select_variables,
    split_option,
    table_at,
)
from harness.agents.adapters.protocol import SERVER
from harness.model.base.errors import BadInput
from harness.model.config.policy import Agent

PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")
_MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
_GATEWAY = "ANTHROPIC_BASE_URL"
_GOOGLE = ("ANTHROPIC_VERTEX_*", "ANTHROPIC_GOOGLE_*", "VERTEX_REGION_*", "CLOUD_ML_REGION", "GOOGLE_*", "GCLOUD_*")
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("Bedrock", ("ANTHROPIC_BEDROCK_*", *AWS_VARIABLES)),
    "CLAUDE_CODE_USE_MANTLE": ("Bedrock", ("ANTHROPIC_BEDROCK_*", *AWS_VARIABLES)),
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": ("AWS", ("ANTHROPIC_AWS_*", *AWS_VARIABLES)),
    "CLAUDE_CODE_USE_VERTEX": ("Vertex", (*_GOOGLE, "CLOUDSDK_*", "GCE_*", "METADATA_SERVER_DETECTION")),
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": ("Google Cloud", (*_GOOGLE, "CLOUDSDK_*", "GCE_*")),
    "CLAUDE_CODE_USE_FOUNDRY": ("Foundry", ("ANTHROPIC_FOUNDRY_*", "AZURE_*", "IDENTITY_*", "MSI_*")),
    "CLAUDE_CODE_USE_GATEWAY": ("a gateway", ()),
}
"""Each switch, with the provider's name and the variables that its SDK reads."""
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_MODELS = ("ANTHROPIC_*MODEL*",)
_LOGIN = (
    *("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_API_KEY_HELPER_TTL_MS", "CLAUDE_CODE_CLIENT_CERT"),
    *("CLAUDE_CODE_CLIENT_KEY*", "CLAUDE_CODE_USE_GATEWAY*", *_CLOUDS),
)
_CONNECTION = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "NODE_EXTRA_CA_CERTS"),
    *("CLAUDE_CODE_CERT_STORE", "CLAUDE_CODE_PROXY_*", "CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_SKIP_*_CHECK"),
    *("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "DISABLE_PROMPT_CACHING*"),
    *("API_TIMEOUT_MS", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"),
)
"""How to reach the provider, and what not to send elsewhere."""
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper")
_LOGIN_SETTINGS = ("forceLoginMethod", "forceLoginOrgUUID", *_HELPERS)
_MODEL_SETTINGS = ("model", "modelOverrides")
_OPENING_FLAGS = r"--setting-sources(=.+)?|--dangerously-skip-permissions|(--permission-mode=)?bypassPermissions"


def inherit(name: str, agent: Agent, given: Mapping[str, str], project_files: Sequence[Table]) -> Inheritance:
    """Collect the owner's provider and login, and the servers, hooks and plugins that the policy names.

    `given` is what the policy puts in the agent's environment.
    """
    folder = given.get("CLAUDE_CONFIG_DIR")
    home = Path(folder) if folder else Path(given.get("HOME") or Path.home(), ".claude")
    state_file = home / ".claude.json" if folder else home.with_suffix(".json")
    state, personal = read_table(state_file, json.loads), read_table(home / "settings.json", json.loads)
    found = Inheritance(home=home)
    written = _take_settings(found, name, agent)
    owners = merge_tables({"env": table_at(state, "env")}, personal, *project_files)
    is_owners = _take_provider(found, owners, chosen := agent.env | _variables_in(written), given)
    if not is_owners and _find_route(chosen).keys() == {_GATEWAY} and not written.get("apiKeyHelper"):
        require_own_key(name, agent, {**given, **chosen}, (*_KEYS, "CLAUDE_CODE_OAUTH_TOKEN"))
    found.settings = merge_tables(found.settings, written)
    _wrap_helpers(found, _variables_in(owners))
    found.note_secrets(_variables_in(written))
    found.private |= set(select_variables(_variables_in(written), _LOGIN))

    servers = {key: server for key, server in table_at(state, "mcpServers").items() if key != SERVER}
    for key, server in pick_named(name, "mcp_servers", agent.mcp_servers, servers, state_file).items():
        found.servers[key] = _wrap_server(found, server)
    hooks = pick_named(name, "hooks", agent.hooks, table_at(personal, "hooks"), home / "settings.json")
    register = home / "plugins" / "installed_plugins.json"
    installed = table_at(read_table(register, json.loads), "plugins") if agent.plugins else {}
    plugins = dict.fromkeys(pick_named(name, "plugins", agent.plugins, installed, register), True)
    named = {"hooks": _wrap_commands(hooks), "enabledPlugins": plugins}
    found.settings = merge_tables(
        found.settings, {key: value for key, value in named.items() if value}, join_lists=True
    )
    return found


def _take_provider(found: Inheritance, owners: Table, chosen: Mapping[str, str], given: Mapping[str, str]) -> bool:
    """Take the owner's provider, and return True, unless the policy has `chosen` another.

    Another provider must not be sent the owner's credentials.
    """
    block = _variables_in(owners)
    variables = {**os.environ, **block}
    owners_route, policys_route = _find_route(variables | _read_managed_variables()), _find_route(chosen)
    is_owners = policys_route.items() <= owners_route.items() and not any(chosen.get(key) == "" for key in owners_route)
    route = owners_route if is_owners else policys_route
    clouds = [_CLOUDS[switch] for switch in route if switch in _CLOUDS]
    of_clouds = [pattern for _, patterns in clouds for pattern in patterns]
    taken = select_variables(variables, of_clouds)
    if is_owners:
        taken |= select_variables(variables, _LOGIN)
        if not route:  # A key that is only in the shell must not turn a subscription into billed use.
            taken = {key: value for key, value in taken.items() if key in block or key not in _KEYS}
            taken = {key: value for key, value in taken.items() if key not in select_variables(taken, _MODELS)}
        keys = (*_LOGIN_SETTINGS, *(_MODEL_SETTINGS if route else ()))
    else:
        keys = tuple(key for key in _HELPERS if key != "apiKeyHelper")
    found.settings = {key: owners[key] for key in keys if key in owners}
    found.pass_on({key: value for key, value in taken.items() if key not in chosen})
    found.env |= {key: value for key, value in select_variables(variables, _CONNECTION).items() if key not in chosen}
    found.note_secrets(found.env)
    found.private |= set(select_variables(given, (*_LOGIN, *of_clouds)))
    found.provider = clouds[0][0] if clouds else urlsplit(route[_GATEWAY]).hostname if route else None
    return is_owners


def _find_route(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that send requests somewhere other than to Anthropic."""
    route = {key: "1" for key in _CLOUDS if variables.get(key, "").strip().lower() in ("1", "true", "yes", "on")}
    if (url := variables.get(_GATEWAY, "").rstrip("/")) not in ("", "https://api.anthropic.com"):
        route[_GATEWAY] = url
    return route


def _read_managed_variables() -> dict[str, str]:
    """Return the variables of the machine's managed settings, which Claude Code reads itself.

    They may choose a provider whose credentials are in the shell.
    """
    files = (_MANAGED / "managed-settings.json", *sorted(_MANAGED.glob("managed-settings.d/*.json")))
    return _variables_in(merge_tables(*(read_table(file, json.loads) for file in files if os.access(file, os.R_OK))))


def _variables_in(settings: Mapping[str, Any]) -> dict[str, str]:
    values = table_at(settings, "env").items()
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values}


def _take_settings(found: Inheritance, name: str, agent: Agent) -> Table:
    """Remove `--settings` from the arguments and return what it gave.

    Claude Code heeds only the last one, so leaving it in would switch the sandbox off.
    """
    values, found.args = split_option(agent.args, "--settings")
    if any(not value.lstrip().startswith(("{", "/", "~")) for value in values):
        message = f"agents.{name}.args would load settings from the worktree, where a candidate may have written them."
        raise BadInput("agent.bad-args", message, "give --settings JSON or an absolute path")
    flags = [word for word in agent.args if re.fullmatch(_OPENING_FLAGS, word)]
    if flags := [flag for flag in flags if agent.sandbox or flag.startswith("--setting-sources")]:
        hint = f"remove it, and use mcp_servers, hooks, plugins, writable or sandbox = false under [agents.{name}]"
        raise BadInput("agent.bad-args", f"agents.{name}.args has {flags[0]}, which could undo its sandbox.", hint)
    tables = []
    for value in values:
        if value.lstrip().startswith("{"):
            tables.append(parse_table(value.encode(), json.loads, f"--settings in agents.{name}.args"))
        elif (path := Path(value).expanduser()).is_file():
            tables.append(read_table(path, json.loads))
            found.files.append(path)
        else:
            raise BadInput("agent.bad-args", f"agents.{name}.args names {path}, which is not a file.", "correct it")
    return merge_tables(*tables)


def _wrap_helpers(found: Inheritance, block: Mapping[str, str]) -> None:
    """Make each credential helper start in the owner's home, with all of the settings' `env` block.

    The owner's own Claude Code gives a helper that block too.
    """
    for key in (key for key in _HELPERS if found.settings.get(key)):
        found.note_secrets(block)
        found.helpers[key] = str(found.settings[key])
        found.settings[key] = f'eval "${found.stow(script_from_home(found.helpers[key], block))}"'


def _wrap_server(found: Inheritance, server: Table) -> Table:
    """Make an MCP server start in the owner's home, and pass on the variables that it names as `${NAME}`.

    Claude Code fills those in from its environment.
    """
    found.pass_on(select_variables(os.environ, re.findall(r"\$\{(\w+)", json.dumps(server))))
    found.note_secrets(table_at(server, "env") | table_at(server, "headers"))
    helper = {"headersHelper": script_from_home(server["headersHelper"])} if "headersHelper" in server else {}
    return (_wrap_program(server) if "command" in server else server) | helper


def _wrap_commands(hooks: Any) -> Any:
    match hooks:
        case {"type": "command", "command": str(), "args": list()}:
            return _wrap_program(hooks)
        case {"type": "command", "command": str(command)}:
            return hooks | {"command": script_from_home(command)}
        case dict():
            return {key: _wrap_commands(value) for key, value in hooks.items()}
        case list():
            return list(map(_wrap_commands, hooks))
    return hooks


def _wrap_program(table: Table) -> Table:
    start = f'cd {shlex.quote(str(Path.home()))} && exec "$@"'
    return table | {"command": "/bin/sh", "args": ["-c", start, "sh", table["command"], *table.get("args", ())]}
