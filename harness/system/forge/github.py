"""Implements the forge protocol for GitHub and GitHub Enterprise."""

from collections.abc import Iterable
from typing import Any, Literal
from urllib.parse import quote

from harness.model.base.ids import Sha
from harness.model.records.pull import BranchProtection, SeenCheck, SeenReview
from harness.system.forge.client import Rejected
from harness.system.forge.github_style import GitHubStyleForge, catch_bad_replies, get_login, parse_statuses

API_VERSIONS = ("2022-11-28", "2026-03-10")
_VERDICTS: dict[str, Literal["approved", "changes", "dismissed"]] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes",
    "DISMISSED": "dismissed",
}
_WORST_FIRST = ("failure", "pending", "other", "success")


class GitHub(GitHubStyleForge):
    @catch_bad_replies()
    def can_write(self, user: str) -> bool | None:
        try:
            return self._get_permission(user) in ("admin", "write")
        except Rejected as rejected:
            if rejected.status == 404:
                return False
            raise

    @catch_bad_replies()
    def checks(self, commit: Sha) -> dict[str, SeenCheck]:
        """Return a commit's statuses and check runs by name.

        A status and a check run, or two apps' runs, can share a name. Then each must pass.
        """
        checks = parse_statuses(self.api.each(f"{self.root}/commits/{commit}/status", "statuses"), "state")
        runs = sorted(
            self._list_if_allowed(f"{self.root}/commits/{commit}/check-runs", "check_runs"), key=lambda r: r["id"]
        )
        for (name, _), run in {(run["name"], (run.get("app") or {}).get("id")): run for run in runs}.items():
            both = filter(None, (checks.get(name), _parse_check_run(run)))
            checks[name] = min(both, key=lambda check: _WORST_FIRST.index(check.state))
        return checks

    @catch_bad_replies()
    def protection(self, branch: str) -> BranchProtection:
        """Return a branch's rules, from rulesets and from classic protection.

        A rule that this token could bypass does not make a merge safe.
        """
        name = quote(branch)
        summary = self.api.get(f"{self.root}/branches/{name}")["protection"]
        checks = list(summary.get("required_status_checks", {}).get("contexts", ()))
        classic = self._get_if_allowed(f"{self.root}/branches/{name}/protection")
        approvals = classic.get("required_pull_request_reviews", {}).get("required_approving_review_count", 0)
        required = classic.get("required_status_checks", {})
        # GitHub holds a branch to being up to date only while it also requires some check.
        strict = required.get("strict") and required["contexts"] and classic.get("enforce_admins", {}).get("enabled")
        for rule in (rules := self._list_if_allowed(f"{self.root}/rules/branches/{name}")):
            settings = rule.get("parameters", {})
            approvals = max(approvals, settings.get("required_approving_review_count", 0))
            checks += (own := [each["context"] for each in settings.get("required_status_checks", ())])
            if own and settings.get("strict_required_status_checks_policy"):
                ruleset = self._get_if_allowed(f"{self.root}/rulesets/{rule['ruleset_id']}")
                strict = strict or ruleset.get("current_user_can_bypass") == "never"
        has_queue = any(rule["type"] == "merge_queue" for rule in rules)
        return BranchProtection(tuple(dict.fromkeys(checks)), approvals, bool(strict), has_queue)

    def merge(self, number: int, head: Sha, method: str, message: str | None) -> None:
        title, _, body = (message or "").partition("\n\n")
        fields = {"commit_title": title, "commit_message": body} if message else {}
        self.api.send("PUT", f"{self.root}/pulls/{number}/merge", sha=head, merge_method=method, **fields)

    def _list_pulls(self, branch: str, since: float) -> Iterable[Any]:
        return self.api.each(f"{self.root}/pulls", state="all", head=f"{self.repository.partition('/')[0]}:{branch}")

    def _find_merge_commit(self, pull: Any) -> Sha | None:
        """Return the commit of the merge. From API version 2026-03-10, only the merge's event names it."""
        events = self.api.each(f"{self.root}/issues/{pull['number']}/events")
        merges = (each["commit_id"] for each in events if each["event"] == "merged")
        return super()._find_merge_commit(pull) or next(merges, None)

    def _parse_review(self, review: Any) -> SeenReview:
        state = _VERDICTS.get(review["state"]) or "other"
        return SeenReview(review["id"], get_login(review), state, review["commit_id"] or "", review["body"] or "")

    def _parse_line(self, comment: Any) -> int | None:
        return comment.get("line") or comment.get("original_line") or None

    def _list_if_allowed(self, path: str, key: str | None = None) -> list[Any]:
        """Return a list, or an empty one if the forge will not show it.

        An older server has no rulesets, and a fine-grained token cannot read a private repository's check runs.
        """
        try:
            return list(self.api.each(path, key))
        except Rejected as rejected:
            if rejected.status in (403, 404):
                return []
            raise

    def _get_if_allowed(self, path: str) -> Any:
        try:
            return self.api.get(path)
        except Rejected:
            return {}


def _parse_check_run(run: Any) -> SeenCheck:
    output = run.get("output") or {}
    detail = "\n".join(filter(None, [*map(output.get, ("title", "summary", "text")), run.get("html_url")]))
    if run["status"] != "completed":
        return SeenCheck("pending", detail)
    if run["conclusion"] in ("failure", "timed_out"):
        return SeenCheck("failure", detail)
    return SeenCheck("success" if run["conclusion"] in ("success", "skipped", "neutral") else "other", detail)
