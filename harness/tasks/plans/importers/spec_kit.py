"""Reads GitHub Spec Kit's `tasks.md`. Each phase is an item, and the boxes numbered T001 and so on are its steps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from harness.model.base.text import count, slug
from harness.tasks.plans.importers import markdown
from harness.tasks.plans.importers.markdown import Box, Outline
from harness.tasks.plans.importers.protocol import DONE, Item, ListFile, Step, TaskList, join_paragraphs, walk

_LABEL = r"[*_~`\[]{0,4}(T\d{3,4}[a-z]?(?:[-.]\w+)?)\b"
_STEP = re.compile(rf"{_LABEL}[*_`\]:.]*+((?:\s*+\\?\[(?:P|US ?\d[\w,/+ -]*)\\?\])*+)\s*+(.*)")
_PHASE = re.compile(r"(?i)\W*+(?:final )?phase\b ?(\d[\w.]*|[A-Z]\b)?[\s:.\u2013\u2014-]*+")
_STORY = r"(?:US|(?:User )?Stor(?:y|ies) )"
_NAMED = re.compile(rf"(?i)\b(?:({_STORY})|Phases? )(\d+(?:\.\d+)?(?:(?: ?[-\u2013,&+/] ?| and )\d+\b)*)")
_NEEDS = re.compile(r"(?i)\b(?:depend\w*|after|requires?|needs?|builds on|extends|blocked by|prerequisites?)\b")
_NOT_NEEDED = re.compile(r"(?i)\b(?:no|not|none|independent\w*|parallel\w*|may|before|blocks|alongside)\b")
_TESTS_FIRST = re.compile(r"(?i)\btests first\b|\bmust fail\b")
_SPEC = ("spec.md", "plan.md", "data-model.md", "contracts", "research.md", "quickstart.md")


@dataclass
class _Phase:
    heading: str
    prose: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    """Of each step, such as `[P] [US1]`."""
    criteria: list[str] = field(default_factory=list)
    label: str = ""

    @property
    def number(self) -> str | None:
        return (found[1] or "").rstrip(".") if (found := _PHASE.match(self.heading)) else None

    @cached_property
    def story(self) -> str | None:
        """The number of the user story that its heading names, or that all its steps are tagged with."""
        if named := re.match(rf"(?i){_STORY}(\d+)", _remove_number(self.heading)):
            return named[1]
        tagged = {" ".join(re.findall(r"US ?(\d+)", tags)) for tags in self.tags}
        return only if len(tagged) == 1 and (only := tagged.pop()).isdecimal() else None


def accepts(file: ListFile) -> bool:
    steps = markdown.count_boxes(file, _LABEL)
    has_phases = steps and re.search(r"(?mi)^#+ \W*phase\b", file.text)
    return bool(has_phases or (file.path.name.lower() == "tasks.md" and 2 * steps > markdown.count_boxes(file)))


def read(file: ListFile) -> TaskList:
    outline, name = markdown.read_outline(file, _LABEL), file.path.parent.name
    sections = _split_sections(outline)
    phases, taken = [each for each in sections if each.steps], set[str]()
    for phase in phases:
        phase.label = markdown.make_unique(f"Phase {phase.number}" if phase.number else phase.heading or name, taken)
    stories = markdown.find_sections(file.read_beside("spec.md"), r"User Story (\d+)")
    told, last = {found[1]: text for found, text in stories}, {phase.story: phase for phase in phases}
    items = [_make_item(each, name, told.get(each.story or "", ""), last[each.story] is each) for each in phases]
    earlier, notes = _find_order(phases, [line for each in sections if not each.steps for line in each.prose])
    if others := sum(len(each.criteria) for each in sections if not each.steps):
        notes.append(f"Not read, as they have no number and are in no phase: {count(others, 'checkbox line')}")
    return TaskList(
        kind="Spec Kit",
        rule="each phase is a task, with its steps as criteria",
        name=name,
        file=file.name,
        items=markdown.put_in_order(_join_failing_tests(phases, items, earlier), earlier),
        spec=file.find_beside(*_SPEC),
        is_sequence=True,
        notes=tuple(notes),
    )


def _split_sections(outline: Outline) -> list[_Phase]:
    """Split the list at each heading of a phase's level or above. A section with no step is no phase."""
    headings = {n: found for n, line in outline.prose.items() if (found := markdown.HEADING.fullmatch(line))}
    first = next((box.line for box in outline.boxes if _STEP.match(box.text)), 0)
    above = [len(found[1]) for n, found in headings.items() if n < first and _PHASE.match(found[2])]
    level, sections, outer = min(above[-2:], default=2), [_Phase("")], None
    parts: dict[int, Box | str] = {**outline.prose, **{box.line: box for box in outline.boxes}}
    for number, part in sorted(parts.items()):
        if isinstance(part, Box):
            outer = _add_box(sections[-1], part, outer)
        elif number in headings and len(headings[number][1]) <= level:
            sections.append(_Phase(" ".join(headings[number][2].replace("*", "").split())))
            outer = None
        elif number not in headings and part.strip(" -*_"):
            sections[-1].prose.append(" ".join(part.split()))
    return sections


def _add_box(phase: _Phase, box: Box, outer: Box | None) -> Box | None:
    """Add a box as a step, as a detail of the step that it is under, or as a criterion. Return the last step's box."""
    if found := _STEP.match(box.text):
        left_out = DONE if box.is_ticked else "as struck out" if "~~" in (box.text[:2], found[3][:2]) else None
        phase.steps.append(Step(label=found[1], text=found[3] or found[1], details=box.details, left_out=left_out))
        phase.tags.append(found[2])
        return box
    if outer and box.depth > outer.depth:
        step = phase.steps[-1]
        phase.steps[-1] = step.but(details=f"{step.details}\n- {box.text}\n{box.details}".strip("\n"))
    elif not box.is_ticked:
        phase.criteria.append(box.text)
    return outer


