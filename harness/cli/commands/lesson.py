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
_NEXT = {"proposed": "trial {} --positive TASK --negative TASK", "trial": "activate {}"}


@lesson.default
@lesson.command(name="list")
def list_all(*, json: Json = False) -> None:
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
    """Show where it applies, its tests, its first-pass rates, and what counts against it."""
    [report] = lessons.report(Project.at(Path.cwd()), id).lessons
    rates = {"with it": report.given, "withheld": report.withheld, "without it": report.without}
    if json:
        output.print_json(report)
    else:
        _show(report.lesson, {name: f"first pass in {rate}" for name, rate in rates.items()}, json=False)


@lesson.command
def propose(text: Annotated[str, Prose], /, *, paths: Paths = None, words: Words = None, json: Json = False) -> None:
    """Propose something that builders should do differently.

    Parameters
    ----------
    text
        The advice.
    """
    project = Project.at(Path.cwd())
    _show(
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
    """Reword it, or change where it applies. It must then be tested again. An empty path or word clears those.

    Parameters
    ----------
    text
        Its new wording.
    """
    places = {name: [*filter(None, items)] for name, items in (("paths", paths), ("words", words)) if items}
    _show(lessons.edit(Project.at(Path.cwd()), id, given_fields(text=text, **places)), json=json)


@lesson.command
def trial(id: Id, /, *, positive: str, negative: str, json: Json = False) -> None:
    """Test it and, if it passes, give it to half the tasks that it matches.

    Parameters
    ----------
    positive
        A task that it must match, and that landed after being sent back or with the lesson.
    negative
        A task that it must not match.
    """
    _show(lessons.start_trial(Project.at(Path.cwd()), id, positive, negative), json=json)


@lesson.command
def activate(id: Id, /, *, json: Json = False) -> None:
    """Give a tested lesson to every task that it matches."""
    _show(lessons.activate(Project.at(Path.cwd()), id), json=json)


@lesson.command
def counter(id: Id, task: TaskArgument, /, *, why: Annotated[str, Prose], json: Json = False) -> None:
    """Record a task for which it was wrong. That narrows it or, in time, retires it.

    Parameters
    ----------
    why
        What went wrong.
    """
    _show(lessons.record_counterexample(Project.at(Path.cwd()), id, task, why), json=json)


@lesson.command
def retire(id: Id, /, *, why: Why = None, json: Json = False) -> None:
    """Stop giving it to anyone."""
    _show(lessons.retire(Project.at(Path.cwd()), id, why), json=json)


@lesson.command
def skill(id: Id, /, *, json: Json = False) -> None:
    """Offer a lesson that has helped as a skill file, in a task that is checked and reviewed."""
    from harness.agents.attempts.prebuilt import offer_skill  # The other commands make no commit.
    from harness.cli.board import show_task_state

    project = Project.at(Path.cwd())
    show_task_state(project.ledger.database, offer_skill(project, id), json=json)


def _show(shown: Lesson, more: dict[str, str] | None = None, *, json: bool) -> None:
    if json:
        output.print_json(shown)
        return
    output.say(
        (shown.id, "bold"),
        f" is {'on ' if shown.state == 'trial' else ''}{shown.state}",
        f": {shown.why}" if shown.why else "",
    )
    output.print_markdown(pages.said(shown.text))
    details = {
        "paths": listing(shown.paths, 20),
        "words": listing(shown.words, 20),
        "but not": listing(shown.unless, 20),
    }
    details |= {"from": f"{shown.author}; seen in {listing(shown.origins)}" if shown.origins else str(shown.author)}
    details |= {"tests": f"matches {shown.tests.positive}, and not {shown.tests.negative}"} if shown.tests else {}
    rows = [*(details | (more or {})).items(), *(("against", f"{each.task}: {each.why}") for each in shown.against)]
    output.columns(([(name, "dim"), value] for name, value in rows if value), indent=2)
    step = _NEXT.get(shown.state) if shown.paths or shown.words else "edit {} --path PATTERN --word WORD"
    output.next_command(step and f"harness lesson {step.format(shown.id)}")
