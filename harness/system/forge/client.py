"""Calls a forge's HTTP API, with conditional requests, paging, and errors classed by what would help."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import httpx

from harness import __version__
from harness.model.base.errors import Broken
from harness.model.base.text import one_line

_MAX_PAGES, _MAX_CACHED = 200, 2000


class Unavailable(Broken):
    """The forge gave no usable answer, so a write may or may not have happened. Look again later."""

    def __init__(self, message: str, resets_at: float | None = None) -> None:
        super().__init__("forge.unavailable", message, "try again later")
        self.resets_at = resets_at


class Denied(Broken):
    """The token is missing or not accepted, or this machine cannot connect as it is set up."""


class Rejected(Broken):
    """The forge understood this one request, and said no."""

    def __init__(self, message: str, status: int = 0, reason: str = "") -> None:
        super().__init__("forge.rejected", message, "check [forge] in harness.toml, and what the token may do")
        self.status = status
        self.reason = reason
        """In the forge's own words."""


class Client:
    """A client for one forge's JSON API."""

    def __init__(self, root: str, token: str, page_size: dict[str, int], versions: Sequence[str] = ()) -> None:
        """Set up the connection.

        `versions` are those of GitHub's API that we read, oldest first. Older servers know only the first.
        """
        headers = {"authorization": f"Bearer {token}", "user-agent": f"git-harness/{__version__}"}
        try:
            self._http = httpx.Client(base_url=root, headers=headers | {"accept": "application/json"}, timeout=60)
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            hint = "check `url` under [forge], and the variables for proxies and SSL_CERT_FILE"
            raise Denied("forge.no-client", f"no connection to {root} can be made: {error}", hint) from None
        self._token, self._page_size, self._versions = token, page_size, list(versions)
        self._cache: dict[str, httpx.Response] = {}

    def get(self, path: str, **query: str | int) -> Any:
        return self._parse_json(self._get(path, query))

    def send(self, method: str, path: str, **body: object) -> Any:
        """Make a request that changes something, and return its JSON, or None if the reply is empty.

        A failed one is never repeated here: the caller looks at what happened first.
        """
        reply = self._check_reply(self._request(self._http.build_request(method, path, json=body)))
        return self._parse_json(reply) if reply.content else None

    def each(self, path: str, key: str | None = None, **query: str | int) -> Iterator[Any]:
        """Yield every item of a paged list.

        A page that fails is an error, never the end of the list. Links are not followed: they may name any host.
        """
        seen = size = 0
        for page in range(1, _MAX_PAGES + 1):
            try:
                reply = self._get(path, query | self._page_size | {"page": page})
            except Rejected as rejected:
                raise (rejected if page == 1 else Unavailable(rejected.message)) from None
            items = (self._parse_json(reply)[key] if key else self._parse_json(reply)) or []
            yield from items
            seen += len(items)
            total = reply.headers.get("x-total-count", "")
            has_more = "next" in reply.links or (total.isdecimal() and seen < int(total))
            size = size or len(items)
            # A full page that is unchanged does not say that no other has been added.
            could_grow = reply.extensions.get("from_cache") and (len(items) == size if page > 1 else len(items) > 1)
            if not items or not (has_more or could_grow):
                return
        raise Unavailable(f"{path} has over {_MAX_PAGES} pages.")

    def _get(self, path: str, query: dict[str, str | int]) -> httpx.Response:
        """Make a conditional GET, and return the cached reply if nothing has changed."""
        request = self._http.build_request("GET", path, params=query)
        if known := self._cache.pop(str(request.url), None):
            request.headers["if-none-match"] = known.headers["etag"]
        reply = self._request(request)
        if known and reply.status_code == 304:
            reply = known
            reply.extensions = {"from_cache": True}
        if "etag" in self._check_reply(reply).headers:
            self._cache[str(request.url)] = reply
            if len(self._cache) > _MAX_CACHED:
                del self._cache[next(iter(self._cache))]
        return reply

    def _request(self, request: httpx.Request) -> httpx.Response:
        """Send a request under the oldest API version still served. A retired one gives 410, and does nothing."""
        reply = self._send(request, next(iter(self._versions), None))
        if reply.status_code == 410 and (newer := self._versions[1:]):
            again = self._send(request, newer[0])
            if again.status_code not in (400, 410):  # Or it was what we asked for that has gone.
                reply, self._versions = again, newer
        return reply

    def _send(self, request: httpx.Request, version: str | None) -> httpx.Response:
        if version:
            request.headers["x-github-api-version"] = version
        try:
            return self._http.send(request)
        except httpx.HTTPError as error:
            raise Unavailable(
                f"{request.url.host} did not answer: {self._redact(str(error) or repr(error))}."
            ) from None

    def _check_reply(self, reply: httpx.Response) -> httpx.Response:
        """Return a successful reply, or raise the error that says what would help."""
        if reply.is_success:
            return reply
        request, status, reason = reply.request, reply.status_code, reply.reason_phrase
        with suppress(ValueError, AttributeError, TypeError):
            details = [
                each.get("message") if isinstance(each, dict) else each for each in reply.json().get("errors") or ()
            ]
            reason = ": ".join(filter(None, [reply.json().get("message"), *details])) or reason
        reason = "it has moved, so correct the remote or [forge]" if reply.is_redirect else reason
        shown = self._redact(reason).rstrip(".")
        message = f"{request.method} {request.url.path} gave {status}: {shown}."
        if resets_at := _find_reset_time(reply, reason):
            raise Unavailable(message, resets_at)
        if status == 401:
            raise Denied("forge.denied", f"{request.url.host} does not accept the token.", "renew it")
        raise Unavailable(message) if status >= 500 or status == 408 else Rejected(message, status, shown)

    def _parse_json(self, reply: httpx.Response) -> Any:
        try:
            return reply.json()
        except ValueError:
            raise Unavailable(f"{reply.request.url.path} did not give JSON.") from None

    def _redact(self, text: str) -> str:
        return one_line(text.replace(self._token, "[token]"), 300)


def _find_reset_time(reply: httpx.Response, reason: str) -> float | None:
    """Return when a rate limit ends, or None if the reply is not about one."""
    wait, reset = reply.headers.get("retry-after", ""), reply.headers.get("x-ratelimit-reset", "")
    if wait.isdecimal():
        return time.time() + min(int(wait), 86400)
    if reply.status_code in (403, 429) and reply.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return min(int(reset) + 1, time.time() + 86400)
    return time.time() + 60 if reply.status_code == 429 or "rate limit" in reason.lower() else None
