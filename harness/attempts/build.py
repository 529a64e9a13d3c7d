"""A build attempt that the harness launches."""

from pathlib import Path

from harness.agents.protocol import Failure, Reading, Transcript
from harness.attempts import agent
from harness.attempts.work import candidate_of, lay_out, save
from harness.board import claims
from harness.board.setbacks import send_back
from harness.board.writes import write
from harness.core import events as ev
from harness.core.errors import Broken, HarnessError
from harness.core.policy import Limits
from harness.core.records import Candidate, Finding, Operation, Work
from harness.core.task import Changeset, Setback, Task
from harness.core.text import one_line, tail
from harness.git.command import decoded
from harness.git.pool import unsaved_mark
from harness.git.worktree import Worktree
from harness.ledger.ledger import Writer
from harness.workspace.context import Context
from harness.workspace.workspace import pooled


def build(context: Context, operation: Operation, changeset: Changeset) -> None:
    with pooled(context, "build") as workspace:
        brief = lay_out(workspace, changeset.task(operation.tasks[0]), changeset)
        operation, job, stdin = agent.announce(workspace, operation, brief)
        unsaved_mark(workspace.worktree).touch()
        agent.start(workspace, job, stdin)
        collect_build(context, operation)


def collect_build(context: Context, operation: Operation) -> None:
    """However the attempt ends, its files are saved first."""
    assert operation.launch
    transcript, reading = agent.collect(context, operation)
    context.control.say("saving its work")
    with context.project.ledger.read() as reader:
        task = reader.task(operation.tasks[0])
    worktree = Worktree(context.repository, Path(operation.launch.worktree))
    try:
        work = save(worktree, task, operation.launch.base, agent.agent_of(operation))
    except (HarnessError, OSError) as error:
        raise Broken("work.unsaved", f"its files could not be saved, and stay in {worktree.path}: {error}") from error
    worktree.leave_branch()
    candidate = _candidate(context, operation, task, work) if work and not reading.failure else None
    with write(context.project) as tx:
        if refused := claims.refusal(tx, tx.task(task.id), operation.claim, work):
            result = refused.message
        elif candidate:
            tx.append(ev.CandidateSubmitted(tasks=operation.tasks, candidate=candidate))
            result = f"candidate {candidate.commit[:10]}"
        else:
            if work:
                tx.append(ev.WorkSaved(tasks=operation.tasks, work=work, continues=True))
            result = _fall_short(tx, operation, transcript, reading, context.policy.limits)
        agent.end(tx, operation, reading, result)
    unsaved_mark(worktree).unlink(missing_ok=True)


def _candidate(context: Context, operation: Operation, task: Task, work: Work) -> Candidate:
    """A round that changed nothing offers the same candidate again, so what was held against it still stands."""
    assert operation.launch
    objects, last = context.repository.objects, task.candidate
    untouched = objects.tree(work.commit) == objects.tree(operation.launch.commit)
    had_conflicts = any(finding.source == "conflict" for finding in task.findings)
    if last and task.work and task.work.commit == last.commit and untouched and not had_conflicts:
        return last
    return candidate_of(context.repository, work).but(attempt=operation.id, package=operation.launch.package)


def _fall_short(tx: Writer, operation: Operation, transcript: Transcript, reading: Reading, limits: Limits) -> str:
    if transcript.exit.cause == "stopped":
        tx.append(ev.ClaimReleased(tasks=operation.tasks, why="stopped", keeps_resources=True))
        return "stopped"
    failure = reading.failure or Failure("work", "it changed nothing")
    if failure.kind == "work":
        said = reading.summary or decoded(transcript.stderr)
        text = one_line(f"the builder gave no candidate: {failure.detail}", 1000)
        finding = Finding(source="attempt", text=text, output=tail(said, 2000) or None)
        send_back(tx, Setback(findings={operation.tasks[0]: [finding]}), limits)
    else:
        agent.record_failure(tx, operation, failure, limits)
    return failure.detail
