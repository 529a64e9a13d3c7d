"""Makes a suite of the owner's own from a plan and hidden tests, and writes the files that any suite has."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE, Sha
from harness.project.policy import read_policy_file
from harness.project.project import Project
from harness.system.git.command import Git
from harness.system.git.repository import Repository
from harness.system.process.files import write_atomically
from harness.tasks.plans.reading import read_plan
from harness.tools.trials.suite import IGNORED_NAMES, SUITE_FILE, load_suite


@dataclass(frozen=True)
class Created:
    folder: str
    tasks: list[str]
    skipped: list[str]
    """Commits that are no task's, since no test fails without them and no task needs them."""
    independent_pairs: int | None = None
    """Of tasks from history, the pairs in which neither comes after the other."""
    conflicting_pairs: int | None = None


def describe_conflicts(pairs: int, conflicting: int) -> str:
    return f"Pairs of independent tasks that conflict: {conflicting} of {pairs}."


def create_from_plan(project: Project, folder: Path, plan_file: Path, hidden: Path, run: str) -> Created:
    """Create a suite from a plan and a folder of hidden tests.

    A task's tests are the hidden files whose paths have its id. With none, it is judged by all of them.
    """
    plan = read_plan(plan_file)
    files = sorted(
        str(f.relative_to(hidden)) for f in hidden.rglob("*") if f.is_file() and not set(f.parts) & set(IGNORED_NAMES)
    )
    if not files:
        raise BadInput("suite.untested", f"{hidden} holds no files.", "name the folder of the hidden tests")
    own = {task.id: [name for name in files if _words_of(task.id) in _words_of(name)] or files for task in plan.task}
    policy = read_policy_file(project.repository, project.base().commit) or b""
    with draft_suite(project.repository, project.tip(), policy, folder) as draft:
        shutil.copytree(hidden, draft / "hidden", ignore=shutil.ignore_patterns(*IGNORED_NAMES))
        write_toml(draft / "plan.toml", plan.but(request=None).model_dump(mode="json", exclude_defaults=True))
        tests = {str(task): {"run": fill_command(run, names)} for task, names in own.items()}
        write_suite(draft, f"From {plan_file.name}.", tests, [*list_own_folders(project), hidden])
    return Created(str(folder), list(own), [])


def _words_of(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"-{text.lower()}-")


@contextmanager
def draft_suite(repository: Repository, start: Sha, policy: bytes, folder: Path) -> Iterator[Path]:
    """Yield a folder that has a suite's starting files. The suite appears whole and valid, or not at all."""
    if folder.exists():
        raise BadInput("suite.in-the-way", f"{folder} is there already.", "name a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (files := (draft := Path(scratch, "suite").resolve()) / "repository").mkdir(parents=True)
        git = Git(repository.common_dir, files, index=draft.with_name("index"))
        git.run("read-tree", start)
        git.run("checkout-index", "--force", "--all")
        write_atomically(files / POLICY_FILE, policy)
        yield draft
        load_suite(str(draft))
        draft.rename(folder)


def fill_command(run: str, files: Iterable[str]) -> str:
    return run.replace("{}", shlex.join(files))


def list_own_folders(project: Project) -> list[Path]:
    """List the folders of the owner's repository, which hold the answers to a suite that is made of it."""
    return list(filter(None, (project.repository.main_checkout, project.repository.common_dir, project.folder)))


def write_suite(draft: Path, about: str, tests: Mapping[str, dict[str, Any]], hide: Iterable[Path]) -> None:
    listed = [{"task": task} | keys for task, keys in tests.items()]
    write_toml(draft / SUITE_FILE, {"about": about, "hide": [str(each.resolve()) for each in hide], "test": listed})


def write_toml(file: Path, document: dict[str, Any]) -> None:
    file.write_text(tomlkit.dumps(document), encoding="utf-8")
