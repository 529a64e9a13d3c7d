"""Writes the CI workflow that verifies a pull request's receipt."""

import json
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from string import Template

from harness.model.base.errors import BadInput
from harness.model.records.pull import VERIFY_JOB

_MARK = "# Written by `harness init --ci`."
_FOLDER_ORDER = ("forgejo", "gitea", "github")
"""Each forge reads only the first folder of workflows that exists, from its own on. A new one would hide the team's."""
_GITHUB_EVENTS = """\
  # GitHub blocks pull_request_target on public repositories. Have code owners review changes to this file.
  merge_group:
  pull_request:"""
_GITEA_EVENTS = """\
  # This event runs the merged copy of this file, so a pull request cannot rewrite its own check.
  pull_request_target:"""


class _Template(Template):
    delimiter = "%"


def write_workflow(checkout: Path, kind: str, target: str, source: str | None) -> tuple[str, list[str]]:
    """Write the workflow, and return its path in the repository with notes for the owner.

    A file that the owner wrote is never replaced.
    """
    folders = [f".{each}/workflows" for each in _FOLDER_ORDER[_FOLDER_ORDER.index(kind) :]]
    folder = next((each for each in folders if (checkout / each).is_dir()), folders[0])
    name, source = f"{folder}/{VERIFY_JOB}.yml", source or _find_install_source()
    if (file := checkout / name).exists() and not file.read_text(encoding="utf-8").startswith(_MARK):
        raise BadInput("init.in-the-way", f"{name} is there already, and is not one that harness wrote.", "move it")
    template = _Template(Path(__file__).with_name("workflow.yml").read_text(encoding="utf-8"))
    values = {"source": json.dumps(source or "${{ vars.HARNESS_SOURCE }}"), "target": json.dumps(target)}
    values["events"] = _GITHUB_EVENTS if kind == "github" else _GITEA_EVENTS
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{_MARK}\n{template.substitute(values, job=VERIFY_JOB)}", encoding="utf-8")
    where = "Tell the workflow what pip should install: use --ci-source, or the repository variable HARNESS_SOURCE."
    check = VERIFY_JOB if kind == "github" else f"*{VERIFY_JOB}*"
    return name, [*([] if source else [where]), f"Make {check} a required check on {target}."]


def _find_install_source() -> str | None:
    """Return pip's address of this very commit, or None unless it came from a repository that others can reach.

    A bare package name could be anyone's.
    """
    with suppress(metadata.PackageNotFoundError, LookupError):
        origin = json.loads(metadata.distribution("git-harness").read_text("direct_url.json") or "{}")
        if re.match(r"https://[^@]+$", origin["url"]):
            return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return None
