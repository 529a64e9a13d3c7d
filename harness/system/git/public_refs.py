"""Reads the owner's branches, remote branches and tags, from their files where it can, since that starts no process."""

import os
import re
from contextlib import suppress

from harness.system.git.ref_locks import has_reftable
from harness.system.git.repository import Repository

_KINDS = ("refs/heads", "refs/remotes", "refs/tags")
_PACKED = re.compile(rb"(?m)^([0-9a-f]+) (refs/(?:heads|remotes|tags)/.+)$")
_LOOSE = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}|ref: refs/.+")
SYMBOLIC = b"ref: "


def read_public_refs(repository: Repository) -> dict[bytes, bytes]:
    """Map each name to its object, or to `ref: NAME` if it is symbolic."""
    if has_reftable(repository.common_dir):
        form = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
        lines = (line.partition(b" ") for line in repository.git.run("for-each-ref", form, *_KINDS).splitlines())
        return {name: value for name, _, value in lines}
    loose, packed = _read_loose(repository), b""  # In this order, since `git pack-refs` may be moving them.
    with suppress(FileNotFoundError):
        packed = (repository.common_dir / "packed-refs").read_bytes()
    return {name: value for value, name in _PACKED.findall(packed)} | loose


def _read_loose(repository: Repository) -> dict[bytes, bytes]:
    top, found = os.fsencode(repository.common_dir) + b"/", {}
    for folder, _, names in (step for kind in _KINDS for step in os.walk(top + kind.encode())):
        for path in (folder + b"/" + name for name in names if not name.endswith(b".lock")):
            with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
                if _LOOSE.fullmatch(value := file.read(4096).strip()):
                    found[path.removeprefix(top)] = value
    return found
