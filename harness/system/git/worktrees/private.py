"""Makes the git folder of one use of a worktree. It borrows the owner's objects, and shares nothing else.

It is written directly, without starting git. From then on it is its user's, and only `untrusted.py` reads it.
"""

import codecs
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from harness.model.base.ids import Sha
from harness.system.git.refs import SYMBOLIC
from harness.system.git.repository import Repository
from harness.system.git.worktrees import settings
from harness.system.git.worktrees.settings import Setting, read_settings
from harness.system.process.files import remove

GLOBAL, GLOBAL_FOR_SET_UP = "global.config", "set-up.config"
_NO_PUSH_URL = "/dev/null/harness-lands-the-work/"
_PROTOCOLS = ("", ".file", ".git", ".ssh", ".http", ".https")
_GLOBAL_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}


def make_private_git(
    repository: Repository, folder: Path, work_tree: Path, commit: Sha, refs: Mapping[bytes, bytes]
) -> None:
    """Replace whatever is in `folder`, and link the worktree to it."""
    _empty_folder(folder)
    _lend_large_files(repository, folder)
    make_skeleton(repository, folder)
    (folder / "HEAD").write_text(f"{commit}\n")
    _write_refs(folder, refs)
    owners = read_settings(repository)
    personal = settings.select_personal(read_settings(repository.outermost))
    config = [*describe_format(repository), ("core.logallrefupdates", "true"), ("gc.auto", "0")]
    config += [("maintenance.auto", "false"), *personal]
    config += [settings.make_optional(each, repository.outermost.top) for each in settings.select_for_files(owners)]
    for name in ("info/exclude", "info/attributes", "shallow"):
        _copy_if_there(repository.common_dir / name, folder / name)
    (folder / "info/exclude").touch()
    for key, name in _GLOBAL_FILES.items():
        _copy_if_there(repository.top / settings.find_global_file(owners, key, name), folder / f"info/global-{name}")
        config.append((key, str(folder / f"info/global-{name}")))
    (folder / "config").write_bytes(settings.render(config))
    if repository.outermost is repository:
        _write_global_configs(repository, folder)
    remove(work_tree / ".git")
    (work_tree / ".git").write_bytes(b"gitdir: " + os.fsencode(folder) + b"\n")


def activate(folder: Path, submodules: Iterable[str]) -> None:
    """Tell a fresh git folder which of its submodules have been filled."""
    with (folder / "config").open("ab") as file:
        file.write(settings.render((f"submodule.{name}.active", "true") for name in submodules))


def make_skeleton(repository: Repository, folder: Path) -> None:
    """Make the folders that git expects, with the repository's objects borrowed."""
    for name in ("objects", "objects/info", "objects/pack", "refs", "refs/heads", "refs/tags", "info", "hooks"):
        (folder / name).mkdir()
    (folder / "objects/info/alternates").write_bytes(list_alternates(repository, folder))


def list_alternates(repository: Repository, folder: Path) -> bytes:
    """Return the content of the `alternates` file, which names the borrowed object stores."""
    stores = (repository.common_dir / "objects", folder / "borrowed/objects")
    return b"".join(_format_alternate(store) for store in stores if store.is_dir())


def describe_format(repository: Repository) -> list[Setting]:
    """Make the settings without which git would misread the repository's objects."""
    owners = read_settings(repository)
    extensions = [each for each in owners if each == ("extensions.objectformat", "sha256")]
    if any(key.endswith((".promisor", ".partialclone")) for key, _ in owners):
        extensions.append(("extensions.partialclone", os.devnull))  # Objects may be absent, and none is fetched.
    return [("core.repositoryformatversion", "1" if extensions else "0"), *extensions]


def list_stores(repository: Repository) -> list[Path]:
    """List the folders that hold the repository's objects and large files, with those that it borrows in turn."""
    stores = [repository.common_dir / "objects"]
    for store in stores:
        with suppress(OSError):
            named = (line for line in (store / "info/alternates").read_bytes().splitlines() if line[:1] not in b"#")
            stores += [path for line in named if (path := (store / _unquote(line)).resolve()) not in stores]
    return [store for store in (*stores, repository.lfs_objects) if store.is_dir()]


def _empty_folder(folder: Path) -> None:
    """Remove all that is in a folder. The folder itself stays, since a service's sandbox may have it mounted."""
    if folder.is_symlink() or not folder.is_dir():
        remove(folder)
        folder.mkdir(parents=True)
    folder.chmod(0o700)
    for entry in folder.iterdir():
        remove(entry)


def _write_global_configs(repository: Repository, folder: Path) -> None:
    """Write what stands in for `~/.gitconfig`. It stops pushes of this repository, but not of one that a test makes."""
    owners = read_settings(repository)
    lfs = (each for each in settings.select_for_files(owners) if each[0].startswith("filter.lfs."))
    config = [*settings.select_personal(owners), *lfs]
    (folder / "no-push.config").write_bytes(settings.render([(f"url.{_NO_PUSH_URL}.pushinsteadof", "")]))
    (folder / "offline.config").write_bytes(settings.render((f"protocol{name}.allow", "never") for name in _PROTOCOLS))
    for place, rules in ((folder, "no-push.config"), (repository.common_dir, "offline.config")):
        pattern = re.sub(r"([][*?\\])", r"\\\1", str(place))
        config += [(f"includeif.gitdir:{pattern}{inside}.path", rules) for inside in ("", "/**")]
    (folder / GLOBAL).write_bytes(settings.render(config))
    (folder / GLOBAL_FOR_SET_UP).write_bytes(settings.render([*config, *settings.select_for_fetching(owners)]))


def _write_refs(folder: Path, refs: Mapping[bytes, bytes]) -> None:
    direct = (b"%s %s\n" % (refs[name], name) for name in sorted(refs) if not refs[name].startswith(SYMBOLIC))
    (folder / "packed-refs").write_bytes(b"# pack-refs with: sorted \n" + b"".join(direct))
    for name, value in refs.items():
        if value.startswith(SYMBOLIC):
            (file := folder / os.fsdecode(name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(value + b"\n")


def _lend_large_files(repository: Repository, folder: Path) -> None:
    """Link to an LFS store that is kept elsewhere, since LFS looks for `lfs/objects` beside a borrowed store."""
    if repository.lfs_objects != repository.common_dir / "lfs/objects":
        (folder / "borrowed/objects").mkdir(parents=True)
        (folder / "borrowed/lfs").symlink_to(repository.lfs_objects.parent)


def _format_alternate(store: Path) -> bytes:
    """Return a line of `alternates`, quoted only if it must be: not all of git's imitators read quotes."""
    return os.fsencode(settings.quote_value(store) if "\n" in str(store) else store) + b"\n"


def _unquote(line: bytes) -> str:
    return os.fsdecode(codecs.escape_decode(line[1:-1])[0] if line.startswith(b'"') else line)


def _copy_if_there(source: Path, destination: Path) -> None:
    if source.is_file() and os.access(source, os.R_OK):
        shutil.copyfile(source, destination)
