"""How what a builder leaves becomes a commit that cannot be lost."""

from harness.core.ids import Sha
from harness.core.records import Actor, Candidate, Work
from harness.core.task import Task
from harness.core.text import one_line
from harness.git.repository import Repository


def save(repository: Repository, tree: Sha, task: Task, base: Sha, author: Actor) -> Work | None:
    """A snapshot as one commit on `base`, under a ref. None if it is the base's own tree."""
    if tree == repository.objects.tree(base):
        return None
    return kept(repository, task, repository.commit(tree, [base], one_line(task.spec.title)), base, author)


def kept(repository: Repository, task: Task, commit: Sha, base: Sha, author: Actor) -> Work:
    return Work(commit=commit, base=base, ref=repository.keep(commit, f"tasks/{task.id}"), author=author)


def candidate_of(repository: Repository, task: Task, work: Work) -> Candidate:
    tree, paths = repository.objects.tree(work.commit), tuple(repository.changed(work.base, work.commit))
    return Candidate(**dict(work), tree=tree, paths=paths, round=task.round)
