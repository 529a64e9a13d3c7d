"""Finds an agent's login for one repository, whose own settings may choose the provider."""

import json
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from harness.agents.adapters.inheritance import Table, parse_table, read_table
from harness.agents.adapters.login import Login
from harness.agents.adapters.registry import ADAPTERS
from harness.model.base.errors import BadInput
from harness.model.config.policy import Base
from harness.project.project import Project


def find_login(project: Project, base: Base, name: str) -> Login:
    """Find an agent's login and learn its secrets, so that they are redacted from whatever the agent prints."""
    login = Login.find(name, base.policy, list(_read_settings(project, base, name)))
    project.ledger.secrets.learn(login.inheritance.secrets)
    for key, command in login.inheritance.helpers.items():
        if script := _find_own_file(project, base, command):
            message = f"{key} runs {script} of this repository, which a candidate could change."
            hint = f"keep a copy elsewhere, and name that as {key}, if need be with --settings in agents.{name}.args"
            raise BadInput("agent.bad-settings", message, hint)
    return login


def _find_own_file(project: Project, base: Base, command: str) -> str | None:
    """Find a relative path in a helper's command that names a file of the target, and none in the owner's home."""
    paths = (posixpath.normpath(word) for word in re.findall(r"(?<!\S)[\w.][\w./-]*[./][\w-]+(?!\S)", command))
    absent = (path for path in paths if not path.startswith("..") and not (Path.home() / path).exists())
    return next((path for path in absent if project.repository.objects.file(base.trusted, path) is not None), None)


def is_subscription(project: Project, base: Base, name: str) -> bool:
    """Return whether the agent runs on a subscription. In doubt it counts as billed.

    Settings that cannot be read are reported later, when the agent is to be used.
    """
    agent = base.policy.agents[name]
    if agent.billing or not agent.capabilities.has_login:
        return agent.billing == "subscription"
    try:
        return find_login(project, base, name).is_subscription()
    except BadInput:
        return False


def _read_settings(project: Project, base: Base, name: str) -> Iterator[Table]:
    """Yield the repository's settings files for the agent, from the target or else, if untracked, the checkout.

    A tracked file is never read from the checkout, where a candidate may be checked out.
    """
    objects, checkout = project.repository.objects, project.repository.main_checkout
    for path in ADAPTERS[base.policy.agents[name].kind].project_files:
        if (data := objects.file(base.trusted, path)) is not None:
            if stat.S_ISLNK(objects.entry(base.trusted, path)[0]):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(data)))
                data = objects.file(base.trusted, target) or b""
            yield parse_table(data, json.loads, f"{base.target}:{path}")
        elif checkout and (file := (checkout / path).resolve()).is_file():
            is_tracked = file.is_relative_to(checkout) and objects.find(f"HEAD:{file.relative_to(checkout)}")
            yield {} if is_tracked else read_table(file, json.loads)
