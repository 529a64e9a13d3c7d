"""Launches a build attempt, and records the candidate, question or failure that it ends with."""

from dataclasses import replace
from pathlib import Path

from harness.agents.adapters.account import read_account
from harness.agents.adapters.protocol import AgentResult, Failure, Transcript
from harness.agents.adapters.registry import ADAPTERS
from harness.agents.attempts import agent
from harness.agents.attempts.ending import end_attempt, record_failure
from harness.agents.attempts.negotiate import read_target_contracts, record_builder_proposal
from harness.agents.attempts.notes import keep_notes
from harness.agents.attempts.offering import find_bad_subject, find_offer
from harness.agents.attempts.start import prepare_build
from harness.agents.attempts.unsaved import explain_save_failure, recover_files
from harness.agents.attempts.watching import BuildWatcher
from harness.agents.attempts.work import save_attempt
from harness.agents.attempts.workspaces import choose_containment
from harness.ledger.database import Disconnected
from harness.ledger.ledger import Writer
from harness.model.base.documents import decode_lossily
from harness.model.base.errors import find_cause
from harness.model.base.text import listing, one_line, sanitize, tail
from harness.model.config.policy import Policy
from harness.model.records import events as ev
from harness.model.records.caveats import Caveat, find_untold_source
from harness.model.records.work import Finding, Operation, Session, Work
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Question, Rework
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import lease_workspace
from harness.system.git.command import decode_output
from harness.system.git.worktrees.pool import get_unsaved_mark
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.files import write_atomically
from harness.tasks import claims
from harness.tasks.rework import record_question, send_back
from harness.tasks.steering import has_missed_steer
from harness.tasks.writes import write


def run_build(context: Context, operation: Operation, changeset: Changeset) -> None:
    """Prepare a workspace for the task, run its builder there, and collect the result."""
    if recover_files(context.project, operation.tasks[0]):
        with context.project.ledger.read() as reader:
            changeset = reader.changeset(operation.tasks[0])
    with lease_workspace(context, "build", choose_containment(context, operation)) as workspace:
        task = changeset.task(operation.tasks[0])
        own = agent.agent_of(operation).name, operation.host  # A vendor keeps its sessions on that machine's disk.
        session = (
            task.build.session
            if task.build.session and (task.build.session.agent, task.build.session.host) == own
            else None
        )
        brief = prepare_build(workspace, task, changeset, operation.stack).but(resumed=session is not None)
        # Marked before the launch is recorded: a restart takes this worktree's files to be this attempt's.
        write_atomically(get_unsaved_mark(workspace.worktree), operation.id.encode())
        try:
            operation, job, stdin = agent.prepare_launch(workspace, operation, brief, session)
        except Exception as error:
            if not find_cause(error, Disconnected):  # Otherwise the launch may have been recorded.
                get_unsaved_mark(workspace.worktree).unlink()
            raise
        agent.start_job(workspace, job, stdin)
        collect_build(context, operation)


def collect_build(context: Context, operation: Operation) -> None:
    """Wait for a builder and record its outcome. However the attempt ends, its files are saved first."""
    assert operation.launch
    worktree = Worktree(context.repository, Path(operation.launch.worktree))
    with explain_save_failure(worktree):
        transcript, reading = agent.collect(context, operation, BuildWatcher(context, operation, worktree).look_if_due)
        context.control.say("saving its work")
        with context.project.ledger.read() as reader:
            task, collected = reader.task(operation.tasks[0]), reader.operation(operation.id)
        work, untouched = save_attempt(worktree, task, collected)
    keep_notes(context, operation, transcript.report)
    account, candidate = read_account(reading.summary, transcript.report), None
    if not reading.failure:
        candidate = find_offer(context.repository, operation, task, work, account, untouched=untouched)
    bad_subject = candidate and find_bad_subject(candidate, task, context.policy)
    untold = candidate and find_untold_source(task.build.caveats, candidate.caveats)
    landed = read_target_contracts(context) if reading.proposal else {}
    was_cut_short = reading.failure and reading.failure.kind != "work"  # Otherwise the next session starts afresh.
    heard = ADAPTERS[agent.agent_of(operation).kind].find_heard(transcript.stdout)
    with write(context.project) as tx:
        if _was_interrupted(tx, operation):
            result = _carry_on(tx, operation, work, reading)
        elif has_missed_steer(tx, operation, heard):
            why = "it has yet to hear the owner's instruction"
            tx.append(ev.ClaimReleased(tasks=operation.tasks, why=why, keeps_resources=True))
            result = _carry_on(tx, operation, work, reading)
        elif refused := claims.check_claim(tx, tx.task(task.id), operation.claim, work):
            result = f"set aside, as the task is now {tx.task(task.id).state}: {refused.message}"
        elif candidate and not (untold or bad_subject):
            tx.append(ev.CandidateSubmitted(tasks=operation.tasks, candidate=candidate))
            result = f"candidate {candidate.commit[:10]}"
        else:
            if work:
                tx.append(ev.WorkSaved(tasks=operation.tasks, work=work, continues=True))
            _keep_session(tx, operation, _read_session(operation, reading) if was_cut_short else None)
            if reading.proposal and reading.failure and reading.failure.kind == "proposal":
                tx.append(ev.ClaimReleased(tasks=operation.tasks, why=reading.failure.detail))
                unusable = record_builder_proposal(tx, context, operation, reading.proposal, landed)
                reading = replace(reading, failure=unusable or reading.failure)
            if untold:
                result = _return_ignored_source(tx, operation, untold)
            elif bad_subject:
                send_back(tx, Rework(findings={task.id: [bad_subject]}), context.policy)
                result = "its commit message cannot be used"
            else:
                result = _record_no_candidate(tx, operation, transcript, reading, context.policy)
        end_attempt(tx, operation, reading, result)
    get_unsaved_mark(worktree).unlink(missing_ok=True)


