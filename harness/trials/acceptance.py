"""Judges what an arm left on main, with tests that it never saw."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from harness.core.errors import Broken
from harness.core.ids import Sha
from harness.core.model import Command
from harness.core.policy import Policy
from harness.core.text import shell
from harness.git.command import Git
from harness.process import tree
from harness.process.environment import inherited
from harness.process.files import remove
from harness.process.job import argv_of
from harness.trials.records import Landed, Tested
from harness.trials.suite import JUNK, HiddenTest, LoadedSuite


def landings(git: Git, start: Sha, moves: Sequence[tuple[float, str]]) -> tuple[Landed, ...]:
    """The tasks that each move of main brought, by a `Task:` or `Harness-Task:` line in a commit's message."""
    found = []
    for place, (at, commit) in enumerate(moves):
        earlier = (f"^{each}" for each in (start, *(commit for _, commit in moves[:place])))
        messages = git.text("log", "--format=%B", "--ignore-missing", commit, *earlier, "--")
        found.append(Landed(at=at, tasks=tuple(sorted(set(re.findall(r"(?m)^(?:Harness-)?Task: *(\S+)", messages))))))
    return tuple(found)


def accept(
    suite: LoadedSuite, policy: Policy, git: Git, folder: Path, tests: Iterable[HiddenTest], log: IO[bytes]
) -> tuple[Tested, ...]:
    """`git` is the arm's repository, and `policy` the suite's own."""
    folder.mkdir()
    with suppress(Broken):  # An arm that has left no main passes nothing.
        Git(git.git_dir, folder, index=folder.with_suffix(".index")).run("read-tree", "-u", "--reset", "main")
    env, setup = inherited(policy.workspace.pass_env, ()) | policy.workspace.env, policy.workspace.setup
    is_ready = not setup or _passes(setup, policy.limits.setup_time, folder, env, log)

    def passes(test: HiddenTest, hidden: Path) -> bool:
        if hidden.is_dir():
            junk = shutil.ignore_patterns(*JUNK)
            shutil.copytree(hidden, folder, copy_function=_replace, dirs_exist_ok=True, ignore=junk)
        return is_ready and _passes(test.run, test.timeout, folder, env, log)

    return tuple(
        Tested(task=t.task, severity=t.severity, flow=t.flow, passed=any(passes(t, suite.folder / h) for h in t.hidden))
        for t in tests
    )


def _replace(source: str, destination: str) -> None:
    """Never through a link that the arm has left in its place."""
    remove(Path(destination))
    shutil.copy(source, destination)


def _passes(command: Command, seconds: float, folder: Path, env: dict[str, str], log: IO[bytes]) -> bool:
    log.write(f"\n$ {shell(command)}\n".encode())
    log.flush()
    try:
        test = subprocess.Popen(argv_of(command), cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    except OSError as error:
        log.write(f"{error}\n".encode())
        return False
    with test:
        try:
            return test.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            tree.end(tree.identify(test.pid), grace=1)
    return False
