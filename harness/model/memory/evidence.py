"""Decides which tasks a lesson is for, and weighs the evidence for and against the lesson."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.base.fields import match_paths
from harness.model.base.ids import TaskId, digest
from harness.model.base.text import one_line, sanitize
from harness.model.memory.authors import HARNESS
from harness.model.memory.lessons import Counterexample, Lesson
from harness.model.memory.places import surely_overlap
from harness.model.memory.terms import extract_terms, normalise_wording
from harness.model.records.work import Finding
from harness.model.tasks.task import Task

RETIRED_AT = 3
"""Counterexamples, if they also outnumber the tasks that passed with it."""


@dataclass(frozen=True)
class Outline:
    """The text and paths of a task, which lessons are matched against."""

    text: str
    paths: tuple[str, ...]


def make_outline(task: Task) -> Outline:
    """Return a task's text, and the paths that it may change, that its text names and that it has changed."""
    spec = task.spec
    named = [path.rstrip(".") for path in re.findall(r"(?<![\w/:.-])[\w.-]+/[\w./-]*", spec.text)]
    return Outline(spec.text, tuple(dict.fromkeys((*spec.paths, *spec.deliverables, *named, *task.build.paths))))


def explain_match(lesson: Lesson, outline: Outline) -> str | None:
    """Return why a lesson applies to a task, or None if it does not."""
    paths = [path for path in outline.paths if not _touches(lesson.unless, [path])]
    if outline.paths and not paths:
        return None
    known = set(extract_terms(outline.text))
    if word := next(
        (word for word in lesson.words if (wanted := extract_terms(word)) and known.issuperset(wanted)), None
    ):
        return f'the task mentions "{one_line(word)}"'
    return "the task works where it applies" if _touches(lesson.paths, paths) else None


def _touches(patterns: Sequence[str], paths: Sequence[str]) -> bool:
    broad = [path for path in paths if path.endswith(("/", "*"))]
    return bool(patterns) and bool(match_paths(patterns, paths) or surely_overlap(patterns, broad))


def is_withheld(lesson: Lesson, task: TaskId) -> bool:
    """Tell whether this task goes without a lesson that is on trial.

    Half the tasks that it matches do, so that there is something to compare with.
    """
    return lesson.state == "trial" and int(digest([lesson.id, task])[:8], 16) % 2 == 1


def explain_failed_test(lesson: Lesson, positive: Task, negative: Task, *, was_given: bool) -> str | None:
    """Return why a lesson fails its two tests, or None if it passes.

    The positive test is a task that shows its worth, and the negative one a task that it must stay out of.
    """
    if not explain_match(lesson, make_outline(positive)):
        return f"it does not match its positive test, {positive.id}"
    if not positive.delivery.landed or not (positive.history.failed_rounds or was_given):
        return f"{positive.id} shows nothing: it must have landed after being sent back, or with the lesson"
    if why := explain_match(lesson, make_outline(negative)):
        return f"it matches its negative test, {negative.id}: {why}"
    return None


def extract_symptom(finding: Finding) -> tuple[str, str]:
    """Return a line that says what went wrong, and an id that is the same when it goes wrong that way again."""
    lines = [line for line in (finding.output or "").splitlines() if line.strip()]
    telling = next((line for line in lines if re.search(r"(?i)error|fail|assert|panic", line)), "".join(lines[-1:]))
    text = one_line(f"{finding.text}: {telling}" if telling else finding.text, 400)
    return text, digest([finding.source, re.sub(r"\b[0-9a-f]{7,}\b|\d+", "", normalise_wording(text))])[:8]


def suggest_lesson(task: Task, finding: Finding) -> Lesson:
    """Make a proposed lesson from a finding that sent a task back."""
    text, symptom = extract_symptom(finding)
    return Lesson(
        id=f"l-{symptom}",
        text=sanitize(f"Before you finish, rule this out, which has sent work back before: {text}"),
        author=HARNESS.but(task=task.id),
        paths=_find_places(task),
        origins=(task.id,),
        symptom=symptom,
    )


def add_counterexample(lesson: Lesson, task: Task, why: str, positive: Task | None, passed_with: int) -> Lesson:
    """Return the lesson after a counterexample, narrowed to stay out of where that task worked.

    If its positive test works there too, the case counts against the lesson instead, and enough such cases retire it.
    """
    kept = make_outline(positive).paths if positive else ()
    apart = [place for place in _find_places(task) if not _touches([place], kept)]
    narrower = lesson.but(unless=tuple(dict.fromkeys((*lesson.unless, *apart))))
    outline = make_outline(task)
    narrows = bool(positive and explain_match(lesson, outline) and not explain_match(narrower, outline))
    against = (*lesson.against, Counterexample(task=task.id, why=why, narrowed=narrows))
    lesson = (narrower if narrows else lesson).but(against=against)
    if (count := sum(not each.narrowed for each in against)) >= RETIRED_AT and count > passed_with:
        return lesson.but(state="retired", why=f"{count} counterexamples, against {passed_with} that passed with it")
    return lesson


def _find_places(task: Task) -> tuple[str, ...]:
    """Return patterns for the folders that a task worked in or, for a file at the top, for that file."""

    def place(path: str) -> str:
        folder = re.split(r"[*?[]", path.lstrip("/!"))[0].rpartition("/")[0]
        return f"{folder}/**" if folder else f"/{path.lstrip('/!')}"

    return tuple(dict.fromkeys(map(place, make_outline(task).paths)))[:20]
