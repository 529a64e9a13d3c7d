"""Lists the target's failing, flaky and slowest tests, and files the task that mends the failing ones."""

from dataclasses import dataclass

from harness.gate import runs
from harness.gate.reports.storing import load_details
from harness.gate.results.judging import describe_failures
from harness.gate.results.sampling import list_flaky
from harness.model.base.errors import Refused
from harness.model.base.ids import POLICY_FILE, Sha
from harness.model.base.text import count, fenced, sanitize
from harness.model.config.policy import Check
from harness.model.records.results import Problem
from harness.model.records.work import CheckRun
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.git import history
from harness.tasks.plans.loading import Loaded, add_task
from harness.tasks.plans.titles import find_free_id

_MOST_COMMITS = 100


@dataclass(frozen=True)
class FlakyTest:
    test: str
    runs: int
    failures: int


@dataclass(frozen=True)
class CheckTests:
    check: str
    commit: Sha | None
    """The newest of the target's commits that it has been run on."""
    passed: int
    failed: int
    skipped: int
    failing: list[Problem]
    """The first 20."""
    flaky: list[FlakyTest]
    slowest: dict[str, float]


@dataclass(frozen=True)
class TargetTests:
    target: str
    tip: Sha
    checks: list[CheckTests]


def read_target_tests(project: Project) -> TargetTests:
    """Return what the ledger knows of the target's tests. Nothing is run."""
    context = Context(project, base := project.base(), "tests")
    if not (checks := [check for check in base.policy.check if check.report]):
        hint = f"give one a `report` in {POLICY_FILE}"
        raise Refused("tests.no-report", "no check has a `report`, so harness knows no test by name.", hint)
    return TargetTests(base.target, base.commit, [_describe_check(context, check) for check in checks])


def _describe_check(context: Context, check: Check) -> CheckTests:
    marks = list_flaky(context, context.base.commit, check).values()
    flaky = sorted((FlakyTest(m.test, m.sample.runs, m.sample.failures) for m in marks), key=lambda each: each.test)
    commit, run = _find_latest_run(context, check)
    if not (run and run.tests and (cases := runs.read_cases(context, run))):
        return CheckTests(check.name, None, 0, 0, 0, [], flaky, {})
    failing, tests = describe_failures(context, run, list(cases.failing.values())), run.tests
    slowest = dict(list(load_details(context.project.ledger.artifacts, run).slowest.items())[:10])
    return CheckTests(check.name, commit, tests.passed, tests.failed, tests.skipped, failing, flaky, slowest)


def _find_latest_run(context: Context, check: Check) -> tuple[Sha | None, CheckRun | None]:
    for commit in history.list_latest(context.repository, _MOST_COMMITS, "--first-parent", context.base.commit):
        if run := runs.find_run(context, commit.sha, check):
            return commit.sha, run
    return None, None


def add_mending_task(project: Project) -> Loaded:
    """Add the task that mends the tests which fail on the target, in the first check that has any."""
    found = read_target_tests(project)
    if not (red := next((each for each in found.checks if each.failing), None)):
        raise Refused("tests.none-failing", f"no test is known to fail on {found.target}.", "harness run")
    with project.ledger.read() as reader:
        taken, under_way = set(reader.task_ids()), [t for t in reader.open_tasks() if t.spec.mends == red.check]
    if under_way:
        message = f"{under_way[0].id} is to mend those already: it is {under_way[0].state}."
        raise Refused("task.exists", message, under_way[0].status.next)
    said = "\n".join(f"{each.text}{f' (at {each.path}:{each.line})' if each.line else ''}" for each in red.failing)
    brief = [
        f"The check {red.check} has {count(red.failed, 'failing test')} on {found.target}. Its runner reports:",
        fenced(sanitize(said)),
        "Find the cause of each, and fix the code. Change a test only if the test is what is wrong.",
    ]
    fields: dict[str, object] = {
        "id": find_free_id("mend-tests", taken),
        "brief": "\n\n".join(brief),
        "criteria": ["The tests that it mends pass because their cause is fixed, and none is weakened"],
        "mends": red.check,
        "priority": 1000,
    }
    return add_task(project, f"Fix the failing {'test' if red.failed == 1 else 'tests'}", fields)
