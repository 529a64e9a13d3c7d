"""A lesson's life: propose, trial, activate, retire. And what it has done for first-pass rates."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.memory.callers import Caller, taken_in, writing
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId
from harness.model.base.text import sanitize
from harness.model.gate import measures
from harness.model.memory.evidence import WITHHELD, Footprint, failed_test, footprint_of, reason_to_apply
from harness.model.memory.lessons import Lesson, NewLesson, Tests, proposed
from harness.model.records.brief import Brief
from harness.model.records.events import LessonRecorded, LessonsMet
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.learning import count_against
from harness.tasks.writes import write


def propose(project: Project, caller: Caller, written: object) -> Lesson:
    lesson = proposed(taken_in(project, NewLesson, written, "the lesson", "lesson"), caller.author)
    with writing(project, caller) as tx:
        if earlier := tx.memory.find_lesson(lesson.id):
            if caller.author.kind == "owner" and (earlier.paths, earlier.words) != (lesson.paths, lesson.words):
                raise Refused("lesson.exists", f"that is {lesson.id} already.", f"harness lesson edit {lesson.id}")
            return earlier
        tx.append(LessonRecorded(tasks=lesson.origins, lesson=lesson, change=f"is proposed by {caller.author}"))
    return lesson


def edit(project: Project, id: str, changes: dict[str, object]) -> Lesson:
    """It has not been tested as it now is, so it leaves the briefs until it has."""
    with project.ledger.read() as reader:
        old = reader.memory.lesson(id).model_dump(include={"text", "paths", "words"})
    new = taken_in(project, NewLesson, old | changes, "the lesson", "lesson")
    with _deciding(project, "edit", id) as (tx, lesson):
        edited = lesson.but(**dict(new), unless=() if "paths" in changes else lesson.unless)
        if edited == lesson:
            return lesson
        return _record(tx, edited.but(state="proposed", tests=None, why=None), "is edited")


def trial(project: Project, id: str, positive: str, negative: str) -> Lesson:
    with _deciding(project, "try", id) as (tx, lesson):
        tests = Tests(positive=TaskId(positive), negative=TaskId(negative))
        _require_passing(tx, lesson, tests)
        return _record(tx, lesson.but(state="trial", tests=tests, why=None), "passes its tests, and goes on trial")


def activate(project: Project, id: str) -> Lesson:
    with _deciding(project, "activate", id) as (tx, lesson):
        if not lesson.tests or lesson.state == "retired":
            message = f"{id} is {lesson.state}, and needs a positive and a negative test."
            raise Refused("lesson.untested", message, f"harness lesson trial {id} --positive TASK --negative TASK")
        _require_passing(tx, lesson, lesson.tests)
        return _record(tx, lesson.but(state="active"), "is active")


def counter(project: Project, id: str, task: str, why: str) -> Lesson:
    with _deciding(project, "doubt", id) as (tx, lesson):
        if lesson.state not in ("trial", "active") or not reason_to_apply(lesson, footprint_of(tx.task(task))):
            raise Refused("lesson.not-given", f"{id} is not given to work like {task}.", f"harness lesson show {id}")
        return count_against(tx, lesson, tx.task(task), sanitize(why[:1000]))


def retire(project: Project, id: str, why: str | None) -> Lesson:
    with _deciding(project, "retire", id) as (tx, lesson):
        return _record(tx, lesson.but(state="retired", why=sanitize(why or "the owner retired it")), "is retired")


def note_who_got_them(tx: Writer, brief: Brief) -> None:
    """A task counts as it was first built."""
    if brief.round != 1 or not brief.manifest or tx.memory.met_by(task := brief.tasks[0].id):
        return
    offered = [item for item in brief.manifest.items if item.kind == "lesson"]
    given = tuple(item.id for item in offered if item.included)
    withheld = tuple(item.id for item in offered if item.reason == WITHHELD)
    if given or withheld:
        tx.append(LessonsMet(tasks=(task,), given=given, withheld=withheld))


@contextmanager
def _deciding(project: Project, verb: str, id: str) -> Iterator[tuple[Writer, Lesson]]:
    require_owner(f"{verb} a lesson")
    with write(project) as tx:
        yield tx, tx.memory.lesson(id)


def _record(tx: Writer, lesson: Lesson, change: str) -> Lesson:
    tx.append(LessonRecorded(lesson=lesson, change=change))
    return tx.memory.lesson(lesson.id)


def _require_passing(reader: Reader, lesson: Lesson, tests: Tests) -> None:
    was_given = reader.memory.met_by(tests.positive).get(lesson.id, False)
    if why := failed_test(lesson, reader.task(tests.positive), reader.task(tests.negative), was_given=was_given):
        raise Refused("lesson.test-failed", f"{lesson.id} fails: {why}.", f"harness lesson edit {lesson.id} --help")


@dataclass(frozen=True)
class LessonReport:
    """Rates are of landing with no repair, leaving out the first that it was learnt from, and its tests."""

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
    require_owner("read every lesson")
    with project.ledger.read() as reader:
        lessons = [reader.memory.lesson(id)] if id else reader.memory.lessons()
        tasks = [task for task in map(reader.task, reader.task_ids() if lessons else ()) if task.first_build]
        judged = [(task, footprint_of(task)) for task in tasks if task.landed or task.failed_rounds]
        return Lessons([_rates(each, judged, reader.memory.who_met(each.id)) for each in lessons])


def _rates(lesson: Lesson, judged: list[tuple[Task, Footprint]], met: dict[TaskId, bool]) -> LessonReport:
    own = {*lesson.origins[:1], *((lesson.tests.positive, lesson.tests.negative) if lesson.tests else ())}
    matching = [t for t, footprint in judged if t.id not in own and (t.id in met or reason_to_apply(lesson, footprint))]

    def rate(*given: bool | None) -> measures.Rate:
        return measures.rate([not task.failed_rounds for task in matching if met.get(task.id) in given])

    return LessonReport(lesson, rate(True), rate(False), rate(False, None))
