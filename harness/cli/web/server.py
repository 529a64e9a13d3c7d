"""Listens on loopback, with a token that is kept only in memory."""

import os
import re
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import uvicorn

from harness.cli.web.app import Site
from harness.cli.web.guard import Guard
from harness.model.base.errors import BadInput, Refused
from harness.model.base.ids import DASHBOARD_TOKEN
from harness.project.home import require_owner
from harness.project.project import Project

_USUAL_PORT = 7420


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
        guard = Guard(Site(project, lambda: server.should_exit).application(), token, names)
        config = uvicorn.Config(
            guard, log_level="critical", lifespan="off", ws="none", proxy_headers=False, server_header=False
        )
        config.timeout_graceful_shutdown = 5
        server: uvicorn.Server = uvicorn.Server(config)
        announce(Serving(f"http://127.0.0.1:{port}/?token={token}", [f"https://{n}/?token={token}" for n in names]))
        server.run([listener])


def _open_listener(port: int | None) -> socket.socket:
    """Listen on `port`. With None, use the usual port, or else any that is free."""
    try:
        return socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _open_listener(0)
        message = f"port {port} cannot be used: {os.strerror(error.errno or 0)}."
        raise Refused("web.port", message, "choose another, or leave out --port") from None


def _choose_token() -> str:
    if not re.fullmatch(
        r"[\w.~-]{20,}", token := os.environ.get(DASHBOARD_TOKEN) or secrets.token_urlsafe(24), re.ASCII
    ):
        message = f"{DASHBOARD_TOKEN} needs at least 20 letters, digits, dots or dashes."
        raise BadInput("web.weak-token", message, "use what `openssl rand -hex 16` prints")
    return token


def _parse_host(given: str) -> str:
    if not (found := re.fullmatch(r"(?:https?://)?([a-z0-9.-]+)(?::\d+)?/?", given.lower())):
        raise BadInput("usage", f'--allow-host: "{given}" is not one host\'s name.', "such as laptop.example.net")
    return found[1]
