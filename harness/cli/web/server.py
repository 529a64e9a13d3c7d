"""Serves the dashboard on loopback, and decides who may use it. Its token is kept only in memory.

There is no cookie: browsers send one to every port of a host, and so to any server that an agent has written and the
owner looks at. A token or key in the address only reads. A decision needs the token in a header, and a page keeps it in
its origin's storage.
"""

import hmac
import os
import re
import secrets
import socket
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harness.cli.web.app import Dashboard
from harness.cli.web.rendering import Denied, refuse_request
from harness.model.base.errors import BadInput, HarnessError, Refused
from harness.model.base.ids import DASHBOARD_TOKEN
from harness.project.home import require_owner
from harness.project.project import Project

_DEFAULT_PORT = 7420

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


@dataclass(frozen=True)
class Serving:
    url: str
    also: list[str]
    """The address by each allowed host."""


def serve(project: Project, port: int | None, hosts: Sequence[str], announce: Callable[[Serving], None]) -> None:
    """Serve the dashboard until Ctrl-C or SIGTERM."""
    require_owner("serve the dashboard")
    names, token = list(map(_parse_host, hosts)), _choose_token()
    with project.ledger.read():  # One that is damaged or outdated is reported here, and not on every page.
        project.repository.objects.warm()
    with _open_listener(port) as listener, suppress(KeyboardInterrupt):
        port = listener.getsockname()[1]
        guard = Guard(Dashboard(project, lambda: server.should_exit).build_app(), token, names)
        config = uvicorn.Config(
            guard, log_level="critical", lifespan="off", ws="none", proxy_headers=False, server_header=False
        )
        config.timeout_graceful_shutdown = 5
        server: uvicorn.Server = uvicorn.Server(config)
        announce(Serving(f"http://127.0.0.1:{port}/?token={token}", [f"https://{n}/?token={token}" for n in names]))
        server.run([listener])


def _open_listener(port: int | None) -> socket.socket:
    """Listen on `port`. With None, use the default port, or else any that is free."""
    try:
        return socket.create_server(("127.0.0.1", _DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _open_listener(0)
        message = f"port {port} cannot be used: {os.strerror(error.errno or 0)}."
        raise Refused("web.port", message, "choose another, or leave out --port") from None


def _choose_token() -> str:
    token = os.environ.get(DASHBOARD_TOKEN) or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[\w.~-]{20,}", token, re.ASCII):
        message = f"{DASHBOARD_TOKEN} needs at least 20 letters, digits, dots or dashes."
        raise BadInput("web.weak-token", message, "use what `openssl rand -hex 16` prints")
    return token


def _parse_host(given: str) -> str:
    if not (found := re.fullmatch(r"(?:https?://)?([a-z0-9.-]+)(?::\d+)?/?", given.lower())):
        raise BadInput("usage", f'--allow-host: "{given}" is not one host\'s name.', "such as laptop.example.net")
    return found[1]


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
        if error := self._check_request(request := Request(scope)):
            app = refuse_request(request, error)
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
        if origin not in (None, f"http://{host}", *(f"https://{name}" for name in (host, *self.hosts))):
            return Denied("web.origin", "another site may not use this dashboard.", "open it by its own address")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and _matches_secret(bearer, self.token)
        path, query = request.scope["path"], request.query_params
        has_key = _matches_secret(query.get("key"), self._key_for(path))
        may_read = has_key or _matches_secret(query.get("token"), self.token)
        if path.startswith("/static/") or has_token:
            return None
        if request.method in ("GET", "HEAD") and may_read:
            return None
        hint = "open the whole address that `harness serve` printed. It changes each time that it starts"
        return Denied("web.token", "this needs the dashboard's token.", hint)


def _matches_secret(given: str | None, secret: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), secret.encode())


def _parse_hostname(url: str) -> str | None:
    try:
        return None if "@" in url else urlsplit(url).hostname
    except ValueError:
        return None
