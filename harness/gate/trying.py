"""Runs a candidate for the owner to try: on the target as it is now, in a workspace that is thrown away."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from harness.agents.adapters.transcripts.lines import make_safe
from harness.model.base.errors import Broken, Refused
from harness.model.base.fragments import cut_unfinished
from harness.model.base.ids import Sha
from harness.model.base.secrets import Secrets
from harness.model.base.text import listing, one_line
from harness.model.tasks.task import Rework
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.containment import choose_for_set_up
from harness.project.workspace.context import Context
from harness.project.workspace.sandbox import SERVER_TIMEOUT
from harness.project.workspace.workspace import SetupFailed, Workspace, open_fresh_workspace
from harness.system.process import launch
from harness.system.process.feeding import InputFeed
from harness.system.process.job import Exit
from harness.tasks.stacking import compose_without_blame

_LONGEST_PROMPT = 2000
"""Bytes. A longer line is shown only once it has ended."""


@contextmanager
def open_candidate(project: Project, task_id: str) -> Iterator[Workspace]:
    """Yield a workspace with a task's candidate, set up and with its services running. Nothing is recorded.

    It is on this machine's network, as set-up is, so that a browser can reach it.
    """
    require_owner("try a candidate")
    project.refresh_target()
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
    if task.delivery.landed:
        raise Refused("task.cannot-try", f"cannot try {task.id}: it has landed.", f"try {context.base.target} itself")
    if unbuilt := [each.id for each in changeset.tasks if not each.build.candidate]:
        raise Refused("task.no-candidate", f"there is no candidate for {listing(unbuilt)} yet.", task.status.next)
    if changeset.is_previewed and context.base.above:
        return context.base.commit
    if isinstance(composed := compose_without_blame(context, changeset), Rework):
        why = one_line(next(iter(composed.findings.values()))[0].text, 500)
        raise Refused("task.cannot-try", f"cannot try {task.id}: {why.rstrip('.')}.", "harness run")
    return composed.commit


def list_variables(workspace: Workspace) -> dict[str, str]:
    """Return the variables that say where the workspace's port and services are."""
    names = ("HARNESS_PORT", *(name for service in workspace.context.policy.service for name in service.env))
    return {name: workspace.context.project.ledger.secrets.redact_text(workspace.variables[name]) for name in names}


def run_command(workspace: Workspace, command: Sequence[str], source: int | None, show: Callable[[str], None]) -> Exit:
    """Run a command in the sandbox with the input from `source`, and pass on its output, redacted.

    It gets a pipe and not the terminal, through which it could type in the owner's shell.
    """
    context = workspace.context
    folder, job = context.next_job(), workspace.job(tuple(command), SERVER_TIMEOUT)
    output = _Output(folder.stdout, context.project.ledger.secrets)

    def pass_on() -> bool:
        feed.pass_on()
        show(output.read())
        return False

    with closing(InputFeed(source, folder)) as feed:
        launch.start(workspace.sandbox.contain(job, workspace.containment), folder, holding=workspace.locks)
        try:
            return launch.wait(folder, context.control.stop, pass_on)
        finally:
            launch.stop(folder)
            show(output.read(is_last=True))


class _Output:
    """A reader of a growing log. Each line is redacted whole, though its start may have been given out as a prompt."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self._path, self._secrets = path, secrets
        self._line_start, self._unfinished, self._given = 0, b"", ""

    def read(self, *, is_last: bool = False) -> str:
        """Return the new lines, or else an unfinished one that has stopped growing, less any start of a secret."""
        new = b""
        with suppress(FileNotFoundError), self._path.open("rb") as log:
            log.seek(self._line_start)
            new = log.read()
        if lines := new if is_last else new[: new.rfind(b"\n") + 1]:
            text = make_safe(lines.decode(errors="replace"), self._secrets).removeprefix(self._given)
            self._line_start, self._unfinished, self._given = self._line_start + len(lines), b"", ""
            return text
        is_resting, self._unfinished = new == self._unfinished, new
        if not is_resting or len(new) > _LONGEST_PROMPT:
            return ""
        [safe] = cut_unfinished([make_safe(new.decode(errors="ignore"), self._secrets)], self._secrets)
        if not safe.startswith(self._given):
            return ""
        text, self._given = safe.removeprefix(self._given), safe
        return text
