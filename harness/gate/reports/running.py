"""Runs a check that leaves a report, and lets the report overrule a clean exit."""

from collections.abc import Callable
from dataclasses import replace

from harness.gate.reports.collecting import collect_reports, remove_reports
from harness.gate.reports.entries import Unreadable
from harness.gate.reports.storing import store_report
from harness.model.base.text import count
from harness.model.config.policy import Check
from harness.model.records.check_requests import SelectedCheck
from harness.model.records.work import CheckResult
from harness.project.workspace.workspace import Workspace


def run_with_report(workspace: Workspace, check: Check, run: Callable[[], CheckResult]) -> CheckResult:
    """Run a check, and return its result with that of its tests. Without a sound, fresh report it does not pass.

    Selected tests are run as often as was asked, or until one of them fails.
    """
    assert check.report
    times, selected = (check.times, check.tests) if isinstance(check, SelectedCheck) else (1, ())
    for _ in range(times):
        remove_reports(workspace, check.report)
        if (result := run()).exit_code is None:
            return result
        try:
            report = collect_reports(workspace, check.report)
        except Unreadable as error:
            return replace(result, outcome="fail", detail=f"{result.detail}, and {error}")
        if not report.cases.ran or any(map(report.cases.has_failed, selected)):
            break
    assert result.exit_code is not None
    tests = store_report(workspace.context.project.ledger.artifacts, report, result.exit_code)
    result = replace(result, tests=tests, log=result.log + report.printed.encode(errors="replace"))
    if not tests.failed:
        return result
    return replace(result, outcome="fail", detail=f"{result.detail}, with {count(tests.failed, 'failing test')}")
