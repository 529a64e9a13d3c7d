"""Which tasks a lesson is for, and the evidence that earns it a place in their briefs or loses it one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.base.fields import matching
from harness.model.base.ids import TaskId, digest
from harness.model.base.text import one_line, sanitize
from harness.model.memory.authors import HARNESS
from harness.model.memory.lessons import Counterexample, Lesson
from harness.model.memory.places import surely_overlap
from harness.model.memory.terms import terms, wording
from harness.model.records.work import Finding
from harness.model.tasks.task import Task

WITHHELD = "on trial, and this task is one of those that go without"
RETIRED_AT = 3
"""Counterexamples, if they also outnumber the tasks that passed with it."""


@dataclass(frozen=True)
class Footprint:
    """A task, as a lesson is matched against it."""

    text: str
    paths: tuple[str, ...]


def footprint_of(task: Task) -> Footprint:
    """Its places are those that it may change, that its text names, and that it has changed."""
    spec = task.spec
    text = "\n".join([spec.title, spec.brief, *spec.criteria])
    named = [path.rstrip(".") for path in re.findall(r"(?<![\w/:.-])[\w.-]+/[\w./-]*", text)]
    changed = task.candidate.paths if task.candidate else ()
    return Footprint(text, tuple(dict.fromkeys((*spec.paths, *spec.deliverables, *named, *changed))))


def reason_to_apply(lesson: Lesson, footprint: Footprint) -> str | None:
    paths = [path for path in footprint.paths if not _touches(lesson.unless, [path])]
    if footprint.paths and not paths:
        return None
    known = set(terms(footprint.text))
    if word := next((word for word in lesson.words if (wanted := terms(word)) and known.issuperset(wanted)), None):
        return f'the task mentions "{one_line(word)}"'
    return "the task works where it applies" if _touches(lesson.paths, paths) else None


def _touches(patterns: Sequence[str], paths: Sequence[str]) -> bool:
    broad = [path for path in paths if path.endswith(("/", "*"))]
    return bool(patterns) and bool(matching(patterns, paths) or surely_overlap(patterns, broad))


def is_withheld(lesson: Lesson, task: TaskId) -> bool:
    """On trial, half the tasks that it matches go without, so that there is something to compare with."""
    return lesson.state == "trial" and int(digest([lesson.id, task])[:8], 16) % 2 == 1


def failed_test(lesson: Lesson, positive: Task, negative: Task, *, was_given: bool) -> str | None:
    """The positive test is a task that shows its worth, and the negative one a task that it must stay out of."""
    if not reason_to_apply(lesson, footprint_of(positive)):
        return f"it does not match its positive test, {positive.id}"
    if not positive.landed or not (positive.failed_rounds or was_given):
        return f"{positive.id} shows nothing: it must have landed after being sent back, or with the lesson"
    if why := reason_to_apply(lesson, footprint_of(negative)):
        return f"it matches its negative test, {negative.id}: {why}"
    return None


def symptom_of(finding: Finding) -> tuple[str, str]:
    """A line that says what went wrong, and a name that is the same when it goes wrong that way again."""
    lines = [line for line in (finding.output or "").splitlines() if line.strip()]
    telling = next((line for line in lines if re.search(r"(?i)error|fail|assert|panic", line)), "".join(lines[-1:]))
    text = one_line(f"{finding.text}: {telling}" if telling else finding.text, 400)
    return text, digest([finding.source, re.sub(r"\b[0-9a-f]{7,}\b|\d+", "", wording(text))])[:8]


def suggested(task: Task, finding: Finding) -> Lesson:
    text, symptom = symptom_of(finding)
    return Lesson(
        id=f"l-{symptom}",
        text=sanitize(f"Before you finish, rule this out, which has sent work back before: {text}"),
        author=HARNESS.but(task=task.id),
        paths=_places(task),
        origins=(task.id,),
        symptom=symptom,
    )


def countered(lesson: Lesson, task: Task, why: str, positive: Task | None, passed_with: int) -> Lesson:
    """It is kept out of where that task worked. If its positive test works there, the case counts against it."""
    kept = footprint_of(positive).paths if positive else ()
    apart = [place for place in _places(task) if not _touches([place], kept)]
    narrower = lesson.but(unless=tuple(dict.fromkeys((*lesson.unless, *apart))))
    footprint = footprint_of(task)
    narrows = bool(positive and reason_to_apply(lesson, footprint) and not reason_to_apply(narrower, footprint))
    against = (*lesson.against, Counterexample(task=task.id, why=why, narrowed=narrows))
    lesson = (narrower if narrows else lesson).but(against=against)
    if (count := sum(not each.narrowed for each in against)) >= RETIRED_AT and count > passed_with:
        return lesson.but(state="retired", why=f"{count} counterexamples, against {passed_with} that passed with it")
    return lesson


def _places(task: Task) -> tuple[str, ...]:
    """The folders that it worked in, or for a file at the top, that file."""

    def place(path: str) -> str:
        folder = re.split(r"[*?[]", path.lstrip("/!"))[0].rpartition("/")[0]
        return f"{folder}/**" if folder else f"/{path.lstrip('/!')}"

    return tuple(dict.fromkeys(map(place, footprint_of(task).paths)))[:20]
