"""Handles submodules without `git submodule`, which writes to the owner's config and clones for each worktree.

Each has one bare repository of ours, filled from the owner's copy, and from its remote only with what that lacks. In a
worktree of ours, a submodule is a worktree of that repository.

Unpublished commits are packed into the outermost repository. There they are under a ref like any other work, so a
backup holds them and other machines can fetch them.
"""

import os
import re
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha, digest
from harness.system.git.command import (
    REMOTE_TIMEOUT,
    Git,
    execute,
    make_config_options,
    make_git_environment,
    summarize_stderr,
)
from harness.system.git.pruning import is_whole
from harness.system.git.refs import MODULE_REFS, clear_if_stale
from harness.system.git.repository import Repository
from harness.system.git.worktrees.untrusted import take_large_files
from harness.system.process.lock import Lock

FILE = ".gitmodules"
_FETCH_TIMEOUT = 12 * REMOTE_TIMEOUT
"""A first fetch is a whole clone."""
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow")
_BRANCHES, _TAGS = "+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"
_SEEN = "refs/harness/seen"
"""In our copy of a submodule: the remote's branches, as a clone that a builder made had them."""
_PACK_FILE = "objects.pack"


@dataclass(frozen=True)
class Submodule:
    parent: Repository
    name: str
    path: str
    _declared: dict[str, str] = field(default_factory=dict)

    def setting(self, key: str) -> str:
        """Return one of its settings. The owner's config overrides `.gitmodules`."""
        owners = self.parent.here.text("config", "--get", f"submodule.{self.name}.{key}", ok=(0, 1))
        return owners or self._declared.get(key, "")

    @cached_property
    def repository(self) -> Repository:
        """Our own repository for it, whose `here` is the owner's copy, where nested submodules are looked for."""
        folder = self.parent.state / "modules" / digest(self.name)[:16]
        return Repository(folder, self._owners_copy or Git(folder), outer=self.parent)

    def provide(self, commit: Sha) -> None:
        """Make our repository hold `commit`, and the branches and tags that the owner has fetched."""
        with self._open(commit) as lock:
            if self._owners_copy:
                self._copy(lock, self._owners_copy, "+refs/remotes/origin/*:refs/remotes/origin/*", _TAGS)
            if self._owners_copy and not self._has(commit):
                self._copy(lock, self._owners_copy, _make_keep_refspec(commit))
            if not self._has(commit):
                self._unpack(lock, commit)
            for wanted in ((_BRANCHES, _TAGS), (_make_keep_refspec(commit),)):
                if self._has(commit):
                    return
                result = self._download(lock, *wanted)
            if not self._has(commit):
                message = f"submodule {self.path} has no commit {commit[:10]} here, and fetching it failed"
                remedy = f"run `git submodule update --init`, or set submodule.{self.name}.update to none"
                raise Broken("git.submodule", f"{message}; {remedy}: {summarize_stderr(result.stderr).rstrip('.')}.")

    def keep(self, commit: Sha, source: Git | None, git_folder: Path | None) -> None:
        """Store a commit so that it outlasts the worktree.

        `source` is a copy of `git_folder`, which a builder had or cloned.
        """
        with self._open(commit) as lock:
            if self._has(commit):
                self.repository.keep(commit, "kept")
            elif source:
                self._copy(lock, source, _make_keep_refspec(commit), f"+refs/remotes/origin/*:{_SEEN}/*")
                if git_folder and self._has(commit):
                    take_large_files(self.repository, git_folder, [commit])
            if self._has(commit):
                store_pack(self.repository, commit)

    def make_repository(self, like: Sha) -> None:
        """Make our repository if there is none yet, with the same hash function as the commit `like`."""
        if not (self.repository.common_dir / "HEAD").exists():
            with self._open(like):
                pass

    def _unpack(self, lock: Lock, commit: Sha) -> None:
        """Take a commit from another machine or a backup. The history beneath it may be only on the remote."""
        if _load_pack(self.repository, commit):
            if not is_whole(self.repository.git, [commit]):
                self._download(lock, _BRANCHES, _TAGS)
            self.repository.keep(commit, "kept")

    def is_published(self, commit: Sha) -> bool:
        """Tell whether the submodule's remote has this commit, or the owner's copy, which they answer for."""
        if self._owners_copy and self._owners_copy.attempt("cat-file", "-e", f"{commit}^{{commit}}").returncode == 0:
            return True
        with self._open(commit) as lock:
            if self._is_reachable(commit, "refs/remotes/origin"):
                return True
            self._download(lock, "--prune", _BRANCHES, _TAGS)
            return self._is_reachable(commit, "refs/remotes/origin", "refs/tags")

    @cached_property
    def _owners_copy(self) -> Git | None:
        parent, checkout = self.parent, self.parent.main_checkout
        folder = checkout / self.path if checkout else None
        places = [git_dir / "modules" / self.name for git_dir in (parent.here.git_dir, parent.common_dir)]
        places += [folder / ".git"] if folder else []
        found = next((place for place in places if (place / "HEAD").is_file()), None)
        # Without a work tree, git enters the one that the copy's config names, which may be gone.
        return Git(found, folder if folder and folder.is_dir() else found) if found else None

    @contextmanager
    def _open(self, commit: Sha) -> Iterator[Lock]:
        """Lock our repository, and create or update its config."""
        with Lock.wait_for(self.repository.state / "fetch.lock") as lock:
            folder, git = self.repository.common_dir, self.repository.git.holding(lock)
            for stale in (*folder.glob("*.lock"), *folder.glob("ref*/**/*.lock")):
                clear_if_stale(stale)
            git.run("init", "--bare", "--template=", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
            git.run("config", "--", "remote.origin.url", self._resolve_url())
            git.run("config", "--replace-all", "remote.origin.fetch", _BRANCHES)
            if self._owners_copy and (large_files := self._owners_copy.git_dir / "lfs").is_dir():
                git.run("config", "lfs.storage", str(large_files))
            yield lock

    def _resolve_url(self) -> str:
        url, parent = self.setting("url"), self.parent
        if not url.startswith(("./", "../")):
            return url
        remotes = (parent.config(f"remote.{remote}.url") for remote in parent.remotes())
        base, joint = next(remotes, str(parent.top)).rstrip("/"), "/"
        while url.startswith(("./", "../")):
            step, _, url = url.partition("/")
            if step == ".." and (above := re.fullmatch(r"(.*)([/:])[^/:]*", base)):
                base, joint = above.groups()
        return base + joint + url

    def _has(self, commit: Sha) -> bool:
        return self.repository.objects.find(f"{commit}^{{commit}}") is not None

    def _is_reachable(self, commit: Sha, *refs: str) -> bool:
        return bool(self.repository.git.attempt("for-each-ref", "--count=1", f"--contains={commit}", *refs).stdout)

    def _copy(self, lock: Lock, source: Git, *wanted: str) -> None:
        allowed = make_config_options("protocol.file.allow=always", "protocol.version=2")
        self.repository.git.holding(lock).attempt(*allowed, *_FETCH, str(source.git_dir), *wanted)

    def _download(self, lock: Lock, *wanted: str) -> subprocess.CompletedProcess[bytes]:
        """Fetch from the submodule's remote.

        The address may come from a commit, so it gets only the protocols that git allows a submodule.
        """
        git, env = self.repository.git, make_git_environment() | {"GIT_PROTOCOL_FROM_USER": "0"}
        return execute(git.argv(*_FETCH, "origin", *wanted), git.git_dir, env, locks=[lock], timeout=_FETCH_TIMEOUT)


def read_declared(repository: Repository, source: Sha | Path) -> dict[str, Submodule]:
    """Return the submodules that a commit or a `.gitmodules` file declares, by path."""
    if isinstance(source, Path) and (source.is_symlink() or not source.is_file()):
        return {}
    place = f"--file={source}" if isinstance(source, Path) else f"--blob={source}:{FILE}"
    settings: dict[str, dict[str, str]] = {}
    listed = repository.git.attempt("config", "-z", "--no-includes", place, "--list").stdout
    for line in os.fsdecode(listed).split("\0"):
        if found := re.fullmatch(r"submodule\.([^\n]+)\.(\w+)\n(.*)", line, re.DOTALL):
            settings.setdefault(found[1], {})[found[2]] = found[3]
    sound = ((name, values) for name, values in settings.items() if ".." not in name.split("/") and name[0] != "/")
    return {
        values["path"]: Submodule(repository, name, values["path"], values)
        for name, values in sound
        if "path" in values
    }


def read_gitlinks(index: Git) -> dict[str, Sha]:
    """Return the commit that an index pins at each submodule's path."""
    entries = (os.fsdecode(entry).partition("\t") for entry in index.run("ls-files", "-z", "--stage").split(b"\0"))
    return {path: Sha(about.split()[1]) for about, _, path in entries if about.startswith("160000 ")}


def find_gitlink(repository: Repository, tree: Sha, path: str) -> Sha | None:
    """Return the commit that a tree pins at this path, or None if that is no submodule."""
    entry = repository.git.text("ls-tree", tree, "--", f":(literal){path}").split()
    return Sha(entry[2]) if entry[:1] == ["160000"] else None


def find_unpublished(repository: Repository, tree: Sha, changed: Collection[str]) -> Iterator[tuple[str, Sha]]:
    """Yield the submodules among these paths that `tree` pins at a commit which nobody else could check out."""
    if not repository.objects.find(f"{tree}:{FILE}"):
        return
    for path, submodule in read_declared(repository, tree).items():
        if path in changed and (pinned := find_gitlink(repository, tree, path)) and not submodule.is_published(pinned):
            yield path, pinned


def rebase_patterns(path: str, patterns: Sequence[str]) -> list[str]:
    """Rewrite gitignore-style patterns for a whole worktree as they apply from a submodule's own top."""
    anywhere = [pattern for pattern in patterns if "/" not in pattern.rstrip("/") or pattern.startswith("**/")]
    rooted = (pattern.removeprefix("/") for pattern in patterns)
    return [*anywhere, *(pattern.removeprefix(path) for pattern in rooted if pattern.startswith(f"{path}/"))]


def _make_keep_refspec(commit: Sha) -> str:
    return f"+{commit}:refs/harness/kept/{commit[:12]}"


def store_pack(module: Repository, commit: Sha) -> None:
    """Pack what the submodule's remote lacks of this commit, if it lacks anything."""
    outer = module.outermost
    if _find_pack(outer, commit):
        return
    if objects := module.git.run("rev-list", "--objects", commit, "--not", "--remotes", f"--glob={_SEEN}"):
        pack = module.git.run("pack-objects", "--quiet", "--stdout", stdin=objects)
        tree = outer.with_files(outer.git.sha("mktree"), {_PACK_FILE: pack})
        outer.keep(outer.commit(tree, [], f"Commit {commit} of a submodule"), f"modules/{commit}")


def store_all_packs(repository: Repository) -> None:
    """Pack every commit that is kept in our copies of its submodules, nested ones too."""
    for head in (repository.state / "modules").glob("*/HEAD"):
        module = Repository(head.parent, Git(head.parent), outer=repository)
        for commit in module.git.text("for-each-ref", "--format=%(objectname)", "refs/harness/kept").split():
            store_pack(module, Sha(commit))
        store_all_packs(module)


def _load_pack(module: Repository, commit: Sha) -> bool:
    """Unpack this commit into our copy of the submodule. Returns whether there was a pack of it."""
    outer = module.outermost
    if not ((holder := _find_pack(outer, commit)) and (pack := outer.objects.file(holder, _PACK_FILE))):
        return False
    module.git.run("index-pack", "--stdin", stdin=pack)
    return True


def _find_pack(outer: Repository, commit: Sha) -> str:
    return outer.git.text("for-each-ref", "--count=1", "--format=%(objectname)", f"{MODULE_REFS}/{commit}")
