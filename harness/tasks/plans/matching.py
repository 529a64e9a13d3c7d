"""Decides which task holds each step of a task list, so that a step keeps its task however the list has changed.

Numbers prove little, since tools and people renumber. So a step is known by its words, and then by words that are
nearly the same as those of a step that is gone.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from typing import TypeVar

from harness.model.base.ids import TaskId
from harness.model.base.text import slug
from harness.model.records.origins import Origin
from harness.tasks.plans.importers.protocol import Item, Step, TaskList
from harness.tasks.plans.titles import find_free_id

N = TypeVar("N")
T = TypeVar("T")
_ALIKE = 0.85
_ALIKE_IN_PLACE = 0.75
"""Enough for a step that also has the same number, in an item with the same title."""


@dataclass
class Share:
    """The part of a list that one task holds."""

    id: TaskId
    item: Item
    steps: list[Step] = field(default_factory=list)
    """None of the item's, if the task was made of the item as a whole."""
    reworded: list[str] = field(default_factory=list)
    """The labels of steps that were known only by their likeness."""


@dataclass(frozen=True)
class _Entry:
    """A step, or an item's own title, as it is compared."""

    label: str
    words: str
    title: str
    """Of its item."""


@lru_cache(4096)
def simplify(text: str) -> str:
    """Return a text's words, without the step numbers and marks that change while its meaning does not."""
    return " ".join(re.findall(r"\w+", re.sub(r"\bT\d{3,4}[a-z]?\b|\[(?:P|US\d+)\]", "", text).casefold()))


def select_own(task_list: TaskList, origins: Mapping[TaskId, Origin], gone: Collection[str]) -> dict[TaskId, Origin]:
    """Return the origins that are in this list, though it may have been moved, copied or renamed.

    Two of three things must agree: the spec's name, the file unless that is `gone`, and most of the words.
    """
    lists: dict[tuple[str, str], dict[TaskId, Origin]] = defaultdict(dict)
    for id, origin in origins.items():
        if origin.kind == task_list.kind:
            lists[origin.name, origin.file][id] = origin
    now = {simplify(text) for item in task_list.items for text in (item.title, *(step.text for step in item.steps))}
    own: dict[TaskId, Origin] = {}
    for (name, file), some in lists.items():
        then = [simplify(text) for each in some.values() for _, text in each.steps or [("", each.title)]]
        is_alike = 2 * sum(words in now for words in then) > len(then)
        agreed = (name == task_list.name) + (file == task_list.file or file in gone) + is_alike
        own |= some if agreed >= 2 or task_list.has_fixed_labels else {}
    return own


def share_out(
    task_list: TaskList, origins: Mapping[TaskId, Origin], settled: Collection[TaskId], taken: Collection[str]
) -> list[Share]:
    """Give each step to the task that holds it already, or else to its item's task, or else to a new one.

    A task that is `settled` takes no new step. A new task gets no id that is `taken`.
    """
    items, used = task_list.items, set(taken)
    holders, reworded = _match_steps(items, origins)
    homes = _find_homes(task_list, origins, holders, settled)
    shares = {id: Share(id, items[place]) for id, place in homes.items()}
    housed: dict[int, list[Share]] = defaultdict(list)
    for id, place in homes.items():
        housed[place].append(shares[id])
        is_retitled = simplify(items[place].title) != simplify(origins[id].title)
        shares[id].reworded += [items[place].label] if is_retitled and not items[place].steps else []
    for (place, number), id in sorted(holders.items()):
        shares[id].reworded += [items[place].steps[number].label] if (place, number) in reworded else []
    for place, item in enumerate(items):
        own = housed[place]
        # Steps that appear beneath a task that was built as a whole only spell out that work.
        spare = next((each for each in own if each.id not in settled or not origins[each.id].steps), None)
        loose = [step for number, step in enumerate(item.steps) if (place, number) not in holders]
        is_wanted = any(not step.left_out for step in loose) if item.steps else not own
        if is_wanted and not (spare or item.left_out):
            spare = Share(_choose_id(task_list.name, item, used), item)
            shares[spare.id] = spare
        for number, step in enumerate(item.steps):
            if share := shares[holders[place, number]] if (place, number) in holders else spare:
                share.steps.append(step.but(left_out=item.left_out or step.left_out))
    places = {item.label: place for place, item in enumerate(items)}
    kept = (share for share in shares.values() if share.steps or not share.item.steps or share.id in settled)
    return sorted(kept, key=lambda share: places[share.item.label])


