"""Searches the files of a commit for exact text, without loading them into this process."""

import re
from collections.abc import Collection, Sequence

from harness.model.base.ids import Sha
from harness.system.git.command import decoded
from harness.system.git.repository import Repository

_MOST_PATHS = 500
"""With more, the whole tree is searched, since they might not fit on a command line."""


def files_holding(
    repository: Repository, commit: Sha, texts: Collection[bytes], paths: Sequence[str] | None = None
) -> list[str]:
    """The files that hold any of these one-line texts. They go by stdin, where no other user can see them."""
    if not texts or (paths is not None and repository.objects.certainly_lack(commit, paths, list(texts))):
        return []
    is_narrow = paths and len(paths) <= _MOST_PATHS and not any("\\x" in path for path in paths)
    only = [f":(literal){path}" for path in paths or ()] if is_narrow else []
    search = ("grep", "--no-color", "--full-name", "-z", "-l", "-a", "-F", "-f", "-", commit, "--", *only)
    names = repository.git.run(*search, stdin=b"\n".join(texts), ok=(0, 1)).split(b"\0")[:-1]
    found = [decoded(name).removeprefix(f"{commit}:") for name in names]
    if paths is None:
        return found
    listed = repository.git.run("ls-tree", "-r", "-z", commit, *only)
    for blob, name in re.findall(rb"(?:^|\0)120000 blob (\w+)\t([^\0]*)", listed):  # Git's search passes over links.
        leads_to = repository.git.run("cat-file", "blob", blob.decode()) if decoded(name) in paths else b""
        found += [decoded(name)] if any(text in leads_to for text in texts) else []
    return sorted(set(found) & set(paths))
