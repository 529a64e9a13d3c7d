"""Records facts in memory inside a transaction, including those that the board learns by itself."""

from collections.abc import Sequence
from typing import Literal

from harness.ledger.ledger import Writer
from harness.model.base.causes import Replaced, SourceGone
from harness.model.base.ids import TaskId
from harness.model.base.text import listing, one_line, sanitize, tail
from harness.model.memory import evidence, facts, handoffs
from harness.model.memory.authors import HARNESS, Author
from harness.model.memory.facts import Fact, merge_facts
from harness.model.memory.lessons import Lesson
from harness.model.records import events as ev
from harness.model.records.work import Finding, Operation
from harness.model.tasks.states import FINISHED
from harness.model.tasks.task import Task
from harness.tasks import delivery


def learn_from_events(tx: Writer) -> None:
    """Record the facts, lessons, handoffs and message changes that follow from this transaction's events."""
    for event in list(tx.appended):
        match event:
            case ev.AgentSetAside():
                _note_fact(
                    tx, HARNESS, facts.NewFact(type="incident", text=f"{event.agent} was set aside: {event.reason}")
                )
            case ev.FindingsRaised():
                _learn_from_finding(tx, tx.task(event.tasks[0]), event.findings[0], event.charge != "conflict_repairs")
            case ev.OperationEnded() if (attempt := tx.operation(event.operation)).kind == "build" and attempt.launch:
                _hand_off_build(tx, attempt, event)
            case ev.TaskMoved() if event.standing.state in FINISHED:
                delivery.settle_messages(tx, event.tasks[0])
            case ev.LandingObserved():
                for task in event.tasks:
                    _accept_decisions(tx, task)


def count_against(tx: Writer, lesson: Lesson, task: Task, why: str) -> Lesson:
    """Record a task as evidence against a lesson, once, and return the doubted, narrowed or retired lesson."""
    if any(each.task == task.id for each in lesson.against):
        return lesson
    others = (tx.task(other) for other, given in tx.memory.tasks_offered(lesson.id).items() if given)
    passed = sum(bool(other.delivery.landed and not other.history.failed_rounds) for other in others)
    new = evidence.add_counterexample(
        lesson, task, why, tx.task(lesson.tests.positive) if lesson.tests else None, passed
    )
    change = "is retired" if new.state == "retired" else "is narrowed" if new.against[-1].narrowed else "is doubted"
    tx.append(ev.LessonRecorded(tasks=(task.id,), lesson=new, change=f"{change}, by {task.id}: {why}"))
    return new


def _note_fact(tx: Writer, author: Author, new: facts.NewFact) -> None:
    source = facts.Source(author=author, at=tx.now, evidence=f"the ledger, up to event {tx.head()[0]}")
    record_fact(tx, facts.make_fact(new.but(text=sanitize(new.text)), source, {}))


def _learn_from_finding(tx: Writer, task: Task, finding: Finding, is_own_fault: bool) -> None:
    """Record a failed integration as a fact, and suggest or doubt a lesson if the task was at fault."""
    said, symptom = evidence.extract_symptom(finding)
    if finding.source == "contract" or (finding.source == "check" and finding.commits):
        partners = f" with {listing(finding.fails_with)}" if finding.fails_with else ""
        places = f" (it changed {listing(task.build.paths, 5)})" if task.build.candidate else ""
        text = one_line(f"{task.id} failed integration{partners}{places}: {said}", facts.LONGEST)
        _note_fact(tx, HARNESS.but(task=task.id), facts.NewFact(type="finding", text=text, expires=30 * facts.DAY))
    if not is_own_fault or finding.source in ("attempt", "report", "conflict") or not task.build.candidate:
        return
    lesson = tx.memory.find_lesson(f"l-{symptom}") or evidence.suggest_lesson(task, finding).but(origins=())
    if lesson.state in ("trial", "active") and tx.memory.lessons_offered_to(task.id).get(lesson.id):
        count_against(tx, lesson, task, "it was given the lesson, and failed in the same way")
    elif lesson.state == "proposed" and task.id not in lesson.origins and len(lesson.origins) < 20:
        lesson = lesson.but(origins=(*lesson.origins, task.id))
        tx.append(ev.LessonRecorded(tasks=(task.id,), lesson=lesson, change=f"is suggested by {task.id}'s failure"))


