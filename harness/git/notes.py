"""Lines of text attached to git objects, in `refs/notes/harness`."""

from collections.abc import Iterable

from harness.core.ids import Sha
from harness.git.repository import Repository
from harness.process.lock import Lock

REF = "refs/notes/harness"
_FETCHED = "refs/notes/harness-fetched"


def add(repository: Repository, objects: Iterable[Sha], line: bytes) -> None:
    git = repository.git
    with Lock.wait_for(repository.state / "notes.lock"):  # Concurrent adds lose notes silently.
        for sha in objects:
            lines = git.run("notes", f"--ref={REF}", "show", sha, ok=(0, 1)).splitlines()
            text = b"\n".join(dict.fromkeys([*lines, line])) + b"\n"
            git.run("notes", f"--ref={REF}", "add", "--force", "--file=-", sha, stdin=text)


def read(repository: Repository, objects: Iterable[Sha]) -> dict[Sha, list[bytes]]:
    """The lines on each of these objects, written here or fetched."""
    git, wanted = repository.git, set(objects)
    notes = [
        (blob, Sha(sha))
        for ref in git.text("for-each-ref", "--format=%(refname)", REF, _FETCHED).split()
        for blob, sha in map(str.split, git.text("notes", f"--ref={ref}", "list").splitlines())
        if sha in wanted
    ]
    contents = git.run("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob, _ in notes).encode())
    found: dict[Sha, list[bytes]] = {}
    start = 0
    for _, sha in notes:
        header_end = contents.index(b"\n", start)
        end = header_end + 1 + int(contents[start:header_end].split()[-1])
        found.setdefault(sha, []).extend(filter(None, contents[header_end + 1 : end].splitlines()))
        start = end + 1
    return found


def fetch(repository: Repository, remote: str) -> None:
    """Into a ref of its own, so that notes written here are never overwritten. A remote may have none."""
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    repository.here.attempt("fetch", *options, "--", remote, f"+{REF}:{_FETCHED}/{remote}")
