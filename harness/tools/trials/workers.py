"""Serves the commands of an arm that is not harness. They start the same workers and checks, with the same prompts."""

import itertools
import os
import queue
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.agents.adapters.account import extract_question
from harness.agents.adapters.login import Login
from harness.agents.adapters.protocol import AgentResult, Call, Failure, Transcript
from harness.agents.adapters.registry import ADAPTERS
from harness.agents.attempts.briefs import make_assignment
from harness.agents.attempts.results import parse_answer
from harness.agents.attempts.templates import render_prompt
from harness.model.base.errors import BadInput, HarnessError
from harness.model.base.fields import Command
from harness.model.base.ids import POLICY_FILE, digest
from harness.model.base.text import shell, tail
from harness.model.config.plan import TaskSpec
from harness.model.gate import verdicts
from harness.model.gate.scope import list_task_checks
from harness.model.memory.recalled import Memory
from harness.model.records.brief import Brief, Change, CheckSummary, Document
from harness.model.records.reports import ReviewReport
from harness.model.records.spend import Caps, Grant
from harness.model.records.work import Finding, Role
from harness.model.tasks.task import Task
from harness.system.git.command import decode_output
from harness.system.git.repository import Repository
from harness.system.process import ports, tree
from harness.system.process.access import Access
from harness.system.process.environment import select_inherited
from harness.system.process.files import write_atomically
from harness.system.process.job import Exit, make_argv
from harness.tools.trials.testbed import Testbed

QUESTION, NO_ANSWER, OUTAGE = 3, 2, os.EX_TEMPFAIL
IsGone = Callable[[], bool]
"""Returns whether the caller of a command has disconnected."""
Result = tuple[int, str]
_USAGE = """trial-build [--background] TASK FOLDER [WHAT TO FIX]
trial-review [--background] TASK FOLDER
trial-check [--background] FOLDER [TASK...]
trial-wait
trial-ask QUESTION"""


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    stdin: bytes
    report: Path


