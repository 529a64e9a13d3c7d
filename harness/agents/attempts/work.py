"""Saves what a builder leaves under refs: its files as a commit, and any commits and stashes that they lack."""

from collections.abc import Callable
from typing import TypeVar

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha, TaskId
from harness.model.base.text import one_line
from harness.model.gate.leftovers import RequestedFiles
from harness.model.records.caveats import LARGE_FILE, Kind, carry_over, describe_larger, make_caveats
from harness.model.records.work import Actor, Candidate, Operation, Work
from harness.model.tasks.task import Task
from harness.system.git import large_files
from harness.system.git.pruning import is_about_missing_object
from harness.system.git.repository import Repository
from harness.system.git.worktrees.set_aside import take_set_aside
from harness.system.git.worktrees.snapshot import Snapshot, take_snapshot
from harness.system.git.worktrees.worktree import Worktree

T = TypeVar("T")
_TRIES = 8


def save_files(worktree: Worktree, task: Task, base: Sha, author: Actor, title: str | None = None) -> Work | None:
    """Save a worktree's files as one commit on `base`. Return None if there is nothing to keep or to report."""

    def save() -> Work | None:
        snapshot = _snapshot_work(worktree, task, base)
        return _commit_snapshot(worktree.repository, snapshot, task, base, author, title)

    return _retry_if_pruned(save)


def save_attempt(worktree: Worktree, task: Task, attempt: Operation) -> tuple[Work | None, bool]:
    """Save a launched builder's files. Return the work, and whether the builder left the files unchanged."""
    return _retry_if_pruned(lambda: _save_attempt(worktree, task, attempt))


def _retry_if_pruned(save: Callable[[], T]) -> T:
    """Call `save`, and again if `git gc --prune=now` takes an object before a ref holds it."""
    for _ in range(_TRIES - 1):
        try:
            return save()
        except Broken as error:
            if not is_about_missing_object(error):
                raise
    return save()


def _snapshot_work(worktree: Worktree, task: Task, base: Sha) -> Snapshot:
    """Take a snapshot of the files, and keep the commits and stashes that it lacks."""
    snapshot = take_snapshot(worktree, base, RequestedFiles.by(task.spec))
    snapshot.left_out |= keep_set_aside(worktree, task.id, snapshot.tree, base)
    return snapshot


def _save_attempt(worktree: Worktree, task: Task, attempt: Operation) -> tuple[Work | None, bool]:
    assert attempt.launch and attempt.agent
    repository, launch = worktree.repository, attempt.launch
    snapshot = _snapshot_work(worktree, task, launch.base)
    snapshot.left_out["job"] = list(attempt.output.exit.get("left_running", ())) if attempt.output else []
    untouched = snapshot.tree == repository.objects.tree(launch.commit)
    untouched = untouched and not _has_dropped_files(repository, task, snapshot.tree)
    if untouched and task.build.work:
        has_news = any(snapshot.left_out.values())
        return _with_left_out(repository, task, task.build.work, snapshot, launch.commit) if has_news else None, True
    if not (work := _commit_snapshot(repository, snapshot, task, launch.base, attempt.agent)):
        return None, untouched
    touched = set(repository.changed(launch.commit, snapshot.tree))
    conflicts = tuple(dict.fromkeys((*(task.build.work.conflicts if task.build.work else ()), *launch.conflicts)))
    unsettled = tuple(path for path in launch.conflicts if path not in touched)
    return work.but(conflicts=conflicts, unsettled=unsettled), untouched


def _has_dropped_files(repository: Repository, task: Task, tree: Sha) -> bool:
    """Return whether files that the earlier work added were left out of what this round was given."""
    added = (
        repository.changed(task.build.work.base, task.build.work.commit, "--diff-filter=A") if task.build.work else []
    )
    return bool(added) and not set(added).issubset(repository.paths(tree))


def _commit_snapshot(
    repository: Repository, snapshot: Snapshot, task: Task, base: Sha, author: Actor, title: str | None = None
) -> Work | None:
    if snapshot.tree == repository.objects.tree(base) and not any(snapshot.left_out.values()):
        return None
    commit = repository.commit(snapshot.tree, [base], title or one_line(task.spec.title))
    work = keep_work(repository, task, commit, base, author)
    return _with_left_out(repository, task, work, snapshot, work.commit)


