"""Runs one arm once, from an empty testbed to its hidden tests."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Literal

from harness.agents.attempts.templates import render_template
from harness.memory.callers import OWNER
from harness.memory.facts import remember
from harness.model.config.policy import Policy
from harness.project.project import Project
from harness.system.process import launch
from harness.system.process.detach import make_module_argv
from harness.system.process.environment import strip_forge_tokens
from harness.system.process.job import JobFolder, make_argv
from harness.tools.trials import acceptance
from harness.tools.trials.arms import Arm, ArmSetup, choose_lead, digest_terms
from harness.tools.trials.measures import Ending, InjectedFault, Run
from harness.tools.trials.observer import Observer, TrialBudget
from harness.tools.trials.owner import ScriptedOwner
from harness.tools.trials.suite import LoadedSuite
from harness.tools.trials.testbed import Testbed, open_testbed
from harness.tools.trials.workers import Workers


def run_arm(
    suite: LoadedSuite, setup: ArmSetup, test_policy: Policy, pair: int, seed: int, budget: TrialBudget, log: Path
) -> Run:
    """Run an arm on a fresh testbed, run the hidden tests under `test_policy`, and return what was seen."""
    with open_testbed(suite, setup.policy, seed, log.parents[1]) as testbed, log.open("ab") as file:
        runner = _ArmRunner(suite, setup.arm, testbed, budget, file)
        ending, seconds = runner.run()
        git = acceptance.copy_main(testbed)
        git.attempt("bundle", "create", str(log.with_suffix(".bundle").resolve()), "main")
        return Run(
            pair=pair,
            arm=setup.arm.name,
            seed=seed,
            ending=ending,
            seconds=seconds,
            active=tuple(runner.active),
            spans=tuple(sorted(runner.observer.spans, key=lambda span: span.start)),
            visits=tuple(runner.owner.visits),
            faults=tuple(runner.observer.faults),
            landings=acceptance.list_landings(git, testbed.start, runner.moves),
            tests=acceptance.run_hidden_tests(suite, test_policy, testbed, git, suite.rules.test, file),
            terms=digest_terms(suite, setup.policy),
        )


class _ArmRunner:
    def __init__(self, suite: LoadedSuite, arm: Arm, testbed: Testbed, budget: TrialBudget, log: IO[bytes]) -> None:
        self._suite, self._arm, self._testbed, self._log = suite, arm, testbed, log
        self._project = _open_with_facts(testbed, suite) if arm.kind == "harness" else None
        self.observer = Observer(testbed, suite.rules, budget)
        self.owner = ScriptedOwner(suite.rules.owner, testbed, self.observer.now, self._project)
        self._workers = Workers(testbed, self.owner.answer)
        self.active: list[tuple[float, float]] = []
        self.moves: list[tuple[float, str]] = []

    def run(self) -> tuple[Ending, float]:
        """Run the arm to its end, and return how it ended and how many seconds it took."""
        with self.observer.listening(self._workers.call):
            try:
                return self._run_with_restarts(), self.observer.now()
            finally:
                self._workers.closed.set()
                self._stop_runners()

    def _run_with_restarts(self) -> Ending:
        while True:
            began, visits = self.observer.now(), len(self.owner.visits)
            with self._start_arm() as process:
                outcome = self._watch(process)
            self.active.append((began, self.observer.now()))
            self._note_main()
            self.observer.stop_if_over_budget()
            if outcome == "timed-out":
                return outcome
            if outcome == "exited" and process.returncode == 0:
                return "done"
            if not self.owner.restart(was_killed=outcome == "killed", visits_before=visits):
                return "gave-up"

    def _watch(self, process: subprocess.Popen[bytes]) -> Literal["exited", "killed", "timed-out"]:
        """Wait for the arm's process to exit, be killed by a scheduled fault, or time out.

        A kill takes its process group, as a closed terminal does.
        """
        inbox_checked_at = 0.0
        while not _has_ended(process, self.observer.now()):
            now, kills = self.observer.now(), self.observer.kills
            self._note_main()
            self.observer.stop_if_over_budget()
            if now > self._suite.rules.time_limit:
                return "timed-out"
            if kills and now >= kills[0]:
                os.killpg(process.pid, signal.SIGKILL)
                self.observer.faults.append(InjectedFault(kind="kill", start=now, end=now))
                del kills[0]
                return "killed"
            if now > inbox_checked_at + max(0.2, self._suite.rules.owner.delay / 30):
                inbox_checked_at = now
                self.owner.check_inbox()
        return "exited"

    @contextmanager
    def _start_arm(self) -> Iterator[subprocess.Popen[bytes]]:
        testbed = self._testbed
        paths = {"TRIAL_PLAN": testbed.plan_file, "TRIAL_NOTES": testbed.notes, "TRIAL_WORK": testbed.root / "work"}
        variables = {name: str(path) for name, path in paths.items()} | {"TRIAL_WORKERS": str(testbed.policy.workers)}
        variables |= {
            "TRIAL_RETRY_DELAY": str(testbed.policy.limits.retry_delay),
            "TRIAL_REPAIRS": str(testbed.policy.limits.repairs),
            "TRIAL_CONFLICT_REPAIRS": str(testbed.policy.limits.conflict_repairs),
        }
        paths["TRIAL_WORK"].mkdir(exist_ok=True)
        env = {k: v for k, v in strip_forge_tokens().items() if not k.startswith(("HARNESS_", "GIT_DIR", "OLDPWD"))}
        env, stdin = env | variables | {"PATH": testbed.search_path, "HARNESS_HOME": str(testbed.home.path)}, b""
        if self._arm.kind == "lead":
            prompt = render_template("lead", plan=testbed.plan, workers=testbed.policy.workers, again=bool(self.active))
            lead = self._workers.launch(
                choose_lead(self._arm, testbed.policy), "lead", prompt, testbed.repository, variables
            )
            argv, env, stdin = lead.argv, lead.env, lead.stdin
        elif self._arm.kind == "harness":
            argv = [*make_module_argv("harness.cli.main"), "run", str(testbed.plan_file)]
        else:
            argv = make_argv(self._arm.command)
        (given := testbed.root / "stdin").write_bytes(stdin)
        with given.open("rb") as file:
            argv, log = testbed.wrap_in_sandbox(argv), self._log
            process = subprocess.Popen(
                argv, cwd=testbed.repository, env=env, stdin=file, stdout=log, stderr=log, start_new_session=True
            )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _note_main(self) -> None:
        """Note any move of main, by its reflog, which costs no git command to read."""
        last = launch.read_end(self._testbed.repository / ".git/logs/refs/heads/main", 2000).splitlines()[-1:]
        commit = next((line.split()[1].decode() for line in last if len(line.split()) > 1), self._testbed.start)
        if commit != (self.moves[-1][1] if self.moves else self._testbed.start):
            self.moves.append((self.observer.now(), commit))

    def _stop_runners(self) -> None:
        """Stop the runners of a harness arm, which outlive it by design, and close its ledger."""
        for lock in self._testbed.home.path.glob("repositories/*/jobs/*/*/lock"):
            launch.stop(JobFolder(lock.parent))
        if self._project:
            self._project.ledger.database.close()


def _has_ended(process: subprocess.Popen[bytes], elapsed: float) -> bool:
    """Wait a moment, and return whether the process has ended. A long run is looked at less often."""
    time.sleep(min(max(0.02, elapsed / 1000), 0.25))
    return process.poll() is not None


def _open_with_facts(testbed: Testbed, suite: LoadedSuite) -> Project:
    """Open the testbed's project as `harness init` would leave it, with the facts that other arms get as notes."""
    project = Project.standalone(testbed.repository, testbed.home)
    project.base()
    for fact in suite.rules.fact:
        remember(project, OWNER, fact.model_dump(include={"text", "type", "files"}))
    return project
