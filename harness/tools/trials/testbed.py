"""Builds the testbed for one run: a new repository, a home, the arm's commands, and a sandbox that hides the suite."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import tomlkit

from harness.agents.adapters.registry import find_program
from harness.bundled import bundled
from harness.lane.receipts.keys import format_signer, load_key
from harness.model.base.errors import BadInput
from harness.model.base.fields import Command
from harness.model.base.ids import POLICY_FILE, Sha
from harness.model.config.plan import Contract, Plan, TaskSpec
from harness.model.config.policy import Check, Policy, Settings
from harness.model.records.check_requests import make_select_prefix
from harness.project.home import Home
from harness.project.workspace.access import find_own_program
from harness.system.git.command import Git, decode_output, execute, make_git_environment
from harness.system.git.repository import Repository
from harness.system.process.detach import make_stdlib_argv
from harness.system.process.files import remove, write_atomically
from harness.system.process.job import make_argv
from harness.tools.trials.arms import SCRIPTED
from harness.tools.trials.suite import IGNORED_NAMES, LoadedSuite, SuiteFact

TOOLS = ("build", "review", "check", "wait", "ask")
_GIT_CONFIG = """[user]
name = Trial
email = trial@example.com
[commit]
gpgSign = false
[core]
hooksPath = /dev/null
"""
_PYTHON = (sys.executable, "-I", "-S")
_BWRAP = ("bwrap", "--unshare-user", "--cap-drop", "ALL", *(("--cap-add", "CAP_SETFCAP") if os.geteuid() == 0 else ()))


@cache
def has_sandbox() -> bool:
    with suppress(OSError):
        return subprocess.run([*_BWRAP, "--dev-bind", "/", "/", "true"], capture_output=True).returncode == 0
    return False


@dataclass
class Testbed:
    """The temporary folder in which one run happens, with its policy and plan."""

    root: Path
    policy: Policy
    """With the probe in front of every agent and check, as the plan's commands have it."""
    plan: Plan
    hidden: Sequence[Path]
    start: Sha = field(init=False)

    @property
    def repository(self) -> Path:
        return self.root / "repository"

    @property
    def home(self) -> Home:
        return Home(self.root / "home")

    @property
    def socket(self) -> Path:
        return self.root / "socket"

    @property
    def plan_file(self) -> Path:
        return self.root / "plan.json"

    @property
    def notes(self) -> Path:
        return self.root / "notes.md"

    @property
    def search_path(self) -> str:
        return f"{self.root / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"

    def add_task(self, spec: TaskSpec) -> None:
        self.plan = self.plan.but(task=(*(each for each in self.plan.task if each.id != spec.id), _observed_task(spec)))
        self.write_plan()

    def write_plan(self) -> None:
        write_atomically(self.plan_file, self.plan.but(request=None).model_dump_json(indent=1).encode())

    def wrap_in_sandbox(self, argv: Sequence[str]) -> list[str]:
        """Return the command wrapped so that it cannot see the hidden folders, if there is a sandbox.

        All else is as it is outside, so the vendors' own logins and sandboxes work.
        """
        if not has_sandbox():
            return list(argv)
        ours = (*find_own_program(), bundled("agents"), bundled("trials/arms"))
        hidden = sorted(folder for folder in self.hidden if folder.is_dir())
        words = [word for folder in hidden for word in ("--tmpfs", str(folder))]
        for needed in (*ours, self.root):
            if any(needed.is_relative_to(folder) for folder in hidden):
                words += ["--bind" if needed == self.root else "--ro-bind", str(needed), str(needed)]
        # A folder of ours may in turn hold the suite.
        words += [word for f in hidden if any(f.is_relative_to(each) for each in ours) for word in ("--tmpfs", str(f))]
        return [*_BWRAP, "--dev-bind", "/", "/", *words, "--", *argv]


@contextmanager
def open_testbed(suite: LoadedSuite, policy: Policy, seed: int, results: Path) -> Iterator[Testbed]:
    """Yield a fresh testbed for one run, and remove it afterwards."""
    root = Path(tempfile.mkdtemp(prefix="harness-trial-")).resolve()
    try:
        plan = suite.plan.but(
            task=tuple(map(_observed_task, suite.plan.task)),
            contract=tuple(map(_observed_contract, suite.plan.contract)),
        )
        testbed = Testbed(root, _observed_policy(policy, root, seed), plan, _list_hidden_folders(suite, results))
        _write_commands(testbed)
        _write_script(testbed, suite)
        testbed.write_plan()
        testbed.notes.write_text("".join(map(_format_note, suite.rules.fact)), encoding="utf-8")
        testbed.start = _make_start(testbed, suite)
        yield testbed
    finally:
        remove(root)


def _format_note(fact: SuiteFact) -> str:
    return f"- {fact.text} ({', '.join([fact.type, *fact.files])})\n"


