"""Guesses how a project is set up and tested, from the files that it has committed."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from harness.model.gate.makefiles import Makefile, read_makefile


@dataclass(frozen=True)
class Recipe:
    """One way to set a project up and test it."""

    check: str | None = None
    setup: str | None = None
    inputs: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    used_by: str = ""
    """A pattern for the commands that reach what set-up makes. Empty where any command does."""
    network: str = ""
    """Why the check needs the network, where set-up cannot fetch all that it uses."""

    def serves(self, command: str) -> bool:
        """Return whether a command would use what this recipe's set-up makes."""
        return command == self.check or bool(re.search(self.used_by, command))


@dataclass(frozen=True)
class _TestNeeds:
    """Where a Python project lists what its tests import."""

    extras: list[str]
    groups: list[str]
    requirements: list[str]


Read = Callable[[str], str]
"""A file's text, which is empty if there is no such file."""

_NODE_INSTALLS = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install --frozen-lockfile", "yarn test"),
    "package-lock.json": ("npm ci", "npm test"),
    "npm-shrinkwrap.json": ("npm ci", "npm test"),
    # `bun test` is bun's own runner, whatever the script says.
    "bun.lock": ("bun install --frozen-lockfile", "bun run test"),
    "bun.lockb": ("bun install --frozen-lockfile", "bun run test"),
}
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
FETCHES = (
    r"\b(?:(?:npm|pnpm|yarn|bun|pip3?|poetry|bundle|gem|cargo|go) (?:install|ci|get|dlx)|go run \S+@|uv (?:sync|tool)"
    r"|(?:uv|python3? -m) build"
    r"|mvnw? [^\n;&]*\b(?:clean|package|verify|install)|mix deps\.get|uvx|tox|nox|curl|wget|gradlew?)\b"
)
"""Commands that go to the network for more than a recipe's set-up has fetched."""


def detect_recipes(files: Collection[str], read: Read, *, has_pytest: bool) -> list[Recipe]:
    """Return each way of testing that was found, the likeliest first."""
    compiled = (
        _detect_rust(files, read),
        _detect_go(files),
        _detect_gradle(files),
        _detect_maven(files),
        _detect_mix(files),
    )
    guesses = (*compiled, _detect_ruby(files), _detect_node(files, read), _detect_python(files, read, has_pytest))
    found = [recipe for recipe in guesses if recipe]
    makefile = read_makefile(read)
    if "test" in makefile and not (found and ".venv" in found[0].keep):
        found = [_through_make("test", found[0] if found else Recipe(), makefile)]
    found += filter(None, [_detect_cmake(read)])
    # Beside anything else, `make check` is as likely to be a linter.
    return found or ([_through_make("check", Recipe(), makefile)] if "check" in makefile else [])


def _through_make(target: str, recipe: Recipe, makefile: Makefile) -> Recipe:
    """Put a makefile's target in place of the check, with the network if it or a prerequisite fetches something."""
    fetch = re.search(FETCHES, "\n".join(makefile.list_recipes([target])))
    why = f"`make {target}` runs `{fetch[0]}`, which fetches what set-up has not" if fetch else recipe.network
    return replace(recipe, check=f"make {target}", network=why)


def _detect_rust(files: Collection[str], read: Read) -> Recipe | None:
    if "Cargo.toml" not in files:
        return None
    # Where the root is a package too, cargo would test that one alone.
    workspace = read_toml_table(read, "Cargo.toml", "workspace")
    whole = workspace and "default-members" not in workspace
    check = "cargo test --workspace" if whole else "cargo test"
    return Recipe(check, "cargo fetch", ("Cargo.toml", "Cargo.lock"), ("/target",))


def _detect_go(files: Collection[str]) -> Recipe | None:
    if "go.mod" not in files:
        return None
    # Any command fetches the toolchain that go.mod asks for, and with vendored modules that is all there is to fetch.
    setup = "go version" if "vendor/modules.txt" in files else "go mod download"
    return Recipe("go test ./...", setup, ("go.mod", "go.sum", "go.work"))


def _detect_gradle(files: Collection[str]) -> Recipe | None:
    if "gradlew" not in files:
        return None
    why = "Gradle fetches some dependencies only when the task that needs them runs"
    # Tests that do not compile are for the check to report.
    setup = "./gradlew --no-daemon testClasses || ./gradlew --no-daemon classes"
    return Recipe("./gradlew test", setup, network=why)


