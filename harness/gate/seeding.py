"""Draws landed changes to measure reviewers with, and puts a defect into some.

A seeded change is made in a repository of its own, which borrows the real one's objects and is thrown away. The real
one never holds it, so nothing could land it.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.agents.attempts.briefs import DIFF_BUDGET
from harness.model.base.ids import Sha
from harness.model.gate.defects import list_defects
from harness.model.gate.measures import Case
from harness.system.git import history, large_files
from harness.system.git.command import Git
from harness.system.git.history import split_diff
from harness.system.git.repository import Repository

_RECENT = 500


@dataclass(frozen=True)
class Staged:
    base: Sha
    commit: Sha
    original: history.Commit


def draw_cases(repository: Repository, tip: Sha, number: int, seed: int) -> list[Case]:
    """Draw cases from recent commits, half of them seeded with a defect.

    Clean ones come from the same changes, so only the defect tells the two apart.
    """
    chance = random.Random(seed)
    pool = dict(_find_seedable_commits(repository, tip, number, chance))
    clean = chance.sample(sorted(pool), min(number // 2, len(pool)))
    for cases in pool.values():
        chance.shuffle(cases)
    in_turn = [cases[turn] for turn in range(number) for cases in pool.values() if turn < len(cases)]
    drawn = [*in_turn[: number - number // 2], *(Case(commit=commit) for commit in clean)]
    chance.shuffle(drawn)
    return drawn


def _find_seedable_commits(
    repository: Repository, tip: Sha, wanted: int, chance: random.Random
) -> Iterator[tuple[Sha, list[Case]]]:
    """Yield commits, each with one case for every line that can take a defect.

    The lane's come before anyone else's, and newer before older.
    """
    commits = history.list_latest(repository, _RECENT, "--no-merges", tip)
    for commit in sorted(commits, key=lambda commit: not commit.tasks):
        diff = repository.diff(commit.parent, commit.sha, "--patch") if commit.parent else b""
        if len(diff) > DIFF_BUDGET or diff.decode(errors="replace").encode() != diff:
            continue
        found = [defect for path, patch in split_diff(diff).items() for defect in list_defects(path, patch)]
        chance.shuffle(found)
        if by_line := {(defect.path, defect.line): Case(commit=commit.sha, defect=defect) for defect in found}:
            yield commit.sha, list(by_line.values())
            if (wanted := wanted - 1) <= 0:
                return


def make_scratch_copy(repository: Repository, folder: Path) -> Repository:
    """Create a bare repository that borrows this one's objects.

    It has no refs, so a reviewer cannot look up how the change really went.
    """
    folder.mkdir(parents=True)
    git = Git(folder)
    git.run("init", "--quiet", "--bare", f"--object-format={repository.git.text('rev-parse', '--show-object-format')}")
    git.run("config", "lfs.storage", str(large_files.get_object_path(repository, "0" * 64).parents[3]))
    (folder / "objects/info/alternates").write_text(f"{repository.common_dir / 'objects'}\n")
    if (shallow := repository.common_dir / "shallow").exists():
        (folder / "shallow").write_bytes(shallow.read_bytes())
    return Repository(folder, git)


def stage_case(scratch: Repository, case: Case) -> Staged:
    """Commit a case's change in the scratch repository, with its defect if it has one."""
    [original] = history.log(scratch, "--no-walk", case.commit)
    assert original.parent
    tree = original.tree
    if defect := case.defect:
        lines = (scratch.objects.file(tree, defect.path) or b"").split(b"\n")
        lines[defect.line - 1] = defect.text.encode()
        mode = scratch.git.text("ls-tree", tree, "--", f":(literal){defect.path}").split()[0]
        tree = scratch.with_files(tree, {defect.path: b"\n".join(lines)}, mode)
    return Staged(original.parent, scratch.commit(tree, [original.parent], original.subject), original)
