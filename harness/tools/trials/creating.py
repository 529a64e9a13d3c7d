"""Makes a suite of the owner's own: from a plan and hidden tests, or from commits that really happened."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from harness.model.base.errors import BadInput
from harness.model.base.fields import match_paths
from harness.model.base.ids import POLICY_FILE, Sha
from harness.model.base.text import slug
from harness.project.policy import read_policy_file
from harness.project.project import Project
from harness.system.git import history
from harness.system.git.command import Git
from harness.tasks.plans.reading import read_plan
from harness.tools.trials.suite import IGNORED_NAMES, SCRIPT_FILE, SUITE_FILE, load_suite

_TEST_PATTERNS = ("tests/", "test/", "spec/", "test_*", "*_test.*", "*.test.*", "*.spec.*")


@dataclass(frozen=True)
class Created:
    folder: str
    tasks: list[str]
    skipped: list[str]
    """Commits that changed no test, or only tests, after the last that changed both."""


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
    with _draft_suite(project, folder, project.tip()) as draft:
        shutil.copytree(hidden, draft / "hidden", ignore=shutil.ignore_patterns(*IGNORED_NAMES))
        _write_toml(draft / "plan.toml", plan.but(request=None).model_dump(mode="json", exclude_defaults=True))
        _write_suite(
            project,
            draft,
            f"From {plan_file.name}.",
            {task: {"run": _fill_command(run, names)} for task, names in own.items()},
            [hidden],
        )
    return Created(str(folder), list(own), [])


def _words_of(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"-{text.lower()}-")


def create_from_history(project: Project, folder: Path, span: str, tests: Sequence[str], run: str) -> Created:
    """Create a suite in which each commit that changed both code and tests is a task.

    The commit's tests are hidden, and scripted agents replay its change.
    """
    repository, (start, dots, end) = project.repository, span.partition("..")
    if not dots:
        raise BadInput("usage", f'"{span}" is not a range.', "write it as START..END, such as HEAD~10..HEAD")
    first = repository.resolve(start)
    commits = history.log(repository, "--first-parent", repository.resolve(end or "HEAD"), f"^{first}")
    tasks: list[dict[str, Any]] = []
    own, gone = dict[str, set[str]](), set[str]()
    commands: dict[str, dict[str, Any]] = {}
    steps, touched, since, skipped = [], dict[str, set[str]](), first, []
    with _draft_suite(project, folder, first) as draft:
        for commit in commits:
            changed = [path for path in repository.changed(since, commit.sha) if path != POLICY_FILE]
            kept = set(repository.changed(since, commit.sha, "--diff-filter=d"))
            hidden = [path for path in match_paths(tests or _TEST_PATTERNS, changed) if path in kept]
            code = [path for path in changed if path not in hidden]
            skipped.append(commit)
            gone = (gone | set(changed)) - kept
            if not (hidden and code):  # What it changed becomes part of the next task.
                continue
            id = slug(commit.subject) + (f"-{commit.sha[:6]}" if slug(commit.subject) in commands else "")
            brief = "\n\n".join(repository.git.text("show", "--no-patch", "--format=%B", each.sha) for each in skipped)
            tasks.append(
                {
                    "id": id,
                    "title": commit.subject,
                    "brief": brief,
                    "after": [t for t, paths in touched.items() if paths & set(changed)],
                }
            )
            steps.append({"task": id, "copy": f"solutions/{id}", "remove": [path for path in code if path not in kept]})
            _check_out(project, commit.sha, draft / "solutions" / id, [path for path in changed if path in kept])
            own[id] = set(hidden)
            _check_out(project, commit.sha, draft / "hidden" / id, set[str]().union(*own.values()) - gone)
            commands[id] = {"run": _fill_command(run, hidden), "hidden": []}
            for task in (task for task, paths in own.items() if paths & own[id]):  # A later version accepts it too.
                commands[task]["hidden"].append(f"hidden/{id}")
            touched[id], since, skipped = set(changed), commit.sha, []
        if not tasks:
            raise BadInput(
                "suite.untested",
                f"no commit in {span} changed both code and tests.",
                "say which are tests with --tests",
            )
        _write_toml(draft / "plan.toml", {"task": tasks})
        _write_toml(draft / SCRIPT_FILE, {"step": steps})
        _write_suite(project, draft, f"From the commits {first[:10]}..{since[:10]}.", commands, [])
    return Created(str(folder), list(commands), [commit.sha for commit in skipped])


@contextmanager
def _draft_suite(project: Project, folder: Path, start: Sha) -> Iterator[Path]:
    """Yield a folder in which to build a suite. The suite appears whole and valid, or not at all."""
    if folder.exists():
        raise BadInput("suite.in-the-way", f"{folder} is there already.", "name a new folder")
    policy = read_policy_file(project.repository, project.base().commit) or b""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        _check_out(project, start, (draft := Path(scratch, "suite").resolve()) / "repository", None)
        (draft / "repository" / POLICY_FILE).write_bytes(policy)
        yield draft
        load_suite(str(draft))
        draft.rename(folder)


def _check_out(project: Project, commit: Sha, folder: Path, paths: Iterable[str] | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(project.repository.common_dir, folder, index=Path(scratch, "index"))
        git.run("read-tree", commit)
        listed = b"".join(f"{path}\0".encode() for path in paths or ())
        git.run("checkout-index", "--force", *(["--all"] if paths is None else ["-z", "--stdin"]), stdin=listed)


def _fill_command(run: str, files: Iterable[str]) -> str:
    return run.replace("{}", shlex.join(files))


def _write_suite(project: Project, draft: Path, about: str, commands: dict[Any, Any], hide: list[Path]) -> None:
    """Write the suite's file. It hides the owner's own repository from the arms, since that holds the answers."""
    places = [project.repository.main_checkout, project.repository.common_dir, project.folder, *hide]
    tests = [{"task": task} | keys for task, keys in commands.items()]
    _write_toml(
        draft / SUITE_FILE, {"about": about, "hide": [str(each.resolve()) for each in places if each], "test": tests}
    )


def _write_toml(file: Path, document: dict[str, Any]) -> None:
    file.write_text(tomlkit.dumps(document), encoding="utf-8")
