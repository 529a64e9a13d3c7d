"""Reads Kiro's `tasks.md`. Each box numbered 1, 2 and so on is an item, and those numbered 1.1 are its steps."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.model.base.errors import BadInput
from harness.model.base.text import count
from harness.tasks.plans.importers import markdown
from harness.tasks.plans.importers.markdown import Box
from harness.tasks.plans.importers.protocol import DONE, OPTIONAL, Item, ListFile, Step, TaskList, join_paragraphs

_LABEL = r"(\\?\*(?!\*))?\s*+\**(\d{1,4}[a-z]?(?:\.\d{1,4}[a-z]?)*)(?:\\?\.|(?<=\.\d)|(?<=\.\d\d)|(?<=\.\d[a-z]))\**\s"
_NUMBERED = re.compile(rf"{_LABEL}(.*)")
_REQUIREMENTS = re.compile(r"(?i)Requirements?:? ((?:\d+(?:\.\d+)?(?:-[\d.]*\d)?(?:, ?)?)+)")
_CHECKPOINT = re.compile(r"(?i)(?:final )?checkpoint\b(?:$| ?[-:\u2013\u2014])")
_BEFORE_THE_FIX = re.compile(r"(?i)\bmust fail\b|\bon unfixed code\b")
_SPEC = ("requirements.md", "bugfix.md", "design.md")


@dataclass
class _Group:
    number: str
    own: Step | None = None
    steps: list[Step] = field(default_factory=list)


def accepts(file: ListFile) -> bool:
    return bool(markdown.count_boxes(file, _LABEL)) and bool(
        ".kiro" in file.path.parts
        or re.search(r"(?mi)^# Implementation Plan|[_*]Requirements: \d", file.text)
        or (file.path.name.lower() == "tasks.md" and file.find_beside("requirements.md", "bugfix.md"))
    )


def read(file: ListFile) -> TaskList:
    groups, others = _group_boxes(markdown.read_outline(file, _LABEL).boxes)
    sections = markdown.find_sections(file.read_beside("requirements.md"), r"Requirement (\d+)")
    requirements = {
        f"{found[1]}.{number}": words
        for found, text in sections
        for number, words in markdown.list_numbered(text).items()
    }
    taken: set[str] = set()
    items = _join_failing_tests(
        _make_item(each, markdown.make_unique(each.number, taken), requirements) for each in groups
    )
    notes = [f"Not read, as they have no number: {count(others, 'checkbox line')}"] if others else []
    return TaskList(
        kind="Kiro",
        rule="each top-level item is a task, with its sub-tasks as criteria",
        name=file.path.parent.name,
        file=file.name,
        items=markdown.put_in_order(items, _find_order(items, _read_waves(file))),
        spec=file.find_beside(*_SPEC),
        is_sequence=True,
        notes=tuple(notes),
    )


def _group_boxes(boxes: Iterable[Box]) -> tuple[list[_Group], int]:
    """Group the boxes by their numbers, since Kiro does not always indent. Count the open ones that fit nowhere."""
    groups: list[_Group] = []
    others, depth, top = 0, 0, 0
    for box in boxes:
        if found := _NUMBERED.match(box.text):
            left_out = DONE if box.is_ticked else OPTIONAL if found[1] else None
            step = Step(
                label=found[2], text=found[3].replace("**", "") or found[2], details=box.details, left_out=left_out
            )
            number, dot, _ = found[2].partition(".")
            if not (dot and groups and (groups[-1].number == number or box.depth > top)):
                groups.append(_Group(number, None if dot else step))
                top = box.depth
            groups[-1].steps += [step] if dot else []
            depth = box.depth
        elif groups and box.depth > depth:
            group = groups[-1]
            last = group.steps.pop() if group.steps else group.own
            assert last
            longer = last.but(details=f"{last.details}\n- {box.text}\n{box.details}".strip("\n"))
            group.own, group.steps = (longer, []) if last is group.own else (group.own, [*group.steps, longer])
        else:
            others += not box.is_ticked
    return groups, others


def _make_item(group: _Group, label: str, requirements: Mapping[str, str]) -> Item:
    own = group.own or Step(label=label, text=group.steps[0].text)
    left_out = own.left_out
    if not (left_out or group.steps) and _CHECKPOINT.match(own.text):
        left_out = "as checkpoints, since every task must pass the checks"
    cited = _list_cited(" ".join(step.details for step in (own, *group.steps)), requirements)
    lead = "It serves these requirements of the spec. Other tasks may be needed to meet one in full.\n"
    return Item(
        label=label,
        title=own.text,
        brief=own.details,
        background="\n".join([lead, *(f"- {each}: {requirements[each]}" for each in cited)]) if cited else "",
        steps=tuple(group.steps),
        left_out=left_out,
    )


def _list_cited(text: str, requirements: Iterable[str]) -> list[str]:
    """Return the numbers of the requirements that a text cites: singly, as a range, or by their heading's number."""

    def parse(number: str) -> tuple[int, ...]:
        return tuple(int(part) for part in number.split(".") if part)

    written = [each.strip().split("-") for found in _REQUIREMENTS.findall(text) for each in found.split(",")]
    spans = [(parse(each[0]), parse(each[-1])) for each in written if each[0]]
    return [
        each
        for each in requirements
        if any(low <= parse(each) and parse(each)[: len(high)] <= high for low, high in spans)
    ]


