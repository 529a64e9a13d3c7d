"""Finds the checks that a project has besides its tests: linters, type checkers, its build and its commit hooks."""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.text import listing
from harness.model.gate.makefiles import read_makefile
from harness.tools.onboarding.detect import FETCHES, Read, Recipe, detect_node_set_up, read_toml_table
from harness.tools.onboarding.scripts import Scripts

_NAMES = {
    "lint": ("lint:ci", "lint:check", "lint-check", "lint", "eslint"),
    "format": (
        "format:check",
        "format-check",
        "check-format",
        "check:format",
        "fmt:check",
        "fmt-check",
        "prettier:check",
    ),
    "types": ("typecheck", "type-check", "check-types", "check:types", "types:check", "test:types", "tsc", "mypy"),
    "build": ("build",),
}
"""The usual names of the script or make target for each check, the best first."""
_PYTHON_TOOLS = (
    ("lint", "ruff", "ruff check --no-fix .", ("ruff.toml", ".ruff.toml")),
    ("lint", "flake8", "flake8 --extend-exclude .venv", (".flake8",)),
    ("format", "black", "black --check .", ()),
    ("types", "mypy", "mypy", ("mypy.ini", ".mypy.ini")),
)
_CHECKS_FOR_HOOKS = {"ruff-format": "ruff format --check .", "black": "black --check ."}
"""What enforces the same as a hook that is skipped because it rewrites files."""
_PYTHON_PROGRAMS = r"(?<![\w.,=-])(ruff|flake8|black|isort|mypy|pylint|pyright|pre-commit|(?<=-m )build)(?![\w./-])"
_HOOKS = ".pre-commit-config.yaml"
_REWRITING_HOOK = re.compile(
    r".*(?:fixer|format|formatter|fmt|upgrade|sorter|-fix)(?:-.*)?|(?:fix|add|sort|reorder|pretty-format|remove)-.*"
    r"|black.*|isort|prettier|yapf|autopep8|autoflake|pycln|trailing-whitespace|mixed-line-ending|nbstripout"
    r"|(?:uv|poetry)-(?:lock|export)|pip-compile|go-imports|go-mod-tidy|biome-check|insert-license|doctoc"
)


@dataclass(frozen=True)
class ProposedCheck:
    name: str
    run: str
    network: str = ""
    """Why it needs the network, if it does."""
    report: str = ""
    select: str = ""


@dataclass(frozen=True)
class Gate:
    """All that `init` proposes to run."""

    recipe: Recipe
    """With a set-up that serves every check."""
    checks: tuple[ProposedCheck, ...] = ()
    """The tests come first."""
    notes: tuple[str, ...] = ()
    """What was found and left out, and why."""


def complete_gate(recipe: Recipe, files: Collection[str], read: Read, *, has_pre_commit: bool) -> Gate:
    """Add the project's other checks to its tests. Without tests, propose none: they would pass for a whole gate."""
    if not recipe.check:
        return Gate(recipe)
    finder = _Finder(recipe, files, read)
    for kind, names in _NAMES.items():
        for commands in (finder.list_targets(names), finder.list_scripts(names)):
            any(finder.offer(kind, command) for command in commands)
    finder.offer_python_tools()
    finder.offer_pre_commit(is_on_path=has_pre_commit)
    finder.offer_hook_scripts()
    return Gate(finder.make_recipe(), tuple(finder.checks.values()), tuple(finder.notes))


