"""Decides whether a change stays within its allowed paths, and which checks it must pass."""

from collections.abc import Iterable, Sequence
from typing import Literal

from harness.model.base.fields import match_paths
from harness.model.base.ids import CONTRACTS_FOLDER
from harness.model.base.text import listing
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Check, Policy
from harness.model.records.work import Finding

Stage = Literal["candidate", "lane"]


def get_allowed_paths(spec: TaskSpec, policy: Policy) -> tuple[tuple[str, ...], ...]:
    """Return the task's and the policy's lists of patterns. A changed file must match each list."""
    return tuple(patterns for patterns in (spec.paths, policy.paths) if patterns)


def find_scope_violations(
    spec: TaskSpec, policy: Policy, changed: Sequence[str], with_markers: Sequence[str]
) -> list[Finding]:
    """Return findings for conflict markers, missing deliverables and changes outside the allowed paths."""
    findings = [Finding(source="scope", path=path, text=f"{path} still has conflict markers") for path in with_markers]
    for path in (path for path in spec.deliverables if path not in changed):
        findings.append(Finding(source="scope", path=path, text=f"it does not write {path}, which it is to deliver"))
    if spec.task_list in changed:
        text = f"it changes {spec.task_list}, the owner's task list: put that back as it was"
        findings.append(Finding(source="scope", path=spec.task_list, text=text))
    changed = [path for path in changed if not is_contract_file(path)]  # Those are the owner's to allow.
    for patterns in get_allowed_paths(spec, policy):
        allowed = set(match_paths(patterns, changed))
        if outside := [path for path in changed if path not in allowed]:
            text = f"it changes {listing(outside, 50)}, but may change only {listing(patterns, 50)}"
            findings.append(Finding(source="scope", path=outside[0], text=text))
    return findings


def is_contract_file(path: str) -> bool:
    return path.lower().startswith(f"{CONTRACTS_FOLDER}/")


def list_task_checks(specs: Iterable[TaskSpec]) -> list[Check]:
    """Return the checks that these tasks define for themselves, each named after its task."""
    return [check.but(name=f"{spec.id}: {check.name}") for spec in specs for check in spec.check]


def list_required_checks(
    policy: Policy, specs: Iterable[TaskSpec], stage: Stage, changed: Sequence[str]
) -> list[Check]:
    """Return the policy's and the tasks' checks that apply to these changed paths at this stage."""
    return [
        check
        for check in (*policy.check, *list_task_checks(specs))
        if check.when in ("always", stage) and (not check.paths or match_paths(check.paths, changed))
    ]
