"""Lists the commits that a person offered for a task."""

from harness.model.records.work import Work
from harness.model.tasks.task import Task
from harness.system.git.history import AuthoredCommit, log_with_authors
from harness.system.git.repository import Repository


def list_own_commits(repository: Repository, task: Task, work: Work) -> list[AuthoredCommit]:
    """Return the commits of some work, oldest first, less merges and those of the tasks that it was built on."""
    commits = log_with_authors(repository, "--no-merges", f"{work.base}..{work.commit}")
    return [each for each in commits if not task.was_built_on(each.tasks)]
