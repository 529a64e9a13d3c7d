"""Takes a landed task back, by a new task whose candidate is the revert. It meets the same gate and lane."""

from dataclasses import replace

from harness.agents.attempts.owners_change import offer, prepare
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId
from harness.model.base.text import listing, one_line
from harness.model.config.plan import TaskSpec
from harness.model.tasks.states import FINISHED
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git import history
from harness.tasks.writes import write


def undo(project: Project, task_id: str, why: str | None) -> TaskId:
    """Returns the new task. The tasks of a pair landed as one commit, and are undone as one, with their contract."""
    require_owner("undo a task")
    repository = project.repository
    with project.ledger.read() as reader:
        task = reader.task(task_id)
    commit = _commit_of(project, task)
    undone = tuple(map(TaskId, commit.tasks))
    spec = TaskSpec(
        id=TaskId(f"undo-{undone[0]}"[:64].rstrip(".")),
        title=f'Revert "{one_line(commit.subject)}"',
        brief=" ".join(filter(None, [f"This takes back {listing(undone)}, which landed as {commit.sha}.", why])),
        criteria=("What that commit changed is changed back, and later work is kept",),
    )
    assert commit.parent
    candidate = prepare(project, spec, commit.sha, repository.objects.tree(commit.parent))
    if not candidate.paths:
        message = f"{task.id} changed nothing when it landed: {project.target} held its work already."
        raise Refused("undo.no-change", message, "git revert the commit that brought it")
    with write(project) as tx:
        for later in (tx.task(each) for task_id in undone for each in tx.dependants(task_id)):
            if later.state not in FINISHED:
                message = f"{later.id} comes after what would be undone, and has not landed."
                raise Refused("undo.dependant", message, f"harness cancel {later.id}")
        offer(tx, spec, candidate, undoes=undone)
    return spec.id


def _commit_of(project: Project, task: Task) -> history.Commit:
    """Its own, which in a longer train is beneath the landing."""
    if not task.landed:
        raise Refused("undo.not-landed", f"{task.id} has not landed: it is {task.state}.", f"harness cancel {task.id}")
    if not project.repository.contains(project.tip(), task.landed):
        message = f"{project.target} no longer holds {task.landed[:10]}, where {task.id} landed."
        raise Refused("undo.rewritten", message, "if a rebased copy is still there, revert that with git")
    with project.ledger.read() as reader:
        landing = reader.landing(task.landed)
    commits = history.log(project.repository, f"{landing.base}..{task.landed}")
    if landing.pull:  # However the forge shaped it, the whole landing is this changeset's.
        return replace(commits[-1], parent=landing.base, subject=task.spec.title, tasks=landing.tasks)
    return next(each for each in commits if task.id in each.tasks)
