"""Reads Task Master's `tasks.json`, with or without tags. Each task is an item, and its subtasks are its steps."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from pydantic import Field

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.fields import Text
from harness.model.base.text import listing, slug
from harness.tasks.plans.importers.protocol import DONE, Item, ListFile, Step, TaskList, join_paragraphs
from harness.tasks.plans.importers.records import Record

_DEFAULT_TAG = "master"
_OPEN = ("pending", "in-progress", "todo")
_FINISHED = ("done", "completed", "review")
_PRIORITIES = {"critical": 2, "high": 1, "low": -1}
_OWN_KEYS = {"dependencies", "status", "subtasks", "testStrategy", "details"}


class _Subtask(Record):
    id: Text
    title: Text
    description: str = ""
    details: str = ""
    test_strategy: str = Field("", alias="testStrategy")
    acceptance_criteria: str | tuple[str, ...] = Field("", alias="acceptanceCriteria")
    status: str = "pending"
    dependencies: tuple[str, ...] = ()

    @property
    def left_out(self) -> str | None:
        status = self.status.strip().lower().replace("_", "-") or "pending"
        return None if status in _OPEN else DONE if status in _FINISHED else f"as {status}"

    @property
    def criteria(self) -> tuple[str, ...]:
        given = [self.acceptance_criteria] if isinstance(self.acceptance_criteria, str) else self.acceptance_criteria
        return tuple(each.strip() for each in (*given, self.test_strategy) if each.strip())


class _Task(_Subtask):
    priority: str = "medium"
    subtasks: tuple[_Subtask, ...] = ()


class _Tag(Record):
    tasks: tuple[_Task, ...]


def accepts(file: ListFile) -> bool:
    """Accept JSON with a list of `tasks`, but not a plan of harness's own in which `task` is misspelt so."""
    if documents.detect_language(file.source) != "JSON" or '"tasks"' not in file.text:
        return False
    document = documents.parse(file.source.data, file.source, "plan")
    if not isinstance(document, dict) or not _has_tasks(document):
        return isinstance(document, dict) and any(map(_has_tasks, document.values()))
    return any(isinstance(task, dict) and task.keys() & _OWN_KEYS for task in document["tasks"])


def read(file: ListFile) -> TaskList:
    document = documents.parse(file.source.data, file.source, "plan")
    tags = {_DEFAULT_TAG: document} if _has_tasks(document) else {k: v for k, v in document.items() if _has_tasks(v)}
    tag = _choose_tag(file, tags)
    within = () if tags[tag] is document else (tag,)
    tasks = documents.validate(_Tag, tags[tag], file.source, "plan", within=within).tasks
    places: dict[str, int] = {}
    for place, task in enumerate(tasks):
        if places.setdefault(task.id, place) != place:
            where = documents.locate(file.source, *within, "tasks", place, "id")
            raise BadInput("plan.duplicate-id", f'{where}: another task has the id "{task.id}".', "renumber one")
    others = listing(sorted(tags.keys() - {tag}))
    note = f"Only the tag {tag} was read. To load another, choose it with `task-master use-tag`: {others}"
    return TaskList(
        kind="Task Master",
        rule="each task is a task, with its subtasks as criteria",
        name=tag,
        file=file.name,
        items=tuple(_make_item(task, tag, places) for task in tasks),
        spec=_find_requirements(file, tag),
        notes=(note,) if others else (),
    )


def _has_tasks(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("tasks"), list)


def _choose_tag(file: ListFile, tags: Collection[str]) -> str:
    """Return the tag that Task Master itself is using."""
    current = None
    with suppress(ValueError, LookupError, TypeError):
        current = str(json.loads(file.read_beside("../state.json"))["currentTag"])
    if len(tags) == 1:
        return next(iter(tags))
    if (tag := current or _DEFAULT_TAG) in tags:
        return tag
    message = f'{file.source}: it has no tag "{tag}", but {listing(sorted(tags))}.'
    raise BadInput("plan.unknown-tag", message, "choose one with `task-master use-tag`")


def _make_item(task: _Task, tag: str, places: dict[str, int]) -> Item:
    """Turn a task into an item. It also needs each earlier task that one of its subtasks depends on."""
    inner = (each.partition(".")[0] for subtask in task.subtasks for each in subtask.dependencies if "." in each)
    needed = [each.partition(".")[0] for each in task.dependencies]
    needed += [each for each in inner if places.get(each, len(places)) < places[task.id]]
    steps = (
        Step(
            label=f"{task.id}.{each.id}",
            text=" ".join(each.title.split()),
            details=join_paragraphs(each.description, each.details, *(f"To verify it: {c}" for c in each.criteria)),
            left_out=each.left_out,
        )
        for each in task.subtasks
    )
    return Item(
        label=task.id,
        title=" ".join(task.title.split()),
        id=f"{slug(tag)}-{slug(task.id)}",
        brief=join_paragraphs(task.description, task.details),
        criteria=task.criteria,
        steps=tuple(steps),
        after=tuple(dict.fromkeys(each for each in needed if each != task.id)),
        priority=_PRIORITIES.get(task.priority.lower(), 0),
        left_out=task.left_out,
        holds_up=task.left_out not in (None, DONE),
    )


def _find_requirements(file: ListFile, tag: str) -> tuple[str, ...]:
    """Find the requirements document, where Task Master keeps it now or did before it had tags."""
    names = {"prd"} if tag == _DEFAULT_TAG else {f"prd-{slug(tag)}", f"{slug(tag)}-prd", slug(tag)}
    paths = (path for folder in ("docs", "scripts") for path in sorted((file.path.parent.parent / folder).glob("*")))
    return tuple(
        file.name_of(path) for path in paths if re.fullmatch(r"\.(txt|md)", path.suffix) and slug(path.stem) in names
    )
