"""Works out the commit that a build starts from, and prepares its workspace."""

from dataclasses import dataclass, replace

from harness.agents.attempts.briefs import make_build_brief
from harness.memory.rechecks import recheck
from harness.model.base.errors import Broken
from harness.model.base.fields import match_paths
from harness.model.base.ids import Sha
from harness.model.base.text import listing
from harness.model.gate.scope import get_allowed_paths
from harness.model.records.brief import Brief
from harness.model.records.events import BuildStacked
from harness.model.records.work import Finding, Stack, Work
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Rework, Task
from harness.project.workspace import generated
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace
from harness.system.errors import log_and_ignore
from harness.system.git.merge import Merger, open_merger
from harness.system.git.repository import Repository
from harness.system.git.worktrees import pool
from harness.tasks.drift import find_drift
from harness.tasks.landed_commits import list_tasks
from harness.tasks.stacking import MergedStack, merge_stack, send_layer_back
from harness.tasks.writes import write


@dataclass(frozen=True)
class StartingPoint:
    base: Sha
    commit: Sha
    conflicts: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


def prepare_build(
    workspace: Workspace, task: Task, changeset: Changeset, stack: Stack | None, *, services: bool = True
) -> Brief:
    """Fill the workspace for a build of this task on a stack, and return the brief that goes with it."""
    context, beneath = workspace.context, merge_stack(workspace.context, stack)
    start, findings = find_starting_point(beneath, task, changeset), list(task.build.findings)
    if start.left_out:
        text = f"{listing(start.left_out, 50)} has been taken out of the earlier work, as the target now ignores it"
        findings.append(Finding(source="scope", severity="minor", text=text))
    findings += _find_foreign_lines(context, task, start)
    recheck(context, task.id, start.commit)
    try:
        workspace.prepare(start.commit, services=services)
    except SetupFailed as failed:
        if start.commit == context.base.commit:
            raise
        # If all beneath can be set up, then the earlier work is what broke it, and only a builder can fix that.
        _set_up_each_layer(workspace, beneath, services=services)
        workspace.check_out(start.commit)
        if task.build.work:
            findings.append(Finding(source="check", text=f"with the earlier work, {failed}", output=failed.output))
    if task.build.work and (with_ignored := task.build.work.with_ignored):
        context.project.obtain(with_ignored)
        workspace.worktree.copy_added_files(with_ignored)
    task = replace(task, build=replace(task.build, findings=tuple(findings)))
    _record_stack(beneath, task, start.base)
    brief = make_build_brief(context, task, changeset, start.base, start.conflicts)
    return brief.but(stacked_on=tuple(beneath.candidates))


def _find_foreign_lines(context: Context, task: Task, start: StartingPoint) -> list[Finding]:
    """Return a finding if the task's side of a conflict holds lines of work that was beneath it, and has gone.

    A conflict that an interrupted builder left unsettled is from an earlier base.
    """
    if not (start.conflicts and (work := task.build.work)):
        return []
    with context.project.ledger.read() as reader:
        earlier = [each.base for each in reader.events(task.id) if work.unsettled and isinstance(each, BuildStacked)]
    origins = [each for each in {work.base, *earlier} if context.repository.objects.find(f"{each}^{{commit}}")]
    drifts = (find_drift(context, task, origin, start.base, start.conflicts) for origin in sorted(origins))
    told = {commit for finding in task.build.findings for commit in finding.gone}
    if not (gone := [commit for drift in drifts for commit in drift.gone if commit.sha not in told]):
        return []
    text = f"the earlier work was built on {listing(list_tasks(gone))}, which has changed or left"
    return [Finding(source="conflict", text=text, gone=tuple(commit.sha for commit in gone[-5:]))]


def _set_up_each_layer(workspace: Workspace, beneath: MergedStack, *, services: bool) -> None:
    """Set up the base and then each layer of a stack, and send back the first layer that cannot be set up."""
    workspace.prepare(workspace.context.base.commit, services=services)
    for layer in beneath.layers:
        try:
            workspace.prepare(layer.commit, services=services)
        except SetupFailed as failed:
            finding = Finding(source="check", text=f"with this work, {failed}", output=failed.output)
            rework = Rework(findings={task: [finding] for task in layer.changeset.ids})
            raise send_layer_back(workspace.context, layer.changeset, rework, beneath) from None


def _record_stack(beneath: MergedStack, task: Task, base: Sha) -> None:
    if beneath.layers:
        with write(beneath.context.project) as tx:
            if tx.task(task.id).ownership.claim:
                tx.append(BuildStacked(tasks=(task.id,), on=beneath.candidates, base=base))


def find_starting_point(beneath: MergedStack, task: Task, changeset: Changeset) -> StartingPoint:
    """Merge the task's earlier work, if any, with what it stands on. Conflicts are left for the builder."""
    context, base, repository = beneath.context, beneath.tip, beneath.context.repository
    if not task.build.work:
        return StartingPoint(base, base)
    context.project.obtain(*changeset.commits)
    with open_merger(repository, context.project.worktrees, context.base.commit) as merge:
        base = _merge_earlier_sides(repository, merge, base, task, changeset)
        merged = merge.apply(repository.objects.tree(base), task.build.work.commit, task.build.work.base)
    merged = generated.regenerate_conflicts(context, merged, repository.objects.tree(base))
    conflicts = tuple(dict.fromkeys((*task.build.work.unsettled, *merged.conflicts)))
    litter = _find_newly_ignored(context, task, task.build.work)
    tree = repository.graft(merged.tree, base, litter) if litter else merged.tree
    return StartingPoint(base, repository.commit(tree, [base], f"Earlier work on {task.id}"), conflicts, litter)


def _find_newly_ignored(context: Context, task: Task, work: Work) -> tuple[str, ...]:
    """List the work's new files that could never land, and that the target has since come to ignore.

    A test run's output is an example.
    """
    repository, now = context.repository, context.base.commit
    if not match_paths([".gitignore"], repository.changed(work.base, now)):
        return ()
    new = repository.changed(work.base, work.commit, "--find-renames", "--diff-filter=A")
    allowed = set(new).intersection(
        *(match_paths(patterns, new) for patterns in get_allowed_paths(task.spec, context.policy))
    )
    added = [path.encode() for path in new if path not in allowed]
    with (
        pool.lease(repository, context.project.worktrees, "merge") as (worktree, _),
        log_and_ignore("finding the files that the target now ignores", Broken),
    ):
        worktree.reset(work.base)
        forced = worktree.ignores(added)
        worktree.reset(now)
        return tuple(sorted(path.decode() for path in worktree.ignores(added) - forced))
    return ()


def _merge_earlier_sides(repository: Repository, merge: Merger, base: Sha, task: Task, changeset: Changeset) -> Sha:
    """Return the base with the sides that precede this task merged in, so that a repair sees what it must fit."""
    for side in changeset.tasks[: changeset.ids.index(task.id)]:
        if side.build.candidate:
            merged = merge.apply(repository.objects.tree(base), side.build.candidate.commit, side.build.candidate.base)
            if not merged.conflicts:
                base = repository.commit_reproducibly(merged.tree, base, f"The other side: {side.id}")
    return base
