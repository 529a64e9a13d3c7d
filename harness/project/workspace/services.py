"""Starts one of the policy's services, waits until it is ready, and reports one that has ended."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from string import Template

from harness.model.config.policy import Service
from harness.model.records.work import Containment
from harness.project.workspace.context import Context
from harness.project.workspace.sandbox import SERVER_TIMEOUT, Sandbox
from harness.system.process import launch, ports
from harness.system.process.job import Exit, Job, JobFolder, make_argv
from harness.system.process.lock import Lock


class NotReady(Exception):
    """A service ended, or ran out of time, before it was ready."""

    def __init__(self, what: str, exit: Exit, log: bytes) -> None:
        super().__init__(what)
        self.exit, self.log = exit, log


@contextmanager
def run_service(
    context: Context, service: Service, job: Job, sandbox: Sandbox, containment: Containment, locks: Sequence[Lock]
) -> Iterator[tuple[JobFolder, dict[str, str]]]:
    """Run a service as `job`. Once it is ready, yield its folder and the variables that lead to it."""
    context.control.say(f"starting {service.name}")
    port, reserved = ports.reserve(context.project.home.locks / "ports")
    own = job.env | {"HARNESS_PORT": str(port)}
    known = {name: own[name] for name in ("HARNESS_PORT", "TMPDIR")}
    exported = {name: Template(value).safe_substitute(known) for name, value in service.env.items()}
    job = job._replace(env=own | exported, total=SERVER_TIMEOUT)
    with reserved:
        sandbox.share_loopback(containment)
        probe = sandbox.contain(job._replace(argv=make_argv(service.ready), total=service.timeout), containment)
        folder = context.next_job()
        launch.start(sandbox.contain(job, containment), folder, holding=[*locks, reserved])
    try:
        deadline = time.monotonic() + service.timeout
        while not (probed := _run_probe(context, probe)).is_clean:
            sandbox.require_working(f"the probe of service {service.name}", probed)
            if not launch.is_running(folder) or time.monotonic() > deadline:
                exit = launch.stop(folder)
                sandbox.require_working(f"service {service.name}", exit)
                is_late = exit.cause == "stopped"
                what = f"was not ready in {service.timeout:g}s" if is_late else f"{exit} before it was ready"
                raise NotReady(f"service {service.name} {what}", exit, launch.read(folder.stdout))
            context.control.stop.wait(0.1)
        yield folder, exported
    finally:
        launch.stop(folder)


def read_exit_log(name: str, folder: JobFolder) -> bytes:
    """Return the end of a service's log if it ended under a command that failed, or else nothing.

    One that was killed, or whose sandbox failed, is no one's fault, and raises `Lost`.
    """
    if launch.is_running(folder) and not folder.exit.exists():
        return b""
    if (exit := launch.stop(folder)).was_killed or exit.is_machines_fault:
        raise launch.Lost(f"service {name} {exit}")
    return f"\n[service {name} {exit}]\n".encode() + launch.read_end(folder.stdout, 2000)


def _run_probe(context: Context, probe: Job) -> Exit:
    if context.control.stop.is_set():
        raise launch.Stopped
    folder = context.next_job()
    launch.start(probe, folder)
    return launch.wait(folder, context.control.stop)