def _was_interrupted(tx: Writer, operation: Operation) -> bool:
    """Return whether the owner steered or took the task during this attempt, and it is still waited for."""
    is_given_up = tx.operation(operation.id).ended_at
    return tx.task(operation.tasks[0]).build.interrupted == operation.claim and not is_given_up


def _carry_on(tx: Writer, operation: Operation, work: Work | None, reading: AgentResult) -> str:
    """Keep an interrupted attempt's files and session for whoever builds next, even if it had just finished."""
    assert operation.launch
    if work:
        tx.append(ev.WorkSaved(tasks=operation.tasks, work=work, continues=True))
    _keep_session(tx, operation, _read_session(operation, reading) or operation.launch.resumes)
    return "interrupted by the owner"


def _read_session(operation: Operation, reading: AgentResult) -> Session | None:
    """Return the agent's session with all that it has used so far, or None if it named none."""
    assert operation.launch
    if not reading.session:
        return None
    session = Session(
        agent=agent.agent_of(operation).name, id=reading.session, host=operation.host, folder=reading.session_folder
    )
    earlier = operation.launch.resumes or session
    cost = earlier.cost_usd + (reading.usage.cost_usd or 0)
    return session.but(cost_usd=cost, tokens=earlier.tokens.with_tokens_of(reading.usage, 1))


def _keep_session(tx: Writer, operation: Operation, session: Session | None) -> None:
    if session != tx.task(operation.tasks[0]).build.session:
        tx.append(ev.SessionKept(tasks=operation.tasks, session=session))


def _record_no_candidate(
    tx: Writer, operation: Operation, transcript: Transcript, reading: AgentResult, policy: Policy
) -> str:
    """Record what follows from a build that gave no candidate, and return the operation's result."""
    conflicts = operation.launch.conflicts if operation.launch else ()
    idle = f"it did not settle the conflict in {listing(conflicts)}" if conflicts else "it changed nothing"
    failure = reading.failure or Failure("work", idle)
    if failure.kind == "stopped":
        tx.append(ev.ClaimReleased(tasks=operation.tasks, why=failure.detail, keeps_resources=True))
    elif failure.kind == "question":
        record_question(tx, operation, failure.detail, reading.summary, policy)
    elif failure.kind == "report":
        return _return_report(tx, operation, failure, transcript.report)
    elif failure.kind == "work":
        said, work = reading.summary or decode_output(transcript.stderr), tx.task(operation.tasks[0]).build.work
        caveats = (caveat.text for caveat in work.caveats) if work and not reading.failure else ()
        text = one_line(". ".join([f"the builder gave no candidate: {failure.detail}", *caveats]), 1000)
        finding = Finding(source="attempt", text=text, output=sanitize(tail(said, 2000)) or None)
        send_back(tx, Rework(findings={operation.tasks[0]: [finding]}), policy)
    elif failure.kind != "proposal":
        record_failure(tx, operation, failure, policy.limits)
    return failure.detail


def _return_report(tx: Writer, operation: Operation, failure: Failure, report: bytes | None) -> str:
    """Send an unreadable report back once, at no cost in repairs. The second goes to the owner, as it was written."""
    task, text = tx.task(operation.tasks[0]), one_line(f"its report cannot be read: {failure.detail}", 1000)
    finding = Finding(source="report", text=text, output=sanitize(tail(decode_lossily(report or b""), 2000)) or None)
    tx.append(ev.FindingsRaised(tasks=operation.tasks, findings=(finding,), charge=None))
    if earlier := [each for each in task.build.findings if each.source == "report"]:
        written = "\n".join(dict.fromkeys(each.output for each in (finding, earlier[0]) if each.output))
        question = Question(kind="failures", reason=text, next=f"harness retry {task.id}", evidence=written or None)
        tx.append(ev.TaskAsked(tasks=operation.tasks, question=question))
    return text


def _return_ignored_source(tx: Writer, operation: Operation, source: Caveat) -> str:
    """Ask the builder about new source files that git ignores, once and at no cost in repairs.

    Only the builder knows whether its change needs them.
    """
    text = f"{source.text} If the task needs them, change the ignore rule or stage them. If not, change nothing."
    tx.append(ev.FindingsRaised(tasks=operation.tasks, findings=(Finding(source="attempt", text=text),), charge=None))
    return "it left new source files that git ignores"
