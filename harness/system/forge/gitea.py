"""Implements the forge protocol for Gitea, and for Forgejo, which keeps Gitea's API."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any, Literal
from urllib.parse import quote

from harness.model.base.ids import Sha
from harness.model.records.pull import BranchProtection, SeenCheck, SeenReview
from harness.system.forge.client import Rejected
from harness.system.forge.github_style import GitHubStyleForge, catch_bad_replies, get_login, parse_statuses

_VERDICTS: dict[str, Literal["approved", "changes"]] = {"APPROVED": "approved", "REQUEST_CHANGES": "changes"}
_MAX_CLOCK_SKEW = 86400


class Gitea(GitHubStyleForge):
    @catch_bad_replies()
    def can_write(self, user: str) -> bool | None:
        """Tell whether a user has write access.

        None if the token is not an administrator's, as Gitea tells no other.
        """
        try:
            return self._get_permission(user) in ("owner", "admin", "write")
        except Rejected as rejected:
            return None if rejected.status == 403 else False

    @catch_bad_replies()
    def checks(self, commit: Sha) -> dict[str, SeenCheck]:
        return parse_statuses(self.api.each(f"{self.root}/commits/{commit}/statuses"), "status")

    @catch_bad_replies()
    def protection(self, branch: str) -> BranchProtection:
        found, up_to_date = self.api.get(f"{self.root}/branches/{quote(branch)}"), False
        with suppress(Rejected):  # This too is for administrators.
            rules = self.api.get(f"{self.root}/branch_protections") if found["protected"] else []
            rule = next((each for each in rules if fnmatchcase(branch, each["rule_name"])), None)
            up_to_date = bool(rule and rule["block_on_outdated_branch"])
        checks = (found["status_check_contexts"] or ()) if found["enable_status_check"] else ()
        return BranchProtection(tuple(checks), found["required_approvals"], up_to_date)

    def merge(self, number: int, head: Sha, method: str, message: str | None) -> None:
        title, _, body = (message or "").partition("\n\n")
        fields = {"MergeTitleField": title, "MergeMessageField": body} if message else {}
        style = "fast-forward-only" if method == "fast-forward" else method
        self.api.send("POST", f"{self.root}/pulls/{number}/merge", Do=style, head_commit_id=head, **fields)

    def _list_pulls(self, branch: str, since: float) -> Iterable[Any]:
        """List the recent pull requests. Gitea cannot filter by branch, and lists the newest first."""

        def is_recent(pull: Any) -> bool:
            return datetime.fromisoformat(pull["created_at"]).timestamp() > since - _MAX_CLOCK_SKEW

        return takewhile(is_recent, self.api.each(f"{self.root}/pulls", state="all"))

    def _parse_branch(self, pull: Any) -> str:
        """Return the pull request's branch from its `label`, since its `ref` changes once the branch is deleted."""
        return str(pull["head"]["label"])

    def _parse_review(self, review: Any) -> SeenReview:
        verdict = _VERDICTS.get(review["state"])
        state = ("dismissed" if review["dismissed"] else verdict) if verdict else "other"
        return SeenReview(
            review["id"], get_login(review), state, review["commit_id"], review["body"], review["official"]
        )

    def _parse_line(self, comment: Any) -> int | None:
        return comment["position"] or comment["original_position"] or None
