"""Reads who wrote a commit and what they said, so that a copy of it can keep both."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.base.ids import Sha
from harness.system.git.command import decode_output, join_lines
from harness.system.git.repository import Author, Repository


@dataclass(frozen=True)
class Authored:
    author: Author
    message: str


def read_authorship(repository: Repository, commits: Sequence[Sha]) -> list[Authored]:
    """Return the author and the message of each commit, in UTF-8 however they were stored."""
    if not commits:
        return []
    options = ("--no-walk=unsorted", "--stdin", "-z", "--encoding=UTF-8", "--date=raw", "--format=%an%n%ae%n%ad%n%B")
    records = repository.git.records("log", *options, stdin=join_lines(commits))
    fields = (decode_output(record).split("\n", 3) for record in records)
    return [Authored(Author(name, email, date), message) for name, email, date, message in fields]
