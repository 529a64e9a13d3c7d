"""Decides who may use the dashboard, and sets the headers that limit what a page may do.

There is no cookie: browsers send one to every port of a host, and so to any server that an agent has written and the
owner looks at. A token or key in the address only reads. A decision needs the token in a header, and a page keeps it in
its origin's storage.
"""

import hmac
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harness.cli.web.replies import Denied, refuse_request
from harness.model.base.errors import HarnessError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass
class Guard:
    """Middleware that checks each request's host, origin and token."""

    app: ASGIApp
    token: str
    hosts: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({name: value for name, value in _HEADERS.items() if name not in headers})
            await send(message)

        app = self.app
        if objection := self._check_request(request := Request(scope)):
            app = refuse_request(request, objection)
        await app({**scope, "signed": self._sign_path}, receive, with_headers)

    def _sign_path(self, path: str) -> str:
        """Return an address that reads only this path, for a picture, a link or a stream, which can send no header."""
        return f"{path}?key={self._key_for(path)}"

    def _key_for(self, path: str) -> str:
        return hmac.new(self.token.encode(), path.encode(errors="replace"), "sha256").hexdigest()

    def _check_request(self, request: Request) -> HarnessError | None:
        """Return the error that turns a request away, or None if it is allowed."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if _parse_hostname(f"//{host}") not in (*_LOOPBACK, *self.hosts):
            return Denied("web.host", "this dashboard does not answer to that name.", "harness serve --allow-host NAME")
        # A tunnel may put its own Host in place of the name that the browser used.
        if origin not in (None, f"http://{host}", f"https://{host}") and origin not in self._tunnels:
            return Denied("web.origin", "another site may not use this dashboard.", "open it by its own address")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and self._matches_secret(bearer, self.token)
        path, query = request.scope["path"], request.query_params
        may_read = self._matches_secret(query.get("token"), self.token) or self._matches_secret(
            query.get("key"), self._key_for(path)
        )
        if path.startswith("/static/") or has_token:
            return None
        if request.method in ("GET", "HEAD") and may_read:
            return None
        hint = "open the whole address that `harness serve` printed. It changes each time that it starts"
        return Denied("web.token", "this needs the dashboard's token.", hint)

    @property
    def _tunnels(self) -> list[str]:
        return [f"https://{host}" for host in self.hosts]

    @staticmethod
    def _matches_secret(given: str | None, secret: str) -> bool:
        return hmac.compare_digest((given or "").encode(errors="replace"), secret.encode())


def _parse_hostname(url: str) -> str | None:
    try:
        return None if "@" in url else urlsplit(url).hostname
    except ValueError:
        return None
