"""Plays a builder that writes a task's real change, with the mistakes that the seed gives it, and its reviewer.

Each build leaves a small file under `.replay/`, which says which version of its task it wrote. So later builds and
reviews know what a tree holds from the tree alone, however an arm has merged it.
"""

import json
import random
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.tools.trials.history.weave import Weave, write_version

MISTAKES = ("removed", "forgotten", "wrong")
"""Rarest first, which is the order in which they are drawn."""
RIGHT, _DECLARED = "right", "right, with its removals declared"
_NOTES = Path(".replay")
_FINDINGS = {"removed": "It breaks these tests and deletes them", "forgotten": "It leaves out what these would test"}


def draw_mistakes(tasks: Mapping[str, Any], rates: Mapping[str, float], seed: str) -> dict[str, str]:
    """Return the mistake in each task's first try, for those that have one.

    A rate is a share of all tasks. Not every task allows every mistake, so those that do make it more often.
    """
    drawn: dict[str, str] = {}
    for kind in MISTAKES:
        able = [id for id, task in tasks.items() if kind in task["mistakes"] and id not in drawn]
        drawn |= {id: kind for id in able if _draw(seed, id, kind) * len(able) < rates[kind] * len(tasks)}
    return drawn


def _draw(*seed: str) -> float:
    return random.Random(" ".join(seed)).random()


class Replay:
    """The scripted work on the tree in the current folder."""

    def __init__(self, file: Path, rates: Mapping[str, float], seed: str) -> None:
        replay = json.loads(file.read_bytes())
        self._weaves, self._tasks, self._rates, self._seed = replay["weaves"], replay["tasks"], rates, seed
        self._held = {id: (_NOTES / id).read_text().strip() for id in self._tasks if (_NOTES / id).is_file()}

    def build(self, id: str, to_fix: str) -> dict[str, object]:
        """Write the task, and return its report's fields. `to_fix` is the part of its prompt that says what is wrong.

        A builder mends its mistake once it is told of it, and not while it only settles a conflict. If it is right and
        is still sent back, it mends what others have let into its files, or else anywhere, as a real one would have to.
        """
        task, earlier, mended = self._tasks[id], self._held.get(id), [id]
        is_sent_back = bool(to_fix) and not any(map(_has_conflict, task["paths"]))
        mistake, must_declare = task["mistakes"].get(earlier), any(test in to_fix for test in task["removes"])
        if earlier is None:
            self._held[id] = draw_mistakes(self._tasks, self._rates, self._seed).get(id, RIGHT)
        elif mistake and not (is_sent_back or any(test in to_fix for test in mistake["tests"])):
            self._held[id] = earlier
        elif mistake or must_declare:
            self._held[id] = _DECLARED if must_declare else RIGHT
        elif is_sent_back:
            escaped = {other: version for other, version in self._held.items() if version in MISTAKES}
            edited = {other: self._tasks[other]["mistakes"][version]["edits"] for other, version in escaped.items()}
            mended += [other for other, edits in edited.items() if edits.keys() & task["paths"]] or list(escaped)
            self._held |= dict.fromkeys(mended[1:], RIGHT)
        self._write(mended)
        declared = task["removes"] if self._held[id] == _DECLARED else ()
        return {"removed_tests": [{"test": test, "why": "The task replaces it."} for test in declared]}

    def _write(self, ids: Iterable[str]) -> None:
        """Write these tasks' files anew, which also replaces any conflict markers."""
        features = {feature for id in self._held for feature in self._tasks[id]["features"]}
        mistakes = [self._tasks[id]["mistakes"][version] for id, version in self._held.items() if version in MISTAKES]
        _NOTES.mkdir(exist_ok=True)
        for id in ids:
            (_NOTES / id).write_text(f"{self._held[id]}\n")
            for path in self._tasks[id]["paths"]:
                edits = {int(place): text for each in mistakes for place, text in each["edits"].get(path, {}).items()}
                write_version(Path(path), Weave(*self._weaves[path]).read(features, edits))

    def review(self, id: str) -> list[str]:
        """Return the reviewer's findings. Whether it catches a mistake does not change when it looks again."""
        version = self._held.get(id, RIGHT)
        if version not in _FINDINGS or _draw(self._seed, id, "caught") >= self._rates["caught"]:
            return []
        return [f"{_FINDINGS[version]}: {', '.join(self._tasks[id]['mistakes'][version]['tests'])}"]


def _has_conflict(path: str) -> bool:
    return Path(path).is_file() and b"\n<<<<<<< " in b"\n" + Path(path).read_bytes()
