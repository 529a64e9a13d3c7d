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
from harness.model.records.work import Finding, Work
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Task
from harness.project.workspace import generated
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace
from harness.system.errors import log_and_ignore
from harness.system.git.merge import Merger, open_merger
from harness.system.git.repository import Repository
from harness.system.git.worktrees import pool


@dataclass(frozen=True)
class StartingPoint:
    base: Sha
    commit: Sha
    conflicts: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


def prepare_build(workspace: Workspace, task: Task, changeset: Changeset, *, services: bool = True) -> Brief:
    """Fill the workspace for a build of this task, and return the brief that goes with it."""
    context = workspace.context
    start, findings = find_starting_point(context, task, changeset), list(task.build.findings)
    if start.left_out:
        text = f"{listing(start.left_out, 50)} has been taken out of the earlier work, as the target now ignores it"
        findings.append(Finding(source="scope", severity="minor", text=text))
    recheck(context, task.id, start.commit)
    try:
        workspace.prepare(start.commit, services=services)
    except SetupFailed as failed:
        if start.commit == context.base.commit:
            raise
        # If the base can be set up, then the earlier work is what broke it, and only a builder can fix that.
        workspace.prepare(context.base.commit, services=services)
        workspace.check_out(start.commit)
        findings.append(Finding(source="check", text=f"with the earlier work, {failed}", output=failed.output))
    if task.build.work and (with_ignored := task.build.work.with_ignored):
        context.project.obtain(with_ignored)
        workspace.worktree.copy_added_files(with_ignored)
    task = replace(task, build=replace(task.build, findings=tuple(findings)))
    return make_build_brief(context, task, changeset, start.base, start.conflicts)


def find_starting_point(context: Context, task: Task, changeset: Changeset) -> StartingPoint:
    """Merge the task's earlier work, if any, with the current base. Conflicts are left for the builder."""
    base, repository = context.base.commit, context.repository
    if not task.build.work:
        return StartingPoint(base, base)
    context.project.obtain(*changeset.commits)
    with open_merger(repository, context.project.worktrees, base) as merge:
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