def _detect_maven(files: Collection[str]) -> Recipe | None:
    """Return Maven's recipe, if the project has a pom.xml.

    Surefire fetches its runner only once it has found test classes. So set-up has it find all, and run none.
    Code that does not compile is left for the check to report.
    """
    if "pom.xml" not in files:
        return None
    mvn = "./mvnw" if "mvnw" in files else "mvn"
    no_test = "'-Dtest=*#noSuchTest' -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false"
    lenient = "-Dmaven.test.failure.ignore -Dmaven.compiler.failOnError=false"
    return Recipe(f"{mvn} -q -o test", f"{mvn} -q test {no_test} {lenient}")


def _detect_mix(files: Collection[str]) -> Recipe | None:
    if "mix.exs" not in files:
        return None
    # Some dependencies fetch a binary when they are compiled.
    setup = "mix deps.get && MIX_ENV=test mix deps.compile"
    return Recipe("mix test", setup, ("mix.exs", "mix.lock"), ("/deps", "/_build"))


def _detect_ruby(files: Collection[str]) -> Recipe | None:
    """Return Ruby's recipe, if the project has a Gemfile and a way to run tests.

    A Gemfile alone may serve only a documentation site, or a phone app's tools.
    """
    check = "rspec" if ".rspec" in files else "rake test" if "Rakefile" in files else None
    if not check or "Gemfile" not in files:
        return None
    return Recipe(f"bundle exec {check}", "bundle install", ("Gemfile", "Gemfile.lock"))


def _detect_cmake(read: Read) -> Recipe | None:
    if not re.search(r"^\s*(enable_testing\s*\(|include\s*\(\s*CTest)", read("CMakeLists.txt"), re.I | re.M):
        return None
    check = "cmake --build .build && ctest --test-dir .build --output-on-failure --no-tests=error"
    return Recipe(check, "cmake -S . -B .build", keep=("/.build",), used_by=r"\.build")


def _detect_node(files: Collection[str], read: Read) -> Recipe | None:
    with suppress(ValueError, LookupError, TypeError):
        if "no test specified" not in json.loads(read("package.json"))["scripts"]["test"]:
            return detect_node_set_up(files, read)
    return None


def detect_node_set_up(files: Collection[str], read: Read) -> Recipe:
    """Return how a package is installed, and the command that would run its tests if it has any."""
    lock = next((name for name in _NODE_INSTALLS if name in files), None)
    install, check = _NODE_INSTALLS[lock] if lock else ("npm install --no-package-lock", "npm test")
    with suppress(ValueError, AttributeError):
        package = json.loads(read("package.json"))
        needs = any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces"))
        if needs or "pnpm-workspace.yaml" in files:
            # With the lock alone as input, a warm worktree would pass a package.json that the lock no longer fits.
            return Recipe(check, install, (*filter(None, [lock]), "package.json"), ("node_modules",))
    return Recipe("npm test")


