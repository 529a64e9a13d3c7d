from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from harness.cli import output
from harness.cli.options import Json, Prose, TaskArgument, Why, given_fields
from harness.memory import callers, lessons, pages
from harness.model.base.text import listing, one_line
from harness.model.memory.lessons import Lesson
from harness.project.project import Project

lesson = App(name="lesson")
Id = Annotated[str, Parameter(help="The lesson's id.")]
Paths = Annotated[list[str] | None, Parameter(alias="--path", help="It is for tasks that work here. Repeat for more.")]
Words = Annotated[list[str] | None, Parameter(alias="--word", help="Or whose text has this. Repeat for more.")]
_NEXT_STEPS = {"proposed": "trial {} --positive TASK --negative TASK", "trial": "activate {}"}


@lesson.default
@lesson.command(name="list")
def list_lessons(*, json: Json = False) -> None:
    """List the lessons, with how often tasks passed first time with and without each."""
    report = lessons.report(Project.at(Path.cwd()))
    if json:
        output.print_json(report)
        return
    output.columns(
        [(r.lesson.id, "bold"), r.lesson.state, f"with {r.given}", f"without {r.without}", one_line(r.lesson.text, 160)]
        for r in report.lessons
    )
    if not report.lessons:
        output.say("There are no lessons.")


@lesson.command
def show(id: Id, /, *, json: Json = False) -> None:
    """Show where a lesson applies, its tests, its first-pass rates, and what counts against it."""
    [report] = lessons.report(Project.at(Path.cwd()), id).lessons
    rates = {"with it": report.given, "withheld": report.withheld, "without it": report.without}
    if json:
        output.print_json(report)
    else:
        _show_lesson(report.lesson, {name: f"first pass in {rate}" for name, rate in rates.items()}, json=False)


@lesson.command
def propose(text: Annotated[str, Prose], /, *, paths: Paths = None, words: Words = None, json: Json = False) -> None:
    """Propose something that builders should do differently.

    Parameters
    ----------
    text
        The advice.
    """
    project = Project.at(Path.cwd())
    _show_lesson(
        lessons.propose(project, callers.identify_caller(project), given_fields(text=text, paths=paths, words=words)),
        json=json,
    )


@lesson.command
def edit(
    id: Id,
    /,
    *,
    text: Annotated[str | None, Prose] = None,
    paths: Paths = None,
    words: Words = None,
    json: Json = False,
) -> None:
    """Reword a lesson, or change where it applies. It must then be tested again. An empty path or word clears those.

    Parameters
    ----------
    text
        Its new wording.
    """
    places = {name: [*filter(None, items)] for name, items in (("paths", paths), ("words", words)) if items}
    _show_lesson(lessons.edit(Project.at(Path.cwd()), id, given_fields(text=text, **places)), json=json)


@lesson.command
def trial(id: Id, /, *, positive: str, negative: str, json: Json = False) -> None:
    """Test a lesson and, if it passes, give it to half the tasks that it matches.

    Parameters
    ----------
    positive
        A task that it must match, and that landed after being sent back or with the lesson.
    negative
        A task that it must not match.
    """
    _show_lesson(lessons.start_trial(Project.at(Path.cwd()), id, positive, negative), json=json)


@lesson.command
def activate(id: Id, /, *, json: Json = False) -> None:
    """Give a tested lesson to every task that it matches."""
    _show_lesson(lessons.activate(Project.at(Path.cwd()), id), json=json)


@lesson.command
def counter(id: Id, task: TaskArgument, /, *, why: Annotated[str, Prose], json: Json = False) -> None:
    """Record a task for which a lesson was wrong. That narrows it or, in time, retires it.

    Parameters
    ----------
    why
        What went wrong.
    """
    _show_lesson(lessons.record_counterexample(Project.at(Path.cwd()), id, task, why), json=json)


@lesson.command
def retire(id: Id, /, *, why: Why = None, json: Json = False) -> None:
    """Stop giving a lesson to anyone."""
    _show_lesson(lessons.retire(Project.at(Path.cwd()), id, why), json=json)


@lesson.command
def skill(id: Id, /, *, json: Json = False) -> None:
    """Offer a lesson that has helped as a skill file, in a task that is checked and reviewed."""
    from harness.agents.attempts.skills import offer_skill  # The other commands make no commit.
    from harness.cli.board import show_task_state

    project = Project.at(Path.cwd())
    show_task_state(project.ledger.database, offer_skill(project, id), json=json)


def _show_lesson(found: Lesson, more: dict[str, str] | None = None, *, json: bool) -> None:
    if json:
        output.print_json(found)
        return
    output.say(
        (found.id, "bold"),
        f" is {'on ' if found.state == 'trial' else ''}{found.state}",
        f": {found.why}" if found.why else "",
    )
    output.print_markdown(pages.said(found.text))
    details = {
        "paths": listing(found.paths, 20),
        "words": listing(found.words, 20),
        "but not": listing(found.unless, 20),
    }
    details |= {"from": f"{found.author}; seen in {listing(found.origins)}" if found.origins else str(found.author)}
    details |= {"tests": f"matches {found.tests.positive}, and not {found.tests.negative}"} if found.tests else {}
    rows = [*(details | (more or {})).items(), *(("against", f"{each.task}: {each.why}") for each in found.against)]
    output.print_fields(rows)
    step = _NEXT_STEPS.get(found.state) if found.paths or found.words else "edit {} --path PATTERN --word WORD"
    output.next_command(step and f"harness lesson {step.format(found.id)}")
