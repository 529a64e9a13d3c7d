"""Runs a host: takes its jobs from the queue, stops those that are no longer wanted, and leaves when drained.

Each operation has a thread that outlives the queue's worker, so losing the server interrupts no agent. Only losing the
lease does that.
"""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio
from anyio.to_thread import run_sync

from harness.ledger import queue
from harness.ledger.database import Disconnected
from harness.ledger.leases import Lease
from harness.model.base.errors import BadInput, HarnessError
from harness.model.base.ids import OperationId
from harness.model.base.text import count, one_line
from harness.model.config.policy import Base, Limits
from harness.model.records.hosts import Host
from harness.model.records.work import Operation
from harness.model.scheduling.build_base import make_preview_base
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.scheduler.disks import detect_move
from harness.scheduler.perform import (
    choose_resume_handler,
    perform,
    run_operation_from_ledger,
    sweep_job_folders,
    wait_out_outage,
)
from harness.system.errors import log_and_ignore
from harness.system.git.packing import pack_if_due
from harness.system.git.remote import Unreachable
from harness.system.process.awake import SleepInhibitor
from harness.system.process.files import never_create
from harness.system.process.launch import Control
from harness.tasks import hosts, operations

_LOG = logging.getLogger(__name__)
_POLL = 0.25
_RECONNECT = 0.5
_PACK_EVERY = 3600


@dataclass
class _Job:
    control: Control = field(default_factory=Control)
    done: threading.Event = field(default_factory=threading.Event)


