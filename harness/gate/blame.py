"""Works out whose fault a failed check is: the base's, chance's, the changeset's own, or its meeting with another.

No builder is blamed for a failure that has been seen only once.
"""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from harness.gate.checks import Failed, find_telling_run, is_flake, make_tree, run_or_reuse
from harness.gate.results.examining import make_finding
from harness.model.base.ids import ContractId, Sha
from harness.model.base.text import listing, tail
from harness.model.config.plan import Contract
from harness.model.config.policy import Check
from harness.model.gate.refusals import needs_network
from harness.model.gate.scope import list_task_checks
from harness.model.records.check_requests import PinnedCheck, ProducerAlone, RequiredCheck, Tree
from harness.model.records.work import CheckRun, Finding
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import MEND
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Hold, Rework, Task
from harness.project.workspace import remedies
from harness.project.workspace.context import Context
from harness.system.git import history
from harness.system.git.command import decode_output
from harness.system.git.history import Commit
from harness.system.git.merge import open_merger
from harness.tasks.compose import Composed, compose
from harness.tasks.contracts.files import read_contracts
from harness.tasks.drift import Drift, find_drift
from harness.tasks.landed_commits import list_tasks
from harness.tasks.stacking import MergedStack, StackChanged, send_layer_back

_ONLY_SETUP = Check(name="set-up", run=("true",))


def assign_blame(
    context: Context, base: Sha, changeset: Changeset, failed: Failed, beneath: MergedStack | None = None
) -> Rework | Hold | None:
    """Return a hold if a failed check is not the work's fault, or else the findings for its builders.

    `failed` is a run on `changeset` merged onto `base`, with any unlanded work `beneath` it in between. If that work is
    at fault, it is sent back and `StackChanged` is raised. None means that the check has since passed on the same tree.
    """
    tip = beneath.tip if beneath else base
    failed = replace(failed, tree=make_tree(context, failed.tree.commit, failed.tree.label, [changeset], tip))
    if failed.run.blameless:
        reason = f"{failed.run.name} could not be carried out ({failed.run.detail}), so the work is not blamed"
        hold = Hold(until="base", seen=base, reason=reason, next=RUN, evidence=_read_log_tail(context, failed.run, 600))
        return None if is_flake(context, failed.tree, failed.check) else hold
    if on_tip := _fails_without(context, tip, changeset, failed, is_stacked=tip != base):
        if on_base := on_tip if tip == base else _fails_without(context, base, changeset, failed, is_stacked=False):
            return _hold_for_base(context, on_base)
        assert beneath
        raise _blame_layer(beneath, changeset, failed, on_tip)
    return blame_work(context, tip, changeset, failed)


def _blame_layer(beneath: MergedStack, changeset: Changeset, failed: Failed, on_tip: Failed) -> StackChanged:
    """Send back the lowest layer of a stack on which a check fails without the changeset, as it does on the tip."""
    context, layers, under = beneath.context, beneath.layers, beneath.copy()
    failures: dict[Sha, Failed | None] = {beneath.tip: on_tip}

    def fails(layer: Composed) -> bool:
        failures[layer.commit] = _fails_without(context, layer.commit, changeset, failed, is_stacked=True)
        return failures[layer.commit] is not None

    first = bisect.bisect_left(layers, True, hi=len(layers) - 1, key=fails)
    culprit, own, under.layers = layers[first].changeset, failures[layers[first].commit], layers[:first]
    if not (rework := own and blame_work(context, under.tip, culprit, own, seen_twice=True)):
        return StackChanged(f"{culprit.name}, which is beneath it, failed only by chance")
    return send_layer_back(context, culprit, rework, under)


def blame_work(
    context: Context, base: Sha, changeset: Changeset, failed: Failed, *, seen_twice: bool = False
) -> Rework | None:
    """Return findings for a changeset that fails a check, or None if the failure was chance.

    If it passes on the commit that it was built on, bisect the later commits for the one that it fails with.
    """
    origin, *other_origins = {candidate.base for candidate in changeset.candidates.values()}
    since, drift = ([], None) if other_origins else _list_suspects(context, changeset.tasks[0], base)

    def fails_on(commit: Sha) -> bool:
        return check_merged_onto(context, commit, changeset, failed.check, at=base) is not True

    is_newer = bool(since) and not _is_in_force(context, origin, changeset, failed.check)
    if is_newer:  # It could not have passed where the work began, so the search starts where the contract did.
        since = [commit for commit in since if _is_in_force(context, commit.sha, changeset, failed.check)]
    has_moved = bool(since or (drift and drift.gone))
    fails_alone = has_moved and not is_newer and fails_on(origin)
    if is_flake(context, failed.tree, failed.check, is_seen_twice=seen_twice or fails_alone):
        return None
    run, is_own_contract = find_telling_run(context, failed), failed.check in changeset.contracts
    source: Literal["contract", "check"] = "contract" if isinstance(failed.check, Contract) else "check"
    named = [make_finding(run.name, problem) for problem in (run.tests.problems if run.tests else ())]
    text = f"{run.name}: {run.detail}" + (f": {_list_tests(run)}" if named else "")
    finding = Finding(
        source=source, text=text, output=None if named else _read_log_tail(context, run, 6000), log=run.log
    )
    if not run.containment.network and needs_network(finding.output or ""):
        finding = finding.but(text=f"{finding.text}. It runs in a sandbox that has no network")
    sides = [task for task in changeset.ids if task in run.at_fault] or changeset.ids
    if fails_alone or not has_moved:
        partners = {task: tuple(t for t in changeset.ids if t != task and is_own_contract) for task in sides}
        return Rework(findings={task: [finding.but(fails_with=partners[task]), *named] for task in sides})
    first = bisect.bisect_left(since, True, hi=max(len(since) - 1, 0), key=lambda commit: fails_on(commit.sha))
    others, gone = since[first : first + 1], []
    if drift and not first:  # Any difference up to there may be the cause.
        others, gone = [each for each in drift.added if each not in since[1:]][-5:], drift.gone[-5:]
    together = _name_others(finding, others, gone)
    return Rework(findings={task: [together, *named] for task in sides}, charge="conflict_repairs")


