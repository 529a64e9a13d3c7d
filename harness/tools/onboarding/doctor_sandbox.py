"""Finds out whether the sandbox is why a check or its set-up fails, by running it again with fewer limits.

Only `doctor` does that, and only with the target, whose code the owner has already accepted.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.gate.executors.local import run_required
from harness.model.config.policy import Check, Policy
from harness.model.records.check_requests import RequiredCheck
from harness.model.records.work import CheckResult
from harness.project.workspace import containment, remedies
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace, open_fresh_workspace


def blame_sandbox(context: Context, check: RequiredCheck, result: CheckResult) -> str | None:
    """Name the line to add, if a check that failed in the sandbox passes with the network or outside."""
    limits = containment.choose_for_check(context.policy, check)
    if not limits.sandbox or result.is_over_memory or not _passes(context, _without_sandbox(context.policy), check):
        return None
    if isinstance(check, Check) and not limits.network:
        online = check.but(network=True)
        if _passes(context, context.policy.but(check=(online,)), online):
            return f'it passes with the network: add `network = true` to the check "{check.name}"'
        limits = limits.but(network=True)
    line = remedies.suggest_for_check(context, check, limits, result.log) or remedies.list_all(check, limits)
    return f"it passes outside the sandbox: {line}"


def blame_sandbox_for_set_up(context: Context, check: RequiredCheck, failed: SetupFailed) -> str | None:
    """Name the line to add, if the set-up or service that failed in the sandbox works outside."""
    if not containment.choose_for_set_up(context.policy).sandbox:
        return None
    try:
        with _fresh_workspace(context, _without_sandbox(context.policy), check):
            line = remedies.suggest_for_set_up(context, failed.service, failed.ran.stdout)
    except SetupFailed:
        return None
    own = f'`sandbox = false` to the service "{failed.service}", or ' if failed.service else ""
    return f"it works outside the sandbox: {line or f'add {own}`writable` or `readable` under [sandbox]'}"


def _without_sandbox(policy: Policy) -> Policy:
    return policy.but(sandbox=policy.sandbox.but(mode="off"))


def _passes(context: Context, policy: Policy, check: RequiredCheck) -> bool:
    try:
        with _fresh_workspace(context, policy, check) as workspace:
            result = run_required(workspace, check)
    except SetupFailed:
        return False
    return result.outcome == "pass"


@contextmanager
def _fresh_workspace(outer: Context, policy: Policy, check: RequiredCheck) -> Iterator[Workspace]:
    """Prepare a worktree that is made for this, so that it holds nothing that a candidate wrote."""
    with (
        Context.temporary(outer.project, outer.base.but(policy=policy), "doctor") as context,
        open_fresh_workspace(context, containment.choose_for_check(policy, check)) as workspace,
    ):
        workspace.prepare(outer.base.trusted)
        yield workspace
