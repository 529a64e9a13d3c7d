"""Guesses how a project is set up and tested, from the files that it has committed."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    check: str | None = None
    setup: str | None = None
    inputs: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()


Read = Callable[[str], str]
"""A file's text, which is empty if there is no such file."""

_SELF_CONTAINED = {
    "Cargo.toml": Recipe("cargo test", keep=("/target",)),
    "go.mod": Recipe("go test ./..."),
    "gradlew": Recipe("./gradlew test"),
    "pom.xml": Recipe("mvn -q test"),
    "mix.exs": Recipe("mix test", "mix deps.get", ("mix.lock",), ("/deps", "/_build")),
    "Gemfile": Recipe("bundle exec rake test", "bundle install", ("Gemfile.lock",)),
}
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
}


def recipe_for(files: Collection[str], read: Read, *, has_pytest: bool) -> Recipe:
    known = next((recipe for name, recipe in _SELF_CONTAINED.items() if name in files), None)
    recipe = known or _node(files, read) or _python(files, read, has_pytest)
    if re.search(r"^test\s*:(?!=)", read("Makefile"), re.MULTILINE) and not (recipe and ".venv" in recipe.keep):
        return replace(recipe or Recipe(), check="make test")
    return recipe or Recipe()


def _node(files: Collection[str], read: Read) -> Recipe | None:
    with suppress(ValueError, LookupError, TypeError):
        package = json.loads(read("package.json"))
        if "no test specified" in package["scripts"]["test"]:
            return None
        if not (package.get("dependencies") or package.get("devDependencies")):
            return Recipe("npm test")
        lock = next((name for name in _NODE_INSTALLS if name in files), None)
        install = _NODE_INSTALLS[lock] if lock else "npm install --no-package-lock"
        return Recipe(f"{install.split()[0]} test", install, (lock or "package.json",), ("node_modules",))
    return None


def _python(files: Collection[str], read: Read, has_pytest: bool) -> Recipe | None:
    """Each worktree gets an environment of its own: the owner's would import the owner's checkout."""
    tests = [name for name in files if re.search(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$", name)]
    if not tests:
        return None
    if "uv.lock" in files:
        return Recipe("uv run pytest -q", "uv sync", ("uv.lock", "pyproject.toml"), (".venv",))
    if "poetry.lock" in files:
        return Recipe("poetry run pytest -q", "poetry install")
    requirements = sorted(name for name in files if re.fullmatch(r"requirements([-_](dev|tests?))?\.txt", name))
    wanted = [f"-r {name}" for name in requirements]
    if "setup.py" in files or re.search(r"^\[(project|build-system)\]", read("pyproject.toml"), re.MULTILINE):
        extra = re.search(r"optional-dependencies\][^\0]*?^(tests?|dev)\s*=", read("pyproject.toml"), re.MULTILINE)
        wanted.append(f"-e '.[{extra[1]}]'" if extra else "-e .")
    if not wanted and has_pytest:
        return Recipe("python3 -m pytest -q")
    if not wanted and all("unittest" in read(name) for name in tests[:20]):
        outside_a_package = "tests/__init__.py" not in files and tests[0].startswith("tests/")
        return Recipe("python3 -m unittest discover -s tests" if outside_a_package else "python3 -m unittest")
    inputs = (*requirements, *(name for name in ("pyproject.toml", "setup.py", "setup.cfg") if name in files))
    setup = f"python3 -m venv .venv && .venv/bin/pip install -q {' '.join([*wanted, 'pytest'])}"
    return Recipe(".venv/bin/python -m pytest -q", setup, inputs, (".venv", "*.egg-info"))
