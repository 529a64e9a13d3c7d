"""Keeps the commits and stashes that someone made in a worktree and that its files do not show."""

from harness.model.base.ids import Sha, TaskId
from harness.model.records.caveats import Kind
from harness.system.git import large_files
from harness.system.git.worktrees.set_aside import take_set_aside
from harness.system.git.worktrees.worktree import Worktree

Told = dict[Kind, list[str]]


def keep_set_aside(worktree: Worktree, task: TaskId, tree: Sha, base: Sha) -> Told:
    """Put each under a ref of the task's, and return what to say of them. `tree` is the snapshot of the files."""
    told: Told = {"aside": [], "damaged": []}
    for each in take_set_aside(worktree, tree):
        if each.is_whole:
            told["aside"].append(f"{each.name} as {_keep(worktree, task, each.commit, base)}")
        else:
            told["damaged"].append(each.name)
    for inner in worktree.list_nested():
        path = inner.path.relative_to(worktree.path)
        for each in take_set_aside(inner, None):
            if each.is_whole:
                ref = inner.repository.protect(each.commit, f"tasks/{task}")
                told["aside"].append(f"{each.name} of {path} as {ref} in {inner.repository.common_dir}")
            else:
                told["damaged"].append(f"{each.name} of {path}")
    return told


def has_set_aside(worktree: Worktree, task: TaskId, tree: Sha) -> bool:
    """Whether its git folder holds any that are under no ref of the task's yet."""

    def lacks(each: Worktree, tree: Sha | None) -> bool:
        refs = (f"refs/harness/{kind}/{task}" for kind in ("tasks", "private"))
        saved = each.repository.git.text("for-each-ref", "--format=%(objectname)", *refs).split()
        return any(found.is_whole for found in take_set_aside(each, tree, saved))

    return lacks(worktree, tree) or any(lacks(inner, None) for inner in worktree.list_nested())


def _keep(worktree: Worktree, task: TaskId, commit: Sha, base: Sha) -> str:
    """One that holds a secret or a copied file stays on this machine, though the ledger be shared."""
    repository = worktree.repository
    large_files.hold(repository, task, [commit, f"^{base}"])
    if repository.may_share(commit, base):
        return repository.keep(commit, f"tasks/{task}")
    return repository.protect(commit, f"private/{task}")
