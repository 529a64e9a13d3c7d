"""Runs the controller: take a snapshot, decide, start what was decided, and sleep until something changes.

`Controller._turn` is one turn of that loop. Each operation that it starts runs on a thread of its own.
"""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import anyio

from harness.agents.attempts.standalone import end_orphans
from harness.lane.holds import find_lifted_holds
from harness.ledger.database import Disconnected
from harness.ledger.reader import Reader
from harness.ledger.rows import UnreadableRow
from harness.model.base.errors import BadInput, HarnessError
from harness.model.base.ids import OperationId, Sha, TaskId
from harness.model.config.policy import Base
from harness.model.records.events import TaskHeld
from harness.model.records.work import Operation
from harness.model.scheduling import steps
from harness.model.scheduling.decide import decide
from harness.model.scheduling.selection import list_started, select_for_run
from harness.project.active_run import read_stop_request
from harness.project.project import Project
from harness.project.workspace.containment import choose_for_set_up
from harness.project.workspace.context import Context
from harness.scheduler import snapshot as snapshots
from harness.scheduler.auditing import Auditor
from harness.scheduler.backlog import Backlog
from harness.scheduler.disks import DiskWatch, detect_move, find_full
from harness.scheduler.footprints import Footprints
from harness.scheduler.maintenance import Maintenance
from harness.scheduler.perform import Handler, choose_handler, choose_resume_handler, perform
from harness.scheduler.poller import Poller
from harness.scheduler.rechecks import count_rechecks
from harness.scheduler.supervisor import Supervisor
from harness.scheduler.table_repair import repair_tables
from harness.system.errors import log_and_ignore
from harness.system.git.remote import Unreachable
from harness.system.process.awake import SleepInhibitor
from harness.system.process.launch import Control
from harness.tasks import hosts, operations
from harness.tasks.rewrites import TargetWatch
from harness.tasks.writes import write