def _join_failing_tests(items: Iterable[Item]) -> list[Item]:
    """Join the tests that a bug's spec writes before the fix, and expects to fail, to the item that follows them."""
    joined: list[Item] = []
    tests: list[Item] = []
    for item in items:
        if not item.steps and _BEFORE_THE_FIX.search(item.brief):
            tests.append(item)
            continue
        item = _as_steps(item) if tests else item
        while tests:
            item = markdown.join_items(_as_steps(tests.pop()), item)
        joined.append(item)
    return joined + tests


def _as_steps(item: Item) -> Item:
    """Return an item in which all the work, and each mark, is in the steps."""
    if item.steps:
        return item.but(steps=tuple(s.but(left_out=item.left_out or s.left_out) for s in item.steps), left_out=None)
    step = Step(label=item.label, text=item.title, details=join_paragraphs(item.brief), left_out=item.left_out)
    return item.but(steps=(step,), brief="", left_out=None)


def _read_waves(file: ListFile) -> dict[str, int]:
    """Return the wave of each step that the list's dependency graph names. A wave may start when the last is done."""
    blocks = re.finditer(r"(?ms)^```json\s*?$(.*?)^```", file.text)
    if not (found := next((each for each in blocks if '"waves"' in each[1]), None)):
        return {}
    try:
        waves = json.loads(found[1])["waves"]
        return {str(label): place for place, wave in enumerate(waves) for label in list(wave["tasks"])}
    except (ValueError, LookupError, TypeError, RecursionError):
        line = file.text.count("\n", 0, found.start()) + 1
        hint = 'write it as {"waves": [{"tasks": ["1.1"]}]}, or remove it to build the items in turn'
        raise BadInput("plan.syntax", f"{file.source}:{line}: the dependency graph cannot be read.", hint) from None


def _find_order(items: Sequence[Item], waves: Mapping[str, int]) -> dict[str, list[str]]:
    """Return the items that each comes after: all earlier ones, but for those that the waves show it not to need."""
    if not waves:
        return {item.label: [items[place - 1].label] if place else [] for place, item in enumerate(items)}
    own = [[waves[e] for e in (item.label, *(step.label for step in item.steps)) if e in waves] for item in items]
    placed = [(item, some) for item, some in zip(items, own, strict=True)]
    return {
        item.label: [
            other.label
            for other, theirs in placed[:place]
            if (min(theirs) < max(ours) if ours and theirs else not other.left_out)
        ]
        for place, (item, ours) in enumerate(placed)
    }
