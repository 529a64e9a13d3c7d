"""Makes a backlog from a project's history: one feature for each commit or merged branch on its first-parent line.

A feature's patch is taken without context. It comes `after` an earlier one only if it cannot apply without it: it
rewrites or removes that one's lines, inserts between them, edits a file that it added, or removes a file that it
changed. Features that only edit neighbouring lines, or insert at one place, are independent and conflict as text.
"""

import itertools
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.model.gate.protection import AGENT_CONFIGURATION
from trials.bench.weave import ENCODING, Line, Weave

_ABSENT, _SUBMODULE = "000000", "160000"
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@dataclass
class Feature:
    id: str
    title: str
    paths: list[str] = field(default_factory=list)
    after: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Change:
    """One file of a commit's diff, as `git diff-tree` lists it."""

    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str
    path: str


class Backlog:
    """The last `size` features up to a revision, oldest first, with a weave of each file that they change."""

    def __init__(self, clone: Path, revision: str, size: int) -> None:
        self.clone = clone
        self.features: dict[str, Feature] = {}
        self.weaves: dict[str, Weave] = {}
        line = self._git("rev-list", "--first-parent", f"{revision}^{{commit}}", "--").split()
        steps = ((new, old, self._list_changes(old, new)) for new, old in itertools.pairwise(line))
        chosen = list(itertools.islice((step for step in steps if step[2]), size))
        self.start, self.end = chosen[-1][1] if chosen else line[0], line[0]
        for number, (commit, _, changes) in enumerate(reversed(chosen), start=1):
            feature = Feature(f"f{number:02}", self._read_title(commit))
            for change in changes:
                self._add_change(feature, change)
            feature.after.discard(feature.id)
            self.features[feature.id] = feature

    def _git(self, *words: str) -> str:
        return subprocess.check_output(["git", *words], cwd=self.clone).decode(ENCODING)

    def _list_changes(self, old: str, new: str) -> list[_Change]:
        """List a commit's changes, leaving out submodules and agents' configuration, which need the owner."""
        fields = self._git("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1]
        changes = (
            _Change(*status.lstrip(":").split()[:4], path=os.fsdecode(path.encode(ENCODING)))
            for status, path in zip(fields[::2], fields[1::2], strict=True)
        )
        return [
            each
            for each in changes
            if _SUBMODULE not in (each.old_mode, each.new_mode) and not {*each.path.split("/")} & {*AGENT_CONFIGURATION}
        ]

    def _read_title(self, commit: str) -> str:
        """Return a commit's subject, or the pull request's title where a forge has put that on the next line."""
        message = self._git("log", "-1", "--format=%B", commit).encode(ENCODING).decode(errors="replace")
        lines = [line.strip() for line in message.splitlines() if line.strip()] or [commit]
        return lines[1] if lines[0].startswith("Merge pull request") and lines[1:] else lines[0]

    def _read_lines(self, mode: str, blob: str) -> list[str]:
        return [] if mode == _ABSENT else re.findall(r"[^\n]*\n|[^\n]+", self._git("cat-file", "blob", blob))

    def _add_change(self, feature: Feature, change: _Change) -> None:
        """Add a feature's change to the file's weave, and note the earlier features that it needs."""
        old, new = (
            self._read_lines(change.old_mode, change.old_blob),
            self._read_lines(change.new_mode, change.new_blob),
        )
        old_mode, new_mode = ([] if mode == _ABSENT else [mode] for mode in (change.old_mode, change.new_mode))
        weave = self.weaves.setdefault(change.path, Weave([*map(Line, old_mode)], [*map(Line, old)]))
        feature.paths.append(change.path)
        feature.after |= {mode.added_by for mode in weave.modes if mode.added_by}
        if not (old_mode and new_mode):
            feature.after |= {each.id for each in self.features.values() if change.path in each.paths}
        if old_mode != new_mode:
            _replace(weave.modes, 0, len(old_mode), new_mode, feature)
        hunks = list(self._list_hunks(change)) if old and new and old != new else []
        if old != new and not hunks:  # It is added, removed or binary.
            hunks = [(slice(0, len(old)), slice(0, len(new)))]
        for removed, added in reversed(hunks):
            _replace(weave.lines, removed.start, removed.stop, new[added], feature)

    def _list_hunks(self, change: _Change) -> Iterator[tuple[slice, slice]]:
        """Yield the lines that each hunk removes from the old file, and those that it adds from the new one."""
        plain = ("--no-color", "--no-ext-diff", "--inter-hunk-context=0", "--histogram", "-U0")
        for numbers in _HUNK.findall(self._git("diff", *plain, change.old_blob, change.new_blob)):
            yield _make_slice(*numbers[:2]), _make_slice(*numbers[2:])

    def find_needed(self, feature: str) -> set[str]:
        """Return all the features that one comes after, however indirectly."""
        needed = set(self.features[feature].after)
        for each in reversed(self.features.values()):
            needed |= each.after if each.id in needed else set()
        return needed

    def list_independent_pairs(self) -> list[tuple[Feature, Feature]]:
        """List the pairs of features that could be built side by side."""
        pairs = itertools.combinations(self.features.values(), 2)
        return [(first, second) for first, second in pairs if first.id not in self.find_needed(second.id)]

    def has_conflict(self, one: Feature, other: Feature, scratch: Path) -> bool:
        """Tell whether git finds a conflict between two features, each built on only what the two come after."""
        base = self.find_needed(one.id) | self.find_needed(other.id)
        sides = {"one": base | {one.id}, "base": base, "other": base | {other.id}}
        for path in set(one.paths) & set(other.paths):
            for name, features in sides.items():
                (scratch / name).write_bytes((self.weaves[path].read(features) or ("", b""))[1])
            if subprocess.run(["git", "merge-file", "-q", *sides], cwd=scratch).returncode:
                return True
        return False


def _make_slice(first: str, count: str) -> slice:
    """Convert one side of a hunk's header. An empty side names the line before it."""
    return slice(int(first), int(first)) if count == "0" else slice(int(first) - 1, int(first) - 1 + int(count or 1))


def _replace(lines: list[Line], start: int, stop: int, texts: list[str], feature: Feature) -> None:
    """Replace a range of the lines that still stand, and have the feature come after those that wrote them."""
    standing = [place for place, line in enumerate(lines) if not line.removed_by]
    authors = [lines[place].added_by for place in standing[start:stop]]
    if 0 < start == stop < len(standing):
        above, below = (lines[place].added_by for place in standing[start - 1 : start + 1])
        authors = [above] if above == below else []
    feature.after.update(filter(None, authors))
    for place in standing[start:stop]:
        lines[place] = lines[place]._replace(removed_by=feature.id)
    place = standing[stop - 1] + 1 if stop else 0
    lines[place:place] = [Line(text, feature.id) for text in texts]
