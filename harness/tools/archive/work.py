"""Saves and restores the git half of a backup: the refs that keep work or receipts, their commits and large files."""

import shutil
from pathlib import Path

from harness.model.base.errors import Refused
from harness.model.base.ids import Sha, digest_bytes
from harness.system.git import large_files, module_packs, notes
from harness.system.git.command import make_git_error, summarise_stderr
from harness.system.git.repository import Repository
from harness.system.git.worktrees import registry
from harness.system.process.files import write_atomically
from harness.tools.archive import bundle

_OURS = "refs/harness/"


def save_refs(repository: Repository, target: str | None, published: Sha | None, folder: Path) -> dict[str, Sha]:
    """Write harness's refs and the target to a git bundle, less the `published` history. Return the refs."""
    module_packs.store_all(repository)
    listed = repository.git.text("for-each-ref", "--format=%(refname) %(objectname)", _OURS, notes.REF).splitlines()
    refs = {ref: Sha(commit) for ref, commit in map(str.split, listed) if not ref.startswith(registry.REFS)}
    known = [f"^{published}"] if published else []
    if wanted := [*refs, *([target] if target else [])]:
        command = ("bundle", "create", "--quiet", str(folder / bundle.WORK), "--stdin")
        result = repository.git.attempt(*command, stdin="".join(f"{line}\n" for line in (*wanted, *known)).encode())
        if result.returncode and b"empty bundle" not in result.stderr:
            raise make_git_error(command, result)
        (folder / bundle.LARGE).mkdir()
        for stored in large_files.list_used_objects(repository, [*wanted, *known]):
            shutil.copy(stored, folder / bundle.LARGE / stored.name)
    return refs


def restore_refs(repository: Repository, folder: Path, manifest: bundle.Manifest, source: Path) -> None:
    """Unpack a backup's git bundle and large files, and recreate its refs and receipts."""
    git, file = repository.git, folder / bundle.WORK
    if file.is_file() and (result := git.attempt("bundle", "unbundle", str(file.absolute()))).returncode:
        if b"prerequisite" in result.stderr:
            message = f"{source} builds on commits that this clone lacks."
            hint = "git fetch --all, in a whole clone of the same repository"
            raise Refused("restore.missing-history", message, hint)
        raise bundle.damaged_error(source, f"its work cannot be read: {summarise_stderr(result.stderr)}")
    if manifest.target and _is_unrelated(repository, manifest.target):
        message = f"{source} shares no history with this repository."
        raise Refused("restore.other-repository", message, "run it in a clone of the right one")
    for large in (folder / bundle.LARGE).glob("*"):
        if digest_bytes(content := large.read_bytes()) != large.name:
            raise bundle.damaged_error(source, f"the large file {large.name[:12]} was changed")
        write_atomically(large_files.get_object_path(repository, large.name), content)
    refs = {ref: commit for ref, commit in manifest.refs.items() if ref.startswith(_OURS)}
    refs |= {notes.get_fetched_ref("backup"): manifest.refs[notes.REF]} if notes.REF in manifest.refs else {}
    refs |= {f"refs/harness/restored/{manifest.target[:12]}": manifest.target} if manifest.target else {}
    updates = "".join(f"update {ref}\0{commit}\0\0" for ref, commit in refs.items())
    if (result := git.attempt("update-ref", "-z", "--stdin", stdin=updates.encode())).returncode:
        raise bundle.damaged_error(source, f"some of its work is missing: {summarise_stderr(result.stderr)}")
    for ref, commit in refs.items() if any((folder / bundle.LARGE).glob("*")) else ():
        if ref.startswith(f"{_OURS}tasks/"):
            large_files.hold(repository, ref.split("/")[3], [f"{commit}^!"])
    notes.merge(repository, "backup")


def _is_unrelated(repository: Repository, target: Sha) -> bool:
    branches = repository.git.text("for-each-ref", "--format=%(objectname)", "--count=200", "refs/heads").split()
    can_tell = branches and repository.objects.find(f"{target}^{{commit}}")
    return bool(can_tell) and not repository.merge_base(target, *map(Sha, branches))
