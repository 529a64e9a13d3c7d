"""Works out whose fault a failed check is: the base's, the changeset's own, or its meeting with another."""

import bisect

from harness.core.ids import Sha, TaskId
from harness.core.plan import Contract
from harness.core.policy import Check
from harness.core.records import Finding
from harness.core.standing import RUN
from harness.core.task import Changeset, Hold, Setback
from harness.core.text import listing, tail
from harness.gate.checks import Failed, Owed, Tree, outcome_of
from harness.gate.compose import Composed, compose
from harness.git import history
from harness.git.command import decoded
from harness.git.merge import merger
from harness.workspace.context import Context

_ONLY_SETUP = Check(name="set-up", run=("true",))


def blame(context: Context, base: Sha, changeset: Changeset, failed: Failed) -> Setback | Hold:
    """`failed` is a run on `changeset` merged onto `base`."""
    run, target = failed.run, context.base.target
    is_own_contract = failed.owed in changeset.contracts
    if probe := _question_for_base(changeset, failed):
        alone = outcome_of(context, Tree(base, f"{target} alone", changeset.ids), probe)
        if alone.outcome != "pass":
            remedy = ("reject the previewed task that breaks it" if context.base.above else f"mend {target}") + (
                ", or retire the contract" if isinstance(probe, Contract) else ""
            )
            reason = f"{alone.name} does not pass on {target} itself ({alone.detail}), so the work is not blamed"
            evidence = tail(decoded(context.project.ledger.artifacts.get(alone.log)), 600) or None
            return Hold(until="base", seen=base, reason=f"{reason}; {remedy}", next=RUN, evidence=evidence)
    finding = Finding(
        source="contract" if isinstance(failed.owed, Contract) else "check",
        text=f"{run.name}: {run.detail}",
        output=tail(decoded(context.project.ledger.artifacts.get(run.log))) or None,
    )
    sides = [task for task in changeset.ids if task in run.at_fault] or changeset.ids
    if not (other := _breaks_with(context, base, changeset, failed.owed)):
        partners = {task: tuple(t for t in changeset.ids if t != task and is_own_contract) for task in sides}
        return Setback(findings={task: [finding.but(fails_with=partners[task])] for task in sides})
    named = listing(other.tasks) or f'commit {other.sha[:10]} "{other.subject}"'
    together = finding.but(text=f"it passes alone, but not with {named}: {finding.text}")
    together = together.but(fails_with=tuple(map(TaskId, other.tasks)))
    return Setback(findings={task: [together] for task in sides}, charge="conflict_repairs")


def _question_for_base(changeset: Changeset, failed: Failed) -> Owed | None:
    """As much of the failed check as can be asked of the base, which lacks the unlanded sides of a contract."""
    owed, at_fault = failed.owed, failed.run.at_fault
    if not isinstance(owed, Contract) or owed not in changeset.contracts:
        return owed
    if not at_fault:
        return _ONLY_SETUP
    if at_fault == (owed.producer,) and owed.producer not in changeset.ids:
        return owed.but(consume=None, check=None)
    return None


def _breaks_with(context: Context, base: Sha, changeset: Changeset, check: Owed) -> history.Commit | None:
    """If the changeset passes where it was built, the first commit since then with which it does not."""
    repository = context.repository
    origin, *other_origins = {candidate.base for candidate in changeset.candidates.values()}
    since = history.log(repository, "--no-merges", "--ancestry-path", f"{origin}..{base}")
    if other_origins or not since:
        return None
    with merger(repository, context.project.worktrees, base) as merge:

        def fails_on(commit: Sha) -> bool:
            composed = compose(context, merge, commit, changeset)
            if not isinstance(composed, Composed):
                return True
            tree = Tree(composed.commit, f"{changeset.name} merged onto {commit[:10]}", changeset.ids)
            return outcome_of(context, tree, check).outcome != "pass"

        if fails_on(origin):
            return None
        return since[bisect.bisect_left(since, True, hi=len(since) - 1, key=lambda commit: fails_on(commit.sha))]
