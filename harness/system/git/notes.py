"""Reads and writes lines of text attached to git objects, in `refs/notes/harness`."""

from collections.abc import Callable, Iterable

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha
from harness.system.git.command import FETCH, REMOTE_TIMEOUT, Git
from harness.system.git.objects import ANONYMOUS
from harness.system.git.pruning import Pruned, is_about_missing_object, is_whole, wait_for_gc
from harness.system.git.repository import Repository
from harness.system.process.lock import Lock

REF = "refs/notes/harness"
_FETCHED = "refs/notes/harness-fetched"
_TRIES = 5


def add(repository: Repository, objects: Iterable[Sha], line: bytes) -> None:
    _rewrite(repository, objects, lambda lines: list(dict.fromkeys([*lines, line])))


def remove(repository: Repository, objects: Iterable[Sha], unwanted: Callable[[bytes], bool]) -> None:
    _rewrite(repository, objects, lambda lines: [line for line in lines if not unwanted(line)])


def _rewrite(repository: Repository, objects: Iterable[Sha], change: Callable[[list[bytes]], list[bytes]]) -> None:
    with Lock.wait_for(repository.state / "notes.lock") as lock:  # Concurrent writers lose notes silently.
        git, before, objects = repository.git.holding(lock), repository.objects.find(REF), list(objects)
        for _ in range(_TRIES):
            try:
                _write(repository, git, objects, change)
                wait_for_gc(repository.common_dir)
                if not (after := repository.objects.find(REF)) or is_whole(git, [after], *filter(None, [before])):
                    return
            except Broken as error:
                if not is_about_missing_object(error):
                    raise
            git.run("update-ref", *((REF, before) if before else ("-d", REF)))  # The owner's gc took part of it.
    raise Pruned(REF)


def _write(repository: Repository, git: Git, objects: list[Sha], change: Callable[[list[bytes]], list[bytes]]) -> None:
    for sha in objects:
        old = git.run("notes", f"--ref={REF}", "show", sha, ok=(0, 1)).splitlines()
        if (new := change(old)) != old:
            verb = ("add", "--force", "--file=-") if new else ("remove",)
            with repository.prepare_ref_write(REF):
                git.run("notes", f"--ref={REF}", *verb, sha, stdin=b"\n".join(new) + b"\n")


def read(repository: Repository, objects: Iterable[Sha]) -> dict[Sha, list[bytes]]:
    """Return the lines on each of these objects, written here or fetched."""
    wanted = set(objects)
    return _read_notes(repository.git, [(blob, sha) for blob, sha in _list_notes(repository.git) if sha in wanted])


def read_all(repository: Repository) -> set[bytes]:
    """Return every line, whichever object it is on."""
    notes = list(dict(_list_notes(repository.git)).items())
    return {line for lines in _read_notes(repository.git, notes).values() for line in lines}


def _list_notes(git: Git) -> list[tuple[str, Sha]]:
    """Return each note's blob and the object that it is on."""
    return [
        (blob, Sha(sha))
        for ref in git.text("for-each-ref", "--format=%(refname)", REF, _FETCHED).split()
        for blob, sha in map(str.split, git.text("notes", f"--ref={ref}", "list").splitlines())
    ]


def _read_notes(git: Git, notes: list[tuple[str, Sha]]) -> dict[Sha, list[bytes]]:
    found: dict[Sha, list[bytes]] = {}
    for (_, sha), content in zip(notes, git.read_objects([blob for blob, _ in notes]), strict=True):
        found.setdefault(sha, []).extend(filter(None, content.splitlines()))
    return found


def get_fetched_ref(remote: str) -> str:
    return f"{_FETCHED}/{remote}"


def fetch(repository: Repository, remote: str) -> None:
    """Fetch a remote's notes, if it has any, into a ref of their own, so that ours are never overwritten."""
    repository.here.attempt(*FETCH, remote, f"+{REF}:{get_fetched_ref(remote)}", timeout=REMOTE_TIMEOUT)


def merge(repository: Repository, remote: str) -> None:
    """Merge in the notes that were fetched from a remote, so that a push loses no one's lines."""
    if repository.objects.find(theirs := get_fetched_ref(remote)):
        with (
            Lock.wait_for(repository.state / "notes.lock") as lock,
            repository.prepare_ref_write(REF),
        ):
            repository.git.holding(lock).run(
                *ANONYMOUS, "notes", f"--ref={REF}", "merge", "--quiet", "--strategy=cat_sort_uniq", theirs
            )
