"""Implements the part of the forge protocol on which GitHub's API and Gitea's agree."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import quote

from harness.model.base.ids import Sha
from harness.model.records.pull import STATUS, SeenCheck, SeenIssue, SeenPull, SeenReview
from harness.system.forge.client import Client, Rejected, Unavailable
from harness.system.forge.protocol import Forge

_STATES: dict[str, Literal["success", "failure", "pending"]] = {
    "success": "success",
    "skipped": "success",
    "failure": "failure",
    "error": "failure",
    "pending": "pending",
}


@contextmanager
def catch_bad_replies() -> Iterator[None]:
    """Turn a reply of an unexpected shape into `Unavailable`, since it tells us nothing."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise Unavailable(f"the forge's reply is not what its API describes: {error!r}.") from None


class GitHubStyleForge(Forge):
    """The base of a forge whose API is modelled on GitHub's."""

    def __init__(self, api: Client, repository: str) -> None:
        self.api, self.repository, self.root = api, repository, f"/repos/{repository}"

    @catch_bad_replies()
    def can_push(self) -> bool | None:
        # For an app's or a workflow's token, the forge denies even the read that it allows.
        permissions = self.api.get(self.root).get("permissions") or {}
        return bool(permissions.get("push")) if any(permissions.values()) else None

    @catch_bad_replies()
    def pull(self, number: int) -> SeenPull:
        return self._parse_pull(self.api.get(f"{self.root}/pulls/{number}"))

    @catch_bad_replies()
    def pulls_from(self, branch: str, since: float) -> list[SeenPull]:
        ours = (each for each in self._list_pulls(branch, since) if self._is_ours(each))
        return [pull for pull in map(self._parse_pull, ours) if pull.branch == branch]

    @catch_bad_replies()
    def open_pull(self, branch: str, target: str, title: str, body: str) -> SeenPull:
        return self._parse_pull(
            self.api.send("POST", f"{self.root}/pulls", head=branch, base=target, title=title, body=body)
        )

    def edit_pull(self, number: int, title: str, body: str) -> None:
        self.api.send("PATCH", f"{self.root}/pulls/{number}", title=title, body=body)

    def close_pull(self, number: int) -> None:
        self.api.send("PATCH", f"{self.root}/pulls/{number}", state="closed")

    @catch_bad_replies()
    def find_comment(self, number: int, author: str, mark: str) -> int | None:
        comments = list(self.api.each(f"{self.root}/issues/{number}/comments"))
        return next((each["id"] for each in comments if get_login(each) == author and mark in each["body"]), None)

    @catch_bad_replies()
    def add_comment(self, number: int, body: str) -> int:
        return int(self.api.send("POST", f"{self.root}/issues/{number}/comments", body=body)["id"])

    def edit_comment(self, id: int, body: str) -> None:
        self.api.send("PATCH", f"{self.root}/issues/comments/{id}", body=body)

    def set_status(self, commit: Sha, state: Literal["success", "pending"], description: str, url: str) -> None:
        status = {"state": state, "context": STATUS, "description": description[:140], "target_url": url}
        self.api.send("POST", f"{self.root}/statuses/{commit}", **status)

    @catch_bad_replies()
    def reviews(self, number: int) -> list[SeenReview]:
        listed = sorted(self.api.each(f"{self.root}/pulls/{number}/reviews"), key=_review_order)
        return [self._parse_review(each) for each in listed if get_login(each)]

    @catch_bad_replies()
    def review_comments(self, number: int, review: int) -> list[tuple[str, int | None, str]]:
        listed = self.api.each(f"{self.root}/pulls/{number}/reviews/{review}/comments")
        return [(each["path"], self._parse_line(each), each["body"]) for each in listed]

    @catch_bad_replies()
    def issues(self, label: str) -> list[SeenIssue]:
        # Gitea ignores a label that it does not know, so each issue's labels are checked here.
        listed = list(self.api.each(f"{self.root}/issues", state="open", **({} if "," in label else {"labels": label})))
        found = {
            each["number"]: SeenIssue(
                each["number"], each["title"], each.get("body") or "", get_login(each), each["html_url"]
            )
            for each in listed
            if not each.get("pull_request") and label.casefold() in _parse_labels(each)
        }
        return [found[number] for number in sorted(found)]

    @catch_bad_replies()
    def is_open(self, issue: int) -> bool:
        try:
            return bool(self.api.get(f"{self.root}/issues/{issue}")["state"] == "open")
        except Rejected as rejected:
            if rejected.status in (301, 404, 410):
                return False
            raise

    def close_issue(self, number: int) -> None:
        self.api.send("PATCH", f"{self.root}/issues/{number}", state="closed")

    @abstractmethod
    def _list_pulls(self, branch: str, since: float) -> Iterable[Any]: ...

    @abstractmethod
    def _parse_review(self, review: Any) -> SeenReview: ...

    @abstractmethod
    def _parse_line(self, comment: Any) -> int | None: ...

    def _get_permission(self, user: str) -> Any:
        return self.api.get(f"{self.root}/collaborators/{quote(user, safe='')}/permission")["permission"]

    def _parse_branch(self, pull: Any) -> str:
        return str(pull["head"]["ref"])

    def _find_merge_commit(self, pull: Any) -> Sha | None:
        return Sha(commit) if (commit := pull.get("merge_commit_sha")) else None

    def _is_ours(self, pull: Any) -> bool:
        return bool((pull["head"].get("repo") or {}).get("id") == pull["base"]["repo"]["id"])

    def _parse_pull(self, pull: Any) -> SeenPull:
        is_merged = bool(pull.get("merged") or pull.get("merged_at"))
        return SeenPull(
            number=int(pull["number"]),
            url=str(pull["html_url"]),
            state="merged" if is_merged else "open" if pull["state"] == "open" else "closed",
            branch=self._parse_branch(pull),
            head=pull["head"]["sha"],
            target=pull["base"]["ref"],
            author=get_login(pull),
            merge_commit=self._find_merge_commit(pull) if is_merged else None,
            is_blocked=bool(pull.get("draft")) or pull.get("mergeable_state") in ("blocked", "draft"),
        )


def get_login(written: Any) -> str:
    """Return the name of the user who wrote a pull request, review or comment, or nothing."""
    return str((written.get("user") or {}).get("login") or "")


def parse_statuses(statuses: Iterable[Any], state_key: str) -> dict[str, SeenCheck]:
    """Return the latest commit status of each name."""

    def check(status: Any) -> SeenCheck:
        return SeenCheck(
            _STATES.get(status[state_key]) or "other",
            "\n".join(filter(None, [status.get("description"), status.get("target_url")])),
        )

    return {each["context"]: check(each) for each in sorted(statuses, key=lambda each: each["id"])}


def _review_order(review: Any) -> tuple[str, int]:
    """Return a review's sort key. One that was drafted early has a low id, however late it was submitted."""
    return review.get("submitted_at") or "", review["id"]


def _parse_labels(issue: Any) -> set[str]:
    return {(each if isinstance(each, str) else each["name"]).casefold() for each in issue["labels"] or ()}
