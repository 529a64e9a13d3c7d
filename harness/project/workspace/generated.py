"""Settles a conflict in generated files by generating them again, with no model."""

from contextlib import suppress
from dataclasses import replace

from harness.model.base.fields import matching
from harness.model.base.ids import Sha
from harness.model.base.text import listing, shell
from harness.project.workspace.containment import for_set_up
from harness.project.workspace.context import Context
from harness.project.workspace.outcomes import SetupFailed
from harness.project.workspace.workspace import pooled
from harness.system.git.merge import Merged
from harness.system.git.worktrees.snapshot import tree_with_set_up


def settle(context: Context, merged: Merged, ours: Sha) -> Merged:
    """`ours` is the tree that was merged into. Any other conflict, or a generator that fails, leaves it as it is."""
    rules = [rule for rule in context.policy.generated if matching(rule.paths, merged.conflicts)]
    covered = {path for rule in rules for path in matching(rule.paths, merged.conflicts)}
    if not rules or covered != set(merged.conflicts):
        return merged
    repository, patterns = context.repository, [pattern for rule in rules for pattern in rule.paths]
    if len(matching(patterns, changed := repository.changed(ours, merged.tree))) == len(changed):
        return replace(merged, note="only generated files changed, so generating them again would undo that")
    with pooled(context, "check", for_set_up(context.policy)) as workspace:
        # A generator may read its last output, as a lock file's does, and could not read conflict markers.
        start = repository.commit(repository.graft(merged.tree, ours, merged.conflicts), [], "Before generating")
        with suppress(SetupFailed):  # It may need the very files that are about to be generated.
            workspace.prepare(start)
        for rule in rules:
            context.control.say(f"running {shell(rule.run)}")
            if not (ran := workspace.run_as_set_up(rule.run)).exit.is_clean:
                return replace(merged, note=f"`{shell(rule.run)}` {ran.exit}, so it could not be generated again")
        result = tree_with_set_up(workspace.worktree)
    if undone := set(merged.conflicts) - set(repository.changed(ours, result)):
        return replace(merged, note=f"generating {listing(sorted(undone))} again loses this task's change to it")
    paths = matching(patterns, repository.changed(merged.tree, result))
    return Merged(repository.graft(merged.tree, result, paths), regenerated=paths)
