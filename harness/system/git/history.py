"""Reads commits with their trailers."""

from dataclasses import dataclass

from harness.model.base.ids import RECEIPT_TRAILER, TASK_TRAILER, Sha
from harness.system.git.command import decoded
from harness.system.git.repository import Repository


@dataclass(frozen=True)
class Commit:
    sha: Sha
    tree: Sha
    parent: Sha | None
    subject: str
    receipts: tuple[str, ...]
    tasks: tuple[str, ...]


def log(repository: Repository, *selection: str) -> list[Commit]:
    """What `git rev-list` selects, oldest first."""
    trailers = [f"%(trailers:key={key},valueonly)" for key in (RECEIPT_TRAILER, TASK_TRAILER)]
    fields = ["%H", "%T", "%P", "%s", *trailers]
    form = "--format=" + "".join(f"{field}%x00" for field in fields)
    output = repository.git.run("rev-list", "--reverse", "--topo-order", "--no-commit-header", form, *selection)
    values = [decoded(value).strip() for value in output.split(b"\0")[:-1]]
    commits = []
    for start in range(0, len(values), len(fields)):
        sha, tree, parents, subject, receipts, tasks = values[start : start + len(fields)]
        parent = Sha(parents.split()[0]) if parents else None
        commits.append(Commit(Sha(sha), Sha(tree), parent, subject, tuple(receipts.split()), tuple(tasks.split())))
    return commits


def missing_from(repository: Repository, ref: str, commits: list[Sha]) -> set[Sha]:
    """Those of the commits that are not in the history of `ref`, or no longer exist."""
    if not commits:
        return set()
    listed = "".join(f"{commit}\n" for commit in commits).encode()
    beyond = set(repository.git.text("rev-list", "--ignore-missing", "--stdin", f"^{ref}", "--", stdin=listed).split())
    missing = set(repository.git.text("cat-file", "--batch-check", stdin=listed).splitlines())
    return {commit for commit in commits if commit in beyond or f"{commit} missing" in missing}
