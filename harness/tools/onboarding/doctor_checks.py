"""Tries the checks on the target in each way that a run will need: alone, two at once, and as a builder would."""

import json
import os
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from harness.agents.adapters.protocol import Call
from harness.agents.adapters.registry import ADAPTERS, find_program
from harness.agents.logins import find_login
from harness.gate.checks import with_pin
from harness.gate.executors.local import run_check, run_once, run_required
from harness.gate.reports.storing import load_results
from harness.gate.results.sampling import narrow
from harness.model.base.text import count, listing, one_line, tail
from harness.model.config.policy import Check
from harness.model.gate import refusals
from harness.model.gate.leftovers import find_output
from harness.model.gate.runner_output import ran_no_test
from harness.model.records.check_requests import RequiredCheck
from harness.model.records.results import Results
from harness.model.records.spend import Caps, Grant
from harness.model.records.work import CheckResult
from harness.model.scheduling.grants import has_network
from harness.project.workspace import containment
from harness.project.workspace.access import find_own_program
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace, lease_workspace, make_environment
from harness.system.git.command import decode_output, split_names
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.files import write_atomically
from harness.system.process.job import Job
from harness.system.process.self_test import explain_unusable
from harness.tasks.contracts.files import read_contracts
from harness.tools.onboarding.doctor_sandbox import blame_sandbox, blame_sandbox_for_set_up

_CLEAN_WORKTREE_HINT = "it runs in a clean worktree with few variables; see setup, copy and pass_env under [workspace]"
_UNTRACK_HINT = "commit what it writes or, if that is a by-product, `git rm --cached` it and add it to .gitignore"


@dataclass(frozen=True)
class Diagnosis:
    name: str
    result: Literal["ok", "warning", "problem"]
    detail: str
    hint: str | None = None
    output: str | None = None


def try_checks(context: Context) -> Iterator[Diagnosis]:
    required: list[RequiredCheck] = [
        *context.policy.check,
        *read_contracts(context.repository, context.base.commit).values(),
    ]
    passing: list[Check] = []
    reported: set[Diagnosis] = set()
    for check in required:
        try:
            yield from _try_set_up(context, check) if check is required[0] and context.policy.workspace.setup else ()
            found = _try_alone(context, check)
        except SetupFailed as failed:  # It would fail as slowly for every other check.
            log = failed.ran.stdout
            hint = blame_sandbox_for_set_up(context, check, failed) or _choose_hint(log)
            yield Diagnosis("set-up", "problem", f"on {context.base.target}, {failed}", hint, _log_tail(log))
            return
        yield from (each for each in found if each not in reported)
        reported.update(found)
        passing += [check] if isinstance(check, Check) and found[0].result != "problem" else []
    yield from (each for check in passing if (each := _try_against_pin(context, check)))
    yield from (_try_two_at_once(context, check) for check in passing if not check.exclusive)
    for check in (check for check in passing if check.run):
        yield from _try_as_builder(context, check)


def _try_set_up(context: Context, check: RequiredCheck) -> list[Diagnosis]:
    """Time the set-up, and find what it makes that is not kept, for which it would run again every time."""
    rules, commit = context.policy.workspace, context.base.commit
    with lease_workspace(context, "check", containment.choose_for_check(context.policy, check)) as workspace:
        context.control.say("preparing a worktree")
        is_new, seconds = not workspace.worktree.exists, workspace.time_set_up(commit)
        made, changes_files = workspace.worktree.untracked(), workspace.worktree.modified()
        workspace.check_out(commit)
        lost = [name for name in made if not os.path.lexists(workspace.worktree.path / name)]
    took = f"takes {seconds:.1f}s in a {'new' if is_new else 'used'} worktree"
    if not rules.inputs:
        hint = "to skip it while they are unchanged, list the files that it reads as `inputs` under [workspace]"
        return [Diagnosis("set-up", "ok", f"{took}, before every attempt and check", hint)]
    if lost:
        detail = f"{took}, and runs before every attempt and check, because `keep` leaves out {listing(lost, 4)}"
        patterns = dict.fromkeys("__pycache__" if "__pycache__" in each else f"/{each.rstrip('/')}" for each in lost)
        hint = f"add to `keep` under [workspace]: {listing((json.dumps(each) for each in patterns), 20)}"
        return [Diagnosis("set-up", "warning", detail, hint)]
    return [Diagnosis("set-up", "ok", took if changes_files else f"{took}, and is skipped until its inputs change")]


