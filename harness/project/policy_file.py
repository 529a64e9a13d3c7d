"""Reads the policy's file from a commit."""

import stat
from functools import lru_cache

from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE, Sha
from harness.system.git.repository import Repository


@lru_cache(maxsize=16)
def read_policy_file(repository: Repository, tree: Sha) -> bytes | None:
    """Return the policy's bytes in a commit, or None if it has none.

    A link is refused, since it would put the real policy at a path that nothing protects.
    """
    mode, content = repository.objects.entry(tree, POLICY_FILE)
    if stat.S_ISLNK(mode):
        raise BadInput("policy.link", f"{POLICY_FILE} is a symbolic link.", "commit the file itself under that name")
    return content
