"""Makes a backlog from a project's history: one feature for each commit or merged branch on its first-parent line.

A feature's patch is taken without context. It comes `after` an earlier one only if it cannot apply without it: it
rewrites or removes that one's lines, inserts between them, edits a file that it added, or removes a file that it
changed. Features that only edit neighbouring lines, or insert at one place, are independent and conflict as text.
"""

import itertools
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.model.base.ids import POLICY_FILE, Sha
from harness.model.gate.protection import AGENT_CONFIGURATION
from harness.system.git.command import Git, decode_output
from harness.tools.trials.history.weave import ENCODING, Line, Weave

_ABSENT, _SUBMODULE = "000000", "160000"
_NEED_THE_OWNER = {POLICY_FILE, *AGENT_CONFIGURATION}
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@dataclass
class Feature:
    id: str
    commit: str
    message: str
    paths: list[str] = field(default_factory=list)
    after: set[str] = field(default_factory=set)

    @property
    def title(self) -> str:
        """Its commit's subject, or the pull request's title where a forge has put that on the next line."""
        lines = [line.strip() for line in self.message.splitlines() if line.strip()] or [self.commit]
        return lines[1] if lines[0].startswith("Merge pull request") and lines[1:] else lines[0]


@dataclass(frozen=True)
class _Change:
    """One file of a commit's diff, as `git diff-tree` lists it."""

    path: str
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str


class Backlog:
    """The features up to a commit, oldest first, with a weave of each file that they change."""

    def __init__(self, git: Git, end: Sha, *, after: Sha | None = None, size: int | None = None) -> None:
        """Read the features that come `after` a commit, or only the last `size` of them."""
        self.git = git
        self.features: dict[str, Feature] = {}
        self.weaves: dict[str, Weave] = {}
        listed = self._git("rev-list", "--first-parent", "--parents", end, *([f"^{after}"] if after else []), "--")
        commits = (line.split()[:2] for line in listed.splitlines() if " " in line)
        steps = ((new, old, self._list_changes(old, new)) for new, old in commits)
        chosen = list(itertools.islice((step for step in steps if step[2]), size))
        self.start, self.end = Sha(chosen[-1][1]) if chosen else end, end
        for number, (commit, _, changes) in enumerate(reversed(chosen), start=1):
            feature = Feature(
                f"f{number:02}", commit, decode_output(git.run("log", "-1", "--format=%B", commit)).strip()
            )
            for change in changes:
                self._add_change(feature, change)
            feature.after.discard(feature.id)
            self.features[feature.id] = feature

    def _git(self, *words: str) -> str:
        return self.git.run(*words).decode(ENCODING)

    def _list_changes(self, old: str, new: str) -> list[_Change]:
        """List a commit's changes, but for submodules, the policy and agents' configuration: they need the owner."""
        fields = self._git("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1]
        changes = (
            _Change(os.fsdecode(path.encode(ENCODING)), *status.lstrip(":").split()[:4])
            for status, path in zip(fields[::2], fields[1::2], strict=True)
        )
        return [
            each
            for each in changes
            if _SUBMODULE not in (each.old_mode, each.new_mode) and not {*each.path.split("/")} & _NEED_THE_OWNER
        ]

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

    def include_file(self, path: str) -> Weave | None:
        """Return a file's weave, adding one if no feature changes it. Return None if history has no such file."""
        if path not in self.weaves:
            listed = self.git.attempt("ls-tree", "-z", "--full-tree", self.start, "--", path).stdout.split()
            if listed[1:2] != [b"blob"]:
                return None
            mode, _, blob = (field.decode() for field in listed[:3])
            self.weaves[path] = Weave([Line(mode)], [*map(Line, self._read_lines(mode, blob))])
        return self.weaves[path]

    def find_needed(self, feature: str) -> set[str]:
        """Return all the features that one comes after, however indirectly."""
        needed = set(self.features[feature].after)
        for each in reversed(self.features.values()):
            needed |= each.after if each.id in needed else set()
        return needed

    def has_conflict(self, base: set[str], one: Collection[str], other: Collection[str], scratch: Path) -> bool:
        """Tell whether git finds a conflict between two sets of features, each built on `base`."""
        sides = {"one": base.union(one), "base": base, "other": base.union(other)}
        ours, theirs = ({path for each in side for path in self.features[each].paths} for side in (one, other))
        for path in ours & theirs:
            for name, features in sides.items():
                (scratch / name).write_bytes((self.weaves[path].read(features) or ("", b""))[1])
            if self.git.attempt("merge-file", "-q", *(str(scratch / name) for name in sides)).returncode:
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
