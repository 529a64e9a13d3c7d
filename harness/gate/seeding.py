"""Makes a trial's cases from changes that really landed.

A seeded change is made in a repository of its own, which borrows the real one's objects and is thrown away. The real
one never holds it, so nothing could land it.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.agents.attempts.changes import DIFF_BUDGET
from harness.model.base.ids import Sha
from harness.model.gate.defects import defects_in
from harness.model.gate.measures import Case
from harness.system.git import history, large_files
from harness.system.git.command import Git
from harness.system.git.patches import by_file
from harness.system.git.repository import Repository

_RECENT = 500


@dataclass(frozen=True)
class Staged:
    base: Sha
    commit: Sha
    original: history.Commit


def draw(repository: Repository, tip: Sha, number: int, seed: int) -> list[Case]:
    """Half are seeded. Clean ones come from the same changes, so only the defect tells the two apart."""
    chance = random.Random(seed)
    pool = dict(_changes(repository, tip, number, chance))
    clean = chance.sample(sorted(pool), min(number // 2, len(pool)))
    for cases in pool.values():
        chance.shuffle(cases)
    in_turn = [cases[turn] for turn in range(number) for cases in pool.values() if turn < len(cases)]
    drawn = [*in_turn[: number - number // 2], *(Case(commit=commit) for commit in clean)]
    chance.shuffle(drawn)
    return drawn


def _changes(repository: Repository, tip: Sha, wanted: int, chance: random.Random) -> Iterator[tuple[Sha, list[Case]]]:
    """Newest first, and the lane's before anyone else's. Each with one defect for every line that can take one."""
    commits = history.log(repository, "--no-merges", f"--max-count={_RECENT}", tip)[::-1]
    for commit in sorted(commits, key=lambda commit: not commit.tasks):
        diff = repository.diff(commit.parent, commit.sha, "--patch") if commit.parent else b""
        if len(diff) > DIFF_BUDGET or diff.decode(errors="replace").encode() != diff:
            continue
        found = [defect for path, patch in by_file(diff).items() for defect in defects_in(path, patch)]
        chance.shuffle(found)
        if by_line := {(defect.path, defect.line): Case(commit=commit.sha, defect=defect) for defect in found}:
            yield commit.sha, list(by_line.values())
            if (wanted := wanted - 1) <= 0:
                return


def scratch_copy(repository: Repository, folder: Path) -> Repository:
    """It has no refs, so a reviewer cannot look up how the change really went."""
    folder.mkdir(parents=True)
    git = Git(folder)
    git.run("init", "--quiet", "--bare", f"--object-format={repository.git.text('rev-parse', '--show-object-format')}")
    git.run("config", "lfs.storage", str(large_files.place_of(repository, "0" * 64).parents[3]))
    (folder / "objects/info/alternates").write_text(f"{repository.common_dir / 'objects'}\n")
    if (shallow := repository.common_dir / "shallow").exists():
        (folder / "shallow").write_bytes(shallow.read_bytes())
    return Repository(folder, git)


def stage(scratch: Repository, case: Case) -> Staged:
    [original] = history.log(scratch, "--no-walk", case.commit)
    assert original.parent
    tree = original.tree
    if defect := case.defect:
        lines = (scratch.objects.file(tree, defect.path) or b"").split(b"\n")
        lines[defect.line - 1] = defect.text.encode()
        mode = scratch.git.text("ls-tree", tree, "--", f":(literal){defect.path}").split()[0]
        tree = scratch.with_files(tree, {defect.path: b"\n".join(lines)}, mode)
    return Staged(original.parent, scratch.commit(tree, [original.parent], original.subject), original)
