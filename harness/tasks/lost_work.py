"""Finds refs of ours whose objects git has lost. One such ref makes the owner's `git gc` and `git fetch` fail."""

from contextlib import suppress
from dataclasses import replace

from harness.ledger import audit
from harness.model.base.errors import HarnessError
from harness.model.base.ids import Sha
from harness.model.records.events import WorkLost
from harness.project.project import Project
from harness.system.errors import log_and_ignore
from harness.system.git import exchange
from harness.system.git.pruning import find_damaged
from harness.system.git.remote import Unreachable
from harness.system.git.worktrees import registry
from harness.tasks.writes import write


def drop_dead_refs(project: Project) -> list[str]:
    """Drop each ref whose objects are lost, and have its work made again. Return a sentence about each."""
    repository = project.repository
    listed = repository.git.text("for-each-ref", "--format=%(refname) %(objectname)", "refs/harness/").splitlines()
    refs = {ref: Sha(commit) for ref, commit in map(str.split, listed)}
    refs = _read_task_refs(project) | refs
    damaged = find_damaged(repository.git, refs.values())
    if not (dead := {ref: commit for ref, commit in refs.items() if commit in damaged}):
        return []
    repository.drop_refs(dead)
    dead = {ref: commit for ref, commit in dead.items() if not ref.startswith(registry.REFS)}  # They keep no work.
    if project.is_shared and (remote := project.remote):
        with log_and_ignore("fetching lost work", Unreachable):
            exchange.obtain_all(repository, remote)
            _record_losses(project, {ref: commit for ref, commit in dead.items() if not repository.objects.find(ref)})
    elif project.ledger.database.exists:
        _record_losses(project, dead)
    return [f"{ref} pointed to objects that git has lost, so it was dropped" for ref in dead]


def check_ledger_and_refs(project: Project) -> audit.Audit:
    """Audit the ledger and, if it is sound, drop dead refs.

    A damaged ledger is not written to, so its refs wait until it is fixed.
    """
    result = audit.check(project.ledger)
    if result.ok and (dropped := drop_dead_refs(project)):
        return replace(result, ok=False, problems=dropped, next="harness run")
    return result


def _read_task_refs(project: Project) -> dict[str, Sha]:
    """Return the refs that open tasks name, since the owner may have deleted a dead one by hand.

    Return none for a shared ledger, where an absent commit has merely not been fetched.
    """
    if project.is_shared or not project.ledger.database.exists:
        return {}
    with suppress(HarnessError), project.ledger.read() as reader:
        works = (work for task in reader.open_tasks() for work in (task.build.work, task.build.candidate) if work)
        return {work.ref: work.commit for work in works}
    return {}


def _record_losses(project: Project, dead: dict[str, Sha]) -> None:
    with write(project) as tx:
        tasks = tx.open_tasks()
        for ref, commit in dead.items():
            named = {task.id for task in tasks if task.gate.checked and task.gate.checked.commit == commit}
            if ref.startswith("refs/harness/tasks/") and (owner := tx.find_task(ref.split("/")[3])):
                named.add(owner.id)
            tx.append(WorkLost(tasks=tuple(sorted(named)), ref=ref, commit=commit))
