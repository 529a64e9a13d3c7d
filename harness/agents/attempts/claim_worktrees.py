"""Finds the worktree of a claim that is held outside harness, notes whose it is, saves its files, and removes it."""

import json
from pathlib import Path

from harness.agents.attempts.work import has_set_aside, save_files
from harness.model.base.ids import ClaimId, Sha, TaskId
from harness.model.gate.leftovers import RequestedFiles
from harness.model.records.work import Actor, Candidate, Work
from harness.model.tasks.task import Task
from harness.project.project import Project
from harness.system.git import large_files
from harness.system.git.worktrees import pool
from harness.system.git.worktrees.snapshot import take_snapshot
from harness.system.git.worktrees.worktree import Worktree, list_worktrees
from harness.system.process.files import write_atomically


def find_claim_worktree(project: Project, task: TaskId, claim: ClaimId | None) -> Worktree:
    """Return a claim's worktree, which may not exist yet.

    It is not from the pool: nothing can tell when its holder has really left. It stays where it was made, though the
    repository's folder may have been moved since.
    """
    here = Worktree(project.repository, project.folder / "claims" / f"{task}-{claim}")
    elsewhere = () if here.exists else list_worktrees(project.repository)
    return next((worktree for worktree in elsewhere if worktree.path.name == here.path.name), here)


def record_claim(worktree: Worktree, task: TaskId, base: Sha, holder: Actor) -> None:
    """Note beside a worktree that has just been prepared whose it is, and which files it was given."""
    given = worktree.repository.objects.tree(worktree.head)
    record = {"task": task, "base": base, "holder": holder.model_dump(), "given": given}
    write_atomically(_get_record_path(worktree), json.dumps(record).encode())


def save_claim_files(worktree: Worktree, task: Task, title: str | None = None) -> Work | None:
    """Save the files in a claim's worktree. Return None if it is gone, or has nothing to keep."""
    if not worktree.exists or not (file := _get_record_path(worktree)).exists():
        return None
    record = json.loads(file.read_bytes())
    return save_files(worktree, task, Sha(record["base"]), Actor.model_validate(record["holder"]), title)


def save_claim_changes(worktree: Worktree, task: Task) -> Work | None:
    """Save a claim's files, unless they are just those that it began with: whoever only looked is not a builder."""
    if not ((work := save_claim_files(worktree, task)) and task.build.work) or work.caveats or work.with_ignored:
        return work
    given = json.loads(_get_record_path(worktree).read_bytes()).get("given")
    return None if worktree.repository.objects.tree(work.commit) == given else work


def task_of_claim(worktree: Worktree) -> str | None:
    """Return the task that a worktree was claimed for, or None if it is not a claim's."""
    file = _get_record_path(worktree)
    return str(json.loads(file.read_bytes())["task"]) if file.exists() else None


def _get_record_path(worktree: Worktree) -> Path:
    return worktree.state / "claim.json"


def clean_up_landed(project: Project) -> None:
    """Release what was held for tasks that have landed: their large files, and their claims' worktrees.

    A worktree that holds more than was submitted stays: someone may still be working in it.
    """
    for holder in large_files.list_holders(project.repository):
        if _find_landed(project, holder):
            large_files.release(project.repository, holder)
    for worktree in list_worktrees(project.repository):
        if claimed := task_of_claim(worktree):
            task = _find_landed(project, claimed)
            if task and task.build.candidate and _has_only_submitted(worktree, task, task.build.candidate):
                worktree.remove()
    pool.release_idle(project.repository)


def _find_landed(project: Project, task_id: str) -> Task | None:
    with project.ledger.read() as reader:
        task = reader.find_task(task_id)
    return task if task and task.delivery.landed else None


def _has_only_submitted(worktree: Worktree, task: Task, submitted: Candidate) -> bool:
    snapshot = take_snapshot(worktree, submitted.base, RequestedFiles.by(task.spec))
    if snapshot.tree != submitted.tree or snapshot.with_ignored or snapshot.left_out.get("refused"):
        return False
    return not has_set_aside(worktree, task.id, snapshot.tree)
