"""Conducts one run of one arm, from an empty stage to its hidden tests."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from harness.agents.attempts.package import render_template
from harness.memory.callers import OWNER
from harness.memory.facts import remember
from harness.model.config.policy import Policy
from harness.project.project import Project
from harness.system.process import launch
from harness.system.process.detach import make_module_argv
from harness.system.process.environment import strip_forge_tokens
from harness.system.process.job import JobFolder, make_argv
from harness.tools.trials import acceptance
from harness.tools.trials.arms import Arm, choose_lead, digest_terms
from harness.tools.trials.budget import TrialBudget
from harness.tools.trials.observer import Observer
from harness.tools.trials.owner import ScriptedOwner
from harness.tools.trials.records import Ending, Run, Struck
from harness.tools.trials.stage import Stage, open_stage
from harness.tools.trials.suite import LoadedSuite
from harness.tools.trials.workers import Workers


@dataclass(frozen=True)
class Entry:
    """An arm, ready to run."""

    arm: Arm
    policy: Policy


def conduct_run(
    suite: LoadedSuite, entry: Entry, judge: Policy, pair: int, seed: int, budget_pool: TrialBudget, log: Path
) -> Run:
    """Run an arm on a fresh stage, judge what it left under the policy `judge`, and return what was seen."""
    with open_stage(suite, entry.policy, seed, log.parents[1]) as stage, log.open("ab") as file:
        run = _Conductor(suite, entry.arm, stage, budget_pool, file)
        ending, seconds = run.go()
        git = acceptance.copy_main(stage)
        git.attempt("bundle", "create", str(log.with_suffix(".bundle").resolve()), "main")
        return Run(
            pair=pair,
            arm=entry.arm.name,
            seed=seed,
            ending=ending,
            seconds=seconds,
            active=tuple(run.active),
            spans=tuple(sorted(run.observer.spans, key=lambda span: span.start)),
            visits=tuple(run.owner.visits),
            faults=tuple(run.observer.faults),
            landings=acceptance.list_landings(git, stage.start, run.moves),
            tests=acceptance.run_hidden_tests(suite, judge, stage, git, suite.rules.test, file),
            terms=digest_terms(suite, entry.policy),
        )


class _Conductor:
    def __init__(self, suite: LoadedSuite, arm: Arm, stage: Stage, budget_pool: TrialBudget, log: IO[bytes]) -> None:
        self._suite, self._arm, self._stage, self._log = suite, arm, stage, log
        self._project = _open_with_facts(stage, suite) if arm.kind == "harness" else None
        self.observer = Observer(stage, suite.rules, budget_pool)
        self.owner = ScriptedOwner(suite.rules.owner, stage, self.observer.now, self._project)
        self._workers = Workers(stage, self.owner.answer)
        self.active: list[tuple[float, float]] = []
        self.moves: list[tuple[float, str]] = []

    def go(self) -> tuple[Ending, float]:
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
                how = self._watch(process)
            self.active.append((began, self.observer.now()))
            self._note_main()
            self.observer.stop_if_unpaid()
            if how == "timed-out":
                return how
            if how == "exited" and process.returncode == 0:
                return "done"
            if not self.owner.restart(was_killed=how == "killed", visits_before=visits):
                return "gave-up"

    def _watch(self, process: subprocess.Popen[bytes]) -> Literal["exited", "killed", "timed-out"]:
        """Wait for the arm's process to exit, be killed by a scheduled fault, or time out.

        A kill takes its process group, as a closed terminal does.
        """
        looked_in = 0.0
        while not _has_ended(process):
            now, kills = self.observer.now(), self.observer.kills
            self._note_main()
            self.observer.stop_if_unpaid()
            if now > self._suite.rules.time_limit:
                return "timed-out"
            if kills and now >= kills[0]:
                os.killpg(process.pid, signal.SIGKILL)
                self.observer.faults.append(Struck(kind="kill", start=now, end=now))
                del kills[0]
                return "killed"
            if now > looked_in + 0.2:
                looked_in = now
                self.owner.check_inbox()
        return "exited"

    @contextmanager
    def _start_arm(self) -> Iterator[subprocess.Popen[bytes]]:
        stage = self._stage
        told = {"TRIAL_PLAN": stage.plan_file, "TRIAL_NOTES": stage.notes, "TRIAL_WORK": stage.root / "work"}
        variables = {name: str(path) for name, path in told.items()} | {"TRIAL_WORKERS": str(stage.policy.workers)}
        variables |= {
            "TRIAL_RETRY_DELAY": str(stage.policy.limits.retry_delay),
            "TRIAL_REPAIRS": str(stage.policy.limits.repairs),
        }
        told["TRIAL_WORK"].mkdir(exist_ok=True)
        env = {k: v for k, v in strip_forge_tokens().items() if not k.startswith(("HARNESS_", "GIT_DIR", "OLDPWD"))}
        env, stdin = env | variables | {"PATH": stage.path, "HARNESS_HOME": str(stage.home.path)}, b""
        if self._arm.kind == "lead":
            prompt = render_template("lead", plan=stage.plan, workers=stage.policy.workers, again=bool(self.active))
            lead = self._workers.launch(
                choose_lead(self._arm, stage.policy), "lead", prompt, stage.repository, variables
            )
            argv, env, stdin = lead.argv, lead.env, lead.stdin
        elif self._arm.kind == "harness":
            argv = [*make_module_argv("harness.cli.main"), "run", str(stage.plan_file)]
        else:
            argv = make_argv(self._arm.command)
        (given := stage.root / "stdin").write_bytes(stdin)
        with given.open("rb") as file:
            argv, log = stage.wrap_in_sandbox(argv), self._log
            process = subprocess.Popen(
                argv, cwd=stage.repository, env=env, stdin=file, stdout=log, stderr=log, start_new_session=True
            )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _note_main(self) -> None:
        """Note any move of main, by its reflog, which costs no git command to read."""
        last = launch.read_end(self._stage.repository / ".git/logs/refs/heads/main", 2000).splitlines()[-1:]
        commit = next((line.split()[1].decode() for line in last if len(line.split()) > 1), self._stage.start)
        if commit != (self.moves[-1][1] if self.moves else self._stage.start):
            self.moves.append((self.observer.now(), commit))

    def _stop_runners(self) -> None:
        """Stop the runners of a harness arm, which outlive it by design, and close its ledger."""
        for lock in self._stage.home.path.glob("repositories/*/jobs/*/*/lock"):
            launch.stop(JobFolder(lock.parent))
        if self._project:
            self._project.ledger.database.close()


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    time.sleep(0.02)
    return process.poll() is not None


def _open_with_facts(stage: Stage, suite: LoadedSuite) -> Project:
    """Open the stage's project as `harness init` would leave it, with the facts that other arms get as notes."""
    project = Project.standalone(stage.repository, stage.home)
    project.base()
    for fact in suite.rules.fact:
        remember(project, OWNER, fact.model_dump(include={"text", "type", "files"}))
    return project
