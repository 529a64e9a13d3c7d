"""Defines what harness asks of a forge. A method fails with `Unavailable`, `Denied` or `Rejected` of `client.py`."""

from typing import Literal, Protocol

from harness.model.base.ids import Sha
from harness.model.records.pull import BranchProtection, SeenCheck, SeenIssue, SeenPull, SeenReview


class Forge(Protocol):
    """One repository's pull requests, checks and issues on a forge."""

    repository: str

    def can_push(self) -> bool | None:
        """Tell whether the token may push, or return None if the forge does not say."""

    def can_write(self, user: str) -> bool | None:
        """Tell whether a user has write access, or return None if the forge will not tell this token."""

    def protection(self, branch: str) -> BranchProtection: ...

    def checks(self, commit: Sha) -> dict[str, SeenCheck]: ...

    def set_status(self, commit: Sha, state: Literal["success", "pending"], description: str, url: str) -> None: ...

    def pull(self, number: int) -> SeenPull: ...

    def pulls_from(self, branch: str, since: float) -> list[SeenPull]:
        """List a branch's pull requests in any state, newest first.

        Those from forks are left out, and those from before `since` may be.
        """

    def open_pull(self, branch: str, target: str, title: str, body: str) -> SeenPull: ...

    def edit_pull(self, number: int, title: str, body: str) -> None: ...

    def close_pull(self, number: int) -> None: ...

    def merge(self, number: int, head: Sha, method: str, message: str | None) -> None:
        """Merge a pull request, only if `head` is still its head."""

    def reviews(self, number: int) -> list[SeenReview]:
        """List a pull request's reviews, oldest first."""

    def review_comments(self, number: int, review: int) -> list[tuple[str, int | None, str]]:
        """List a review's comments on lines, each as its path, line and text."""

    def find_comment(self, number: int, author: str, mark: str) -> int | None:
        """Return the id of this author's first comment that holds `mark`, or None."""

    def add_comment(self, number: int, body: str) -> int: ...

    def edit_comment(self, id: int, body: str) -> None: ...

    def issues(self, label: str) -> list[SeenIssue]:
        """List the open issues with this label, oldest first."""

    def is_open(self, issue: int) -> bool:
        """Tell whether an issue is open. One that was deleted, or transferred to another repository, is not."""

    def close_issue(self, number: int) -> None: ...
