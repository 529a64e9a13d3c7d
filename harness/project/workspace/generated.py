"""Settles a conflict in generated files by generating them again, with no model."""

import logging
from dataclasses import replace

from harness.model.base.fields import match_paths
from harness.model.base.ids import Sha
from harness.model.base.text import listing, shell
from harness.project.workspace.containment import choose_for_set_up
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, lease_workspace
from harness.system.git.merge import Merged
from harness.system.git.worktrees.snapshot import snapshot_with_set_up

_LOG = logging.getLogger(__name__)


def regenerate_conflicts(context: Context, merged: Merged, ours: Sha) -> Merged:
    """Return the merge with its conflicts settled by running their generators.

    `ours` is the tree that was merged into. Any other conflict, or a generator that fails, leaves the merge as it is.
    """
    rules = [rule for rule in context.policy.generated if match_paths(rule.paths, merged.conflicts)]
    covered = {path for rule in rules for path in match_paths(rule.paths, merged.conflicts)}
    if not rules or covered != set(merged.conflicts):
        return merged
    repository, patterns = context.repository, [pattern for rule in rules for pattern in rule.paths]
    if len(match_paths(patterns, changed := repository.changed(ours, merged.tree))) == len(changed):
        return replace(merged, note="only generated files changed, so generating them again would undo that")
    with lease_workspace(context, "check", choose_for_set_up(context.policy)) as workspace:
        # A generator may read its last output, as a lock file's does, and could not read conflict markers.
        start = repository.commit(repository.graft(merged.tree, ours, merged.conflicts), [], "Before generating")
        try:
            workspace.prepare(start)
        except SetupFailed as error:  # It may need the very files that are about to be generated.
            _LOG.info("before generating, %s", error)
        for rule in rules:
            context.control.say(f"running {shell(rule.run)}")
            if not (ran := workspace.run_as_set_up(rule.run)).exit.is_clean:
                return replace(merged, note=f"`{shell(rule.run)}` {ran.exit}, so it could not be generated again")
        result = snapshot_with_set_up(workspace.worktree)
    if undone := set(merged.conflicts) - set(repository.changed(ours, result)):
        return replace(merged, note=f"generating {listing(sorted(undone))} again loses this task's change to it")
    paths = match_paths(patterns, repository.changed(merged.tree, result))
    return Merged(repository.graft(merged.tree, result, paths), regenerated=paths)