class Workers:
    def __init__(self, testbed: Testbed, ask: Callable[[str], str]) -> None:
        self._testbed, self._policy, self._ask = testbed, testbed.policy, ask
        self._slots, self._numbers = threading.Semaphore(testbed.policy.workers), itertools.count(1)
        self._finished: queue.Queue[str] = queue.Queue()
        self._pending: list[None] = []
        self.closed = threading.Event()

    def call(self, words: list[str], cwd: str, is_gone: IsGone) -> Result:
        """Run one of the `trial-*` commands, and return its exit code and output."""
        try:
            match words:
                case [tool, "--background", *rest] if tool != "wait":
                    self._pending.append(None)
                    threading.Thread(target=self._run_in_background, args=([tool, *rest], cwd), daemon=True).start()
                    return 0, "Started. `trial-wait` gives the result."
                case ["build", task, folder, *notes]:
                    return self.build(
                        self._find_spec(task), self._resolve_folder(cwd, folder), " ".join(notes), is_gone
                    )
                case ["review", task, folder]:
                    return self.review(self._find_spec(task), self._resolve_folder(cwd, folder), is_gone)
                case ["check", folder, *tasks]:
                    return self.check(self._resolve_folder(cwd, folder), list(map(self._find_spec, tasks)), is_gone)
                case ["wait"]:
                    return self._wait()
                case ["ask", first, *rest]:
                    return 0, self._ask(" ".join([first, *rest]))
        except HarnessError as error:
            return os.EX_USAGE, error.message
        except OSError as error:
            return os.EX_OSERR, f"The trial's own command failed: {error}"
        return os.EX_USAGE, _USAGE

    def build(self, spec: TaskSpec, folder: Path, to_fix: str, is_gone: IsGone, agent: str | None = None) -> Result:
        if failed := self._set_up(folder, is_gone):
            return failed
        findings = (Finding(source="check", text=to_fix),) if to_fix else ()
        brief = self._make_brief("build", spec).but(findings=findings, round=1 + bool(to_fix))
        result = self._run_agent(agent or spec.agent or self._policy.roles.build[0], brief, folder, is_gone)
        if failure := result.failure or extract_question(result.summary):
            return {"question": QUESTION, "outage": OUTAGE}.get(failure.kind, 1), failure.detail
        return 0, result.summary or "Built. Its changes are not committed."

    def review(self, spec: TaskSpec, folder: Path, is_gone: IsGone) -> Result:
        policy, builder = self._policy, verdicts.make_actor(spec.agent or self._policy.roles.build[0], self._policy)
        repository = Repository.at(folder)
        new = repository.resolve("HEAD")
        old = repository.merge_base(new, repository.resolve("main")) or new
        diff = decode_output(repository.diff(old, new, "--patch"))
        change = Change(paths=tuple(repository.changed(old, new)), diff=diff, left_out=(), full_diff=digest(diff))
        brief = self._make_brief("review", spec).but(change=change)
        eligible = verdicts.list_eligible_reviewers([builder], [], policy, policy.agents)
        for reviewer in eligible[: policy.review.approvals]:
            report = parse_answer(self._run_agent(reviewer.name, brief, folder, is_gone), ReviewReport)
            if isinstance(report, Failure):
                return OUTAGE if report.kind == "outage" else NO_ANSWER, report.detail
            if verdicts.derive_verdict(report) == "reject":
                found = (f"{each.severity}: {each.path or ''} {each.text}" for each in report.findings or ())
                return 1, "\n".join(found) or report.summary or "Rejected."
        return 0, "Approved."

    def check(self, folder: Path, specs: Sequence[TaskSpec], is_gone: IsGone) -> Result:
        """Run the policy's checks, these tasks' own, and those of each contract whose sides are all among them."""
        commands: list[tuple[Command, float]] = [
            (c.command, c.timeout) for c in (*self._policy.check, *list_task_checks(specs))
        ]
        for contract in (c for c in self._testbed.plan.contract if set(c.parties) <= {spec.id for spec in specs}):
            flow = " | ".join(shell(each) for each in (contract.produce, contract.consume) if each)
            commands += [(each, self._policy.limits.contract_time) for each in (flow, contract.check) if each]
        results = (self._run_command(command, seconds, folder, is_gone) for command, seconds in commands)
        return self._set_up(folder, is_gone) or next(filter(None, results), (0, "Passed."))

    def launch(self, name: str, role: str, prompt: str, folder: Path, variables: dict[str, str]) -> Launch:
        """Return the command that starts an agent.

        A lead must commit and start commands, so it has no sandbox but the trial's.
        """
        policy, materials = self._policy, self._testbed.root / "calls" / str(next(self._numbers))
        agent = policy.agents[name].but(sandbox=False) if role == "lead" else policy.agents[name]
        (materials / "tmp").mkdir(parents=True)
        (materials / "prompt.md").write_text(prompt, encoding="utf-8")
        grant = Grant(allowance=Caps(), network=policy.workspace.network)
        acts_as = "review" if role == "review" else "build"
        inheritance = Login.find(name, policy).inheritance
        call = Call(
            agent, list(agent.command), acts_as, prompt, folder, materials, grant, None, inheritance=inheritance
        )
        invocation = ADAPTERS[agent.kind].invoke(replace(call, access=Access(writable=(folder, materials / "tmp"))))
        for path, content in invocation.files.items():
            write_atomically(path, content.encode())
        own = {"HARNESS_ROLE": role, "HARNESS_REPORT": str(materials / "report.json"), "TMPDIR": str(materials / "tmp")}
        env = self._make_environment(agent.pass_env) | agent.env | inheritance.env | invocation.env | variables | own
        return Launch(invocation.argv, env, invocation.stdin.encode(), materials / "report.json")

    def _run_agent(self, name: str, brief: Brief, folder: Path, is_gone: IsGone) -> AgentResult:
        file, task = self._testbed.root / f"brief-{next(self._numbers)}.json", brief.tasks[0].id
        file.write_text(brief.model_dump_json(), encoding="utf-8")
        variables = {
            "HARNESS_TASK": task,
            "HARNESS_TASKS": task,
            "HARNESS_BRIEF": str(file),
            "HARNESS_ATTEMPT": file.stem,
            "HARNESS_ROUND": str(brief.round),
        }
        launch = self.launch(name, brief.role, render_prompt(brief, "", has_tools=True), folder, variables)
        with self._slots:
            exit, stdout, stderr = self._run(
                launch.argv, launch.env, launch.stdin, folder, self._policy.limits.attempt_time, is_gone
            )
        report = launch.report.read_bytes() if launch.report.is_file() else None
        return ADAPTERS[self._policy.agents[name].kind].read(Transcript(exit, stdout, stderr, report), None)

    def _make_brief(self, role: Role, spec: TaskSpec) -> Brief:
        policy, repository = self._policy, self._testbed.repository
        documents = (
            Document(path=path, text=(repository / path).read_text(encoding="utf-8")) for path in policy.context
        )
        return Brief(
            role=role,
            round=1,
            base=self._testbed.start,
            tasks=(make_assignment(Task(spec=spec, position=0)),),
            contracts=tuple(each for each in self._testbed.plan.contract if spec.id in each.parties),
            context=tuple(documents),
            checks=tuple(
                CheckSummary(name=each.name, command=each.command)
                for each in (*policy.check, *list_task_checks([spec]))
            ),
            protected=policy.protected or (POLICY_FILE,),
            memory=Memory(
                standing_brief=self._testbed.notes.read_text(encoding="utf-8", errors="replace").strip() or None
            ),
        )

    def _set_up(self, folder: Path, is_gone: IsGone) -> Result | None:
        setup = self._policy.workspace.setup
        return self._run_command(setup, self._policy.limits.setup_time, folder, is_gone) if setup else None

    def _run_command(self, command: Command, seconds: float, folder: Path, is_gone: IsGone) -> Result | None:
        """Run a command, and return its failure, or None if it passes."""
        env = self._make_environment(()) | {
            "HARNESS_JUNIT": str(self._testbed.root / f"junit-{next(self._numbers)}.xml")
        }
        exit, stdout, stderr = self._run(make_argv(command), env, b"", folder, seconds, is_gone)
        return None if exit.is_clean else (1, f"`{shell(command)}` {exit}\n{tail(decode_output(stdout + stderr))}")

    def _run(
        self, argv: list[str], env: dict[str, str], stdin: bytes, folder: Path, seconds: float, is_gone: IsGone
    ) -> tuple[Exit, bytes, bytes]:
        """Run a process in the trial's sandbox. It ends with its caller, as a child of that caller would.

        It has a session of its own, as each of harness's jobs has. Linux shares the processors among sessions, so a
        busy machine would otherwise slow this arm more than harness.
        """
        port, reserved = ports.reserve(self._testbed.home.locks / "ports")
        pipe, given = subprocess.PIPE, iter([stdin])
        argv, env = self._testbed.wrap_in_sandbox(argv), env | {"HARNESS_PORT": str(port)}
        with (
            reserved,
            subprocess.Popen(
                argv, cwd=folder, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            ) as child,
        ):
            try:
                for tenth in itertools.count():
                    with suppress(subprocess.TimeoutExpired):
                        stdout, stderr = child.communicate(next(given, None), timeout=0.1)
                        return Exit("exit", child.returncode), stdout, stderr
                    if is_gone() or self.closed.is_set() or tenth > 10 * seconds:
                        break
                tree.end(tree.identify(child.pid), grace=2)
            finally:  # A child whose parent has ended is no longer in the tree.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
        return Exit("total", seconds=seconds), b"", b""

    def _make_environment(self, pass_env: Sequence[str]) -> dict[str, str]:
        env = select_inherited((*self._policy.workspace.pass_env, *pass_env), ()) | self._policy.workspace.env
        return env | {"PATH": f"{self._testbed.root / 'bin'}{os.pathsep}{env['PATH']}"}

    def _run_in_background(self, words: list[str], cwd: str) -> None:
        code, text = self.call(words, cwd, self.closed.is_set)
        self._finished.put(f"trial-{shlex.join(words[:3])} exited {code}:\n{text}")

    def _wait(self) -> Result:
        if not self._pending:
            return 1, "Nothing is running."
        try:
            text = self._finished.get(timeout=100)  # Within what a vendor's shell tool will wait.
        except queue.Empty:
            return 0, "Nothing has finished yet."
        self._pending.pop()
        return 0, text

    def _find_spec(self, task: str) -> TaskSpec:
        if spec := next((each for each in self._testbed.plan.task if each.id == task), None):
            return spec
        raise BadInput("task.unknown", f'The plan has no task "{task}".')

    def _resolve_folder(self, cwd: str, name: str) -> Path:
        if not (folder := Path(cwd, name).resolve()).is_dir() or not folder.is_relative_to(self._testbed.root):
            raise BadInput("usage", f"{folder} is not a folder under {self._testbed.root}.")
        return folder
