"""Proposes, tries, activates and retires lessons, and reports what each has done for first-pass rates."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.memory.callers import Caller, accept_input, write_as
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId
from harness.model.base.text import sanitize
from harness.model.gate import measures
from harness.model.memory.evidence import Outline, explain_failed_test, explain_match, make_outline
from harness.model.memory.lessons import Lesson, NewLesson, Tests, make_lesson
from harness.model.records.brief import Brief
from harness.model.records.events import LessonRecorded, LessonsMet
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.learning import count_against
from harness.tasks.writes import write


def propose(project: Project, caller: Caller, written: object) -> Lesson:
    """Record a proposed lesson, or return the one that has the same words."""
    lesson = make_lesson(accept_input(project, NewLesson, written, "the lesson", "lesson"), caller.author)
    with write_as(project, caller) as tx:
        if earlier := tx.memory.find_lesson(lesson.id):
            if caller.author.kind == "owner" and (earlier.paths, earlier.words) != (lesson.paths, lesson.words):
                raise Refused("lesson.exists", f"that is {lesson.id} already.", f"harness lesson edit {lesson.id}")
            return earlier
        tx.append(LessonRecorded(tasks=lesson.origins, lesson=lesson, change=f"is proposed by {caller.author}"))
    return lesson


def edit(project: Project, id: str, changes: dict[str, object]) -> Lesson:
    """Change a lesson. It goes back to `proposed`, and so leaves the briefs until it is tested again."""
    with project.ledger.read() as reader:
        old = reader.memory.lesson(id).model_dump(include={"text", "paths", "words"})
    new = accept_input(project, NewLesson, old | changes, "the lesson", "lesson")
    with _write_as_owner(project, "edit", id) as (tx, lesson):
        edited = lesson.but(**dict(new), unless=() if "paths" in changes else lesson.unless)
        if edited == lesson:
            return lesson
        return _record(tx, edited.but(state="proposed", tests=None, why=None), "is edited")


def start_trial(project: Project, id: str, positive: str, negative: str) -> Lesson:
    """Put a lesson on trial, if it passes its positive and negative tests."""
    with _write_as_owner(project, "try", id) as (tx, lesson):
        tests = Tests(positive=TaskId(positive), negative=TaskId(negative))
        _require_passing(tx, lesson, tests)
        return _record(tx, lesson.but(state="trial", tests=tests, why=None), "passes its tests, and goes on trial")


def activate(project: Project, id: str) -> Lesson:
    """Make a tested lesson active, so that every task that it matches is given it."""
    with _write_as_owner(project, "activate", id) as (tx, lesson):
        if not lesson.tests or lesson.state == "retired":
            message = f"{id} is {lesson.state}, and needs a positive and a negative test."
            raise Refused("lesson.untested", message, f"harness lesson trial {id} --positive TASK --negative TASK")
        _require_passing(tx, lesson, lesson.tests)
        return _record(tx, lesson.but(state="active"), "is active")


def record_counterexample(project: Project, id: str, task: str, why: str) -> Lesson:
    """Record a task as a counterexample to a lesson."""
    with _write_as_owner(project, "doubt", id) as (tx, lesson):
        if lesson.state not in ("trial", "active") or not explain_match(lesson, make_outline(tx.task(task))):
            raise Refused("lesson.not-given", f"{id} is not given to work like {task}.", f"harness lesson show {id}")
        return count_against(tx, lesson, tx.task(task), sanitize(why[:1000]))


def retire(project: Project, id: str, why: str | None) -> Lesson:
    with _write_as_owner(project, "retire", id) as (tx, lesson):
        return _record(tx, lesson.but(state="retired", why=sanitize(why or "the owner retired it")), "is retired")


def record_lessons_offered(tx: Writer, brief: Brief) -> None:
    """Record which lessons a task was given and which were withheld. Only its first build counts."""
    if brief.round != 1 or not brief.manifest or tx.memory.lessons_offered_to(task := brief.tasks[0].id):
        return
    offered = [item for item in brief.manifest.items if item.kind == "lesson"]
    given = tuple(item.id for item in offered if item.included)
    withheld = tuple(item.id for item in offered if item.is_withheld)
    if given or withheld:
        tx.append(LessonsMet(tasks=(task,), given=given, withheld=withheld))


@contextmanager
def _write_as_owner(project: Project, verb: str, id: str) -> Iterator[tuple[Writer, Lesson]]:
    require_owner(f"{verb} a lesson")
    with write(project) as tx:
        yield tx, tx.memory.lesson(id)


def _record(tx: Writer, lesson: Lesson, change: str) -> Lesson:
    tx.append(LessonRecorded(lesson=lesson, change=change))
    return tx.memory.lesson(lesson.id)


def _require_passing(reader: Reader, lesson: Lesson, tests: Tests) -> None:
    was_given = reader.memory.lessons_offered_to(tests.positive).get(lesson.id, False)
    if why := explain_failed_test(
        lesson, reader.task(tests.positive), reader.task(tests.negative), was_given=was_given
    ):
        raise Refused("lesson.test-failed", f"{lesson.id} fails: {why}.", f"harness lesson edit {lesson.id} --help")


@dataclass(frozen=True)
class LessonReport:
    """A lesson, with the rates at which tasks landed with no repair, with and without it.

    The first task that it was learnt from and its two tests are left out.
    """

    lesson: Lesson
    given: measures.Rate
    withheld: measures.Rate
    """Chosen by a hash during its trial, so this is the fair comparison."""
    without: measures.Rate
    """Those, and every other matching task that was built without it."""


@dataclass(frozen=True)
class Lessons:
    lessons: list[LessonReport]


def report(project: Project, id: str | None = None) -> Lessons:
    """Return every lesson, or only this one, with its rates."""
    require_owner("read every lesson")
    with project.ledger.read() as reader:
        lessons = [reader.memory.lesson(id)] if id else reader.memory.lessons()
        tasks = [task for task in map(reader.task, reader.task_ids() if lessons else ()) if task.history.first_build]
        judged = [(task, make_outline(task)) for task in tasks if task.delivery.landed or task.history.failed_rounds]
        return Lessons([_compute_rates(each, judged, reader.memory.tasks_offered(each.id)) for each in lessons])


def _compute_rates(lesson: Lesson, judged: list[tuple[Task, Outline]], met: dict[TaskId, bool]) -> LessonReport:
    own = {*lesson.origins[:1], *((lesson.tests.positive, lesson.tests.negative) if lesson.tests else ())}
    matching = [t for t, outline in judged if t.id not in own and (t.id in met or explain_match(lesson, outline))]

    def rate(*given: bool | None) -> measures.Rate:
        return measures.compute_rate([not task.history.failed_rounds for task in matching if met.get(task.id) in given])

    return LessonReport(lesson, rate(True), rate(False), rate(False, None))
