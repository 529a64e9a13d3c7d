"""Who may ask, and what a page may do.

Browsers send a cookie to every port of a host, and so to any server that an agent has written and the owner looks
at. The cookie therefore only reads. A decision needs the token itself, which a page keeps in its origin's storage.
"""

import hmac
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harness.cli.web.replies import Denied, refusal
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
        if objection := self._objection(request := Request(scope)):
            app = refusal(request, objection)
        await app({**scope, "signed": self._signed}, receive, with_headers)

    def _signed(self, path: str) -> str:
        """An address that reads this one path, for a picture, a link or a stream, which can send no header."""
        return f"{path}?key={self._key_for(path)}"

    def _key_for(self, path: str) -> str:
        return hmac.new(self.token.encode(), path.encode(errors="replace"), "sha256").hexdigest()

    def _objection(self, request: Request) -> HarnessError | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if _name_in(f"//{host}") not in (*_LOOPBACK, *self.hosts):
            return Denied("web.host", "this dashboard does not answer to that name.", "harness serve --allow-host NAME")
        # A tunnel may put its own Host in place of the name that the browser used.
        if origin not in (None, f"http://{host}", f"https://{host}") and origin not in self._tunnels:
            return Denied("web.origin", "another site may not use this dashboard.", "open it by its own address")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and self._is(bearer, self.token)
        path, query = request.scope["path"], request.query_params
        may_read = self._is(query.get("token"), self.token) or self._is(query.get("key"), self._key_for(path))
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
    def _is(given: str | None, secret: str) -> bool:
        return hmac.compare_digest((given or "").encode(errors="replace"), secret.encode())


def _name_in(url: str) -> str | None:
    try:
        return None if "@" in url else urlsplit(url).hostname
    except ValueError:
        return None
