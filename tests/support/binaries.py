"""The real agents, confined to a throw-away home, a dummy key and a model on loopback."""

import importlib.util
import os
import shutil
import sys
from functools import cache
from pathlib import Path

import pytest

from harness.agents.adapters.codex_sandbox import probe_sandbox
from harness.system.process.self_test import explain_unusable

TOOLS = Path(os.environ.get("HARNESS_TEST_TOOLS") or Path(sys.prefix, "tools"))
ACP_AGENTS = os.environ.get("HARNESS_TEST_ACP", "opencode gemini").split()
"""The two ACP agents to test. Either may be `qwen`, which needs Node 22."""


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")
    return found


def need_ps():
    need(shutil.which("ps", path=os.defpath), "ps")


def tool(name):
    """From `make tools`, or else from PATH."""
    return need(shutil.which(name, path=os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"]])), name)


def _inside(package, path):
    spec = need(importlib.util.find_spec(package), package)
    return str(Path(spec.origin).parent / path)


@cache
def _can_run_codex():
    """Its sandbox needs user namespaces, which many containers and some distributions refuse."""
    program = _inside("codex_cli_bin", "bin/codex")
    return "does not work" not in (probe_sandbox([program], {"PATH": os.defpath}) or "")


def codex(model, home):
    need(_can_run_codex(), "Codex's sandbox")
    home.mkdir(exist_ok=True)
    provider = f'base_url="{model.url}/v1",env_key="SCRIPTED_KEY",wire_api="responses"'
    settings = [
        'model_provider="scripted"',
        f'model_providers.scripted={{name="scripted",{provider},request_max_retries=0,stream_max_retries=0}}',
        *("analytics.enabled=false", "feedback.enabled=false", "features.plugins=false", "features.apps=false"),
    ]
    return {
        "kind": "codex",
        "command": _inside("codex_cli_bin", "bin/codex"),
        "args": [word for setting in settings for word in ("-c", setting)],
        "env": {"CODEX_HOME": str(home), "SCRIPTED_KEY": "dummy-key"},
    }


def claude(model, home):
    for program in ("bwrap", "socat") if sys.platform == "linux" else ():
        need(shutil.which(program, path=os.defpath), program)
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
    env = {"CLAUDE_CONFIG_DIR": str(home), "ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy-key"}
    return {
        "kind": "claude",
        "command": _inside("claude_agent_sdk", "_bundled/claude"),
        "env": env | dict.fromkeys(quiet, "1") | {"CLAUDE_CODE_MAX_RETRIES": "0"},
    }


def acp_program(name):
    need(not explain_unusable(), "bubblewrap")
    return need(
        shutil.which(name, path=os.pathsep.join([str(TOOLS / "acp/node_modules/.bin"), os.environ["PATH"]])), name
    )


def _at_address(name, url, model):
    """The registry is the scripted model's address too, so that a download would go nowhere else."""
    env = {"SCRIPTED_KEY": "dummy-key", "npm_config_registry": url}
    return {
        "kind": "acp",
        "command": acp_program(name),
        "url": url,
        "key_env": "SCRIPTED_KEY",
        "model": model,
        "env": env,
    }


def opencode(model, home):
    return _at_address("opencode", f"{model.url}/v1", "gpt-oss")


def gemini(model, home):
    return _at_address("gemini", model.url, "gemini-2.5-pro")


def qwen(model, home):
    return _at_address("qwen", f"{model.url}/v1", "qwen3-coder-plus")
