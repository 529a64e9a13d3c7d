"""Makes a task that follows up an earlier one."""

from harness.model.base.errors import BadInput
from harness.model.base.text import count, one_line
from harness.model.tasks.states import FINISHED
from harness.project.project import Project
from harness.tasks.loose_ends import list_loose_ends
from harness.tasks.plans.loading import Loaded, add_task
from harness.tasks.plans.titles import find_free_id

_LONGEST_TITLE = 72
_MOST_TOUCHED = 30


def add_followup(project: Project, task_id: str, text: str | None, item: int | None, id: str | None) -> Loaded:
    """Add a task from the owner's words, one of the earlier task's loose ends, or both.

    It comes after the earlier task if that is still open, and is expected to touch the same files.
    """
    with project.ledger.read() as reader:
        task, text = reader.task(task_id), (text or "").strip()
        ends = list_loose_ends(reader, task)
        taken = set(reader.task_ids())
    if item is not None and not 1 <= item <= len(ends):
        message = f"{task.id} has {count(len(ends), 'loose end')}, so there is no item {item}."
        raise BadInput("followup.unknown-item", message, f"harness show {task.id}")
    if not (text or item):
        raise BadInput("followup.empty", "say what the follow-up is to do.", f'harness followup {task.id} "TEXT"')
    end = ends[item - 1] if item else None
    if end and end.followup:
        raise BadInput("followup.exists", f"{end.followup} was made of that item.", f"harness show {end.followup}")
    if id in taken:
        raise BadInput("followup.exists", f"{id} is on the board already.", "give another --id")
    first_line = text.partition("\n")[0] or f'Follow up on "{one_line(task.spec.title, _LONGEST_TITLE - 15)}"'
    title = one_line(first_line, _LONGEST_TITLE)
    fields: dict[str, object] = {
        "id": id or find_free_id(task.id[:58].rstrip("."), taken, first=2),
        "brief": "\n\n".join(filter(None, [text if text != title else "", end.as_brief if end else ""])),
        "follows": task.id,
        "after": [] if task.state in FINISHED else [task.id],
        "touches": [
            f"/{path}"
            for path in task.build.paths[:_MOST_TOUCHED]
            if path.isprintable() and not set(path) & set("[]*?\\")
        ],
    }
    return add_task(project, title, fields)
