"""Which of the policy's risk rules a change meets."""

from collections.abc import Mapping, Sequence

from harness.core.model import matching
from harness.core.policy import Risk
from harness.core.text import listing

_DEPENDENCIES = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "requirements*.txt", "requirements*.in", "constraints*.txt"),
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "package.json", "Cargo.toml", "go.mod", "go.sum"),
    *("Gemfile", "*.gemspec", "composer.json", "pom.xml", "build.gradle*", "*.csproj", "Package.swift", "mix.exs"),
    ".gitmodules",
)


def risks(rules: Risk, changed: Sequence[str], patches: Mapping[str, str], weakened: Sequence[str]) -> dict[str, str]:
    lines = sum(line[:1] in ("+", "-") for patch in patches.values() for line in patch.partition("\n@@")[2].split("\n"))
    found = {}
    if paths := matching(rules.paths, changed):
        found["paths"] = f"it changes {listing(paths)}"
    if rules.lines is not None and lines > rules.lines:
        found["lines"] = f"it changes {lines} lines, more than {rules.lines}"
    if rules.deleted_tests and weakened:
        found["deleted_tests"] = f"it deletes or skips tests: {listing(weakened, 3)}"
    if rules.dependencies and (manifests := matching(_DEPENDENCIES, changed)):
        found["dependencies"] = f"it may change dependencies: {listing(manifests)}"
    return found
