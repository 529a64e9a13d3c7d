"""Writes the CI workflow that verifies a pull request's receipt."""

import json
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from string import Template

from harness import __version__
from harness.core.errors import BadInput
from harness.core.policy import ForgeRules
from harness.core.pull import VERIFY_JOB
from harness.forge.connecting import address_of
from harness.project.project import Project

_MARK = "# Written by `harness init --ci`."


class _Template(Template):
    delimiter = "%"


def write_workflow(project: Project, checkout: Path, rules: ForgeRules, source: str | None) -> tuple[str, list[str]]:
    """Returns its path in the repository, and notes for the owner. One that the owner wrote is never replaced."""
    kind: str = rules.kind or "github"
    repository = project.repository
    with suppress(BadInput, StopIteration):
        kind = address_of(rules, repository.git.text("remote", "get-url", next(iter(repository.remotes())))).kind
    name, known = f".{kind}/workflows/{VERIFY_JOB}.yml", source or _installed_from()
    if (file := checkout / name).exists() and not file.read_text(encoding="utf-8").startswith(_MARK):
        raise BadInput("init.in-the-way", f"{name} is there already, and is not one that harness wrote.", "move it")
    source = known or f"git-harness=={__version__}"
    template = _Template(Path(__file__).with_name("workflow.yml").read_text(encoding="utf-8"))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{_MARK}\n{template.substitute(job=VERIFY_JOB, source=json.dumps(source))}", encoding="utf-8")
    notes = [] if known else [f"The workflow installs {source}. Make sure that is what you run, or use --ci-source."]
    return name, [*notes, f"Make {VERIFY_JOB} a required check on the target."]


def _installed_from() -> str | None:
    """The very commit, if this copy came from a repository that others can reach."""
    with suppress(metadata.PackageNotFoundError, LookupError):
        origin = json.loads(metadata.distribution("git-harness").read_text("direct_url.json") or "{}")
        if re.match(r"https://[^@]+$", origin["url"]):
            return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return None