def _hand_off_build(tx: Writer, attempt: Operation, end: ev.OperationEnded) -> None:
    """Write a handoff for a build attempt, unless it saved its own and ended well.

    If it saved early and was then cut short, its own handoff says too little.
    """
    task = tx.task(attempt.tasks[0])
    has_saved = any(save.author.attempt == attempt.id for save in tx.memory.heads(task.id))
    if not (has_saved and end.worked):
        how = "stopped to ask" if task.question and task.question.kind == "builder" else "ended"
        journal = f"{attempt.id} by {attempt.agent and attempt.agent.name} {how}: {end.result}"
        is_its_own = task.build.candidate and task.build.candidate.attempt == attempt.id
        more = [f"It changed {listing(task.build.paths, 20)}."] if is_its_own else []
        more += ["It may have done more since its last save."] if has_saved else []
        more += [f"Its last words: {tail(end.summary, 1500)}"] if end.summary else []
        leave_handoff(tx, task, journal, more)


def leave_handoff(tx: Writer, task: Task, journal: str, more: Sequence[str] = ()) -> None:
    """Save a handoff in harness's name that says what happened and where the task's work is kept."""
    kept = [f"The work so far is kept as {task.build.work.ref}."] if task.build.work else []
    last = tx.memory.current(task.id)
    sections = handoffs.make_fallback_handoff(sanitize("\n".join([f"{journal.rstrip('.')}.", *kept, *more])), last)
    save = handoffs.make_save(
        task.id, sections, sanitize(journal), HARNESS.but(task=task.id), tx.now, [last.id] if last else []
    )
    tx.append(ev.HandoffSaved(tasks=(task.id,), save=save))


def clear_handoff(tx: Writer, task: Task, journal: str) -> None:
    """Replace every handoff of a task by one that carries nothing forward."""
    if heads := tx.memory.heads(task.id):
        sections, parents = handoffs.make_fallback_handoff(f"{journal}.", None), [each.id for each in heads]
        save = handoffs.make_save(task.id, sections, journal, HARNESS.but(task=task.id), tx.now, parents)
        tx.append(ev.HandoffSaved(tasks=(task.id,), save=save))


def _accept_decisions(tx: Writer, task: TaskId) -> None:
    """Activate the decisions that a landed task proposed, as advice for others. Only the owner can make one firm."""
    for fact in tx.memory.facts_by_key(f"@task:{task}"):
        if fact.state == "proposed" and task in fact.deciders:
            tx.append(ev.FactRecorded(tasks=(task,), fact=fact.but(state="active"), change="accepted"))


def record_fact(tx: Writer, new: Fact) -> Fact:
    """Record a fact and return it as stored. A duplicate adds one more source to the earlier fact."""
    old, task = tx.memory.find_fact(new.id), new.sources[-1].author.task
    fact = merge_facts(old, new) if old else new
    tasks = (task,) if task and not new.origin and tx.find_task(task) else ()
    tx.append(ev.FactRecorded(tasks=tasks, fact=fact, change="restated" if old else "added"))
    return fact


def end_fact(
    tx: Writer,
    fact: Fact,
    state: Literal["superseded", "retired"],
    why: str,
    cause: Replaced | SourceGone | None = None,
) -> None:
    """Supersede or retire a fact, and retire what a model derived from it, unless that is its replacement."""
    tx.append(ev.FactRecorded(fact=fact.but(state=state, why=why, stored_cause=cause), change=state))
    for derived in tx.memory.facts_by_key(f"@cites:{fact.id}"):
        if fact.id not in derived.replaces and not derived.vouched and tx.memory.fact(derived.id).is_live:
            end_fact(tx, derived, "retired", f"it rests on {fact.id}, which is {state}")