def _try_alone(context: Context, check: RequiredCheck) -> list[Diagnosis]:
    """Run one check by itself. Return its outcome, then what it and its set-up do to the worktree."""
    name = f"check {check.name}" if isinstance(check, Check) else f"contract {check.id}"
    with lease_workspace(context, "check", containment.choose_for_check(context.policy, check)) as workspace:
        worktree = workspace.worktree
        workspace.prepare(context.base.commit)
        by_set_up, before, began = worktree.modified(), _list_unignored(worktree), time.monotonic()
        context.control.say(f"running {name}")
        result = run_required(workspace, check)
        seconds = time.monotonic() - began
        if result.outcome != "pass":
            detail = f"on {context.base.target}, {one_line(result.detail, 1000)}"
            hint = "raise memory under [sandbox]" if result.is_over_memory else _choose_hint(result.log)
            if isinstance(check, Check) and check.browser:
                hint = "correct its servers or flows, or what it names"
            if isinstance(check, Check) and check.report and result.exit_code == 0 and not result.tests:
                hint = "have `run` write JUnit XML where `report` says, or remove `report`"
            hint = blame_sandbox(context, check, result) or hint
            return [Diagnosis(name, "problem", detail, hint, _log_tail(result.log))]
        modified = [path for path in worktree.modified() if path not in by_set_up] if worktree.exists else []
        left = sorted(_list_unignored(worktree) - before) if worktree.exists else []
        left = [path for path in left if not find_output(path, lambda name: (worktree.path / name).exists())]
        selected = _try_select(workspace, check, result) if isinstance(check, Check) else []
    named = f", and its report names {_count_tests(result.tests)}" if result.tests else ""
    found = [Diagnosis(name, "ok", f"passes on {context.base.target} in {seconds:.1f}s{named}")]
    if not (result.tests and result.tests.passed) and ran_no_test(result.log):
        detail = "passes, but seems to run no test, so it would let anything land"
        found = [
            Diagnosis(name, "problem", detail, "add a test, or correct `run` under [[check]]", _log_tail(result.log))
        ]
    elif result.tests and not result.tests.passed:
        detail = "passes, but its report names no test that ran, so no test can be missed or shown to be new"
        found.append(Diagnosis(name, "warning", detail, "correct `report` under [[check]]", _log_tail(result.log)))
    found += selected
    if modified:
        detail = f"passes, but changes {listing(modified)}, and so will the work of a builder that runs it"
        found.append(Diagnosis(name, "warning", detail, _UNTRACK_HINT))
    if left:
        detail = (
            f"leaves {listing(left, 4)}, which git does not ignore: a builder that runs it would submit that as work"
        )
        hint = f"add to .gitignore, and commit: {listing(dict.fromkeys(map(_pattern_for, left)), 20)}"
        found.append(Diagnosis(name, "warning", detail, hint))
    if by_set_up:
        detail = f"changes {listing(by_set_up)}. That never lands, but set-up must run again every time"
        found.append(Diagnosis("set-up", "warning", detail, _UNTRACK_HINT))
    return found


def _count_tests(tests: Results) -> str:
    return count(tests.passed + tests.skipped, "test") + (f", {tests.skipped:,} skipped" if tests.skipped else "")