def trials_folder() -> Path:
    return Home.from_environment().path / "trials"


def _list_hidden_folders(suite: LoadedSuite, results: Path) -> list[Path]:
    """List the folders that no arm may read.

    The git folder that the suite is committed in holds it too, and earlier trials hold solutions.
    """
    folders = [
        suite.folder,
        results.resolve(),
        trials_folder().resolve(),
        *((suite.folder / Path(each).expanduser()).resolve() for each in suite.rules.hide),
    ]
    with suppress(BadInput):
        folders.append(Repository.at(suite.folder).common_dir)
    return folders


def _probe_command(root: Path) -> tuple[str, ...]:
    return (*_PYTHON, str(Path(__file__).with_name("probe.py")), str(root / "socket"))


def _write_commands(testbed: Testbed) -> None:
    (testbed.root / "bin").mkdir()
    for name, words in {"observed": ["check"], **{f"trial-{tool}": ["call", tool] for tool in TOOLS}}.items():
        (file := testbed.root / "bin" / name).write_text(
            f'#!/bin/sh\nexec {shlex.join([*_probe_command(testbed.root), *words])} "$@"\n'
        )
        file.chmod(0o755)


def _write_script(testbed: Testbed, suite: LoadedSuite) -> None:
    if suite.script and SCRIPTED[0] in testbed.policy.agents:
        write_atomically(testbed.root / "script" / "script.json", suite.script.model_dump_json().encode())
        if replay := suite.script.replay:
            write_atomically(testbed.root / "script" / replay, (suite.folder / replay).read_bytes())
        for folder in {step.folder for step in suite.script.step if step.folder}:
            shutil.copytree(suite.folder / folder, testbed.root / "script" / folder, dirs_exist_ok=True)


def _observed(command: Command) -> tuple[str, ...]:
    """Return the command with the probe in front of it."""
    return ("observed", *make_argv(command))


def _observed_checks(checks: Sequence[Check]) -> tuple[Check, ...]:
    return tuple(
        check.but(run=_observed(check.command), select=check.select and _observed(make_select_prefix(check.select)))
        for check in checks
    )


def _observed_task(spec: TaskSpec) -> TaskSpec:
    return spec.but(check=_observed_checks(spec.check))


def _observed_contract(contract: Contract) -> Contract:
    commands = {name: getattr(contract, name) for name in ("produce", "consume", "check")}
    return contract.but(**{name: _observed(command) for name, command in commands.items() if command})


def _observed_policy(policy: Policy, root: Path, seed: int) -> Policy:
    agents = {}
    for name, agent in policy.agents.items():
        scripted = (
            *make_stdlib_argv("harness.tools.trials.scripted"),
            str(root / "script/script.json"),
            str(seed),
            name,
        )
        program = scripted if name in SCRIPTED else find_program(agent) or ()
        agents[name] = agent.but(command=(*_probe_command(root), "agent", name, *program))
    workspace = policy.workspace.but(setup=policy.workspace.setup and _observed(policy.workspace.setup))
    for_probe = (*find_own_program(), root / "bin", root / "script", root / "socket")
    sandbox = policy.sandbox.but(readable=(*policy.sandbox.readable, *map(str, for_probe)))
    return policy.but(agents=agents, check=_observed_checks(policy.check), workspace=workspace, sandbox=sandbox)


def _make_start(testbed: Testbed, suite: LoadedSuite) -> Sha:
    """Create the starting repository and return its one commit. It is made from files, so it holds no later object."""
    shutil.copytree(suite.repository, testbed.repository, symlinks=True, ignore=shutil.ignore_patterns(*IGNORED_NAMES))
    policy = testbed.policy.but(signers=(format_signer(load_key(testbed.home)),))
    written = policy.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    # Whether it names a mode matters, even if that is the default.
    written["sandbox"] = policy.sandbox.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    own = {key: written.pop(key) for key in Settings.model_fields if key in written}
    (testbed.home.path / "settings.toml").write_text(tomlkit.dumps(own), encoding="utf-8")
    (testbed.repository / POLICY_FILE).write_text(tomlkit.dumps(written), encoding="utf-8")
    return make_repository(testbed.repository)


def make_repository(folder: Path) -> Sha:
    """Make a repository of the files in a folder, and return its one commit."""
    done = execute(["git", "init", "--quiet", "--initial-branch=main"], folder, make_git_environment())
    if done.returncode:
        raise BadInput("git.failed", f"git init failed: {decode_output(done.stderr)}", "harness doctor")
    with (folder / ".git/config").open("a") as config:
        config.write(_GIT_CONFIG)
    git = Git(folder / ".git", folder)
    git.run("add", "--all", "--force")
    git.run("commit", "--quiet", "--message=Start")
    return git.sha("rev-parse", "HEAD")
