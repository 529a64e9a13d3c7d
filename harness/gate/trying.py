"""Runs a candidate for the owner to try: on the target as it is now, in a workspace that is thrown away."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from harness.agents.adapters.transcripts.lines import make_safe
from harness.model.base.errors import Broken, Refused
from harness.model.base.ids import Sha
from harness.model.base.text import listing, one_line
from harness.model.tasks.task import Rework
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.containment import choose_for_set_up
from harness.project.workspace.context import Context
from harness.project.workspace.sandbox import SERVER_TIMEOUT
from harness.project.workspace.workspace import SetupFailed, Workspace, open_fresh_workspace
from harness.system.process import launch
from harness.system.process.job import Exit
from harness.tasks.stacking import merge_layers, open_stack, read_stack


@contextmanager
def open_candidate(project: Project, task_id: str) -> Iterator[Workspace]:
    """Yield a workspace with a task's candidate, set up and with its services running. Nothing is recorded.

    It is on this machine's network, as set-up is, so that a browser can reach it.
    """
    require_owner("try a candidate")
    project.learn_secrets()
    with Context.temporary(project, project.build_base().base, "try") as context:
        commit = _merge_candidate(context, task_id)
        try:
            with open_fresh_workspace(context, choose_for_set_up(context.policy)) as workspace:
                workspace.prepare(commit)
                yield workspace
        except (SetupFailed, launch.Lost) as error:
            raise Broken("workspace.setup", f"{error}.", f"harness show {task_id}") from None


def _merge_candidate(context: Context, task_id: str) -> Sha:
    """Return a commit of the base with the task's changeset, and the unlanded work that it stands on."""
    with context.project.ledger.read() as reader:
        task, changeset = reader.task(task_id), reader.changeset(task_id)
        stack = read_stack(reader, changeset)
    if task.delivery.landed:
        raise Refused("task.cannot-try", f"cannot try {task.id}: it has landed.", f"try {context.base.target} itself")
    if unbuilt := [each.id for each in changeset.tasks if not each.build.candidate]:
        raise Refused("task.no-candidate", f"there is no candidate for {listing(unbuilt)} yet.", task.status.next)
    if changeset.is_previewed and context.base.above:
        return context.base.commit
    context.project.obtain(*changeset.commits)
    with open_stack(context) as empty:
        composed = merge_layers(empty, stack.but(optional=tuple(stack.layers)))[1].compose(changeset)
    if isinstance(composed, Rework):
        why = one_line(next(iter(composed.findings.values()))[0].text, 500)
        raise Refused("task.cannot-try", f"cannot try {task.id}: {why.rstrip('.')}.", "harness run")
    return composed.commit


def list_variables(workspace: Workspace) -> dict[str, str]:
    """Return the variables that say where the workspace's port and services are."""
    names = ("HARNESS_PORT", *(name for service in workspace.context.policy.service for name in service.env))
    return {name: workspace.context.project.ledger.secrets.redact_text(workspace.variables[name]) for name in names}


def run_command(workspace: Workspace, command: Sequence[str], show: Callable[[bytes], None]) -> Exit:
    """Run a command in the sandbox, and pass on its output in whole lines, redacted.

    It gets no terminal, through which it could type in the owner's shell.
    """
    context, shown = workspace.context, 0
    folder, job = context.next_job(), workspace.job(tuple(command), SERVER_TIMEOUT)

    def pass_on(*, is_last: bool = False) -> bool:
        nonlocal shown
        with suppress(FileNotFoundError), folder.stdout.open("rb") as log:
            log.seek(shown)
            new = log.read()
            if lines := new if is_last else new[: new.rfind(b"\n") + 1]:
                shown += len(lines)
                show(make_safe(lines.decode(errors="replace"), context.project.ledger.secrets).encode())
        return False

    launch.start(workspace.sandbox.contain(job, workspace.containment), folder, holding=workspace.locks)
    try:
        return launch.wait(folder, context.control.stop, pass_on)
    finally:
        launch.stop(folder)
        pass_on(is_last=True)