def _try_select(workspace: Workspace, check: Check, whole: CheckResult) -> list[Diagnosis]:
    """Give `select` one test that has just passed, and see whether its report has that test."""
    context, name = workspace.context, f"check {check.name}"
    artifacts = context.project.ledger.artifacts
    cases = load_results(artifacts, whole.tests)
    if not (check.select and cases and (case := next(iter(cases.ran.values()), None))):
        return []
    context.control.say(f"running one test of {name}")
    result = run_check(workspace, narrow(check, [case]))
    seen, test = load_results(artifacts, result.tests), one_line(case.test, 200)
    if not (seen and case.test in seen.ran):
        detail = f"its `select` does not run {test}: {one_line(result.detail, 1000)}"
        hint = 'it is given ids as "$@" and names as $HARNESS_TEST_PATTERN, and must write the same report as `run`'
        return [Diagnosis(name, "problem", detail, hint, _log_tail(result.log))]
    if seen.has_failed(case.test):
        hint = "if it needs another test to run first, or is flaky, a builder may be blamed for tests like it"
        return [Diagnosis(name, "warning", f"{test} fails when it is selected", hint, _log_tail(result.log))]
    others = f", with {count(len(seen.ran) - 1, 'other test')}" if len(seen.ran) > 1 else " alone"
    return [Diagnosis(name, "ok", f"its `select` runs {test}{others}")]


def _choose_hint(log: bytes) -> str:
    output = _log_tail(log) or ""
    if program := refusals.find_missing_program(output):
        return f"install {program}, or have setup under [workspace] do so: nothing untracked in your checkout is used"
    if package := refusals.find_missing_package(output):
        return f"have setup under [workspace] install {package}: nothing untracked in your checkout is used"
    return _CLEAN_WORKTREE_HINT


