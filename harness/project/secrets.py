"""Where a project's secrets are to be found."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.core.documents import as_text
from harness.core.policy import Policy
from harness.core.secrets import Secrets, assignments, secrets_in
from harness.project.home import Home

_LARGEST_SETTINGS = 2**18


def learn_from_policy(secrets: Secrets, policy: Policy, home: Home) -> None:
    webhook, named = policy.notify.webhook or "", policy.workspace.secrets
    secrets.exempt(name[1:] for name in named if name.startswith("!"))
    keys = [agent.key_env for agent in policy.agents.values() if agent.key_env]
    keys += [policy.embeddings.key_env] if policy.embeddings and policy.embeddings.key_env else []
    tables = [policy.workspace.env, *(agent.env for agent in policy.agents.values()), *(s.env for s in policy.service)]
    for variables in (os.environ, *tables, {"WEBHOOK": webhook} if "://" in webhook else {}):
        secrets.learn(secrets_in(variables, (*named, webhook[1:], *keys)))
    with suppress(OSError):
        secrets.learn({home.key.read_text(errors="replace"): "signing key"})


def learn_from_files(secrets: Secrets, files: Iterable[Path], policy: Policy) -> None:
    for path in (path for path in files if path.stat().st_size < _LARGEST_SETTINGS):
        variables = assignments(as_text(path.read_bytes()))
        secrets.learn(secrets_in(variables, policy.workspace.secrets))
