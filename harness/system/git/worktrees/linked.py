"""Turns a linked worktree, as earlier versions made them, into one with a git folder of its own. No file changes."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from harness.model.base.ids import Sha
from harness.system.git.pruning import Pruned
from harness.system.git.repository import Repository, find_git_dir
from harness.system.git.worktrees.project_link import get_state_folder
from harness.system.git.worktrees.untrusted import find_commit
from harness.system.process.files import remove

if TYPE_CHECKING:
    from harness.system.git.worktrees.worktree import Worktree

_LINK_FILE = "git-dir"
_CARRIED_OVER = (
    *("index", "info/sparse-checkout", "MERGE_HEAD", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "ORIG_HEAD"),
    *("rebase-merge", "rebase-apply", "sequencer", "logs"),
)


def list_linked(repository: Repository) -> list[Path]:
    """List our worktrees that are in git's own register, including any whose folder has been deleted."""
    found = []
    for gitdir_file in sorted(repository.common_dir.glob("worktrees/*/gitdir")):
        with suppress(FileNotFoundError):
            if (gitdir_file.parent / "locked").read_text().strip() == "used by harness":
                found.append(_read_worktree_path(gitdir_file))
    return found


def unlink(worktree: "Worktree") -> None:
    """Carry over a linked worktree's HEAD, index and any rebase in progress, and take it out of git's register."""
    if not (worktree.state / _LINK_FILE).exists():
        return
    repository = worktree.repository
    old = repository.common_dir / "worktrees" / Path(os.fsdecode((worktree.state / _LINK_FILE).read_bytes())).name
    is_its_own = (old / "gitdir").is_file() and _read_worktree_path(old / "gitdir") == worktree.path.resolve()
    head = find_commit(repository.git, f"worktrees/{old.name}/HEAD") if is_its_own else None
    if head and worktree.exists:
        _keep_if_loose(worktree, head)
        worktree.hand_over_git(head)
        for name in (name for name in _CARRIED_OVER if (old / name).exists() and not (old / name).is_symlink()):
            remove(worktree.git_folder / name)
            if (old / name).is_dir():
                shutil.copytree(old / name, worktree.git_folder / name, symlinks=True)
            elif (old / name).is_file():
                shutil.copy2(old / name, worktree.git_folder / name)
        if branch := repository.git.attempt("symbolic-ref", "-q", f"worktrees/{old.name}/HEAD").stdout:
            (worktree.git_folder / "HEAD").write_bytes(b"ref: " + branch)
        _move_clones(old / "modules", worktree)
    for inner in worktree.submodules().values():
        unlink(inner)
    (worktree.state / _LINK_FILE).unlink()
    if is_its_own:
        remove(old)


def forget_linked(repository: Repository, path: Path) -> None:
    """Take a worktree out of git's register, if it no longer has a note of being linked."""
    for gitdir_file in repository.common_dir.glob("worktrees/*/gitdir"):
        if _read_worktree_path(gitdir_file) == path and not (get_state_folder(path) / _LINK_FILE).exists():
            remove(gitdir_file.parent)


def _keep_if_loose(worktree: "Worktree", head: Sha) -> None:
    """Keep commits that someone made on its detached HEAD, which only git's register held."""
    git = worktree.repository.git
    is_ours = git.text("log", "-1", "--format=%cn", head, "--", ok=(0, 128)) in ("harness", "")
    if not is_ours and not git.attempt("for-each-ref", "--count=1", f"--contains={head}").stdout:
        with suppress(Pruned):
            worktree.repository.protect(head, "linked")


def _move_clones(modules: Path, worktree: "Worktree") -> None:
    """Take along the submodules that its user cloned."""
    if modules.is_dir() and not modules.is_symlink():
        shutil.copytree(modules, worktree.git_folder / "modules", symlinks=True)
        for link in (link for link in worktree.path.glob("*/**/.git") if link.is_file() and not link.is_symlink()):
            if (place := find_git_dir(link.parent)).is_relative_to(modules):
                link.write_bytes(b"gitdir: " + os.fsencode(worktree.git_folder / place.relative_to(modules.parent)))


def _read_worktree_path(gitdir_file: Path) -> Path:
    return (gitdir_file.parent / os.fsdecode(gitdir_file.read_bytes()).strip()).parent.resolve()