def _with_left_out(repository: Repository, task: Task, work: Work, snapshot: Snapshot, commit: Sha) -> Work:
    """Record what the snapshot left out, and keep its ignored files on top of `commit`, which has its tree."""
    with_ignored = None
    if snapshot.with_ignored:
        with_ignored = repository.commit(snapshot.with_ignored, [commit], "Files that git ignores")
        with_ignored = repository.shareable(with_ignored, commit)
        repository.keep(with_ignored, f"tasks/{task.id}")
    large = (caveat for caveat in work.caveats if caveat.kind == "large")
    new = (*make_caveats(snapshot.left_out.items()), *large)
    return work.but(caveats=carry_over(task.build.caveats, new), with_ignored=with_ignored)


def keep_work(repository: Repository, task: Task, commit: Sha, base: Sha, author: Actor) -> Work:
    """Put a commit under one of the task's refs, and return it as work, with a caveat for any large files."""
    commit = repository.shareable(commit, base)
    large_files.hold(repository, task.id, [commit, f"^{base}"])
    ref = repository.keep(commit, f"tasks/{task.id}")
    large = describe_larger(repository.objects.sizes(commit, repository.changed(base, commit)), LARGE_FILE)
    caveats = make_caveats([("large", list(large.values()))])
    return Work(commit=commit, base=base, ref=ref, author=author, caveats=caveats)


def make_candidate(repository: Repository, task: Task, work: Work) -> Candidate:
    """Return work as a candidate. It keeps the last candidate's commit message and declared removals."""
    tree, paths = repository.objects.tree(work.commit), tuple(repository.changed(work.base, work.commit))
    candidate, last = Candidate(**dict(work), tree=tree, paths=paths, round=task.history.round), task.build.candidate
    return candidate.but(message=last.message, removals=last.removals) if last else candidate


def keep_rejection(candidate: Candidate, task: Task) -> Candidate:
    """Return a candidate with its earlier words if a reviewer has rejected these very files, so that this stands.

    Otherwise a new message, or a needless declaration, would buy a second opinion.
    """
    last = task.build.candidate
    is_rejected = any(finding.source == "review" for finding in task.build.findings)
    if not (last and is_rejected and (last.base, last.tree) == (candidate.base, candidate.tree)):
        return candidate
    return candidate.but(
        removals=last.removals, message=candidate.message if was_asked_for_message(task) else last.message
    )


def was_asked_for_message(task: Task) -> bool:
    """Tell whether a finding against the task is about its commit message."""
    return any("commit message" in finding.text.lower() for finding in task.build.findings)


Told = dict[Kind, list[str]]


def keep_set_aside(worktree: Worktree, task: TaskId, tree: Sha, base: Sha) -> Told:
    """Put a worktree's own commits and stashes under the task's refs, and return what to report of them.

    `tree` is the snapshot of the files.
    """
    told: Told = {"aside": [], "damaged": []}
    for each in take_set_aside(worktree, tree):
        if each.is_whole:
            told["aside"].append(f"{each.name} as {_keep_commit(worktree, task, each.commit, base)}")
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
    """Return whether the worktree has commits or stashes that are under none of the task's refs yet."""

    def lacks(each: Worktree, tree: Sha | None) -> bool:
        refs = (f"refs/harness/{kind}/{task}" for kind in ("tasks", "private"))
        saved = each.repository.git.text("for-each-ref", "--format=%(objectname)", *refs).split()
        return any(found.is_whole for found in take_set_aside(each, tree, saved))

    return lacks(worktree, tree) or any(lacks(inner, None) for inner in worktree.list_nested())


def _keep_commit(worktree: Worktree, task: TaskId, commit: Sha, base: Sha) -> str:
    """Put a commit under a ref, and return the ref.

    One that holds a secret or a copied file stays on this machine, even if the ledger is shared.
    """
    repository = worktree.repository
    large_files.hold(repository, task, [commit, f"^{base}"])
    if repository.may_share(commit, base):
        return repository.keep(commit, f"tasks/{task}")
    return repository.protect(commit, f"private/{task}")