def _match_steps(
    items: Sequence[Item], origins: Mapping[TaskId, Origin]
) -> tuple[dict[tuple[int, int], TaskId], set[tuple[int, int]]]:
    """Return the task of each step that is on the board, by the step's place, and the places of the reworded ones."""
    now = {
        (place, number): _Entry(step.label, simplify(step.text), simplify(item.title))
        for place, item in enumerate(items)
        for number, step in enumerate(item.steps)
    }
    then = {
        (id, number): _Entry(label, simplify(text), simplify(origin.title))
        for id, origin in origins.items()
        for number, (label, text) in enumerate(origin.steps)
    }
    same = _pair_equal(now, then, lambda e: e) | _pair_equal(now, then, lambda e: (e.title, e.words))
    same |= _pair_equal(now, then, lambda e: e.words)
    alike = _pair_alike(now, then)
    return {place: id for place, (id, _) in (same | alike).items()}, set(alike)


def _find_homes(
    task_list: TaskList,
    origins: Mapping[TaskId, Origin],
    holders: Mapping[tuple[int, int], TaskId],
    settled: Collection[TaskId],
) -> dict[TaskId, int]:
    """Return the place of the item that each task now belongs to: by its steps if any is left, or else by its title.

    A task that can still be changed also follows its number, if no other task belongs to that item.
    """
    items = task_list.items
    if task_list.has_fixed_labels:
        places = {item.label: place for place, item in enumerate(items)}
        return {id: places[origin.label] for id, origin in origins.items() if origin.label in places}
    votes: dict[TaskId, Counter[int]] = defaultdict(Counter)
    for (place, _), id in sorted(holders.items()):
        votes[id][place] += 1 + len(holders) * (simplify(items[place].title) == simplify(origins[id].title))
    homes = {id: counted.most_common(1)[0][0] for id, counted in votes.items()}
    now = {place: _Entry(item.label, simplify(item.title), "") for place, item in enumerate(items)}
    then = {id: _Entry(each.label, simplify(each.title), "") for id, each in origins.items() if id not in homes}
    titled = _pair_equal(now, then, lambda e: e) | _pair_equal(now, then, lambda e: e.words)
    housed = set(homes.values())
    now = {place: entry for place, entry in now.items() if place not in housed}
    titled |= _pair_alike(now, then)
    titled |= _pair_equal(now, {id: entry for id, entry in then.items() if id not in settled}, lambda e: e.label)
    homes |= {id: place for place, id in titled.items()}
    return {id: homes[id] for id in origins if id in homes}


def _pair_equal(now: dict[N, _Entry], then: dict[T, _Entry], key: Callable[[_Entry], Hashable]) -> dict[N, T]:
    """Pair the entries that have the same key, in order, and take them out of both tables."""
    waiting: dict[Hashable, list[T]] = defaultdict(list)
    for old, entry in reversed(then.items()):
        waiting[key(entry)].append(old)
    pairs = {new: waiting[key(entry)].pop() for new, entry in now.items() if waiting[key(entry)]}
    for new, old in pairs.items():
        del now[new], then[old]
    return pairs


def _pair_alike(now: dict[N, _Entry], then: dict[T, _Entry]) -> dict[N, T]:
    """Do the same for entries whose words are nearly the same, or only have more added, the most alike first."""
    scored = []
    for (new, ours), (old, theirs) in itertools.product(now.items(), then.items()):
        is_in_place = (ours.label, ours.title) == (theirs.label, theirs.title)
        least = _ALIKE_IN_PLACE if is_in_place else _ALIKE
        is_longer = ours.title == theirs.title and ours.words.startswith(f"{theirs.words} ")
        matcher = SequenceMatcher(None, ours.words.split(), theirs.words.split(), autojunk=False)
        if is_longer or (matcher.quick_ratio() >= least and matcher.ratio() >= least):
            scored.append((matcher.ratio(), new, old))
    pairs: dict[N, T] = {}
    for _, new, old in sorted(scored, key=lambda each: -each[0]):
        if new in now and old in then:
            pairs[new] = old
            del now[new], then[old]
    return pairs


def _choose_id(name: str, item: Item, used: set[str]) -> TaskId:
    """Return an id that begins with the spec's name and is not in use, and add it to those that are."""
    words = slug(re.sub(r"(?i)^(?:add|build|create|implement|write) (?:(?:an?|the) )?| \(.*", "", item.title))
    words = words[:25].rpartition("-")[0] or words[:24] if len(words) > 24 else words
    words = re.sub(r"(?:-(?:a|an|and|for|in|of|the|to|with))+$", "", words)
    wanted = re.sub(r"[^\w.-]|\.(?=\.|$|lock$)|^[.-]", "_", (item.id or f"{slug(name)}-{words}")[:60], flags=re.ASCII)
    used.add(id := find_free_id(wanted, used))
    return id
