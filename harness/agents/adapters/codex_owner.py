"""Picks the provider, the model and the login out of the owner's Codex configuration, which is not itself loaded."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.agents.adapters.inheritance import (
    AWS_VARIABLES,
    Inheritance,
    Table,
    merge_tables,
    pick_named,
    read_table,
    read_variables,
    require_own_key,
    script_from_home,
    select_variables,
    split_option,
    table_at,
)
from harness.agents.adapters.protocol import SERVER
from harness.model.base.errors import BadInput
from harness.model.base.secrets import find_secrets
from harness.model.config.policy import Agent

_KEPT = (
    *("model", "model_provider", "oss_provider", "openai_base_url", "chatgpt_base_url", "service_tier"),
    *("model_context_window", "model_auto_compact_token_limit", "model_reasoning_effort", "model_reasoning_summary"),
    *("model_verbosity", "model_supports_reasoning_summaries", "model_catalog_json", "sqlite_home"),
    *("cli_auth_credentials_store", "mcp_oauth_credentials_store", "forced_login_method"),
    *("forced_chatgpt_workspace_id", "analytics", "feedback"),
)
_KEPT_FEATURES = ("secret_auth_storage", "respect_system_proxy", "enable_request_compression")
_LOGIN = ("CODEX_ACCESS_TOKEN", "CODEX_SQLITE_HOME", "CODEX_OSS_*", "OPENAI_ORGANIZATION", "OPENAI_PROJECT")
_KEY_RING = ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
_SANDBOX_FLAGS = r"-s.*|--((sandbox|add-dir)(=.*)?|yolo|full-auto|approve-for-me|dangerously-bypass-approvals-.*)"
_SANDBOX_KEYS = ("sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions")


def inherit(name: str, agent: Agent, given: Mapping[str, str]) -> Inheritance:
    """Collect the owner's provider and login, and the servers, hooks and plugins that the policy names.

    `given` is what the policy puts in the agent's environment.
    """
    home = Path(given.get("CODEX_HOME") or Path(given.get("HOME") or Path.home(), ".codex"))
    profiles, args = split_option(agent.args, "-p", "--profile")
    written = merge_tables(*map(_parse_override, split_option(args, "-c", "--config")[0]))
    _refuse_other_sandbox(name, agent, written)
    config = _read_config(name, home, profiles)
    found = Inheritance(args, {key: config[key] for key in _KEPT if key in config}, home=home)
    for key in {"model_catalog_json", "sqlite_home"} & set(config):  # Or it would be looked for in the worktree.
        found.settings[key] = str(home / Path(config[key]).expanduser())
    if config.get("web_search") == "disabled":
        found.settings["web_search"] = "disabled"
    found.settings["features"] = select_variables(table_at(config, "features"), _KEPT_FEATURES)
    _take_provider(found, home, config, written)
    _take_env_file(found, home, given)
    if found.needs is None and written.get("openai_base_url") not in (None, config.get("openai_base_url")):
        require_own_key(name, agent, given, ["CODEX_API_KEY"])
    found.private |= set(select_variables(given, ("CODEX_API_KEY", *_LOGIN, *(found.needs or ()))))

    servers = {key: server for key, server in table_at(config, "mcp_servers").items() if key != SERVER}
    for key, server in pick_named(name, "mcp_servers", agent.mcp_servers, servers, home / "config.toml").items():
        found.servers[key] = _wrap_server(found, server)
    _refuse_absent_servers(name, found, written)
    if agent.hooks:
        found.settings["hooks"] = _take_hooks(name, agent.hooks, home, config)
    if plugins := pick_named(name, "plugins", agent.plugins, table_at(config, "plugins"), home / "config.toml"):
        found.settings["plugins"] = {key: plugin | {"enabled": True} for key, plugin in plugins.items()}
    found.env = {key: value for key, value in found.env.items() if key not in agent.env}
    _refuse_secrets(found, home)
    return found


def _read_config(name: str, home: Path, profiles: Sequence[str]) -> Table:
    """Read the owner's configuration with the chosen profile applied.

    A profile is a file of its own or, in older versions, a table.
    """
    config = read_table(home / "config.toml", tomllib.loads)
    if not (profile := profiles[-1] if profiles else config.get("profile")):
        return config
    files = {path.name.removesuffix(".config.toml"): path for path in home.glob("*.config.toml")}
    known = table_at(config, "profiles") | files
    chosen = pick_named(name, "args", [profile], known, f"the profiles in {home}")[profile]
    return merge_tables(config, read_table(chosen, tomllib.loads) if isinstance(chosen, Path) else chosen)


def _parse_override(setting: str) -> Table:
    key, _, text = setting.partition("=")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip("\"' ")
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return dict(value)


def _refuse_other_sandbox(name: str, agent: Agent, written: Table) -> None:
    """Raise if the agent's arguments set a sandbox of their own.

    It would silently replace harness's permission profile, or be ignored beside it.
    """
    flags = [word for word in agent.args if re.fullmatch(_SANDBOX_FLAGS, word)]
    if agent.sandbox and (others := [*flags, *(key for key in _SANDBOX_KEYS if key in written)]):
        hint = f"remove it, and use writable, network or sandbox = false under [agents.{name}]"
        raise BadInput("agent.bad-args", f"agents.{name}.args has {others[0]}, but harness sets the sandbox.", hint)


def _refuse_absent_servers(name: str, found: Inheritance, written: Table) -> None:
    """Raise if the arguments adjust an MCP server that attempts are not given.

    Codex would not start with a server that has neither a command nor an address.
    """
    for key in table_at(written, "mcp_servers").keys() - {*found.servers, SERVER}:
        if not table_at(written, "mcp_servers", key).keys() & {"command", "url"}:
            message = f'agents.{name}.args adjusts the server "{key}", which attempts are not given.'
            raise BadInput("agent.bad-args", message, f"remove that, or name it in mcp_servers under [agents.{name}]")


def _take_provider(found: Inheritance, home: Path, config: Table, written: Table) -> None:
    in_force = merge_tables(config, written)
    chosen = str(in_force.get("model_provider", "openai"))
    found.pass_on(select_variables(os.environ, _LOGIN))
    if in_force.get("cli_auth_credentials_store") in ("keyring", "auto"):
        found.pass_on(select_variables(os.environ, _KEY_RING))
    if chosen == "openai":
        # Without a gateway, a key that is only in the shell would turn a subscription into billed use.
        is_owners_gateway = "openai_base_url" in config and "openai_base_url" not in written
        found.pass_on(select_variables(os.environ, ["CODEX_API_KEY"] if is_owners_gateway else []))
        found.provider = "a gateway" if "openai_base_url" in in_force else None
        return
    provider = table_at(config, "model_providers", chosen)
    if "aws" in provider or chosen.startswith("amazon-bedrock"):
        found.pass_on(select_variables(os.environ, AWS_VARIABLES))
    if provider:
        provider = _stow_credentials(found, provider, "experimental_bearer_token", "env_key")
        if "command" in (auth := table_at(provider, "auth")):
            folder = home / Path(auth.get("cwd", ".")).expanduser()
            provider["auth"], _ = _wrap_program(found, auth | {"cwd": str(folder)})
        found.settings["model_providers"] = {chosen: provider}
    provider = merge_tables(provider, table_at(written, "model_providers", chosen))
    found.provider = chosen
    if not provider.get("requires_openai_auth"):
        found.needs = (provider["env_key"],) if "env_key" in provider else ()


def _take_env_file(found: Inheritance, home: Path, given: Mapping[str, str]) -> None:
    """Mark the variables in Codex's `.env` as private, and learn the secrets among them.

    Codex loads that file whatever it is told, and would hand all of it to its shell.
    """
    variables = read_variables(home / ".env", ["*"])
    found.note_secrets(variables)
    found.secrets |= find_secrets(variables.items(), found.needs or ())
    found.pass_on({key: value for key, value in variables.items() if key not in given and not key.startswith("CODEX_")})


def _stow_credentials(found: Inheritance, table: Table, token_key: str, variable_key: str) -> Table:
    """Move a token and headers into variables, since settings go on the command line. Pass on those that it names."""
    table, by_variable = dict(table), table_at(table, "env_http_headers")
    found.pass_on(select_variables(os.environ, [*by_variable.values(), table.get(variable_key, "")]))
    if key := os.environ.get(table.get(variable_key, "")):
        found.secrets |= find_secrets([(table[variable_key], key)], [table[variable_key]])
    if (token := table.pop(token_key, None)) and variable_key not in table:
        table[variable_key] = found.stow(token)
        found.secrets |= find_secrets([(token_key, token)], [token_key])
    if headers := table.pop("http_headers", None):
        found.note_secrets(headers)
        stowed = {key: found.stow(value) for key, value in headers.items() if by_variable.get(key) not in found.env}
        table["env_http_headers"] = by_variable | stowed
    return table


def _wrap_program(found: Inheritance, table: Table) -> tuple[Table, str]:
    """Rewrite a program's table so that it starts outside the worktree, from a script kept in a variable.

    That keeps its arguments and variables off the command line. Return the new table and the variable's name.
    """
    variables = table_at(table, "env")
    found.note_secrets(variables)
    move = f"cd {shlex.quote(str(Path(table['cwd']).expanduser()))} && " if "cwd" in table else ""
    words = shlex.join([table["command"], *table.get("args", ())])
    name = found.stow(script_from_home(f"{move}exec {words}", variables))
    kept = {key: value for key, value in table.items() if key not in ("env", "cwd")}
    return kept | {"command": "/bin/sh", "args": ["-c", f'eval "${name}"']}, name


def _wrap_server(found: Inheritance, server: Table) -> Table:
    """Return the table for one of the owner's MCP servers, as pre-approved and required.

    Nobody is there to approve a call, and a server that the policy names is one that the agent needs.
    """
    server = {"default_tools_approval_mode": "approve", "required": True, **server, "enabled": True}
    if "http_headers_helper" in server:
        server["http_headers_helper"] = script_from_home(server["http_headers_helper"])
    if "command" not in server:
        return _stow_credentials(found, server, "bearer_token", "bearer_token_env_var")
    passed = server.get("env_vars", [])
    found.pass_on(select_variables(os.environ, (each["name"] if isinstance(each, dict) else each for each in passed)))
    server, name = _wrap_program(found, server)
    return server | {"env_vars": [*passed, name]}


def _take_hooks(name: str, events: Sequence[str], home: Path, config: Table) -> Table:
    """Return the hooks of these events. Codex loads `hooks.json` whatever it is told, so each there is disabled."""
    file = home / "hooks.json"
    in_file = table_at(read_table(file, json.loads), "hooks")
    inline = {event: groups for event, groups in table_at(config, "hooks").items() if isinstance(groups, list)}
    chosen = pick_named(name, "hooks", events, merge_tables(in_file, inline, join_lists=True), f"{file} or config.toml")
    state = {
        f"{path}:{re.sub('(?<!^)(?=[A-Z])', '_', event).lower()}:{group}:{number}": {"enabled": False}
        for path in (file, home.resolve() / file.name)
        for event, groups in in_file.items()
        for group, each in enumerate(groups)
        for number in range(len(each.get("hooks", ())))
    }
    return {event: list(map(_wrap_hooks, groups)) for event, groups in chosen.items()} | {"state": state}


def _wrap_hooks(group: Table) -> Table:
    def wrap(hook: Table) -> Table:
        return hook | {"command": script_from_home(hook["command"])} if "command" in hook else hook

    return group | {"hooks": list(map(wrap, group.get("hooks", ())))}


def _refuse_secrets(found: Inheritance, home: Path) -> None:
    """Raise if a secret is in an address or a query, which Codex takes from no variable."""
    tables: list[Any] = [found.settings, *table_at(found.settings, "model_providers").values(), *found.servers.values()]
    addresses = [(key, value) for table in tables for key, value in table.items() if key.endswith("url")]
    queries = [pair for table in tables for pair in table_at(table, "query_params").items()]
    queries += [pair for _, url in addresses for pair in re.findall(r"[?&]([\w-]+)=([^&]+)", url)]
    if names := list(find_secrets([*addresses, *queries]).values()):
        message = f"{home / 'config.toml'} has a secret in `{names[0]}`, which would be on Codex's command line."
        raise BadInput("agent.bad-settings", message, "send it in a header, with env_key or http_headers")
