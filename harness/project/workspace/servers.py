"""Runs a candidate's own HTTP server for as long as a check needs it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx

from harness.model.base.fields import Command
from harness.model.base.text import shell
from harness.project.workspace.sandbox import SERVER_TIMEOUT
from harness.project.workspace.workspace import Workspace
from harness.system.process import launch
from harness.system.process.job import ExitCause


class NotServing(Exception):
    """A server exited, or ran out of time, before it was ready."""

    def __init__(self, what: str, ended_by: ExitCause | None) -> None:
        super().__init__(what)
        self.timed_out, self.is_over_memory = ended_by is None, ended_by == "memory"


@contextmanager
def serve(
    workspace: Workspace,
    command: Command,
    ready: str,
    timeout: float,
    log: bytearray,
    *,
    port: int,
    variables: Mapping[str, str],
) -> Iterator[httpx.Client]:
    """Run a server while the block runs, and yield a client for it once it is ready.

    `variables` are set for it, and for the workspace's later commands. Its output ends up in `log`.
    """
    context, env = workspace.context, workspace.job(command, timeout).env
    direct = {name: f"127.0.0.1,{env.get(name, '')}".rstrip(",") for name in ("no_proxy", "NO_PROXY")}
    workspace.variables.update(direct | dict(variables))
    workspace.sandbox.share_loopback(workspace.containment)
    folder, job = context.next_job(), workspace.job(command, SERVER_TIMEOUT)
    job = job._replace(env=job.env | {"HARNESS_PORT": str(port)})
    launch.start(workspace.sandbox.contain(job, workspace.containment), folder, holding=workspace.locks)
    try:
        # It speaks plain HTTP, and loading certificates would take longer than many a server does to start.
        transport = httpx.HTTPTransport(uds=workspace.sandbox.find_socket(port), verify=False, trust_env=False)
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=timeout, transport=transport
        ) as client:
            deadline = time.monotonic() + timeout
            while not _is_ready(client, ready):
                if context.control.stop.wait(0.05):
                    raise launch.Stopped
                if not launch.is_running(folder):
                    exit = launch.stop(folder)
                    raise NotServing(f"`{shell(command)}` {exit} before it was ready", exit.cause)
                if time.monotonic() > deadline:
                    raise NotServing(f"`{shell(command)}` did not answer {ready} in {timeout:g}s", None)
            yield client
    finally:
        exit = launch.stop(folder)
        log += f"$ {shell(command)}\n".encode() + context.redact(launch.read_end(folder.stdout, 2**16))[-3000:]
        workspace.sandbox.require_working(f"`{shell(command)}`", exit)


def _is_ready(client: httpx.Client, path: str) -> bool:
    try:
        with client.stream("GET", path, timeout=2) as reply:
            return reply.status_code < 500
    except httpx.HTTPError:
        return False
