"""Whether a change stays where it was allowed to go, and which checks it owes."""

from collections.abc import Iterable, Sequence
from typing import Literal

from harness.model.base.fields import matching
from harness.model.base.ids import CONTRACTS_FOLDER
from harness.model.base.text import listing
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Check, Policy
from harness.model.records.work import Finding

Stage = Literal["candidate", "lane"]


def paths_of(spec: TaskSpec, policy: Policy) -> tuple[tuple[str, ...], ...]:
    return tuple(patterns for patterns in (spec.paths, policy.paths) if patterns)


def scope_findings(
    spec: TaskSpec, policy: Policy, changed: Sequence[str], with_markers: Sequence[str]
) -> list[Finding]:
    findings = [Finding(source="scope", path=path, text=f"{path} still has conflict markers") for path in with_markers]
    for path in (path for path in spec.deliverables if path not in changed):
        findings.append(Finding(source="scope", path=path, text=f"it does not write {path}, which it is to deliver"))
    changed = [path for path in changed if not is_contract_file(path)]  # Those are the owner's to allow.
    for patterns in paths_of(spec, policy):
        allowed = set(matching(patterns, changed))
        if outside := [path for path in changed if path not in allowed]:
            text = f"it changes {listing(outside, 50)}, but may change only {listing(patterns, 50)}"
            findings.append(Finding(source="scope", path=outside[0], text=text))
    return findings


def is_contract_file(path: str) -> bool:
    return path.lower().startswith(f"{CONTRACTS_FOLDER}/")


def own_checks(specs: Iterable[TaskSpec]) -> list[Check]:
    return [check.but(name=f"{spec.id}: {check.name}") for spec in specs for check in spec.check]


def owed_checks(policy: Policy, specs: Iterable[TaskSpec], stage: Stage, changed: Sequence[str]) -> list[Check]:
    return [
        check
        for check in (*policy.check, *own_checks(specs))
        if check.when in ("always", stage) and (not check.paths or matching(check.paths, changed))
    ]
