"""Judges what an arm left on main, with tests that it never saw."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from harness.model.base.errors import BadInput, Broken
from harness.model.base.ids import Sha
from harness.model.base.text import shell
from harness.model.config.policy import Base, Policy
from harness.project.project import Project
from harness.project.workspace.access import find_checkouts, find_own_program
from harness.project.workspace.containment import choose_sandbox
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace, open_workspace
from harness.system.git.command import Git
from harness.system.git.repository import Repository
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.files import remove
from harness.tools.trials.measures import HiddenTestResult, Landing
from harness.tools.trials.suite import IGNORED_NAMES, HiddenTest, LoadedSuite
from harness.tools.trials.testbed import Testbed


def list_landings(git: Git, start: Sha, moves: Sequence[tuple[float, str]]) -> tuple[Landing, ...]:
    """Return the tasks that each move of main brought, by a `Task:` or `Harness-Task:` line in a commit's message."""
    found = []
    for place, (at, commit) in enumerate(moves):
        earlier = (f"^{each}" for each in (start, *(commit for _, commit in moves[:place])))
        messages = git.text("log", "--format=%B", "--ignore-missing", commit, *earlier, "--")
        found.append(Landing(at=at, tasks=tuple(sorted(set(re.findall(r"(?m)^(?:Harness-)?Task: *(\S+)", messages))))))
    return tuple(found)


def copy_main(testbed: Testbed) -> Git:
    """Make a repository with the arm's objects and its main, and none of the settings that it could write."""
    arms, folder = Git(testbed.repository / ".git"), testbed.root / f"accept-{os.urandom(4).hex()}"
    (folder / ".git").mkdir(parents=True)
    git = Git(folder / ".git", folder)
    git.run("init", "--quiet", "--initial-branch=main")
    (git.git_dir / "objects/info/alternates").write_bytes(os.fsencode(arms.git_dir / "objects") + b"\n")
    with suppress(Broken):  # An arm that has left no main passes nothing.
        git.run("update-ref", "refs/heads/main", arms.sha("rev-parse", "--verify", "refs/heads/main"))
    return git


def run_hidden_tests(
    suite: LoadedSuite, policy: Policy, testbed: Testbed, git: Git, tests: Sequence[HiddenTest], log: IO[bytes]
) -> tuple[HiddenTestResult, ...]:
    """Run each test in the sandbox that a check has. `git` is from `copy_main`, and `policy` is the suite's own."""
    assert git.work_tree
    project, policy = Project.standalone(git.work_tree, testbed.home), _make_test_policy(policy, testbed)
    main = project.repository.branch("main")
    base = Base(target="main", commit=testbed.start, policy=policy, policy_digest=policy.digest_without())
    worktree = Worktree(project.repository, git.work_tree.with_name(f"{git.work_tree.name}-tree"))
    with (
        Context.temporary(project, base, "accept") as context,
        open_workspace(context, worktree, choose_sandbox(policy, network=False)) as workspace,
    ):
        is_ready = main is not None and _prepare(workspace, main, log)

        def passes(test: HiddenTest, hidden: Path) -> bool:
            if hidden.is_dir():
                _copy_over(hidden, worktree.path)
            ran = replace(workspace, containment=choose_sandbox(policy, network=test.network)).run(
                test.run, test.timeout
            )
            log.write(f"\n$ {shell(test.run)}\n".encode() + ran.stdout)
            return ran.exit.is_clean

        def judge(test: HiddenTest) -> HiddenTestResult:
            passed = is_ready and any(passes(test, suite.folder / hidden) for hidden in test.hidden)
            return HiddenTestResult(task=test.task, severity=test.severity, flow=test.flow, passed=passed)

        return tuple(map(judge, tests))


def _make_test_policy(policy: Policy, testbed: Testbed) -> Policy:
    """Return the policy for hidden tests, which keeps its set-up and sandbox.

    It also hides the suite, and the repository that the trial was started in.
    """
    hidden = list(testbed.hidden)
    with suppress(BadInput):
        repository = Repository.at(Path.cwd())
        hidden += [repository.common_dir, *find_checkouts(repository)]
    sandbox = policy.sandbox.but(
        hidden=(*policy.sandbox.hidden, *map(str, hidden)),
        readable=(*policy.sandbox.readable, *map(str, find_own_program())),
    )
    return policy.but(sandbox=sandbox, workspace=policy.workspace.but(provide=()), service=())


def _prepare(workspace: Workspace, commit: Sha, log: IO[bytes]) -> bool:
    """Set the workspace up at `commit`, and return whether that worked. A failure goes in the log."""
    try:
        workspace.prepare(commit)
    except SetupFailed as failed:
        log.write(f"\n{failed}\n".encode() + failed.ran.stdout)
        return False
    except Broken as error:  # The arm has damaged its objects.
        log.write(f"\n{error.message}\n".encode())
        return False
    return True


def _copy_over(source: Path, destination: Path) -> None:
    """Copy a folder's files in, never through a link that the arm has left in the place of one, or of a folder."""
    if destination.is_symlink() or destination.is_dir() != source.is_dir():
        remove(destination)
    if source.is_dir():
        destination.mkdir(exist_ok=True)
        names = [each.name for each in source.iterdir()]
        for name in set(names) - shutil.ignore_patterns(*IGNORED_NAMES)(source, names):
            _copy_over(source / name, destination / name)
    else:
        remove(destination)
        shutil.copy(source, destination)