def _list_unignored(worktree: Worktree) -> set[str]:
    """Return the untracked files that git does not ignore, with each wholly untracked folder as one name."""
    listed = ("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
    return set(split_names(worktree.git.run(*listed)))


def _pattern_for(path: str) -> str:
    return f"*{suffix}" if (suffix := PurePosixPath(path).suffix) in (".o", ".class", ".pyc") else f"/{path}"


def _try_against_pin(context: Context, check: Check) -> Diagnosis | None:
    """Run a browser check against its pinned design, or return None if it has none.

    A failure is only a warning: a pin binds changes, and the target may be older than it.
    """
    with context.project.ledger.read() as reader:
        pinned = with_pin(check, reader.pins(), None)
    if pinned is check:
        return None
    run, name = run_once(context, context.base.commit, pinned), f"check {check.name}"
    if run.outcome == "pass":
        return Diagnosis(name, "ok", f"{context.base.target} follows the design {run.pin}")
    hint = "the first task that the pin covers must fix all of this"
    log = context.project.ledger.artifacts.get(run.log)
    return Diagnosis(
        name, "warning", f"{context.base.target} does not follow the design {run.pin}", hint, _log_tail(log)
    )


def _try_two_at_once(context: Context, check: Check) -> Diagnosis:
    """Run two copies of a check at once, to find a port or a file that they share."""
    barrier = threading.Barrier(2)

    def run_copy() -> CheckResult:
        try:
            with lease_workspace(context, "check", containment.choose_for_check(context.policy, check)) as workspace:
                workspace.prepare(context.base.commit)
                with suppress(threading.BrokenBarrierError):
                    barrier.wait()
                context.control.say(f"running check {check.name} twice at once")
                return run_check(workspace, check)
        except SetupFailed as failed:
            return CheckResult("error", str(failed), failed.ran.stdout)
        finally:
            barrier.abort()

    with ThreadPoolExecutor(2) as threads:
        try:
            results = [future.result() for future in [threads.submit(run_copy), threads.submit(run_copy)]]
        except KeyboardInterrupt:
            context.control.stop.set()
            raise
    if not (failed := next((result for result in results if result.outcome != "pass"), None)):
        return Diagnosis(f"check {check.name}", "ok", "two pass at once")
    is_port = re.search(r"already in use|EADDRINUSE", decode_output(failed.log), re.IGNORECASE)
    shared = (
        "a fixed port: use $HARNESS_PORT"
        if is_port
        else "a port, file or database: use $HARNESS_PORT, $TMPDIR or a [[service]]"
    )
    hint = f'they seem to share {shared}, or give the check exclusive = ["{check.name}"]'
    hint += "" if is_port else ". Or a test is flaky under load"
    return Diagnosis(
        f"check {check.name}", "problem", f"with two at once, {failed.detail}", hint, _log_tail(failed.log)
    )


def _try_as_builder(context: Context, check: Check) -> Iterator[Diagnosis]:
    """Run a check in the first builder's sandbox.

    A builder that cannot run the checks learns of each failure only at the cost of a repair.
    """
    policy = context.policy
    name = next((name for name in policy.roles.build if find_program(policy.agents[name])), None)
    if not name or not (agent := policy.agents[name]).sandbox:
        return
    if agent.capabilities.needs_sandbox and check.sandbox and (has_network(policy, name) or not check.network):
        return  # It has all that the check has.
    if agent.capabilities.needs_sandbox and not containment.choose_for_set_up(policy).sandbox:
        return
    if agent.capabilities.shell_has_own_loopback and explain_unusable():
        yield Diagnosis(f"check {check.name}", "warning", f"not tried as {name} would run it: {explain_unusable()}")
        return
    with lease_workspace(
        context, "check", containment.choose_sandbox(policy, network=has_network(policy, name))
    ) as workspace:
        workspace.prepare(context.base.commit)
        context.control.say(f"running check {check.name} as {name} would")
        job = _in_builder_sandbox(workspace, name, workspace.job(check.command, check.timeout))
        ran = workspace.run_job(f"check {check.name}", job)
    where = f"a sandbox like {name}'s" if agent.capabilities.shell_has_own_loopback else f"{name}'s sandbox"
    if ran.exit.is_clean:
        yield Diagnosis(f"check {check.name}", "ok", f"passes in {where}")
        return
    output = decode_output(ran.stdout)
    if refusals.may_need_write(output):
        hint = "a builder may write only its worktree and $TMPDIR: point caches there with env under [workspace]"
    elif refusals.needs_more_rights(output):
        hint = f"it needs more rights than a sandbox gives, as Docker does: set sandbox = false under [agents.{name}]"
    elif program := refusals.find_missing_program(output):
        hint = f"that sandbox hides {program}: move it out of /tmp and of hidden folders"
    elif not agent.capabilities.shell_has_own_loopback and not has_network(policy, name):
        hint = "a builder has no network, and cannot reach a service, without network = true under [workspace]"
    else:
        hint = f"if it needs a service or a port outside the sandbox, set sandbox = false under [agents.{name}]"
    detail = f"in {where} it {ran.exit}, so {name} cannot try its work before it submits"
    yield Diagnosis(f"check {check.name}", "warning", detail, hint, _log_tail(ran.stdout))


def _in_builder_sandbox(workspace: Workspace, name: str, job: Job) -> Job:
    """Return the job wrapped in a builder's sandbox, or in ours if the vendor's cannot be run alone.

    Claude Code's cannot. Like ours it is bubblewrap, with its own loopback.
    """
    policy = workspace.context.policy
    agent, network = policy.agents[name], has_network(policy, name)
    context, program = workspace.context, find_program(agent) or []
    access = workspace.sandbox.decide_access(readable=find_own_program(), opened=agent.writable)
    grant, materials = Grant(allowance=Caps(), network=network), context.materials
    inheritance = find_login(context.project, context.base, name).inheritance
    call = Call(agent, program, "build", "", workspace.worktree.path, materials, grant, None, access, None, inheritance)
    if sandbox := ADAPTERS[agent.kind].make_sandbox_prefix(call):
        for path, content in sandbox.files.items():
            write_atomically(path, content.encode())
        env = workspace.sandbox.replace_git_config() | make_environment(context, agent.pass_env)
        env |= job.env | agent.env | sandbox.env
        return job._replace(argv=[*sandbox.argv, *job.argv], env=env)
    network = network and (agent.capabilities.needs_sandbox or not policy.service)
    limits = containment.choose_caps_only(policy).but(sandbox=containment.BUBBLEWRAP, network=network)
    return workspace.sandbox.contain(job, limits, access)


def _log_tail(log: bytes) -> str | None:
    return tail(decode_output(log), 1500) or None
