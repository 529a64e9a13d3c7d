"""Detects what a first policy would say, without writing anything."""

import re
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.config.kinds import Land
from harness.model.config.policy import ForgeKind
from harness.project.project import Project
from harness.system.git import history
from harness.system.git.command import decode_output
from harness.system.process.environment import select_inherited
from harness.tools.onboarding.agents import FoundAgents, find_agents
from harness.tools.onboarding.detect import Read, Recipe, detect_recipes
from harness.tools.onboarding.more_checks import Gate, complete_gate
from harness.tools.onboarding.reporting import Installed, add_report
from harness.tools.onboarding.scripts import Scripts

_MIGRATION_FOLDERS = ("Migrations", "alembic/versions", "db/changelog", "db/migrate", "db/migration")
"""Where Entity Framework, Alembic, Liquibase, Rails and Flyway keep what others keep in `migrations`."""


@dataclass(frozen=True)
class Proposal:
    """What `init` has detected, with the owner's options, before anything is written."""

    exists: bool
    target: str
    files: Collection[str]
    read: Read
    found: tuple[Recipe, ...]
    unfit: tuple[str, ...]
    """A note for each test command that was found, and must not be a check."""
    agents: FoundAgents
    context: tuple[str, ...]
    protected: tuple[str, ...]
    ordered: tuple[str, ...]
    installed: Installed
    is_linear: bool = False
    """The target's recent history has no merges."""
    land: Land | None = None
    forge: ForgeKind | None = None
    ci: bool = False
    ci_source: str | None = None
    check: str | None = None
    """The owner's own, in place of what was found."""

    @property
    def recipe(self) -> Recipe:
        """The recipe to write. The owner's own check gets a set-up that it can use, preferably of the same tool."""
        if not (check := self.check):
            return self.found[0] if self.found else Recipe()
        usable = [recipe for recipe in self.found if recipe.serves(check)]
        alike = [recipe for recipe in usable if str(recipe.check).split()[:1] == check.split()[:1]]
        return replace(next(iter(alike + usable), Recipe()), check=check)

    @cached_property
    def gate(self) -> Gate:
        """That recipe with the project's other checks, and with a report if its test command was one of those found."""
        gate = complete_gate(self.recipe, self.files, self.read, has_pre_commit=self.installed.has_pre_commit)
        if not gate.checks:
            return gate
        tests, *others = gate.checks
        is_found = any(recipe.check == tests.run for recipe in self.found)
        if is_found and (reporting := add_report(tests.run, self.files, self.read, self.installed)):
            return replace(gate, checks=(replace(tests, **vars(reporting)), *others))
        return gate


def propose_policy(project: Project, target: str | None) -> Proposal:
    """Detect the target, the tests and the agents that a first policy would name."""
    repository, checkout = project.repository, require_checkout(project)
    target = target or project.guess_target()
    tip = repository.branch(target)
    if not tip and target != repository.current_branch():
        raise BadInput("git.no-target", f'there is no branch "{target}".', "`git branch` lists them")
    files = {decode_output(entry).partition("\t")[2] for entry in repository.files(tip)} if tip else set()

    def read(name: str) -> str:
        return documents.decode_lossily(repository.objects.file(tip, name) or b"") if tip and name in files else ""

    recipes, scripts = detect_recipes(files, read, has_pytest=_has_pytest(checkout)), Scripts(files, read)
    unfit = {each.check: why for each in recipes if (why := scripts.explain_unfit(str(each.check), may_rewrite=True))}
    return Proposal(
        exists=project.read_working_policy() is not None,
        target=target,
        files=files,
        read=read,
        found=tuple(
            sorted((replace(e, check=None) if e.check in unfit else e for e in recipes), key=lambda e: not e.check)
        ),
        unfit=tuple(f"`{check}` is not a check, as it {why}." for check, why in unfit.items()),
        agents=find_agents(),
        context=tuple(name for name in ("AGENTS.md", "CLAUDE.md") if name in files),
        protected=(".github/**",) if any(name.startswith(".github/") for name in files) else (),
        ordered=_detect_ordered_folders(files),
        installed=_find_installed(checkout, files),
        is_linear=not tip or history.is_linear(repository, tip),
    )


def _detect_ordered_folders(files: Collection[str]) -> tuple[str, ...]:
    """Return patterns for the folders of migrations. The usual one is always there, for a project's first."""
    found = (folder for folder in _MIGRATION_FOLDERS if any(f"/{folder}/" in f"/{name}" for name in files))
    return tuple(f"**/{folder}/" for folder in ("migrations", *found))


def require_checkout(project: Project) -> Path:
    if checkout := project.repository.main_checkout:
        return checkout
    raise BadInput("git.bare", "this repository has no checkout to write a policy in.", "run it in a clone")


def _find_installed(checkout: Path, files: Collection[str]) -> Installed:
    """Return the tools that a check would find. Its PATH lacks the folders that are in the checkout."""
    env, version = select_inherited((), [checkout]), ""
    if "package.json" in files and (node := shutil.which("node", path=env["PATH"])):
        with suppress(OSError):
            version = decode_output(subprocess.run([node, "--version"], env=env, cwd="/", capture_output=True).stdout)
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    has_nextest, has_pre_commit = (
        bool(shutil.which(name, path=env["PATH"])) for name in ("cargo-nextest", "pre-commit")
    )
    return Installed(numbers, has_nextest, has_pre_commit)


def _has_pytest(checkout: Path) -> bool:
    """Return whether the Python that a check would find has pytest."""
    env = select_inherited((), [checkout])
    if not (python := shutil.which("python3", path=env["PATH"])):
        return False
    probe = "import importlib.util as u, sys; sys.exit(not u.find_spec('pytest'))"
    return subprocess.run([python, "-c", probe], env=env, cwd="/", capture_output=True).returncode == 0