def _detect_python(files: Collection[str], read: Read, has_pytest: bool) -> Recipe | None:
    """Return Python's recipe, if the project has tests.

    Each worktree gets an environment of its own: the owner's would import the owner's checkout.
    """
    tests = sorted(name for name in files if re.search(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$", name))
    if not tests:
        return None
    needs, run = _find_test_needs(files, read), _choose_python_runner(files, read, tests)
    plain, keep = run.removeprefix("python -m "), (".venv", "*.egg-info", *_find_version_files(files, read))
    if "uv.lock" in files:
        chosen = [*(f"--extra {name}" for name in needs.extras), *(f"--group {name}" for name in needs.groups)]
        # `uv run` would fall back on a pytest from PATH, which imports from another environment.
        lacking = "pytest" in run and 'name = "pytest"' not in read("uv.lock")
        setup = " ".join(["uv sync", *chosen]) + (" && uv pip install pytest" if lacking else "")
        # A builder's sandbox cannot write uv's cache, which `uv run` locks even when it has nothing to install.
        check = f"uv run --no-sync --no-cache {plain}"
        return Recipe(check, setup, ("uv.lock", "pyproject.toml"), keep, used_by=r"uv run|\.venv")
    if "poetry.lock" in files:
        return Recipe(f"poetry run {plain}", "poetry install", used_by="poetry run")
    wanted = [f"-r {name}" for name in ("requirements.txt", *needs.requirements) if name in files]
    wanted += [f"--group {name}" for name in needs.groups]
    if "setup.py" in files or read_toml_table(read, "pyproject.toml").keys() & {"project", "build-system"}:
        wanted.append(f"-e '.[{','.join(needs.extras)}]'" if needs.extras else "-e .")
    if not wanted and (has_pytest or "pytest" not in run):
        return Recipe(run.replace("python", "python3", 1))
    if not wanted and all("unittest" in read(name) for name in tests[:20]):
        return Recipe(_make_unittest_command(files, tests))
    # An older pip, as venv may bring, knows no dependency groups.
    installs = [*(["'pip>=25.1'"] if needs.groups else []), " ".join(wanted + (["pytest"] if "pytest" in run else []))]
    setup = " && ".join(["python3 -m venv .venv", *(f".venv/bin/pip install -q {each}" for each in installs)])
    listed = sorted(name for name in files if re.fullmatch(r"(requirements/[^/]*|[^/]*requirements[^/]*)\.txt", name))
    inputs = dict.fromkeys([*listed, *needs.requirements, *(name for name in _PYTHON_MANIFESTS if name in files)])
    # Activated, or a test that starts the project's own command would find whichever copy is on PATH.
    return Recipe(f". .venv/bin/activate && {run}", setup, tuple(inputs), keep, used_by=r"\.venv")


def _find_version_files(files: Collection[str], read: Read) -> list[str]:
    """Find the files that installing the project writes its version to, as setuptools-scm and hatch-vcs do.

    Unless they are kept, set-up has to run again each time that a worktree is reset.
    """
    setting = r"""\b(?:write[_-]to|version[_-]file|(?:versioningit\.write\]\s+)file)["']? *[=:] *["']?([\w./-]+\.\w+)"""
    written = re.findall(setting, "\n".join(map(read, _PYTHON_MANIFESTS)))
    # PDM names the file from the folder of the packages.
    is_in_src = "[tool.pdm.version]" in read("pyproject.toml") and any(name.startswith("src/") for name in files)
    paths = (posixpath.normpath(f"src/{name.removeprefix('src/')}" if is_in_src else name) for name in written)
    return [f"/{path}" for path in dict.fromkeys(paths) if path not in files and not path.startswith(("../", "/"))]


def _choose_python_runner(files: Collection[str], read: Read, tests: list[str]) -> str:
    settings = "".join(read(name) for name in ("pytest.ini", "tox.ini", *_PYTHON_MANIFESTS))
    if "django" in read("manage.py") and "conftest.py" not in files and "DJANGO_SETTINGS_MODULE" not in settings:
        return "python manage.py test"
    # Unless it is given their paths, pytest does not collect files of this name.
    uncollected = all(posixpath.basename(name) == "tests.py" for name in tests)
    return " ".join(["python -m pytest -q", *(map(shlex.quote, tests) if uncollected else [])])


def _make_unittest_command(files: Collection[str], tests: list[str]) -> str:
    """Return a unittest command that finds these tests.

    Discovery enters only packages, and before Python 3.12 it passes when it has found nothing.
    """
    folder = posixpath.commonpath([posixpath.dirname(name) for name in tests])
    parts = folder.split("/") if folder else []
    reached = all("/".join([*parts[: depth + 1], "__init__.py"]) in files for depth in range(len(parts)))
    options = [] if reached else [f"-s {shlex.quote(folder)}"]
    options += ["-p '*test*.py'"] if any(name.endswith("_test.py") for name in tests) else []
    return " ".join(["python3 -m unittest", *(["discover", *options] if options else [])])


def _find_test_needs(files: Collection[str], read: Read) -> _TestNeeds:
    """Find the extras, groups and requirements files that list what the tests need.

    A list for development is the second choice, since it tends to hold much that tests do without.
    """
    declared = read_toml_table(read, "pyproject.toml", "project", "optional-dependencies")
    groups = read_toml_table(read, "pyproject.toml", "dependency-groups")
    in_cfg = read("setup.cfg").partition("[options.extras_require]")[2].partition("\n[")[0]
    in_script = read("setup.py").partition("extras_require")[2]
    extras = dict.fromkeys([*declared, *re.findall(r"^(\w+) *=", in_cfg, re.M)])
    extras |= dict.fromkeys(re.findall(r"""["'](\w+)["'] *:""", in_script))
    for names in ("test|tests|testing", "dev|develop|development"):
        file = rf"(requirements[-_./]({names})|({names})[-_/]requirements)\.txt"
        needs = _TestNeeds(
            [name for name in extras if re.fullmatch(names, name)],
            [name for name in groups if re.fullmatch(names, name)],
            sorted(name for name in files if re.fullmatch(file, name)),
        )
        if needs.extras or needs.groups or needs.requirements:
            break
    return needs


def read_toml_table(read: Read, file: str, *keys: str) -> dict[str, Any]:
    """Return the table under these keys of a TOML file, which is empty if it is missing or malformed."""
    with suppress(ValueError, LookupError, TypeError):
        table = tomllib.loads(read(file))
        for key in keys:
            table = table[key]
        return dict(table)
    return {}
