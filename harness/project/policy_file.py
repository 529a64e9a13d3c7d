"""The policy's file, as a commit holds it."""

import stat
from functools import lru_cache

from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE, Sha
from harness.system.git.repository import Repository


@lru_cache(maxsize=16)
def policy_file(repository: Repository, tree: Sha) -> bytes | None:
    """A link would put the real policy at a path that nothing protects."""
    mode, content = repository.objects.entry(tree, POLICY_FILE)
    if stat.S_ISLNK(mode):
        raise BadInput("policy.link", f"{POLICY_FILE} is a symbolic link.", "commit the file itself under that name")
    return content