_LOG = logging.getLogger(__name__)
Running = list[tuple[Operation, Control]]
Mode = Literal["once", "watch", "lane-only"]
_POLL = 0.2
_HOST_POLL = 0.05
_CHECKOUT_POLL = 3.0
_RECONNECT = 0.5
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Controller:
    def __init__(
        self,
        project: Project,
        workers: int | None,
        follow: Callable[[Running], None],
        *,
        mode: Mode,
        name: str = "",
        only: Collection[str] | None = None,
    ) -> None:
        """`name` is the one by which `harness stop` addresses this run. `only` are the tasks that it is limited to."""
        self._name, self._only = name, only
        self._project, self._workers, self._follow, self._mode = project, workers, follow, mode
        self._awake = SleepInhibitor()
        self._running: dict[OperationId, tuple[Operation, Control]] = {}
        self._backlog, self._disks = Backlog(), DiskWatch(project, waits_for_ever=mode == "watch")
        self._target, self._footprints = TargetWatch(), Footprints(project.repository)
        self._hosted: list[Operation] = []
        self._leaving = threading.Event()
        self._seen: tuple[object, ...] = ()
        self._logged_waits: dict[TaskId, str] = {}
        self._look_again = math.inf
        self.interrupted = self.is_draining = False
        self.error: Exception | None = None
        with project.ledger.read() as reader:
            self.first_seq, self._unfinished = reader.head()[0], reader.running()

    async def run(self, base: Base) -> None:
        """Take turns until a signal has stopped every agent or, unless watching, only the owner can go on."""
        project, self._woken, self._policy = self._project, anyio.Event(), base.policy
        async with anyio.create_task_group() as group:
            self._jobs = jobs = Supervisor(group, lambda: self._woken.set())
            self._auditor, self._poller = Auditor(project, jobs), Poller(project, jobs)
            self._maintenance = Maintenance(project, jobs, self.first_seq, lane_only=self._mode == "lane-only")
            await group.start(self._stop_on_signal)
            self._resume(base, self._unfinished)
            while await self._turn_or_wait():
                pass
            self._finish()
            group.cancel_scope.cancel()

    def _finish(self) -> None:
        self.error = detect_move(self._project) or self.error
        how = (
            f"failed ({self.error})"
            if self.error
            else "was stopped"
            if self.interrupted or self.is_draining
            else "has ended"
        )
        with log_and_ignore("announcing the end of the run", HarnessError, OSError):  # The ledger may be what failed.
            self._maintenance.finish(how)
            self._follow([])

    def _resume(self, base: Base, operations: Iterable[Operation]) -> None:
        for operation in operations:
            if not (
                operation.host or operation.id in self._running or (operation.launch and self._mode == "lane-only")
            ):
                self._start(base, operation, choose_resume_handler(operation))

    async def _turn_or_wait(self) -> bool:
        """Take a turn, and return whether to go on. A server that has gone away, or a full disk, is waited for."""
        self._woken = anyio.Event()
        try:
            try:
                return await self._turn()
            except UnreadableRow as damage:
                _LOG.info("the ledger's tables are rebuilt", exc_info=True)
                repair_tables(self._project, damage)
                return True
            except (HarnessError, OSError):
                if self._is_ending or not self._disks.is_full():
                    raise
        except (Disconnected, Unreachable) as error:
            _LOG.info("waiting: %s", error)
        except BadInput as error:  # The owner broke the policy, or the target. What is running may finish.
            _LOG.info("nothing more is started: %s", error)
            self.error = self.error or error
        except Exception as error:
            self._stop(error)
        if detect_move(self._project):
            self._stop(None)
        await anyio.sleep(_RECONNECT)
        return self._has_threads or not self._is_ending

    async def _turn(self) -> bool:
        """Decide, act on the decision, and sleep until something changes. Return whether to take another turn."""
        self._stop_if_broken()
        if self._is_ending:
            decision = self._wind_down()
        else:
            snapshot, decision = self._decide()
            if self._leaving.is_set():  # Reading the ledger has shown a request to stop.
                return True
            self._stop_unwanted(decision)
            decision = self._start_steps(snapshot, decision)
        if not (self._has_work(decision) or self._is_ending or self._mode == "lane-only" or self._only is not None):
            self._auditor.start_if_due(self._policy)
        is_busy = self._has_work(decision)
        self._awake.hold(is_busy)
        if decision.steps:
            await anyio.lowlevel.checkpoint()
            return True
        if not is_busy:
            if self._mode != "watch" or self._is_ending:
                return False
            self._maintenance.on_idle()
        await self._sleep(min(decision.wake_at or math.inf, self._look_again, self._poller.wake_at))
        return True

    @property
    def _is_ending(self) -> bool:
        return self.interrupted or self.error is not None

    def _stop_if_broken(self) -> None:
        """Stop the run if the repository has been moved, or polling the forge has failed."""
        if not self._leaving.is_set() and (moved := detect_move(self._project)):
            self._stop(moved)
        if self._poller.error and not self.error:
            self._stop(self._poller.error)

    def _obey_stop_request(self, reader: Reader) -> None:
        """Stop at once if the owner has asked for that, or limit the run to what it has started."""
        request = read_stop_request(reader.sql, self._name)
        if request == "drain" and not self.is_draining:
            self._drain(reader)
        elif request == "now":
            self._cut_waits_short()
            self._stop(None)

    def _drain(self, reader: Reader) -> None:
        board = reader.open_changesets()
        own = board if self._only is None else select_for_run(board, self._only)
        self._only = list_started(own, reader.running()) & {task for each in own for task in each.ids}
        _LOG.info("the run ends after %s", ", ".join(sorted(self._only)) or "this turn")
        self.is_draining, self._backlog = True, Backlog()
        self._mode = "once" if self._mode == "watch" else self._mode
        self._auditor.stop()

    def _wind_down(self) -> steps.Decision:
        """Start nothing more, and only see to what the running operations may be waiting for."""
        self._poller.wake_at = math.inf
        self._look_again = (
            time.time() + _POLL if self._poller.is_polling else math.inf
        )  # One that hangs is given up on.
        if self._project.is_shared and self._running:  # The lane may be waiting for a host that has gone.
            self._look_again = min(self._look_again, time.time() + 1)
            with log_and_ignore("giving up on lapsed hosts", HarnessError):
                hosts.give_up_on_lapsed_hosts(self._project, self._policy.limits)
        return steps.Decision((), (), {}, None)

    def _decide(self) -> tuple[steps.Snapshot, steps.Decision]:
        """Take a snapshot and decide on it, again with more of a large board if the part left out could matter."""
        while True:
            snapshot = snapshots.add_footprints(self._project, self._take_snapshot(), self._footprints)
            decision, self._policy = decide(snapshot), snapshot.base.policy
            if not self._backlog.may_hide_work(snapshot, decision, self._footprints):
                self._log_decision(decision)
                return snapshot, decision

    def _log_decision(self, decision: steps.Decision) -> None:
        """Log each step, and why a task waits whenever that changes, even if turns have left it out since."""
        for step in decision.steps:
            _LOG.info("decided %s for %s: %s", type(step).__name__, "+".join(t.id for t in step.tasks), step.reason)
        for task, wait in decision.waits.items():
            if self._logged_waits.get(task) != wait.reason:
                _LOG.info("%s waits: %s", task, wait.reason)
                self._logged_waits[task] = wait.reason

    def _stop_unwanted(self, decision: steps.Decision) -> None:
        for operation in self._running.keys() & set(decision.stop):  # A host stops its own.
            if not (stop := self._running[operation][1].stop).is_set():
                _LOG.info("%s has ended or is no longer wanted, so it is told to stop", operation)
                stop.set()

    def _start_steps(self, snapshot: steps.Snapshot, decision: steps.Decision) -> steps.Decision:
        """Record and start the decision's steps, and return it. While a disk is full, return it with no steps."""
        if (decision.steps or self._running) and self._disks.is_full():
            self._maintenance.send_notices(snapshot)
            self._poller.wake_at = math.inf
            return replace(decision, steps=(), wake_at=time.time() + _RECONNECT)
        self._maintenance.after_deciding(snapshot, decision)
        is_staying = self._mode == "watch" or bool(snapshot.running or decision.wake_at)
        self._poller.start_if_due(snapshot.base, routinely=is_staying)
        if self._maintenance.is_obstructed:
            self._look_again = time.time() + _CHECKOUT_POLL
        for step, started in operations.record_steps(self._project, decision.steps, snapshot) if decision.steps else ():
            if started.host:
                self._hosted.append(started)
            else:
                self._start(snapshot.base_for(step), started, choose_handler(step), has_hosts=bool(snapshot.hosts))
        return decision

    def _has_work(self, decision: steps.Decision) -> bool:
        """Tell whether anything will happen without the owner."""
        is_coming = (self._hosted or self._poller.has_work) and not self._is_ending
        return bool(decision.steps or decision.wake_at or is_coming or self._has_threads)

    @property
    def _has_threads(self) -> bool:
        return bool(self._running or self._poller.is_polling or self._auditor.is_busy)

    def _take_snapshot(self) -> steps.Snapshot:
        """Bring the ledger up to date with the target, the hosts and the holds, and then read it."""
        base = self._project.base()
        choose_for_set_up(base.policy)  # A sandbox that has become required, and is missing, stops the run.
        self._target.look(self._project, base.commit)
        end_orphans(self._project, base)
        leases = self._check_leases(base) if self._project.is_shared else None
        unbilled = snapshots.find_subscribed_agents(self._project, base)
        with self._project.ledger.read() as reader:
            has_news = self._seen[:1] != (head := reader.head(),)
            self._seen = head, leases, base.commit
            self._obey_stop_request(reader)
            snapshot = snapshots.read_snapshot(reader, base, self._workers, unbilled, self._backlog, self._only)
        if has_news and self._project.tip() != base.commit:  # If that was a landing, the board is ahead of the base.
            return self._take_snapshot()
        if self._project.is_shared:  # An intent may have been committed just as the server went away.
            self._resume(base, snapshot.running)
            self._project.obtain(snapshot.preview.commit if snapshot.preview and snapshot.build_base.tasks else None)
        # An operation keeps its slot until it has cleaned up, so that the next one can have its worktree.
        hosted, self._hosted = self._hosted, [operation for operation in snapshot.running if operation.host]
        if ended := [each for each in hosted if each.kind == "check" and each not in self._hosted]:
            for operation in ended:
                count_rechecks(self._project, operation)
            return self._take_snapshot()
        snapshot = replace(snapshot, running=(*self._hosted, *(operation for operation, _ in self._running.values())))
        snapshot = replace(snapshot, lane_only=self._mode == "lane-only")
        held = [task for changeset in snapshot.changesets for task in changeset.tasks if task.hold]
        self._look_again = time.time() + _CHECKOUT_POLL if held else math.inf
        if freed := find_lifted_holds(self._project.repository, snapshot, held):
            with write(self._project) as tx:
                tx.append(TaskHeld(tasks=freed, hold=None))
            return self._take_snapshot()
        return snapshot

    def _check_leases(self, base: Base) -> object:
        """Give up on lapsed hosts. Return how the leases stood before, so that one that runs out meanwhile is news."""
        if self._project.lease and self._project.lease.is_lost:
            self._project.ledger.require_lead()
        with self._project.ledger.read() as reader:
            leases = reader.sql.read_lease_states()
        hosts.give_up_on_lapsed_hosts(self._project, base.policy.limits)
        return leases

    def _start(self, base: Base, operation: Operation, work: Handler, *, has_hosts: bool = False) -> None:
        context = Context(self._project, base, operation.id, has_hosts=has_hosts)
        self._running[operation.id] = operation, context.control

        def carry_out() -> None:
            perform(context, operation, work, self._leaving)
            # The next turn meets the same error, and knows what to do.
            with log_and_ignore("counting rechecks", HarnessError, OSError):
                count_rechecks(self._project, operation)

        def on_end(error: Exception | None) -> None:
            if error:  # Not even its failure could be recorded.
                self._stop(error)
            del self._running[operation.id]

        self._jobs.start(operation.id, carry_out, on_end)

    async def _sleep(self, until: float) -> None:
        """Sleep until then, or until an operation ends. Other writers, and the owner's commits, are polled for."""
        await anyio.lowlevel.checkpoint()  # Jobs start and end only while the loop waits, however briefly.
        while not self._woken.is_set() and time.time() < until:
            elsewhere = [(each, Control(activity=partial("on {}".format, each.host))) for each in self._hosted]
            self._follow([*self._running.values(), *elsewhere])
            with anyio.move_on_after(min(_HOST_POLL if self._hosted else _POLL, until - time.time())):
                await self._woken.wait()
            if not self._is_ending:
                if detect_move(self._project) or (self._running and find_full(self._project)):
                    return
                with self._project.ledger.read() as reader:
                    seen = reader.head(), reader.sql.read_lease_states()
                self._maintenance.while_waiting()
                if (*seen, self._tip()) != self._seen or (self._project.lease and self._project.lease.is_lost):
                    return

    def _tip(self) -> Sha | None:
        with suppress(BadInput):  # The next turn reports it.
            return self._project.repository.objects.find(self._project.target_ref)
        return None

    async def _stop_on_signal(self, *, task_status: anyio.abc.TaskStatus[None]) -> None:
        with anyio.open_signal_receiver(*_SIGNALS) as signals:
            for number in _SIGNALS:
                signal.signal(number, self._cut_waits_short)
            task_status.started()
            async for _ in signals:
                self._stop(None)

    def _cut_waits_short(self, *_: object) -> None:
        """Handle a signal at once. The receiver hears of it too, but not while this thread is blocked."""
        self.interrupted = True
        self._project.ledger.database.patience.shorten()
        self._maintenance.hurry()

    def _stop(self, error: Exception | None) -> None:
        _LOG.info("the run stops", exc_info=error)
        self.error = self.error or error
        self._leaving.set()
        self._auditor.stop()
        self._poller.stop()
        for _, control in self._running.values():
            control.stop.set()
        self._woken.set()
