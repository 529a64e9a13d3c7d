"""Chooses an attempt's containment, and prepares the workspace of a role that changes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.agents.attempts.agent import agent_of
from harness.model.base.ids import Sha
from harness.model.records.work import Containment, Operation
from harness.project.workspace import containment
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import Workspace, lease_workspace


def choose_containment(context: Context, attempt: Operation) -> Containment:
    """Return the sandbox, network and caps that the attempt's workspace must have."""
    agent = context.policy.agents[agent_of(attempt).name]
    return containment.choose_for_agent(context.policy, agent, attempt.grant, builds=attempt.kind == "build")


@contextmanager
def review_workspace(context: Context, operation: Operation, commit: Sha) -> Iterator[Workspace]:
    """Lend a pooled workspace at `commit` to an attempt that changes nothing."""
    context.project.obtain(commit)
    if operation.kind == "plan":
        commit = _with_own_program(context, agent_of(operation).name, commit)
    with lease_workspace(context, "review", choose_containment(context, operation)) as workspace:
        prepare_workspace(workspace, operation, commit)
        yield workspace


def _with_own_program(context: Context, name: str, commit: Sha) -> Sha:
    """Put the agent's program back as the target has it, where unlanded work has changed it."""
    repository, trusted = context.repository, context.base.trusted
    if not (paths := context.protection.find_program_changes(name, repository.changed(trusted, commit))):
        return commit
    tree = repository.graft(repository.objects.tree(commit), trusted, paths)
    return repository.commit(tree, [commit], f"Restore the program of {name}")


def prepare_workspace(workspace: Workspace, operation: Operation, commit: Sha) -> None:
    """Check out `commit` for a role that changes nothing.

    Only a command agent that reviews may run the code, so only it gets set-up and secrets.
    """
    if agent_of(operation).kind == "command" and operation.kind == "review":
        workspace.prepare(commit)
    else:
        workspace.worktree.reset(commit)
