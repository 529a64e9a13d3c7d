"""Whether a change stays where it was allowed to go, and which checks it owes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from harness.core.grants import paths_of
from harness.core.ids import CONTRACTS_FOLDER, POLICY_FILE
from harness.core.model import matching
from harness.core.plan import TaskSpec
from harness.core.policy import Check, Policy
from harness.core.records import Finding
from harness.core.text import listing

Stage = Literal["candidate", "lane"]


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


def protected_paths(changed: Sequence[str], policy: Policy) -> tuple[str, ...]:
    """No pattern exempts the policy, a contract or a reviewer's program. Some file systems ignore letter case."""
    listed, judges = set(matching(policy.protected, changed)), {POLICY_FILE, *_reviewer_files(policy)}
    return tuple(path for path in changed if path in listed or path.lower() in judges or is_contract_file(path))


def is_contract_file(path: str) -> bool:
    return path.lower().startswith(f"{CONTRACTS_FOLDER}/")


def _reviewer_files(policy: Policy) -> Iterator[str]:
    """A reviewer starts in the candidate's tree, so a relative path in its command is the candidate's file."""
    for agent in (policy.agents[name] for name in (*policy.roles.review, *policy.roles.plan)):
        for argument in (*([agent.command] if isinstance(agent.command, str) else agent.command), *agent.args):
            for word in (argument, *re.split(r"""[\s;&|<>()="']+""", argument)):
                yield word.removeprefix("./").lower()


def own_checks(specs: Iterable[TaskSpec]) -> list[Check]:
    return [check.but(name=f"{spec.id}: {check.name}") for spec in specs for check in spec.check]


def owed_checks(policy: Policy, specs: Iterable[TaskSpec], stage: Stage, changed: Sequence[str]) -> list[Check]:
    return [
        check
        for check in (*policy.check, *own_checks(specs))
        if check.when in ("always", stage) and (not check.paths or matching(check.paths, changed))
    ]
