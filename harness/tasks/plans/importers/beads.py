"""Reads Beads' `issues.jsonl`. Each issue is an item, but for epics, which only gather others."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.fields import Text
from harness.tasks.plans.importers.protocol import DONE, Item, ListFile, TaskList, join_paragraphs, walk
from harness.tasks.plans.importers.records import Record

_GATHERING = {"epic", "milestone", "molecule", "convoy"}
_NOT_CODE = {"agent", "decision", "event", "gate", "merge-request", "message", "rig", "role"}
_Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
_LONG_AGO = datetime.fromtimestamp(0, UTC)


class _Dependency(Record):
    depends_on_id: str
    type: str = "blocks"


class _Issue(Record):
    id: Text
    title: Text
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    notes: str = ""
    spec_id: str = ""
    status: str = "open"
    priority: int = Field(2, ge=0, le=1000)
    issue_type: str = "task"
    created_at: _Time = _LONG_AGO
    updated_at: _Time = _LONG_AGO
    defer_until: _Time = _LONG_AGO
    ephemeral: bool = False
    pinned: bool = False
    is_template: bool = False
    dependencies: tuple[_Dependency, ...] = ()

    def list_needed(self, *types: str) -> list[str]:
        return [each.depends_on_id for each in self.dependencies if each.type in types]


def accepts(file: ListFile) -> bool:
    return file.path.suffix.lower() == ".jsonl"


def read(file: ListFile) -> TaskList:
    issues, children = _read_issues(file), defaultdict[str, list[str]](list)
    for issue in issues.values():
        for parent in issue.list_needed("parent-child"):
            children[parent].append(issue.id)
    now = datetime.now(UTC)
    return TaskList(
        kind="Beads",
        rule="each issue is a task, and an epic is background for its children",
        name="beads",
        file=file.name,
        items=tuple(_make_item(issue, issues, children, now) for issue in issues.values()),
        has_fixed_labels=True,
    )


def _read_issues(file: ListFile) -> dict[str, _Issue]:
    """Return the issues that were not deleted, oldest first. If a merge left two versions, the later holds."""
    found = []
    lines = documents.decode(file.source.data, file.source, "plan", limited=True).split("\n")
    if not any(map(str.strip, lines)):
        raise BadInput("plan.empty", f"{file.source}: the file is empty.", "write it with `bd export -o FILE`")
    for number, line in ((number, line) for number, line in enumerate(lines, start=1) if line.strip()):
        try:
            record = documents.parse_strict_json(line)
        except ValueError as error:
            problem = error.msg if isinstance(error, json.JSONDecodeError) else error
            is_conflict = line.startswith("<<<<<<<")
            hint = (
                "settle the merge conflict" if is_conflict else "Beads writes one issue on each line: export it again"
            )
            raise BadInput("plan.syntax", f"{file.source}:{number}: not valid JSON: {problem}.", hint) from None
        if not isinstance(record, dict) or (record.get("_type", "issue") == "issue" and "_schema" not in record):
            found.append(documents.validate(_Issue, record, f"{file.source}:{number}", "plan"))
    latest = {issue.id: issue for issue in sorted(found, key=lambda issue: issue.updated_at)}
    oldest_first = sorted(latest.values(), key=lambda issue: (issue.created_at, issue.id))
    return {issue.id: issue for issue in oldest_first if issue.status != "tombstone"}


def _make_item(issue: _Issue, issues: Mapping[str, _Issue], children: Mapping[str, list[str]], now: datetime) -> Item:
    """Turn an issue into an item. It waits for its children, and for what blocks it or any issue above it."""

    def is_open_group(id: str) -> bool:
        return id in children and id in issues and issues[id].issue_type in _GATHERING and issues[id].status != "closed"

    def list_parents(id: str) -> list[str]:
        return [each for each in issues[id].list_needed("parent-child") if each in issues]

    line = [issues[id] for id in walk([issue.id], list_parents)]
    blockers = [id for each in line if each.status != "closed" for id in each.list_needed("blocks")]
    blockers = [id for id in blockers if id not in {each.id for each in line}]
    blockers += [child for id in issue.list_needed("waits-for") for child in children.get(id, ())]
    needed = walk([*blockers, *children.get(issue.id, ())], lambda id: children[id] if is_open_group(id) else ())
    needed = [id for id in needed if id != issue.id and not is_open_group(id)]
    after = tuple(id for id in needed if id in issues or id.startswith("external:"))
    is_explained = any(id in issues and issues[id].status != "closed" for id in after)
    left_out = _explain_leaving_out(line, now, is_group=is_open_group(issue.id), has_blocker=is_explained)
    above = (join_paragraphs(f"It is part of {each.id}: {each.title}", each.description) for each in line[1:])
    parts = (("Design", issue.design), ("Notes", issue.notes), ("Spec", issue.spec_id))
    return Item(
        label=issue.id,
        title=" ".join(issue.title.split()),
        id=issue.id,
        brief=join_paragraphs(issue.description, *(f"{name}: {text}" for name, text in parts if text.strip())),
        background=join_paragraphs(*above),
        criteria=_split_criteria(issue.acceptance_criteria),
        after=after,
        priority=2 - issue.priority,
        left_out=left_out,
        holds_up=left_out not in (None, DONE),
    )


def _explain_leaving_out(line: list[_Issue], now: datetime, *, is_group: bool, has_blocker: bool) -> str | None:
    """Return why an issue is not to be built, given it and then those above it."""
    issue = line[0]
    if issue.status == "closed":
        return DONE
    if issue.issue_type in _GATHERING:
        return "as epics, whose children are the work" if is_group else "as epics that have no children yet"
    if issue.issue_type in _NOT_CODE or issue.ephemeral or issue.pinned or any(each.is_template for each in line):
        return "as they ask for no change to the code"
    if any(each.status == "deferred" or (each.defer_until > now and each.status != "closed") for each in line):
        return "as deferred"
    if issue.list_needed("conditional-blocks"):
        return "as they are only for when another issue fails"
    is_open = issue.status in ("", "open", "in_progress") or (issue.status == "blocked" and has_blocker)
    return None if is_open else f"as {issue.status}"


def _split_criteria(text: str) -> tuple[str, ...]:
    """Split free text into criteria, at each bullet or number that begins a line."""
    parts = re.split(r"(?m)^(?:[-*+]|\d+[.)]) +(?:\[[ xX]\] +)?", text)
    return tuple(" ".join(part.split()) for part in parts if part.strip())
