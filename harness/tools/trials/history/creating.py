"""Makes a suite in which each commit that changed code, and whose tests fail without that, is a task."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from harness.model.base.errors import BadInput
from harness.model.base.fields import Command, match_paths
from harness.model.base.ids import POLICY_FILE
from harness.model.config.policy import Check, Policy, read_policy
from harness.model.gate.cases import Case
from harness.model.records.check_requests import SelectedCheck
from harness.project.policy import read_policy_file
from harness.project.project import Project
from harness.project.workspace.access import find_checkouts
from harness.system.git.command import execute, make_git_environment, summarize_stderr
from harness.system.git.repository import Repository
from harness.tools.trials.creating import (
    Created,
    describe_conflicts,
    draft_suite,
    fill_command,
    list_own_folders,
    write_suite,
    write_toml,
)
from harness.tools.trials.history.choosing import Chooser, HistoryTask
from harness.tools.trials.history.features import Backlog
from harness.tools.trials.history.mistakes import Mistake, MistakeFinder
from harness.tools.trials.history.replay import MISTAKES
from harness.tools.trials.history.testing import Tester, open_tester
from harness.tools.trials.history.weave import write_version
from harness.tools.trials.suite import SCRIPT_FILE, read_source

_TEST_PATTERNS = ("tests/", "test/", "spec/", "test_*", "*_test.*", "*.test.*", "*.spec.*")
_REPLAY_FILE, _LAST_TESTS = "replay.json", "hidden/at the end"
_NAME_A_CLONE = "give a URL that `git clone` takes, or a clone's folder"
_NAME_A_POLICY = "give --policy a file such as the harness.toml that `harness init` writes in a clone"


@dataclass(frozen=True)
class Request:
    span: str
    source: str | None
    """A URL or the path of a clone. By default, the current repository."""
    policy: Path | None
    tests: Sequence[str]
    run: str | None
    mistakes: bool


def create_from_history(folder: Path, request: Request, on_progress: Callable[[str], None]) -> Created:
    start, dots, end = request.span.partition("..")
    if not (start and dots) or end.startswith("."):
        raise BadInput("usage", f'"{request.span}" is not a range.', "write it as START..END, such as HEAD~10..HEAD")
    with tempfile.TemporaryDirectory(prefix="harness-history-") as name, _open_source(request, name) as source:
        repository, written, hidden = source
        policy, patterns = read_policy(written, str(request.policy or POLICY_FILE)), request.tests or _TEST_PATTERNS
        check = _find_selecting_check(policy, request)
        backlog = Backlog(repository.git, repository.resolve(end or "HEAD"), after=repository.resolve(start))
        if not backlog.features:
            raise BadInput("usage", f"the range {request.span} has no commits.", "write the older commit first")
        with draft_suite(repository, backlog.start, written, folder) as draft:
            tree = shutil.copytree(draft / "repository", Path(name, "repository").resolve(), symlinks=True)
            with open_tester(backlog, tree, policy, hidden) as tester:
                if not (tasks := Chooser(backlog, tester, patterns, request.run).choose_all(on_progress)):
                    message = f"no commit in {request.span} changed both code and tests that fail without it."
                    hint = f"{'check the command in --run, or ' if request.run else ''}say which are tests with --tests"
                    raise BadInput("suite.untested", message, hint)
                mistakes = _find_mistakes(backlog, tester, tasks, on_progress) if request.mistakes else {}
                tests = _write_hidden_tests(draft, tester, tasks, mistakes, patterns, check or str(request.run))
            _write_tasks(draft, backlog, tasks, mistakes)
            pairs, conflicting = _count_conflicts(backlog, tasks, Path(name))
            about = f"From the commits {backlog.start[:10]}..{backlog.end[:10]}."
            write_suite(draft, f"{about} {describe_conflicts(pairs, conflicting)}", tests, hidden)
    used = {feature for task in tasks for feature in task.features}
    skipped = [feature.commit for id, feature in backlog.features.items() if id not in used]
    return Created(str(folder), [task.id for task in tasks], skipped, pairs, conflicting)


@contextmanager
def _open_source(request: Request, scratch: str) -> Iterator[tuple[Repository, bytes, list[Path]]]:
    """Yield the repository that has the history, the policy's text, and this machine's folders that hold answers."""
    written = read_source(request.policy, _NAME_A_POLICY).data if request.policy else None
    if not request.source:
        project = Project.at(Path.cwd())
        written = written or read_policy_file(project.repository, project.base().commit) or b""
        yield project.repository, written, list_own_folders(project)
        return
    is_file_url = request.source.startswith("file://")
    if (path := Path(unquote(urlsplit(request.source).path) if is_file_url else request.source)).is_dir():
        try:
            repository = Repository.at(path)
        except BadInput as error:
            raise BadInput("suite.no-repository", error.message, _NAME_A_CLONE) from None
        hidden = [repository.common_dir, *find_checkouts(repository)]
    else:
        clone = ["git", "clone", "--quiet", "--bare", "--", request.source, "source.git"]
        if (done := execute(clone, Path(scratch), make_git_environment(for_remote=True))).returncode:
            message = f"the repository could not be cloned: {summarize_stderr(done.stderr)}"
            raise BadInput("suite.no-repository", message, _NAME_A_CLONE)
        repository, hidden = Repository.at(Path(scratch, "source.git")), []
    if written is None:  # Another project's own could turn the sandbox off.
        raise BadInput("usage", "another repository's tests need a policy of yours.", _NAME_A_POLICY)
    yield repository, written, hidden


def _find_selecting_check(policy: Policy, request: Request) -> Check | None:
    """Return the check whose `select` is to run the hidden tests, or None if `--run` is to."""
    check = None if request.run else next((each for each in policy.check if each.select), None)
    if not check and (request.mistakes or not request.run):
        what = "--mistakes needs" if request.mistakes else "without --run, the hidden tests need"
        hint = "leave out --run, and give a check a `report` and a `select`" if request.mistakes else "give --run"
        raise BadInput("usage", f"{what} a check that can run tests by name.", hint)
    return check


def _find_mistakes(
    backlog: Backlog, tester: Tester, tasks: Sequence[HistoryTask], on_progress: Callable[[str], None]
) -> dict[str, dict[str, Mistake]]:
    found, judged = {}, {task.id: list(task.tests) for task in tasks}
    for task in tasks:
        others = {case.test for id, cases in judged.items() if id != task.id for case in cases}
        found[task.id] = MistakeFinder(backlog, tester, task).find_all(others)
        judged[task.id] += (case for mistake in found[task.id].values() for case in mistake.tests)
        on_progress(f"{task.id} allows the mistakes: {', '.join(found[task.id]) or 'none'}")
    return found


def _write_hidden_tests(
    draft: Path,
    tester: Tester,
    tasks: Sequence[HistoryTask],
    mistakes: dict[str, dict[str, Mistake]],
    patterns: Sequence[str],
    how: Check | str,
) -> dict[str, dict[str, Any]]:
    """Write each task's tests as it left them, and as all tasks did. Return each task's keys for the suite's file.

    A task is also judged by the older tests that its mistakes could break, unless a later task rightly ends them.
    """
    last = tester.read_files({feature for task in tasks for feature in task.features})
    lasting, tests = tester.check(last).cases.ran, {}
    for name, files in {_LAST_TESTS: last, **{f"hidden/{t.id}": tester.read_files(t.applied) for t in tasks}}.items():
        (draft / name).mkdir(parents=True, exist_ok=True)
        for path in match_paths(patterns, files):
            write_version(draft / name / path, files[path])
    for task in tasks:
        cases = [*task.tests, *(case for each in mistakes.get(task.id, {}).values() for case in each.tests)]
        cases = [case for case in cases if case.test in lasting] or cases
        run = fill_command(how, task.test_files) if isinstance(how, str) else _select(how, cases)
        tests[task.id] = {"run": run, "hidden": [f"hidden/{task.id}", _LAST_TESTS]}
    return tests


def _select(check: Check, cases: Sequence[Case]) -> Command:
    names = {case.test: case.name for case in cases}
    selected = SelectedCheck(**dict(check), tests=tuple(names), names=tuple(names.values()))
    return ("env", f"HARNESS_TEST_PATTERN={selected.pattern}", *selected.command)


def _write_tasks(
    draft: Path, backlog: Backlog, tasks: Sequence[HistoryTask], mistakes: dict[str, dict[str, Mistake]]
) -> None:
    """Write the plan, and what scripted builders replay."""
    plan, replayed = [], {}
    for task in tasks:
        features, own = [backlog.features[each] for each in task.features], mistakes.get(task.id, {})
        brief = "\n\n".join(each.message for each in features)
        plan.append({"id": task.id, "title": features[-1].title, "brief": brief, "after": task.after})
        paths = {path for each in features for path in each.paths}.union(*(each.edits for each in own.values()))
        ways = {kind: {"edits": each.edits, "tests": [case.test for case in each.tests]} for kind, each in own.items()}
        replayed[task.id] = {
            "features": task.features,
            "paths": sorted(paths),
            "removes": task.removes,
            "mistakes": ways,
        }
    weaves = {path: backlog.weaves[path] for task in replayed.values() for path in task["paths"]}
    write_toml(draft / "plan.toml", {"task": plan})
    rates = {"mistakes": dict.fromkeys((*MISTAKES, "caught"), 0.0)} if mistakes else {}
    write_toml(draft / SCRIPT_FILE, {"replay": _REPLAY_FILE, **rates})
    (draft / _REPLAY_FILE).write_text(json.dumps({"tasks": replayed, "weaves": weaves}))


def _count_conflicts(backlog: Backlog, tasks: Sequence[HistoryTask], scratch: Path) -> tuple[int, int]:
    """Count the pairs of tasks that could be built side by side, and those of them that git cannot merge."""
    pairs = [(a, b) for n, b in enumerate(tasks) for a in tasks[:n] if not b.beneath.issuperset(a.features)]
    return len(pairs), sum(
        backlog.has_conflict(a.beneath | b.beneath, a.features, b.features, scratch) for a, b in pairs
    )
