"""Runs a project's tests, in the sandbox, on any set of its features."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.gate.reports.collecting import collect_reports, remove_reports
from harness.gate.reports.entries import Unreadable
from harness.model.base.fields import Command
from harness.model.base.text import tail
from harness.model.config.policy import Base, Policy
from harness.model.gate.cases import Cases
from harness.project.home import Home
from harness.project.project import Project
from harness.project.workspace.containment import choose_for_check, choose_sandbox
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace, open_workspace
from harness.system.git.command import Git, decode_output
from harness.system.git.worktrees.worktree import Worktree
from harness.tools.trials.history.features import Backlog
from harness.tools.trials.history.weave import Edits, Version, write_version
from harness.tools.trials.testbed import make_repository

Files = Mapping[str, Version | None]
"""What each file that history changes is to hold."""


@dataclass(frozen=True)
class Outcome:
    passed: bool
    cases: Cases
    """Those that the checks' reports name."""
    output: str = ""
    """The end of what a failure printed."""


class Tester:
    def __init__(self, backlog: Backlog, git: Git, workspace: Workspace) -> None:
        self._backlog, self._git, self._workspace = backlog, git, workspace
        self._written: Files = {}
        self._outcomes: dict[tuple[str, str], Outcome] = {}
        self._longest_pass = 0.0

    def read_files(self, features: Collection[str], edits: Mapping[str, Edits] | None = None) -> Files:
        return {path: weave.read(features, (edits or {}).get(path)) for path, weave in self._backlog.weaves.items()}

    def check(self, files: Files) -> Outcome:
        """Run the policy's checks on a tree."""
        return self.run(files, None)

    def check_damaged(self, files: Files) -> Outcome:
        """Run them on a tree that may loop for ever, for a few times as long as any that has passed."""
        return self.run(files, None, 3 * self._longest_pass + 2)

    def run(self, files: Files, command: Command | None, timeout: float = math.inf) -> Outcome:
        """Run one command on a tree, or with None, the policy's checks."""
        assert self._git.work_tree
        changed = (path for path in files if path not in self._written or files[path] != self._written[path])
        for path in sorted(changed, key=lambda path: files[path] is not None):  # A file may give way to a folder.
            write_version(self._git.work_tree / path, files[path])
        self._written = files
        self._git.run("add", "--all", "--force")
        if (key := (self._git.text("write-tree"), repr(command))) not in self._outcomes:
            try:
                self._workspace.prepare(self._git.sha("commit-tree", "-m", "Features", key[0]))
                self._outcomes[key] = self._run_checks(timeout) if command is None else self._run_command(command)
            except SetupFailed as failed:
                self._outcomes[key] = Outcome(False, Cases([]), str(failed))
        return self._outcomes[key]

    def _run_command(self, command: Command) -> Outcome:
        ran = self._workspace.run(command, 600)
        return Outcome(ran.exit.is_clean, Cases([]), tail(decode_output(ran.stdout), 500))

    def _run_checks(self, timeout: float) -> Outcome:
        policy, cases, failure = self._workspace.context.policy, [], None
        for check in policy.check:
            workspace = replace(self._workspace, containment=choose_for_check(policy, check))
            if check.report:
                remove_reports(workspace, check.report)
            ran = workspace.run(check.command, min(check.timeout, timeout))
            if ran.exit.is_clean:
                self._longest_pass = max(self._longest_pass, ran.exit.seconds)
            else:
                failure = failure or f"{check.name} {ran.exit}: {tail(decode_output(ran.stdout), 500)}"
            try:
                cases += collect_reports(workspace, check.report).cases.all if check.report else []
            except Unreadable as error:
                failure = failure or f"{check.name}: {error}"
        return Outcome(not failure, Cases(cases), failure or "")


@contextmanager
def open_tester(backlog: Backlog, folder: Path, policy: Policy, hidden: Sequence[Path]) -> Iterator[Tester]:
    """Yield a tester for the starting files in `folder`, which it turns into a repository and changes."""
    start, project = make_repository(folder), Project.standalone(folder, Home(folder.with_name("home")))
    sandbox = policy.sandbox.but(hidden=(*policy.sandbox.hidden, *map(os.fspath, hidden)))
    policy = policy.but(sandbox=sandbox, workspace=policy.workspace.but(provide=()))
    base = Base(target="main", commit=start, policy=policy, policy_digest=policy.digest_without())
    worktree = Worktree(project.repository, folder.with_name("tree"))
    with (
        Context.temporary(project, base, "history") as context,
        open_workspace(context, worktree, choose_sandbox(policy, network=False)) as workspace,
    ):
        yield Tester(backlog, Git(folder / ".git", folder), workspace)
