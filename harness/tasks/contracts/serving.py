"""Starts a contract's real producer as an HTTP service, and checks its replies to the contract's requests."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from harness.model.base.documents import parse_strict_json
from harness.model.base.ids import to_canonical_json
from harness.model.base.text import one_line
from harness.model.config.plan import Contract, Http, Request
from harness.project.workspace import servers
from harness.project.workspace.workspace import Workspace
from harness.tasks.contracts.schemas import find_mismatch

_LONGEST_REPLY = 16 * 2**20


class BadReply(Exception):
    """The producer did not do as the contract says."""

    def __init__(self, what: str, *, is_over_memory: bool = False) -> None:
        super().__init__(what)
        self.is_over_memory = is_over_memory


@contextmanager
def serve_producer(workspace: Workspace, http: Http, log: bytearray) -> Iterator[httpx.Client]:
    """Run the producer's server for the length of the block, and yield a client for it.

    The workspace's commands find it at `$HARNESS_URL`. Its output ends up in `log`.
    """
    port = int(workspace.variables["HARNESS_PORT"])
    rules, variables = (http.serve, http.ready, http.timeout), {"HARNESS_URL": f"http://127.0.0.1:{port}"}
    try:
        with servers.serve(workspace, *rules, log, port=port, variables=variables) as client:
            yield client
    except servers.NotServing as error:
        raise BadReply(str(error), is_over_memory=error.is_over_memory) from None


def check_request(client: httpx.Client, contract: Contract, request: Request, log: bytearray) -> bytes | None:
    """Send one of the contract's requests, and raise BadReply unless the reply is as the contract says.

    Return the reply's body if the contract's own schema describes it, and None otherwise.
    """
    what, body = f"{request.method} {request.path}", bytearray()
    deadline = time.monotonic() + (client.timeout.read or 0)
    try:
        with client.stream(request.method, request.path, headers=request.headers, json=request.body) as reply:
            for chunk in reply.iter_bytes():
                body += chunk
                if len(body) > _LONGEST_REPLY or time.monotonic() > deadline:
                    raise BadReply(f"the reply to {what} does not end")
    except httpx.HTTPError as error:
        raise BadReply(f"{what} got no reply: {str(error) or type(error).__name__}") from None
    log += f"> {what}\n< {reply.status_code} ".encode() + body[:1000] + b"\n"
    if reply.status_code != request.status:
        raise BadReply(f"{what} answered {reply.status_code}, where the contract says {request.status}")
    schema = contract.data_schema if request.is_data else request.reply_schema
    if schema is not None or request.expect is not None:
        _check_body(what, bytes(body), schema, request.expect)
    return bytes(body) if request.is_data else None


def _check_body(what: str, body: bytes, schema: object, expected: object) -> None:
    try:
        document = parse_strict_json(body)
    except ValueError as error:
        raise BadReply(f"the reply to {what} is not JSON: {error}") from None
    if problem := find_mismatch(schema, document):
        raise BadReply(f"the reply to {what} breaks the schema: {problem}")
    if expected is not None and find_mismatch({"const": expected}, document):
        raise BadReply(
            f"{what} gave {one_line(to_canonical_json(document))}, not {one_line(to_canonical_json(expected))}"
        )
