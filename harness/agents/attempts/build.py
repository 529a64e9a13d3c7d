"""A build attempt that the harness launches."""

from dataclasses import replace
from pathlib import Path

from harness.agents.adapters.protocol import AgentResult, Failure, Transcript
from harness.agents.attempts import agent
from harness.agents.attempts.negotiate import landed_in, propose_midway
from harness.agents.attempts.notes import keep_notes
from harness.agents.attempts.start import lay_out
from harness.agents.attempts.unsaved import recover_files, saving
from harness.agents.attempts.work import candidate_of, save_attempt
from harness.ledger.database import Disconnected
from harness.ledger.ledger import Writer
from harness.model.base.documents import as_text
from harness.model.base.errors import behind
from harness.model.base.text import listing, one_line, sanitize, tail
from harness.model.config.policy import Policy
from harness.model.records import events as ev
from harness.model.records.caveats import Caveat, find_untold_source
from harness.model.records.work import Candidate, Finding, Operation, Session, Work
from harness.model.tasks.task import Changeset, Question, Rework, Task
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import pooled
from harness.system.git.command import decoded
from harness.system.git.worktrees.pool import unsaved_mark
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.files import write_atomically
from harness.tasks import claims
from harness.tasks.rework import ask, send_back
from harness.tasks.writes import write


def build(context: Context, operation: Operation, changeset: Changeset) -> None:
    if recover_files(context.project, operation.tasks[0]):
        with context.project.ledger.read() as reader:
            changeset = reader.changeset(operation.tasks[0])
    with pooled(context, "build", agent.containment_of(context, operation)) as workspace:
        task = changeset.task(operation.tasks[0])
        own = agent.agent_of(operation).name, operation.host  # A vendor keeps its sessions on that machine's disk.
        session = task.session if task.session and (task.session.agent, task.session.host) == own else None
        brief = lay_out(workspace, task, changeset).but(resumed=session is not None)
        # Marked before the launch is recorded: a restart takes this worktree's files to be this attempt's.
        write_atomically(unsaved_mark(workspace.worktree), operation.id.encode())
        try:
            operation, job, stdin = agent.announce(workspace, operation, brief, session)
        except Exception as error:
            if not behind(error, Disconnected):  # Otherwise the launch may have been recorded.
                unsaved_mark(workspace.worktree).unlink()
            raise
        agent.start(workspace, job, stdin)
        collect_build(context, operation)


def collect_build(context: Context, operation: Operation) -> None:
    """However the attempt ends, its files are saved first."""
    assert operation.launch
    worktree = Worktree(context.repository, Path(operation.launch.worktree))
    with saving(worktree):
        transcript, reading = agent.collect(context, operation)
        context.control.say("saving its work")
        with context.project.ledger.read() as reader:
            task, collected = reader.task(operation.tasks[0]), reader.operation(operation.id)
        work, untouched = save_attempt(worktree, task, collected)
    keep_notes(context, operation, transcript.report)
    candidate = None if reading.failure else _candidate(context, operation, task, work, untouched)
    untold = candidate and find_untold_source(task.work.caveats if task.work else (), candidate.caveats)
    landed = landed_in(context) if reading.proposal else {}
    with write(context.project) as tx:
        if refused := claims.refusal(tx, tx.task(task.id), operation.claim, work):
            result = f"set aside, as the task is now {tx.task(task.id).state}: {refused.message}"
        elif candidate and not untold:
            tx.append(ev.CandidateSubmitted(tasks=operation.tasks, candidate=candidate))
            result = f"candidate {candidate.commit[:10]}"
        else:
            if work:
                tx.append(ev.WorkSaved(tasks=operation.tasks, work=work, continues=True))
            _keep_session(tx, operation, task, reading)
            if reading.proposal and reading.failure and reading.failure.kind == "proposal":
                tx.append(ev.ClaimReleased(tasks=operation.tasks, why=reading.failure.detail))
                unusable = propose_midway(tx, context, operation, reading.proposal, landed)
                reading = replace(reading, failure=unusable or reading.failure)
            if untold:
                result = _return_ignored_source(tx, operation, untold)
            else:
                result = _fall_short(tx, operation, transcript, reading, context.policy)
        agent.end(tx, operation, reading, result)
    unsaved_mark(worktree).unlink(missing_ok=True)