class _Finder:
    """Gathers checks that are fit to run, each once, and what set-up must install for them."""

    def __init__(self, recipe: Recipe, files: Collection[str], read: Read) -> None:
        self._recipe, self._files, self._read, self._scripts = recipe, files, read, Scripts(files, read)
        self._node = detect_node_set_up(files, read)
        self._has_venv = ".venv" in recipe.keep
        self.checks = {"tests": ProposedCheck("tests", str(recipe.check), recipe.network)}
        self.notes: list[str] = []

    def list_targets(self, names: Collection[str]) -> list[str]:
        makefile = read_makefile(self._read)
        return [self._in_python(f"make {name}") for name in names if name in makefile]

    def list_scripts(self, names: Collection[str]) -> list[str]:
        manager = str(self._node.check).split()[0]
        return [f"{manager} run {name}" for name in names if name in self._scripts.packages.get("", ())]

    def offer(self, kind: str, command: str) -> bool:
        """Add a check unless it is unfit, or another one runs it already. Return whether it will be run."""
        texts = self._scripts.expand(command)
        uses_docker = re.search(r"(?<![\w./-])docker(?:-compose)? ", "\n".join(texts))
        if why := self._scripts.explain_unfit(command) or (uses_docker and "needs Docker, which the sandbox hides"):
            self.notes.append(f"`{command.rpartition(' && ')[2]}` is not a check, as it {why}.")
            return False
        if not set(texts[1:] or texts) <= set(self._list_run()):
            fetch = re.search(FETCHES, "\n".join(texts))
            why = f"It runs `{fetch[0]}`, which fetches what set-up has not" if fetch else ""
            name = next(each for each in (kind, *(f"{kind}-{n}" for n in range(2, 99))) if each not in self.checks)
            self.checks[name] = ProposedCheck(name, command, why)
        return True

    def offer_python_tools(self) -> None:
        """Offer each tool that the project has settings for, unless a check runs it already."""
        tables, cfg = read_toml_table(self._read, "pyproject.toml", "tool"), self._read("setup.cfg")
        for kind, tool, command, own_files in _PYTHON_TOOLS if self._has_venv else ():
            settings = "\n".join([cfg, *map(self._read, own_files)])
            is_used = tool in tables or f"[{tool}]" in cfg or any(name in self._files for name in own_files)
            if is_used and tool not in self._list_python_programs():
                has_files = "files" in tables.get(tool, ()) or re.search(r"(?m)^(?:files|packages) *=", settings)
                where = "" if tool != "mypy" or has_files else f" {self._find_sources()}"
                self.offer(kind, self._in_python(command + where))
        for hook, command in _CHECKS_FOR_HOOKS.items() if self._has_venv else ():
            if "format" not in self.checks and re.search(rf"\bid: {hook}(?![\w-])", self._read(_HOOKS)):
                self.offer("format", self._in_python(command))

    def offer_pre_commit(self, *, is_on_path: bool) -> None:
        """Offer the pre-commit framework's hooks, skipping those that cannot be checks."""
        if _HOOKS not in self._files or "pre-commit" in self._list_python_programs():
            return
        try:
            hooks = list(self._read_hooks())
        except (BadInput, LookupError, TypeError, AttributeError):
            self.notes.append(f"The hooks in {_HOOKS} are not a check, as that file cannot be read.")
            return
        skipped = list(dict.fromkeys(id for id, is_fit in hooks if not is_fit))
        if not (self._has_venv or is_on_path):
            self.notes.append(f"The hooks in {_HOOKS} are not a check, as pre-commit is not on PATH.")
            return
        if any(id not in skipped for id, _ in hooks):
            skip = f"env SKIP={shlex.quote(','.join(skipped))} " if skipped else ""
            self.checks["pre-commit"] = ProposedCheck(
                "pre-commit", self._in_python(f"{skip}pre-commit run --all-files")
            )
        if skipped:
            self.notes.append(
                f"These hooks are skipped, as they rewrite, publish or need a branch: {listing(skipped, 20)}."
            )

    def offer_hook_scripts(self) -> None:
        """Offer each line of a committed hook that runs a package script or a make target."""
        for path in (each for each in (".husky/pre-commit", ".githooks/pre-commit") if each in self._files):
            lines = [line.strip() for line in self._read(path).splitlines()]
            lines = [line for line in lines if line and not re.match(r"#|set -|echo |\. .*husky\.sh", line)]
            is_plain = all(re.fullmatch(r"(?:npm|npx|pnpm|yarn|bunx?|make) [^$\\]*", line) for line in lines)
            if not is_plain:
                self.notes.append(
                    f"{path} is not a check, as it is more than a list of commands. Add what it enforces."
                )
            for line in lines if is_plain else ():
                if re.search(r"staged|--cached|pretty-quick", "\n".join(self._scripts.expand(line))):
                    self.notes.append(f"`{line}` is not a check, as it looks only at staged files.")
                else:
                    self.offer("pre-commit", line)

    def make_recipe(self) -> Recipe:
        """Return the tests' recipe, with whatever else set-up must do for the other checks."""
        recipe = self._recipe
        others = "\n".join(text for each in list(self.checks.values())[1:] for text in self._scripts.expand(each.run))
        if (
            self._node.setup
            and "node_modules" not in recipe.keep
            and re.search(r"\b(?:npm|npx|pnpm|yarn|bun) ", others)
        ):
            recipe = _extend(recipe, self._node)
        if self._has_venv and (tools := sorted(set(re.findall(_PYTHON_PROGRAMS, others)))):
            recipe = _extend(recipe, Recipe(setup=self._write_install(tools)))
        if re.search(r"\bpre-commit run", others):
            program = ".venv/bin/pre-commit" if self._has_venv else "pre-commit"
            recipe = _extend(recipe, Recipe(setup=f"{program} install-hooks", inputs=(_HOOKS,)))
        return recipe

    def _list_run(self) -> list[str]:
        return [text for check in self.checks.values() for text in self._scripts.expand(check.run)]

    def _list_python_programs(self) -> list[str]:
        return re.findall(_PYTHON_PROGRAMS, "\n".join(self._list_run()))

    def _in_python(self, command: str) -> str:
        return f". .venv/bin/activate && {command}" if self._has_venv else command

    def _find_sources(self) -> str:
        """Return the folders that hold the project's own Python, as arguments."""
        packages = {name.partition("/")[0] for name in self._files if re.fullmatch(r"[^/]+/__init__\.py", name)}
        is_in_src = any(re.fullmatch(r"src/.*\.py", name) for name in self._files)
        return "src" if is_in_src else shlex.join(sorted(packages - {"test", "tests"})) or "."

    def _write_install(self, tools: list[str]) -> str:
        """Return the command that installs these tools, each at the version that the project asks for."""
        listed = [name for name in self._files if re.search(r"(?:^|/)[^/]*requirements[^/]*(?:/[^/]*)?\.txt$", name)]
        wishes = "\n".join(map(self._read, ["pyproject.toml", "setup.cfg", *sorted(listed)]))
        wanted = []
        for tool in tools:
            pins = (
                re.search(rf'(?m)^name = "{tool}"\nversion = "(.*)"', self._read("uv.lock")),
                re.search(rf"""(?m)(?:^\s*|["']){tool} *([<>=~!]=? *\d[\w.*,<>=~!]*)""", wishes),
                re.search(
                    rf"repo: \S*/(?:mirrors-)?{tool}(?:-pre-commit\S*)?\s+rev: ['\"]?v?(\d+\.[\d.]+)",
                    self._read(_HOOKS),
                ),
            )
            version = next((found[1] for found in pins if found), "")
            wanted.append(tool + ("==" if version[:1].isdecimal() else "") + version)
        if "mypy" in tools:
            wanted += sorted(set(re.findall(r"""(?m)(?:^\s*|["'])(types-[\w-]+|[\w-]+-stubs)\b""", wishes)))
        if "flake8" in tools and "flake8" in read_toml_table(self._read, "pyproject.toml", "tool"):
            wanted.append("flake8-pyproject")  # flake8 does not read that table by itself.
        pip = "uv pip install" if "uv.lock" in self._files else ".venv/bin/pip install"
        return f"{pip} -q {shlex.join(wanted)}"

    def _read_hooks(self) -> Iterator[tuple[str, bool]]:
        """Yield the id of each hook that runs before a commit, and whether it is fit to be in a check."""
        settings = documents.parse(self._read(_HOOKS).encode(), _HOOKS, "policy")
        for hook in (hook for repo in settings["repos"] for hook in repo["hooks"]):
            if {"commit", "pre-commit"} & set(hook.get("stages") or settings.get("default_stages") or ["commit"]):
                command = " ".join(map(str, [hook.get("entry", ""), *hook.get("args", ())]))
                yield str(hook["id"]), self._is_fit(str(hook["id"]), command)

    def _is_fit(self, id: str, command: str) -> bool:
        """Judge a hook by its command and by its id, since another repository's hook has only its arguments here."""
        is_checking = re.search(r"--(?:check|diff|dry-run|fix=no)", command)
        rewrites = _REWRITING_HOOK.fullmatch(id) or re.match(r"(?: | .* )(?:-w|-i|--write-changes)(?!\S)", command)
        if (rewrites and not is_checking) or re.search(r"\b(?:publish|deploy|no-commit-to-branch)\b", id):
            return False
        return not self._scripts.explain_unfit(command.replace("--fix=no", ""))


def _extend(recipe: Recipe, more: Recipe) -> Recipe:
    """Add another set-up to a recipe's. One that has no inputs, and so always runs, stays so."""
    inputs = () if recipe.setup and not recipe.inputs else tuple(dict.fromkeys((*recipe.inputs, *more.inputs)))
    setup = " && ".join(filter(None, [recipe.setup, more.setup]))
    return replace(recipe, setup=setup, inputs=inputs, keep=(*recipe.keep, *more.keep))
