"""Works out whose fault a failed check is: the base's, chance's, the changeset's own, or its meeting with another.

No builder is blamed for a failure that has been seen only once.
"""

import bisect
from collections.abc import Mapping
from typing import Literal

from harness.gate.checks import Failed, is_flake, run_or_reuse
from harness.gate.compose import Composed, compose
from harness.model.base.ids import ContractId, Sha, TaskId
from harness.model.base.text import listing, tail
from harness.model.config.plan import Contract
from harness.model.config.policy import Check
from harness.model.gate.refusals import needs_network
from harness.model.gate.scope import list_task_checks
from harness.model.records.check_requests import PinnedCheck, ProducerAlone, RequiredCheck, Tree
from harness.model.records.work import CheckRun, Finding
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Hold, Rework
from harness.project.workspace import remedies
from harness.project.workspace.context import Context
from harness.system.git import history
from harness.system.git.command import decode_output
from harness.system.git.merge import open_merger
from harness.tasks.contracts.files import read_contracts

_ONLY_SETUP = Check(name="set-up", run=("true",))


def assign_blame(context: Context, base: Sha, changeset: Changeset, failed: Failed) -> Rework | Hold | None:
    """Return a hold if a failed check is not the work's fault, or else the findings for its builders.

    `failed` is a run on `changeset` merged onto `base`. None means that the check has since passed on that same tree.
    """
    if failed.run.blameless:
        reason = f"{failed.run.name} could not be carried out ({failed.run.detail}), so the work is not blamed"
        hold = Hold(until="base", seen=base, reason=reason, next=RUN, evidence=_read_log_tail(context, failed.run, 600))
        return None if is_flake(context, failed.tree, failed.check) else hold
    return _blame_base(context, base, changeset, failed) or blame_work(context, base, changeset, failed)


def blame_work(
    context: Context, base: Sha, changeset: Changeset, failed: Failed, *, seen_twice: bool = False
) -> Rework | None:
    """Return findings for a changeset that fails a check, or None if the failure was chance.

    If it passes on the commit that it was built on, bisect the later commits for the one that it fails with.
    """
    origin, *other_origins = {candidate.base for candidate in changeset.candidates.values()}
    since = (
        [] if other_origins else history.log(context.repository, "--no-merges", "--ancestry-path", f"{origin}..{base}")
    )

    def fails_on(commit: Sha) -> bool:
        return check_merged_onto(context, commit, changeset, failed.check, at=base) is not True

    is_newer = bool(since) and not _is_in_force(context, origin, changeset, failed.check)
    if is_newer:  # It could not have passed where the work began, so the search starts where the contract did.
        since = [commit for commit in since if _is_in_force(context, commit.sha, changeset, failed.check)]
    fails_alone = bool(since) and not is_newer and fails_on(origin)
    if not (seen_twice or fails_alone) and is_flake(context, failed.tree, failed.check):
        return None
    run, is_own_contract = failed.run, failed.check in changeset.contracts
    source: Literal["contract", "check"] = "contract" if isinstance(failed.check, Contract) else "check"
    finding = Finding(source=source, text=f"{run.name}: {run.detail}", output=_read_log_tail(context, run, 6000))
    if not run.containment.network and needs_network(finding.output or ""):
        finding = finding.but(text=f"{finding.text}. It runs in a sandbox that has no network")
    sides = [task for task in changeset.ids if task in run.at_fault] or changeset.ids
    if fails_alone or not since:
        partners = {task: tuple(t for t in changeset.ids if t != task and is_own_contract) for task in sides}
        return Rework(findings={task: [finding.but(fails_with=partners[task])] for task in sides})
    other = since[bisect.bisect_left(since, True, hi=len(since) - 1, key=lambda commit: fails_on(commit.sha))]
    named = listing(other.tasks) or f'commit {other.sha[:10]} "{other.subject}"'
    together = finding.but(text=f"it passes alone, but not with {named}: {finding.text}")
    together = together.but(fails_with=tuple(map(TaskId, other.tasks)), commits=(other.sha,))
    return Rework(findings={task: [together] for task in sides}, charge="conflict_repairs")