class Worker:
    def __init__(self, project: Project, host: Host, lease: Lease, say: Callable[[str], None]) -> None:
        self._project, self._host, self._lease, self._print = project, host, lease, say
        self._jobs: dict[str, _Job] = {}
        self._signals, self._is_draining, self._is_away = 0, False, False
        self._leaving, self._awake = threading.Event(), SleepInhibitor()
        self._seen: object = None
        self._pack_at = 0.0

    async def run(self) -> None:
        host = self._host
        never_create(self._project.repository.common_dir)
        self._say(f"{host.name} has joined, with {count(host.slots, 'slot')} for {', '.join(host.agents) or 'checks'}")
        for operation in sweep_job_folders(self._project, self._project.base()):
            if operation.host == host.name:  # It was left open when this host last ended.
                self._start_job(operation.id)
        error = None
        async with anyio.create_task_group() as group:
            group.start_soon(self._count_signals)
            group.start_soon(self._consume_queue)
            try:
                while await self._tick():
                    await anyio.sleep(_POLL)
            except HarnessError as raised:
                _LOG.info("the host stops", exc_info=True)
                error = raised
            self._leaving.set()
            self._stop_all()
            group.cancel_scope.cancel()
        for job in list(self._jobs.values()):
            job.done.wait()
        self._lease.release()
        if error:
            raise error

    def _say(self, text: str) -> None:
        _LOG.info("%s", text)
        self._print(text)

    def refill(self) -> None:
        """Make sure that each of this host's open operations has a job in the queue."""
        with self._project.ledger.record() as tx:
            queue.refill(tx.sql, self._host.name, [each.id for each in tx.on_host(self._host.name)])

    async def _consume_queue(self) -> None:
        async def carry_out(operation: str) -> None:
            await run_sync(self._start_job(operation).done.wait, abandon_on_cancel=True, limiter=waiting)

        waiting = anyio.CapacityLimiter(1000)
        while True:
            with log_and_ignore("refilling the queue", HarnessError, *queue.ERRORS):
                await run_sync(self.refill, abandon_on_cancel=True)
                # The controller counts the slots. This leaves room for the lane, and for jobs that are winding up.
                await queue.work(self._project.ledger.database, self._host.name, 4 * self._host.slots + 4, carry_out)
            await anyio.sleep(_RECONNECT)

    async def _count_signals(self) -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async for _ in signals:
                self._signals += 1
                if self._is_stopping:
                    self._project.ledger.database.patience.shorten()
                if self._signals > 2:
                    os._exit(1)  # Its runners need nothing from it, and the next start collects their work.
                self._say("draining; a second Ctrl-C stops its agents" if self._signals == 1 else "stopping its agents")

    @property
    def _is_stopping(self) -> bool:
        """Whether the host must stop now. The first Ctrl-C lets its jobs finish."""
        return self._signals > (1 if self._jobs else 0)

    async def _tick(self) -> bool:
        """Do one turn of housekeeping, and return whether the host keeps running."""
        self._jobs = {id: job for id, job in self._jobs.items() if not job.done.is_set()}
        self._awake.hold(bool(self._jobs))
        if self._signals > 1:
            self._stop_all()
        if not self._jobs and time.monotonic() > self._pack_at:
            self._pack_at = time.monotonic() + _PACK_EVERY
            threading.Thread(target=pack_if_due, args=(self._project.repository,), daemon=True).start()
        try:
            has_left = await run_sync(self._sync_with_ledger, dict(self._jobs))
        except Disconnected as error:
            if self._is_stopping:
                raise
            if not self._is_away:
                self._say(f"{error.message} Its agents go on while its lease lasts.")
            self._is_away = True
            return True
        if self._is_away:
            self._say("the ledger is back")
        self._is_away = False
        return not has_left

    def _sync_with_ledger(self, jobs: dict[str, _Job]) -> bool:
        """Rejoin, drain or stop jobs as the lease and the ledger require. Return whether the host has left."""
        project, name = self._project, self._host.name
        if moved := detect_move(project):
            raise moved
        if self._lease.is_lost:
            self._stop_all()
            with project.ledger.read() as reader:
                is_wanted = any(each.name == name and each.state != "left" for each in reader.hosts())
            if self._is_draining or self._signals or not is_wanted:
                return not jobs
            self._say("its lease ran out, and its work was handed on; it joins again")
            hosts.register_host(project, self._host, self._lease, project.base().policy.limits)
        if self._signals and not self._is_draining:
            hosts.drain_host(project, name)
        with project.ledger.read() as reader:
            if self._seen != (seen := (reader.head(), set(jobs))):
                self._is_draining |= any(each.name == name and each.state == "draining" for each in reader.hosts())
                wanted = {each.id for each in reader.on_host(name) if operations.is_still_wanted(reader, each)}
                for id in jobs.keys() - wanted:
                    jobs[id].control.stop.set()
                self._seen = seen
        return self._is_draining and not jobs and hosts.leave_if_idle(project, name)

    def _stop_all(self) -> None:
        for job in list(self._jobs.values()):
            job.control.stop.set()

    def _start_job(self, id: str) -> _Job:
        """Start an operation's thread unless it is running already, since a job may be delivered more than once."""
        if id not in self._jobs or self._jobs[id].done.is_set():
            self._jobs[id] = job = _Job()
            threading.Thread(target=self._run_until_ended, args=(OperationId(id), job)).start()
        return self._jobs[id]

    def _run_until_ended(self, id: OperationId, job: _Job) -> None:
        """Run an operation, and retry after any error until the host leaves.

        While this host holds its lease, no one else will end the operation, so it is never dropped.
        """
        pause = _RECONNECT
        while True:
            try:
                self._start_or_resume(id, job.control)
                break
            except Exception as error:
                _LOG.info("%s could not go on", id, exc_info=True)
                if not isinstance(error, Disconnected):
                    self._say(f"{id} could not go on, and is tried again: {error}")
                    pause = min(2 * pause, 60)
                if self._leaving.wait(pause):
                    break
        job.done.set()

    def _start_or_resume(self, id: OperationId, control: Control) -> None:
        with self._project.ledger.read() as reader:
            operation = reader.find_operation(id)
        if operation and operation.is_open and (base := self._load_base(operation)):
            context = Context(self._project, base, id, control)
            is_new = not (operation.launch or operation.lapsed or context.folder.exists())
            self._say(f"{id} {'starts' if is_new else 'is resumed'}: {'+'.join(operation.tasks) or operation.reason}")
            handler = run_operation_from_ledger if is_new else choose_resume_handler(operation)
            perform(context, operation, handler, self._leaving)

    def _load_base(self, operation: Operation) -> Base | None:
        """Return an operation's base, with the policy read from the commit that the controller read it from.

        If this machine cannot use that policy, end the operation and return None.
        """
        project = self._project
        try:
            project.obtain(operation.base, operation.above, operation.order.tree.commit if operation.order else None)
            base = project.base_at(operation.above or operation.base)
        except Unreachable as error:
            self._say(f"{error.message} Until it can be, this host does not renew its lease.")
            wait_out_outage(project, operation, error, self._leaving)
            raise
        except BadInput as error:  # Such as this machine's own settings.
            operations.record_lost_runner(project, operation, one_line(f"{self._host.name}: {error}", 500), Limits())
            return None
        return make_preview_base(base, operation.base) if operation.above else base