def _list_tests(run: CheckRun) -> str:
    return listing(dict.fromkeys(each.test for each in run.tests.problems), 5) if run.tests else ""


def _list_suspects(context: Context, task: Task, base: Sha) -> tuple[list[Commit], Drift | None]:
    """Return the commits of the base that a task's candidate could be tried on, oldest first.

    For one that was built on a stack, they begin where the base has all that it still has of that stack. Then the
    whole difference between the two bases is returned too.
    """
    assert task.build.candidate
    repository, origin = context.repository, task.build.candidate.base
    stood_on = history.log(repository, "--no-merges", f"{base}..{origin}") if origin != base else []
    fork = stood_on[0].parent if stood_on else origin
    if not (fork and all(commit.tasks for commit in stood_on)):
        return [], None
    since = history.log(repository, "--no-merges", "--ancestry-path", f"{fork}..{base}")
    if not stood_on:
        return since, None
    drift, stacked = find_drift(context, task, origin, base), set(list_tasks(stood_on))
    last = max((index for index, commit in enumerate(since) if stacked.intersection(commit.tasks)), default=0)
    return since[last:] if drift.added else [], drift


def _name_others(finding: Finding, others: Sequence[Commit], gone: Sequence[Commit]) -> Finding:
    """Add to a finding the commits that the work fails with, and those that it fails without."""
    names = (listing(other.tasks) or f'commit {other.sha[:10]} "{other.subject}"' for other in others)
    causes = [f"with {listing(names)}"] if others else []
    causes += [f"without {listing(list_tasks(gone))} as it was"] if gone else []
    where = "where it was built" if gone else "alone"
    return finding.but(
        text=f"it passes {where}, but not {', or '.join(causes) or 'here'}: {finding.text}",
        fails_with=list_tasks(others),
        commits=tuple(other.sha for other in others),
        gone=tuple(each.sha for each in gone),
    )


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
    tree = make_tree(context, composed.commit, f"{changeset.name} merged onto {commit[:10]}", [changeset], commit)
    run = run_or_reuse(context, tree, check)
    return run.outcome == "pass" or Failed(check, run, tree)


def _is_in_force(context: Context, commit: Sha, changeset: Changeset, check: RequiredCheck) -> bool:
    """Return whether a check applies at a commit. A landed contract applies only where the commit has it."""
    is_landed = isinstance(check, Contract) and check not in changeset.contracts
    return not is_landed or check in read_contracts(context.repository, commit).values()


def _fails_without(
    context: Context, commit: Sha, changeset: Changeset, failed: Failed, *, is_stacked: bool
) -> Failed | None:
    """Return how a commit fails the check by itself, twice, or None if it does not."""
    probe = _choose_check_for_base(changeset, failed, read_contracts(context.repository, commit))
    label = f"the work beneath {changeset.name}" if is_stacked else f"{context.base.target} alone"
    tree = Tree(commit=commit, label=label, tasks=changeset.ids, mends=failed.tree.mends)
    if not probe or (alone := run_or_reuse(context, tree, probe)).outcome == "pass" or is_flake(context, tree, probe):
        return None
    return Failed(probe, alone, tree)


def _hold_for_base(context: Context, failed: Failed) -> Hold:
    """Return the hold for work whose base fails a check by itself."""
    target, probe, alone, base = context.base.target, failed.check, failed.run, failed.tree.commit
    if alone.tests and alone.tests.problems and not context.base.above:
        reason = f"tests fail on {target} itself, so the work is not blamed: {_list_tests(alone)}"
        evidence = "\n".join(each.text for each in alone.tests.problems[:5])
        line = _find_line_to_add(context, probe, alone)
        evidence += f"\nThey run in a sandbox, so {line}." if line else ""
        return Hold(until="base", seen=base, reason=reason, next=MEND, evidence=evidence)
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