def check_merged_onto(
    context: Context, commit: Sha, changeset: Changeset, check: RequiredCheck, at: Sha | None = None
) -> Failed | bool:
    """Run a check with the changeset merged onto `commit`.

    Return True if it passes, the failure if it does not, and False if the changeset does not merge there.
    """
    with open_merger(context.repository, context.project.worktrees, at or commit) as merge:
        composed = compose(context, merge, commit, changeset)
    if not isinstance(composed, Composed):
        return False
    tree = Tree(commit=composed.commit, label=f"{changeset.name} merged onto {commit[:10]}", tasks=changeset.ids)
    run = run_or_reuse(context, tree, check)
    return run.outcome == "pass" or Failed(check, run, tree)


def _is_in_force(context: Context, commit: Sha, changeset: Changeset, check: RequiredCheck) -> bool:
    """Return whether a check applies at a commit. A landed contract applies only where the commit has it."""
    is_landed = isinstance(check, Contract) and check not in changeset.contracts
    return not is_landed or check in read_contracts(context.repository, commit).values()


def _blame_base(context: Context, base: Sha, changeset: Changeset, failed: Failed) -> Hold | None:
    """Return a hold if the base fails the check by itself, or None if the base is not at fault."""
    target, probe = (
        context.base.target,
        _choose_check_for_base(changeset, failed, read_contracts(context.repository, base)),
    )
    tree = Tree(commit=base, label=f"{target} alone", tasks=changeset.ids)
    if not probe or (alone := run_or_reuse(context, tree, probe)).outcome == "pass" or is_flake(context, tree, probe):
        return None
    remedy = "reject the previewed task that breaks it" if context.base.above else f"fix {target}"
    remedy += ", or retire the contract" if isinstance(probe, Contract) else ""
    if line := _find_line_to_add(context, probe, alone):
        remedy = f"it runs in a sandbox, so {line}; or else {remedy}"
    elif lines := remedies.list_all(probe, alone.containment):
        remedy += f". If its sandbox is the cause, which `harness doctor` tells, {lines}"
    reason = f"{alone.name} does not pass on {target} itself ({alone.detail}), so the work is not blamed; {remedy}"
    return Hold(until="base", seen=base, reason=reason, next=RUN, evidence=_read_log_tail(context, alone, 600))


def _find_line_to_add(context: Context, check: RequiredCheck, run: CheckRun) -> str | None:
    """Return the line of policy that would cure a failure which the sandbox caused, or None."""
    log = context.project.ledger.artifacts.get(run.log)
    if run.cause:
        return remedies.suggest_for_set_up(context, run.cause.service, log)
    return remedies.suggest_for_check(context, check, run.containment, log)


def _choose_check_for_base(
    changeset: Changeset, failed: Failed, landed: Mapping[ContractId, Contract]
) -> RequiredCheck | None:
    """Return as much of the failed check as can be run on the base, which lacks the changeset's work, or None."""
    check, at_fault = failed.check, failed.run.at_fault
    if isinstance(check, PinnedCheck):  # A pin binds changes, and may be newer than the base.
        check = check.declared
    if isinstance(check, Check) and check in list_task_checks(task.spec for task in changeset.tasks):
        return _ONLY_SETUP
    if not isinstance(check, Contract) or check not in changeset.contracts:
        return check
    if not at_fault:
        return _ONLY_SETUP
    if check.id in landed and set(at_fault).isdisjoint(changeset.ids):
        return landed[check.id]
    if at_fault == (check.producer,) and check.producer not in changeset.ids:
        alone = check.but(consume=None, check=None, http=check.http and check.http.but(consume=None))
        return ProducerAlone.model_validate(alone.model_dump())
    return None


def _read_log_tail(context: Context, run: CheckRun, limit: int) -> str | None:
    return tail(decode_output(context.project.ledger.artifacts.get(run.log)), limit) or None