def _candidate(
    context: Context, operation: Operation, task: Task, work: Work | None, untouched: bool
) -> Candidate | None:
    """A round that changed nothing offers the earlier work as it was, so what was held against it still stands.

    It cannot settle a conflict, though: that would let git's default pick a side.
    """
    assert operation.launch
    launch, last = operation.launch, task.candidate
    if untouched:
        work = None if launch.conflicts else work or task.work
    if not work:
        return None
    if last and last.commit == work.commit:
        return last.but(round=task.round, caveats=work.caveats, with_ignored=work.with_ignored)
    if not (candidate := candidate_of(context.repository, task, work)).paths:
        return None
    return candidate.but(attempt=operation.id, package=launch.package, containment=launch.containment)


def _keep_session(tx: Writer, operation: Operation, task: Task, reading: AgentResult) -> None:
    """An attempt that was cut short goes on with its own history. One that failed by itself starts afresh."""
    assert operation.launch
    session = None
    if reading.failure and reading.failure.kind != "work" and reading.session:
        session = Session(agent=agent.agent_of(operation).name, id=reading.session, host=operation.host)
        earlier = operation.launch.resumes or session
        cost = earlier.cost_usd + (reading.usage.cost_usd or 0)
        session = session.but(cost_usd=cost, tokens=earlier.tokens.with_tokens_of(reading.usage, 1))
    if session != task.session:
        tx.append(ev.SessionKept(tasks=operation.tasks, session=session))


def _fall_short(tx: Writer, operation: Operation, transcript: Transcript, reading: AgentResult, policy: Policy) -> str:
    conflicts = operation.launch.conflicts if operation.launch else ()
    idle = f"it did not settle the conflict in {listing(conflicts)}" if conflicts else "it changed nothing"
    failure = reading.failure or Failure("work", idle)
    if failure.kind == "stopped":
        tx.append(ev.ClaimReleased(tasks=operation.tasks, why=failure.detail, keeps_resources=True))
    elif failure.kind == "question":
        ask(tx, operation, failure.detail, reading.summary, policy)
    elif failure.kind == "report":
        return _return_report(tx, operation, failure, transcript.report)
    elif failure.kind == "work":
        said, work = reading.summary or decoded(transcript.stderr), tx.task(operation.tasks[0]).work
        caveats = (caveat.text for caveat in work.caveats) if work and not reading.failure else ()
        text = one_line(". ".join([f"the builder gave no candidate: {failure.detail}", *caveats]), 1000)
        finding = Finding(source="attempt", text=text, output=sanitize(tail(said, 2000)) or None)
        send_back(tx, Rework(findings={operation.tasks[0]: [finding]}), policy)
    elif failure.kind != "proposal":
        agent.record_failure(tx, operation, failure, policy.limits)
    return failure.detail


def _return_report(tx: Writer, operation: Operation, failure: Failure, report: bytes | None) -> str:
    """Send an unreadable report back once, at no cost in repairs. The second goes to the owner, as it was written."""
    task, text = tx.task(operation.tasks[0]), one_line(f"its report cannot be read: {failure.detail}", 1000)
    finding = Finding(source="report", text=text, output=sanitize(tail(as_text(report or b""), 2000)) or None)
    tx.append(ev.FindingsRaised(tasks=operation.tasks, findings=(finding,), charge=None))
    if earlier := [each for each in task.findings if each.source == "report"]:
        written = "\n".join(dict.fromkeys(each.output for each in (finding, earlier[0]) if each.output))
        question = Question(kind="failures", reason=text, next=f"harness retry {task.id}", evidence=written or None)
        tx.append(ev.TaskAsked(tasks=operation.tasks, question=question))
    return text


def _return_ignored_source(tx: Writer, operation: Operation, source: Caveat) -> str:
    """Only the builder knows whether its change needs those files. It is asked once, at no cost in repairs."""
    text = f"{source.text} If the task needs them, change the ignore rule or stage them. If not, change nothing."
    tx.append(ev.FindingsRaised(tasks=operation.tasks, findings=(Finding(source="attempt", text=text),), charge=None))
    return "it left new source files that git ignores"
