"""Adds the task that turns a proven lesson into a skill file."""

from harness.agents.attempts.prebuilt import add_prebuilt_task, prepare_candidate
from harness.agents.attempts.templates import render_template
from harness.memory.lessons import report
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId
from harness.model.base.text import one_line
from harness.model.config.plan import TaskSpec
from harness.project.project import Project
from harness.tasks.writes import write

_SKILL_FOLDERS = (".agents/skills", ".claude/skills")
_FEWEST_TASKS = 3


def offer_skill(project: Project, id: str) -> TaskId:
    """Add a task that turns a proven lesson into a skill file, and return its id."""
    [found] = report(project, id).lessons
    lesson, given, without = found.lesson, found.given, found.without
    if (
        lesson.state != "active"
        or given.count < _FEWEST_TASKS
        or without.rate is None
        or (given.rate or 0) <= without.rate
    ):
        message = f"{id} is {lesson.state}, and first passes are {given} with it and {without} without."
        hint = f"it must be active, and do better with it on at least {_FEWEST_TASKS} tasks that it was not learnt from"
        raise Refused("lesson.unproven", message, hint)
    name, base = f"lesson-{id.removeprefix('l-')}", project.base().commit
    text = render_template("lesson-skill", name=name, lesson=lesson).encode()
    spec = TaskSpec(
        id=TaskId(f"skill-{id}"),
        title=f"Add a skill: {one_line(lesson.text, 58)}",
        brief=f"Tasks passed first time in {given} cases with this advice, and in {without} without.",
        criteria=("The advice is true of this project, safe to follow, and says when it applies",),
    )
    files = {f"{folder}/{name}/SKILL.md": text for folder in _SKILL_FOLDERS}
    candidate = prepare_candidate(
        project, spec, base, project.repository.with_files(project.repository.objects.tree(base), files)
    )
    with write(project) as tx:
        add_prebuilt_task(tx, spec, candidate, allowed=files)
    return spec.id
