"""Reruns a handoff's allowed commands when work resumes, and records each result against its observation."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.memory import handoffs
from harness.memory.callers import Caller
from harness.model.base.errors import BadInput
from harness.model.base.fields import Command
from harness.model.base.ids import Sha
from harness.model.base.text import sanitize
from harness.model.memory.handoffs import (
    Handoff,
    Observation,
    Outcome,
    Recheck,
    authorise_recheck,
    judge_recheck,
    shorten_output,
)
from harness.model.records.events import ObservationRechecked
from harness.project.project import Project
from harness.project.workspace.containment import choose_sandbox
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, lease_workspace
from harness.system.errors import log_and_ignore
from harness.system.git.command import decode_output
from harness.tasks.writes import write

_MOST = 20
_LONGEST_OUTPUT = 2**18


@dataclass(frozen=True)
class _Printed:
    exit: int | None
    stdout: str
    """With no exit code, why the command could not be run. Empty if it was not allowed."""
    stderr: str = ""


def resume(project: Project, caller: Caller, scope: str) -> list[Handoff]:
    """Recheck a handoff's observations for a person or a chat, and return the handoff.

    An attempt's observations were rechecked when it began.
    """
    [current, *_] = handoffs.read(project, caller, scope)
    if not caller.author.attempt and any(each.recheck for each in current.save.sections.observations):
        with project.ledger.read() as reader:
            task = reader.find_task(scope)
        # With no policy, no command is allowed.
        with (
            log_and_ignore("rechecking", BadInput),
            Context.temporary(project, project.build_base().base, "recheck") as context,
        ):
            commit = (
                task.build.work.commit if task and task.build.work and not task.delivery.landed else context.base.commit
            )
            project.obtain(commit)
            recheck(context, scope, commit)
    return handoffs.read(project, caller, scope)


def recheck(context: Context, scope: str, commit: Sha) -> None:
    """Run the commands of a handoff's observations, and record the results.

    Each runs as a check does: on that commit in a clean worktree, so that nothing it writes is built on.
    """
    with context.project.ledger.read() as reader:
        save = reader.memory.current(scope)
    observations = {each.id: each for each in save.sections.observations if each.recheck} if save else {}
    turns = iter(range(_MOST))
    for observation in observations.values():
        if not (command := authorise_recheck(observation.recheck or "", context.policy.memory.recheck)):
            printed = _Printed(None, "")
        elif next(turns, None) is None:
            printed = _Printed(None, f"only {_MOST} commands are run for one handoff")
        else:
            printed = _run(context, command, commit)
        with write(context.project) as tx:
            earlier = tx.memory.rechecks(observation.id)
            result = _make_recheck(observation, printed, earlier, tx.now)
            if result.outcome != "not-allowed" or not earlier or earlier[-1].outcome != result.outcome:
                tx.append(ObservationRechecked(tasks=handoffs.find_scope_tasks(tx, scope), recheck=result))


def _make_recheck(observation: Observation, printed: _Printed, earlier: Sequence[Recheck], now: float) -> Recheck:
    exit, both = printed.exit, printed.stdout + printed.stderr
    if exit is None:
        outcome: Outcome = "error" if both else "not-allowed"
    else:
        first = next((each for each in earlier if each.exit == 0), None)
        outcome = judge_recheck(observation, exit, printed.stdout if exit else both, first)
    return Recheck(observation=observation.id, outcome=outcome, at=now, exit=exit, output=shorten_output(both))


def _run(context: Context, command: Command, commit: Sha) -> _Printed:
    with lease_workspace(context, "check", choose_sandbox(context.policy, network=True)) as workspace:
        try:
            workspace.prepare(commit)
        except SetupFailed as failed:
            return _Printed(None, str(failed))
        context.control.say("rechecking an observation")
        ran = workspace.run(command, context.policy.memory.recheck_time, separate_stderr=True)

    def text(stream: bytes) -> str:
        return sanitize(
            decode_output(context.redact(stream))[-_LONGEST_OUTPUT:].replace(f"{workspace.worktree.path}/", "")
        )

    if ran.exit.cause != "exit":
        return _Printed(None, f"it {ran.exit}")
    return _Printed(ran.exit.code, text(ran.stdout), text(ran.stderr))
