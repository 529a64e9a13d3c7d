"""What harness asks of a forge. Where GitHub and Gitea agree, the request is here."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from harness.model.base.ids import Sha
from harness.model.records.pull import STATUS, Protection, SeenCheck, SeenIssue, SeenPull, SeenReview
from harness.system.forge.client import Client, Unavailable

_STATES: dict[str, Literal["success", "failure", "pending"]] = {
    "success": "success",
    "skipped": "success",
    "failure": "failure",
    "error": "failure",
    "pending": "pending",
}


@contextmanager
def reading_replies() -> Iterator[None]:
    """A reply of another shape tells us nothing."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise Unavailable(f"the forge's reply is not what its API describes: {error!r}.") from None


class Forge(ABC):
    def __init__(self, api: Client, repository: str) -> None:
        self.api, self.repository, self.root = api, repository, f"/repos/{repository}"

    @reading_replies()
    def can_push(self) -> bool | None:
        """None if the forge does not say. For an app's or a workflow's token it denies even the read that it allows."""
        permissions = self.api.get(self.root).get("permissions") or {}
        return bool(permissions.get("push")) if any(permissions.values()) else None

    @reading_replies()
    def pull(self, number: int) -> SeenPull:
        return self._pull(self.api.get(f"{self.root}/pulls/{number}"))

    @reading_replies()
    def pulls_from(self, branch: str, since: float) -> list[SeenPull]:
        """In any state, newest first. Those from forks are left out, and older ones may be."""
        ours = (each for each in self._pulls_from(branch, since) if self._is_ours(each))
        return [pull for pull in map(self._pull, ours) if pull.branch == branch]

    @reading_replies()
    def open_pull(self, branch: str, target: str, title: str, body: str) -> SeenPull:
        return self._pull(self.api.send("POST", f"{self.root}/pulls", head=branch, base=target, title=title, body=body))

    def edit_pull(self, number: int, **fields: str) -> None:
        self.api.send("PATCH", f"{self.root}/pulls/{number}", **fields)

    @reading_replies()
    def find_comment(self, number: int, author: str, mark: str) -> int | None:
        comments = list(self.api.each(f"{self.root}/issues/{number}/comments"))
        return next((each["id"] for each in comments if login(each) == author and mark in each["body"]), None)

    @reading_replies()
    def add_comment(self, number: int, body: str) -> int:
        return int(self.api.send("POST", f"{self.root}/issues/{number}/comments", body=body)["id"])

    def edit_comment(self, id: int, body: str) -> None:
        self.api.send("PATCH", f"{self.root}/issues/comments/{id}", body=body)

    def set_status(self, commit: Sha, state: Literal["success", "pending"], description: str, url: str) -> None:
        status = {"state": state, "context": STATUS, "description": description[:140], "target_url": url}
        self.api.send("POST", f"{self.root}/statuses/{commit}", **status)

    @reading_replies()
    def reviews(self, number: int) -> list[SeenReview]:
        """Oldest first."""
        listed = sorted(self.api.each(f"{self.root}/pulls/{number}/reviews"), key=_in_order)
        return [self._review(each) for each in listed if login(each)]

    @reading_replies()
    def remarks(self, number: int, review: int) -> list[tuple[str, int | None, str]]:
        """What a review says about lines: each with its path and line."""
        listed = self.api.each(f"{self.root}/pulls/{number}/reviews/{review}/comments")
        return [(each["path"], self._line(each), each["body"]) for each in listed]

    @reading_replies()
    def issues(self, label: str) -> list[SeenIssue]:
        """The open ones, oldest first. Gitea ignores a label that it does not know, so each is looked at."""
        listed = list(self.api.each(f"{self.root}/issues", state="open", **({} if "," in label else {"labels": label})))
        found = {
            each["number"]: SeenIssue(
                each["number"], each["title"], each.get("body") or "", login(each), each["html_url"]
            )
            for each in listed
            if not each.get("pull_request") and label.casefold() in _labels(each)
        }
        return [found[number] for number in sorted(found)]

    @reading_replies()
    def is_open(self, issue: int) -> bool:
        return bool(self.api.get(f"{self.root}/issues/{issue}")["state"] == "open")

    def close_issue(self, number: int) -> None:
        self.api.send("PATCH", f"{self.root}/issues/{number}", state="closed")

    @abstractmethod
    def can_write(self, user: str) -> bool | None:
        """None if the forge will not tell this token."""

    @abstractmethod
    def checks(self, commit: Sha) -> dict[str, SeenCheck]: ...

    @abstractmethod
    def protection(self, branch: str) -> Protection: ...

    @abstractmethod
    def merge(self, number: int, head: Sha, method: str, message: str | None) -> None:
        """Only if that is still its head."""

    @abstractmethod
    def _pulls_from(self, branch: str, since: float) -> Iterable[Any]: ...

    @abstractmethod
    def _review(self, review: Any) -> SeenReview: ...

    @abstractmethod
    def _line(self, remark: Any) -> int | None: ...

    def _branch(self, pull: Any) -> str:
        return str(pull["head"]["ref"])

    def _merge_commit(self, pull: Any) -> Sha | None:
        return Sha(commit) if (commit := pull.get("merge_commit_sha")) else None

    def _is_ours(self, pull: Any) -> bool:
        return bool((pull["head"].get("repo") or {}).get("id") == pull["base"]["repo"]["id"])

    def _pull(self, pull: Any) -> SeenPull:
        is_merged = bool(pull.get("merged") or pull.get("merged_at"))
        return SeenPull(
            number=int(pull["number"]),
            url=str(pull["html_url"]),
            state="merged" if is_merged else "open" if pull["state"] == "open" else "closed",
            branch=self._branch(pull),
            head=pull["head"]["sha"],
            target=pull["base"]["ref"],
            author=login(pull),
            merge_commit=self._merge_commit(pull) if is_merged else None,
            is_blocked=bool(pull.get("draft")) or pull.get("mergeable_state") in ("blocked", "draft"),
        )


def login(written: Any) -> str:
    return str((written.get("user") or {}).get("login") or "")


def latest_statuses(statuses: Iterable[Any], state_key: str) -> dict[str, SeenCheck]:
    def check(status: Any) -> SeenCheck:
        return SeenCheck(
            _STATES.get(status[state_key]) or "other",
            "\n".join(filter(None, [status.get("description"), status.get("target_url")])),
        )

    return {each["context"]: check(each) for each in sorted(statuses, key=lambda each: each["id"])}


def _in_order(review: Any) -> tuple[str, int]:
    """A review that was drafted early has a low id, however late it was submitted."""
    return review.get("submitted_at") or "", review["id"]


def _labels(issue: Any) -> set[str]:
    return {(each if isinstance(each, str) else each["name"]).casefold() for each in issue["labels"] or ()}
