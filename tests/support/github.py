"""A stand-in for GitHub on loopback, over a real git repository. All it takes and gives is held to GitHub's OpenAPI."""

import hashlib
import itertools
import json
import re
import threading
import traceback
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from markdown_it import MarkdownIt

from tests.support.openapi import Operation

_ROUTES = []
_WRITERS = ("lead", "bot", "writer")
_PROTECTION = """#!/bin/sh
if grep -q ' refs/heads/main$' && [ "$PUSHER" != lead ]; then echo "main is protected" >&2; exit 1; fi
"""


def _route(method, path):
    def register(handler):
        _ROUTES.append((method, "/repos/{owner}/{repo}" + path, handler))
        return handler

    return register


@cache
def _operations():
    return [(Operation(method, template), handler) for method, template, handler in _ROUTES]


@cache
def _described(operation, status, text):
    return json.dumps(operation.reply(status, json.loads(text))).encode()


class GitHubSite(ThreadingHTTPServer):
    """The same people as on the Gitea. Lists come two to a page."""

    token = "ghp_0123456789abcdef"

    def __init__(self, project):
        _operations()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.rules = {"kind": "github", "url": f"http://127.0.0.1:{self.server_port}", "repository": "lead/shop"}
        self.requests, self.violations, self.lock = [], [], threading.Lock()
        self.fault = lambda method, path: None
        """May give a status and headers to answer with, or "lose" to act and then hang up."""
        self.items, self.notes, self.statuses, self.runs, self.ruleset = {}, {}, [], [], []
        self.bypass, self.permissions, self.code_owner = "never", {"pull": True, "push": True}, None
        self.versions = ["2022-11-28", "2026-03-10"]
        """Those of the API that it serves. The first is for a request that names none."""
        self._project, self._bare, self._ids = project, project.root / "github.git", itertools.count(100)
        project.git("init", "-q", "--bare", "-b", "main", self._bare)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        assert not self.violations, self.violations[0]

    # What the tests do, as people

    def remote(self, user="bot"):
        return str(self._bare)

    def protect(self, checks=(), up_to_date=False):
        hook = self._bare / "hooks/pre-receive"
        hook.write_text(_PROTECTION)
        hook.chmod(0o755)
        settings = {"required_status_checks": [{"context": name} for name in checks]}
        settings |= {"strict_required_status_checks_policy": up_to_date}
        self.ruleset = [{"type": "required_status_checks", "ruleset_id": 7, "parameters": settings}]

    def lock_for_queue(self, branch):
        """As while its pull request is in the merge queue. With None, no branch is."""
        said = "GH006: Protected branch update failed. A pull request for this branch has been added to a merge queue."
        hook = self._bare / "hooks/update"
        hook.write_text(f'#!/bin/sh\nif [ "$1" = refs/heads/{branch} ]; then echo "error: {said}" >&2; exit 1; fi\n')
        hook.chmod(0o755)

    def pulls(self):
        return [each | {"head": self.head(n)} for n, each in list(self.items.items()) if "last" in each]

    def comments(self, number):
        return [note["body"] for note in self.notes.values() if note["on"] == number]

    def status(self, commit):
        ours = (
            each["state"]
            for at, each in reversed(self.statuses)
            if (at, each["context"]) == (commit, "harness/receipt")
        )
        return next(ours, None)

    def review(self, number, user, verdict, text="", path=None):
        state = {"approve": "APPROVED", "changes": "CHANGES_REQUESTED"}[verdict]
        review = {"id": next(self._ids), "user": {"login": user}, "state": state, "body": text}
        remarks = [{"path": path, "line": 1, "body": f"On this line: {text}"}] if path else []
        self.items[number]["reviews"].append((review | {"commit_id": self.head(number)}, remarks))

    def head(self, number):
        pull = self.items[number]
        pull["last"] = (
            self._git("rev-parse", "-q", "--verify", f"refs/heads/{pull['branch']}", check=False) or pull["last"]
        )
        return pull["last"]

    def report(self, commit, name, state, text=""):
        result = {"status": "queued"} if state == "pending" else {"status": "completed", "conclusion": state}
        self.runs.append(
            {"id": next(self._ids), "head_sha": commit, "name": name, "output": {"summary": text}, **result}
        )

    def merge(self, number, method, message=None):
        pull, head, tip = self.items[number], self.head(number), self._git("rev-parse", "main")
        if method == "rebase":
            for commit in self._git("rev-list", "--reverse", "--no-merges", f"{tip}..{head}").split():
                onto = self._git("commit-tree", f"{tip}^{{tree}}", "-p", f"{commit}^", "-m", "Onto")
                tree, text = self._git("merge-tree", "--write-tree", onto, commit), self._message(commit)
                tip = self._git("commit-tree", tree, "-p", tip, "-m", text)
        else:
            parents = ["-p", tip, *(["-p", head] if method == "merge" else [])]
            text = message or (f"Merge pull request #{number}" if method == "merge" else self._message(head))
            tip = self._git("commit-tree", self._git("merge-tree", "--write-tree", tip, head), *parents, "-m", text)
        self._git("update-ref", "refs/heads/main", tip)
        self._git("update-ref", "-d", f"refs/heads/{pull['branch']}")
        pull.update(state="closed", merged=True, merge_commit_sha=tip)

    def set_state(self, number, state):
        self.items[number]["state"] = state

    def open_issue(self, user, title, text, label):
        number = len(self.items) + 1
        self.items[number] = {
            "number": number,
            "title": title,
            "body": text,
            "state": "open",
            "by": user,
            "label": label,
        }
        return number

    def rendered(self, text):
        return MarkdownIt("gfm-like", {"linkify": False}).render(text)

    def edit_issue(self, number, text):
        self.items[number]["body"] = text

    def issue_state(self, number):
        return self.items[number]["state"]

    def _git(self, *arguments, **options):
        return self._project.git(
            "-c", "user.name=GitHub", "-c", "user.email=g@example.com", *arguments, cwd=self._bare, **options
        )

    def _message(self, commit):
        return self._git("show", "--no-patch", "--format=%B", commit)

    # The API

    def _common(self, number):
        item = self.items[number]
        shown = {key: item[key] for key in ("number", "title", "body", "state")}
        return shown | {"user": {"login": item["by"]}, "html_url": f"{self.rules['url']}/lead/shop/pull/{number}"}

    def _pull(self, number):
        pull = self.items[number]
        ends = {"head": {"ref": pull["branch"], "sha": self.head(number), "repo": {"id": 1}}}
        ends |= {"base": {"ref": pull["base"], "repo": {"id": 1}}, "merge_commit_sha": pull["merge_commit_sha"]}
        return self._common(number) | ends | {"merged_at": "2026-01-01T00:00:00Z" if pull["merged"] else None}

    @_route("GET", "")
    def _repository(self, query, body):
        return 200, {"permissions": self.permissions}

    @_route("GET", "/pulls")
    def _list_pulls(self, query, body):
        return 200, [
            self._pull(each["number"]) for each in self.pulls()[::-1] if query["head"] == f"lead:{each['branch']}"
        ]

    @_route("POST", "/pulls")
    def _create_pull(self, query, body):
        is_twice = any((each["branch"], each["state"]) == (body["head"], "open") for each in self.pulls())
        if is_twice or not self._git("branch", "--list", body["head"]) or len(body["body"]) > 65536:
            return 422, {"message": "Validation Failed"}
        number = self.open_issue("bot", body["title"], body["body"], None)
        # Until it is merged, GitHub gives the commit of its own trial merge here.
        self.items[number].update(branch=body["head"], base=body["base"], merged=False, merge_commit_sha="f" * 40)
        self.items[number].update(reviews=[], last=None)
        return 201, self._pull(number)

    @_route("GET", "/pulls/{pull_number}")
    def _get_pull(self, query, body, number):
        state = "blocked" if self._lacks_code_owner(int(number)) else "clean"
        return 200, self._pull(int(number)) | {"merged": self.items[int(number)]["merged"], "mergeable_state": state}

    def _lacks_code_owner(self, number):
        approvers = [each["user"]["login"] for each, _ in self.items[number]["reviews"] if each["state"] == "APPROVED"]
        return self.code_owner not in (None, *approvers)

    @_route("GET", "/issues/{issue_number}/events")
    def _list_events(self, query, body, number):
        merged = {"event": "merged", "commit_id": self.items[int(number)]["merge_commit_sha"]}
        return 200, [{"event": "labeled"}, {"event": "reviewed"}, merged, {"event": "closed"}]

    @_route("PATCH", "/pulls/{pull_number}")
    def _edit_pull(self, query, body, number):
        self.items[int(number)].update(body)
        return self._get_pull(query, body, number)

    @_route("PUT", "/pulls/{pull_number}/merge")
    def _merge_pull(self, query, body, number):
        if body["sha"] != self.head(int(number)):
            return 409, {"message": "Head branch was modified"}
        if self.items[int(number)]["state"] != "open" or self._git("rev-list", f"{body['sha']}..main"):
            return 405, {"message": "Pull Request is not mergeable"}
        if self._lacks_code_owner(int(number)):
            return 405, {"message": "Repository rule violations found"}
        message = f"{body['commit_title']}\n\n{body['commit_message']}" if "commit_title" in body else None
        self.merge(int(number), body["merge_method"], message)
        return 200, {"merged": True}

    @_route("GET", "/pulls/{pull_number}/reviews")
    def _list_reviews(self, query, body, number):
        return 200, [review for review, _ in self.items[int(number)]["reviews"]]

    @_route("GET", "/pulls/{pull_number}/reviews/{review_id}/comments")
    def _list_remarks(self, query, body, number, id):
        return 200, next(remarks for review, remarks in self.items[int(number)]["reviews"] if review["id"] == int(id))

    @_route("GET", "/issues")
    def _list_issues(self, query, body):
        wanted = (n for n, each in self.items.items() if (each["label"], each["state"]) == (query["labels"], "open"))
        return 200, [self._common(number) | {"labels": [{"name": query["labels"]}]} for number in wanted][::-1]

    @_route("PATCH", "/issues/comments/{comment_id}")
    def _edit_comment(self, query, body, id):
        if int(id) not in self.notes:
            return None, {"message": "Not Found"}
        self.notes[int(id)].update(body)
        return 200, {"id": int(id)}

    @_route("GET", "/issues/{issue_number}")
    def _get_issue(self, query, body, number):
        return 200, self._common(int(number))

    @_route("PATCH", "/issues/{issue_number}")
    def _edit_issue(self, query, body, number):
        self.items[int(number)].update(body)
        return 200, self._common(int(number))

    @_route("GET", "/issues/{issue_number}/comments")
    def _list_comments(self, query, body, number):
        notes = ((id, note) for id, note in self.notes.items() if note["on"] == int(number))
        return 200, [{"id": id, "body": note["body"], "user": {"login": note["by"]}} for id, note in notes]

    @_route("POST", "/issues/{issue_number}/comments")
    def _add_comment(self, query, body, number):
        if len(body["body"]) > 65536:
            return 422, {"message": "Body is too long"}
        self.notes[id := next(self._ids)] = {"on": int(number), "by": "bot", **body}
        return 201, {"id": id}

    @_route("POST", "/statuses/{sha}")
    def _add_status(self, query, body, commit):
        self.statuses.append((commit, status := body | {"id": next(self._ids)}))
        return 201, status

    @_route("GET", "/commits/{ref}/status")
    def _list_statuses(self, query, body, commit):
        return 200, {"statuses": list({each["context"]: each for at, each in self.statuses if at == commit}.values())}

    @_route("GET", "/commits/{ref}/check-runs")
    def _list_runs(self, query, body, commit):
        return 200, {"check_runs": [run for run in self.runs[::-1] if run["head_sha"] == commit]}

    @_route("GET", "/collaborators/{username}/permission")
    def _permission(self, query, body, user):
        return 200, {"permission": "write" if user in _WRITERS else "read"}

    @_route("GET", "/branches/{branch}")
    def _branch(self, query, body, name):
        return 200, {"name": name, "protected": True}

    @_route("GET", "/branches/{branch}/protection")
    def _classic_protection(self, query, body, name):
        return 404, {"message": "Branch not protected"}

    @_route("GET", "/rules/branches/{branch}")
    def _rules(self, query, body, name):
        return 200, self.ruleset

    @_route("GET", "/rulesets/{ruleset_id}")
    def _ruleset(self, query, body, id):
        return 200, {"id": int(id), "current_user_can_bypass": self.bypass}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        text = self.rfile.read(int(self.headers.get("content-length") or 0))
        if self.headers["authorization"] != f"Bearer {self.server.token}":
            return self._send(401, b'{"message": "Bad credentials"}')
        version = self.headers["x-github-api-version"] or self.server.versions[0]
        if version not in self.server.versions:
            return self._send(410, b'{"message": "Gone"}')
        fault = self.server.fault(self.command, self.path)
        if isinstance(fault, tuple):
            return self._send(fault[0], b'{"message": "Scripted"}', fault[1])
        try:
            with self.server.lock:
                status, data, headers = self._answer(json.loads(text) if text else None)
        except Exception:
            self.server.violations.append(f"{self.command} {self.path}\n{traceback.format_exc()[:3000]}")
            return self._send(400, b"{}")
        if version == "2026-03-10":
            data = re.sub(rb'"merge_commit_sha": [^,}]*', b'"_": null', data)
        if self.command == "GET" and status == 200:
            headers["etag"] = f'"{hashlib.sha256(data).hexdigest()}"'
            status, data = (304, b"") if headers["etag"] == self.headers["if-none-match"] else (status, data)
        return None if fault == "lose" else self._send(status, data, headers)

    do_POST = do_PATCH = do_PUT = do_GET  # noqa: N815

    def _answer(self, body):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        routes = ((each, re.fullmatch(f"/api/v3{each[0].pattern}", url.path)) for each in _operations())
        (operation, handler), found = next(pair for pair in routes if pair[1] and pair[0][0].method == self.command)
        operation.check_request(query, body)
        status, value = handler(self.server, query, body, *found.groups()[2:])
        if status is None:  # GitHub's description leaves this 404 out.
            return 404, json.dumps(value).encode(), {}
        key, end = (
            next((key for key in ("statuses", "check_runs") if key in value), None),
            2 * int(query.get("page", 0)),
        )
        items = value[key] if key else value
        if end and status == 200:
            value = {key: items[end - 2 : end]} if key else items[end - 2 : end]
        link = {"link": f'<{self.server.rules["url"]}/next>; rel="next"'} if end and len(items) > end else {}
        return status, _described(operation, status, json.dumps(value)), link

    def _send(self, status, data, headers=None):
        self.server.requests.append((self.command, self.path.removeprefix("/api/v3/repos/lead/shop"), status))
        self.send_response(status)
        for name, value in {"content-length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
