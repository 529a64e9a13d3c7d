"""Finds which of the policy's risk rules a change meets."""

import re
from collections.abc import Mapping, Sequence

from harness.model.base.fields import match_paths
from harness.model.base.ids import FORGE_LIMIT
from harness.model.base.patches import is_binary, list_changed_lines
from harness.model.base.text import listing
from harness.model.config.policy import Risk
from harness.model.gate.paths import is_source
from harness.model.records.caveats import describe_larger

_DEPENDENCIES = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "requirements*.txt", "requirements*.in", "constraints*.txt"),
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "package.json", "Cargo.toml", "go.mod", "go.sum"),
    *("Gemfile", "*.gemspec", "composer.json", "pom.xml", "build.gradle*", "*.csproj", "Package.swift", "mix.exs"),
    ".gitmodules",
)
_OPAQUE = re.compile(r"(?m)^(Binary files (?!.* and /dev/null differ$)|\+oid sha256:[0-9a-f]{64}$)")


def find_risks(
    rules: Risk, changed: Sequence[str], patches: Mapping[str, str], weakened: Sequence[str]
) -> dict[str, str]:
    """Return a change's risks: what to tell the owner, each under a key that an approval can name."""
    lines = sum(len(list_changed_lines(patch, sign)) for patch in patches.values() for sign in "+-")
    found = find_path_risks(rules, changed)
    if rules.lines is not None and lines > rules.lines:
        found["lines"] = f"it changes {lines} lines, more than {rules.lines}"
    if rules.deleted_tests and weakened:
        found["deleted_tests"] = f"it deletes or skips tests: {listing(weakened, 3)}"
    opaque = [path for path, patch in patches.items() if is_source(path) and is_binary(patch)]
    if opaque and (rules.lines is not None or rules.deleted_tests):
        found["binary"] = f"{listing(opaque)} is not text, so the other rules cannot be applied to it"
    return found


def find_size_risks(rules: Risk, unread: dict[str, int], *, has_copied_files: bool) -> dict[str, str]:
    """Return the risks of files too large to read. One that a forge would refuse always goes to the owner."""
    huge = describe_larger(unread, FORGE_LIMIT)
    said = f"{listing(huge.values())} is over the {FORGE_LIMIT >> 20} MiB that a forge such as GitHub accepts"
    found = {f"size:{path}": said for path in huge}
    if unread and (rules.lines is not None or rules.deleted_tests or has_copied_files):
        found["unread"] = f"{listing(unread)} is too large to read, so the other rules cannot be applied to it"
    return found


def find_opaque_files(patches: Mapping[str, str]) -> tuple[str, ...]:
    """Return the added or changed files whose patch does not show their content: binaries and Git LFS pointers."""
    return tuple(path for path, patch in patches.items() if _OPAQUE.search(patch))


def find_path_risks(rules: Risk, changed: Sequence[str]) -> dict[str, str]:
    """Return the risks that the changed paths alone show: risky paths, and dependency files."""
    paths, manifests = (
        match_paths(rules.paths, changed),
        match_paths(_DEPENDENCIES if rules.dependencies else (), changed),
    )
    found = {f"paths:{path}": f"it changes {listing(paths)}" for path in paths}
    return found | {f"dependencies:{path}": f"it may change dependencies: {listing(manifests)}" for path in manifests}
