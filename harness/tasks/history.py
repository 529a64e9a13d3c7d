"""Gathers one task's whole history from its events."""

from collections.abc import Iterator

from harness.ledger.overlaps import FileWait, read_file_waits, read_stacks
from harness.model.base.errors import Refused
from harness.model.base.fields import Model
from harness.model.base.ids import Digest, Sha, TaskId
from harness.model.config.plan import Contract, TaskSpec
from harness.model.gate.new_tests import summarize_latest
from harness.model.records import events as ev
from harness.model.records.work import CheckRun, Exchange, Finding, Operation, Review, Work
from harness.model.tasks.commit_messages import get_message
from harness.model.tasks.states import State
from harness.project.active_run import find_active_run
from harness.project.project import Project
from harness.tasks.loose_ends import LooseEnd, list_loose_ends
from harness.tasks.progress import AT_REST, Progress, read_progress


class RaisedFinding(Finding):
    round: int
    open: bool


class Attempt(Operation):
    summary: str | None = None


class TaskCheck(CheckRun):
    on: str


class TaskStory(Model):
    id: TaskId
    state: State
    reason: str
    next: str | None
    candidate: Sha | None
    landed: Sha | None
    receipt: Digest | None
    pull_request: str | None
    cost_usd: float | None
    unpriced_attempts: int
    round: int
    spec: TaskSpec
    contracts: list[Contract]
    attempts: list[Attempt]
    checks: list[TaskCheck]
    reviews: list[Review]
    findings: list[RaisedFinding]
    work: list[Work]
    """Everything that was ever built for it, each under a ref."""
    waits_for: FileWait | None = None
    stacked_on: tuple[str, ...] = ()
    """The unlanded tasks that it is built on, lowest first."""
    commit_message: str | None = None
    loose_ends: list[LooseEnd] = []
    phase: str | None = None
    phase_seconds: float | None = None
    seconds: float | None = None
    """How long agents have worked on it."""
    answers: tuple[Exchange, ...] = ()
    advice: tuple[str, ...] = ()
    """What the owner said with each retry or steer."""
    tests: dict[str, str] = {}
    """What the tests of each check with a report showed of its candidate, in a line."""


def read_story(project: Project, task_id: str) -> TaskStory:
    """Return a task's state with all its attempts, checks, reviews, findings and saved work."""
    has_run = bool(find_active_run(project.repository, project.ledger.database))
    with project.ledger.read() as reader:
        task = reader.task(task_id)
        landed = None if task.delivery.closed else task.delivery.landed
        receipt = reader.landing(landed).receipt if landed else None
        loose_ends = list_loose_ends(reader, task)
        events = reader.events(task.id)
        said = {event.operation: event.summary for event in events if isinstance(event, ev.OperationEnded)}
        started = [event.operation for event in events if isinstance(event, ev.OperationStarted)]
        attempts = [Attempt(**dict(reader.operation(op.id)), summary=said.get(op.id)) for op in started if op.agent]
        contracts = reader.contracts_of(task.id)
        wait, stacked_on = read_file_waits(reader.sql).get(task.id), read_stacks(reader.sql).get(task.id, ())
        progress = read_progress(reader.sql, [task.id], has_run=has_run).get(task.id, Progress())
    progress = Progress(seconds=progress.seconds) if task.state in AT_REST else progress
    raised = [event.findings for event in events if isinstance(event, ev.FindingsRaised)]
    return TaskStory(
        id=task.id,
        state=task.state,
        reason=progress.explain(wait.explain(task.status.reason) if wait else task.status.reason),
        next=task.status.next,
        candidate=task.build.candidate_commit,
        landed=task.delivery.landed,
        receipt=receipt,
        pull_request=task.delivery.pull.url if task.delivery.pull else None,
        cost_usd=task.history.cost_usd,
        unpriced_attempts=task.history.unpriced_attempts,
        round=task.history.round,
        spec=task.spec,
        contracts=contracts,
        attempts=attempts,
        checks=[TaskCheck(**event.run.model_dump(), on=event.on) for event in events if isinstance(event, ev.CheckRan)],
        reviews=[event.review for event in events if isinstance(event, ev.ReviewRecorded)],
        findings=[
            RaisedFinding(**dict(finding), round=round, open=finding in task.build.findings)
            for round, findings in enumerate(raised, start=1)
            for finding in findings
        ],
        work=list({work.ref: work for work in _list_work(events)}.values()),
        waits_for=wait,
        stacked_on=stacked_on,
        commit_message=get_message(task),
        loose_ends=loose_ends,
        **vars(progress),
        answers=task.history.answers,
        advice=task.history.notes,
        tests=summarize_latest(events) if task.gate.checked or task.delivery.landed else {},
    )


def _list_work(events: list[ev.Event]) -> Iterator[Work]:
    for event in events:
        if isinstance(event, ev.WorkSaved | ev.CandidateSubmitted):
            work = event.work if isinstance(event, ev.WorkSaved) else event.candidate
            if work.with_ignored:
                yield Work(commit=work.with_ignored, base=work.base, ref=work.refs[-1], author=work.author)
            yield work


def fetch_latest_work(project: Project, task_id: str) -> Work:
    """Return the task's candidate, or else its saved unfinished work, fetching the commit if necessary."""
    with project.ledger.read() as reader:
        task = reader.task(task_id)
    if work := task.build.candidate or task.build.work:
        project.obtain(work.commit)
        return work
    raise Refused("task.no-candidate", f"nothing has been built for {task.id} yet.", task.status.next)