def _make_item(phase: _Phase, name: str, story: str, ends_story: bool) -> Item:
    """Turn a phase into an item. The phase that completes a user story must also meet that story's scenarios."""
    tests = {
        line: found[1] for line in phase.prose if (found := re.match(r"(?i)\W*Independent Test[\w ]*\W+?\s(.+)", line))
    }
    told, _, scenarios = story.partition("**Acceptance Scenarios")
    criteria = [*phase.criteria, *tests.values(), *(markdown.list_numbered(scenarios).values() if ends_story else ())]
    told = re.sub(r"(?m)^\*\*(?:Independent Test|Why this priority).*\n*", "", told).strip()
    title = _make_title(phase.heading) or name
    return Item(
        label=phase.label,
        title=title,
        id=f"{slug(name)}-us{phase.story}" if phase.story else None,
        brief="\n".join(line for line in phase.prose if line not in tests),
        background=join_paragraphs(told and f"The spec tells this user story so:\n\n{told}"),
        criteria=tuple(each.replace("**", "") for each in criteria),
        steps=tuple(phase.steps),
    )


def _remove_number(heading: str) -> str:
    return heading[found.end() :] if (found := _PHASE.match(heading)) else heading


def _make_title(heading: str) -> str:
    """Return a heading without its numbers, its priority and its marks of progress."""
    title = re.sub(rf"(?i)^{_STORY}\d+ ?[-:\u2013\u2014] ?(?=\S)", "", _remove_number(heading))
    title = re.split(r"\((?:Priority|P\d|ONLY after)|[\u2600-\u27bf\U0001f300-\U0001faff]", title.strip())[0]
    return title.strip(" -:") or heading


def _find_order(phases: list[_Phase], remarks: list[str]) -> tuple[dict[str, set[str]], list[str]]:
    """Return the phases that each one comes after, and a note for each dependency that would make a cycle.

    User stories that stand next to each other are independent, unless the list says otherwise. Any other phase comes
    after all that stand before it, and before all the rest.
    """
    earlier: dict[str, set[str]] = {}
    barrier: set[str] = set()
    since: list[_Phase] = []
    for phase in phases:
        earlier[phase.label] = barrier | {each.label for each in since if phase.story in (None, each.story)}
        barrier, since = (barrier, [*since, phase]) if phase.story else ({phase.label}, [])
    notes = []
    for phase, needed in _find_stated_needs(phases, remarks):
        if phase.label not in walk([needed.label], earlier.__getitem__):
            earlier[phase.label].add(needed.label)
        elif phase.story and needed.story not in (None, phase.story):
            notes.append(f"{phase.label} does not wait for {needed.label}, since that itself comes after it.")
    return earlier, list(dict.fromkeys(notes))


def _find_stated_needs(phases: list[_Phase], remarks: list[str]) -> Iterator[tuple[_Phase, _Phase]]:
    """Yield each phase with one that it is said to need, in a section on dependencies and then in its own text."""
    by_step = {step.label: phase for phase in phases for step in phase.steps}

    def find_named(text: str) -> list[_Phase]:
        found = [by_step[label] for label in re.findall(r"\bT\d{3,4}[a-z]?\b", text) if label in by_step]
        for is_story, written in _NAMED.findall(text):
            numbers = set(re.findall(r"[\d.]+", written))
            for low, high in re.findall(r"\b(\d\d?) ?[-\u2013] ?(\d\d?)\b", written):
                numbers.update(map(str, range(int(low), int(high))))
            found += [each for each in phases if (each.story if is_story else each.number) in numbers]
        return found

    def find_needed(text: str) -> Iterator[_Phase]:
        for clause in re.split(r"[;(]|\. | [-\u2013\u2014] ", re.sub(r"\((?:P\d|Phase [\d.]+)\)", "", text)):
            if (verb := _NEEDS.search(clause)) and not re.search(r"(?i)\b(?:no|not|may)\b", clause[: verb.start()]):
                yield from find_named(_NOT_NEEDED.split(clause[verb.end() :])[0])

    for line in remarks:
        first, blocks, rest = line.partition(" blocks ")
        if blocks and re.fullmatch(r"\W*T\d+\W*", first):
            yield from ((later, needed) for needed in find_named(first) for later in find_named(rest))
        elif subject := _NAMED.search(_NEEDS.split(line.partition(":")[0])[0]):
            yield from ((phase, needed) for phase in find_named(subject[0]) for needed in find_needed(line))
    for phase in phases:
        for text in (*phase.prose, *(f"{step.text}. {step.details}" for step in phase.steps)):
            yield from ((phase, needed) for needed in find_needed(text))


def _join_failing_tests(phases: list[_Phase], items: list[Item], earlier: dict[str, set[str]]) -> list[Item]:
    """Join each phase of tests that must fail to the next one, which takes its place in `earlier`."""
    joined = items[:1]
    for before, item in zip(phases, items[1:], strict=False):
        if not before.story and _TESTS_FIRST.search(before.heading):
            for labels in (each for each in earlier.values() if before.label in each):
                labels |= earlier[before.label] | {item.label}
            earlier[item.label].discard(item.label)
            item = markdown.join_items(joined.pop(), item)
        joined.append(item)
    return joined
