"""Runs a controller's operations one step at a time, so that a test chooses how they interleave.

Git, the ledger, `decide`, the agents' processes, the gate and the lane are real. Each operation has its own thread, as
in a controller, but only one runs at a time. It pauses before its checks, and when its agent has exited.
"""

import threading
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

from harness.agents.attempts import agent
from harness.gate import checks
from harness.lane.holds import find_lifted_holds
from harness.model.records.events import TaskHeld
from harness.model.scheduling.decide import decide
from harness.project.workspace.context import Context
from harness.scheduler.footprints import Footprints
from harness.scheduler.perform import choose_handler, choose_resume_handler, perform
from harness.scheduler.rechecks import count_rechecks
from harness.scheduler.snapshot import add_footprints, read_snapshot
from harness.system.process import launch
from harness.system.process.job import JobFolder
from harness.tasks import operations
from harness.tasks.writes import write


class Killed(BaseException):
    """No handler catches it, so an operation leaves no more in the ledger than a killed process would."""


class Stepped(threading.Thread):
    def __init__(self, context, operation, handler):
        super().__init__(daemon=True)
        self.context, self.operation, self._handler = context, operation, handler
        self._may_go, self._has_stopped = threading.Semaphore(0), threading.Semaphore(0)
        self.is_killed = self.is_over = False
        self.error = None
        self.start()

    def run(self):
        try:
            self._wait()
            perform(self.context, self.operation, self._handler, threading.Event())
            count_rechecks(self.context.project, self.operation)
        except Killed:
            pass
        except Exception as error:
            self.error = error
        self.is_over = True
        self._has_stopped.release()

    def _wait(self):
        self._may_go.acquire()
        if self.is_killed:
            raise Killed

    def pause(self):
        self._has_stopped.release()
        self._wait()

    def advance(self):
        self._may_go.release()
        assert self._has_stopped.acquire(timeout=60), f"{self.operation.id} hangs"
        if self.error:
            raise self.error


class SteppedController:
    def __init__(self, project):
        self.project, self.running = project, []
        self._footprints, self._patches = Footprints(project.repository), ExitStack()
        collect, run_all = agent.collect, checks.run_all

        def pause_and_collect(context, *arguments):
            launch.wait(JobFolder(context.folder / "agent"), threading.Event())
            threading.current_thread().pause()
            return collect(context, *arguments[:1])

        def pause_and_run_all(*arguments):
            threading.current_thread().pause()
            return run_all(*arguments)

        self._patches.enter_context(mock.patch.object(agent, "collect", pause_and_collect))
        self._patches.enter_context(mock.patch.object(checks, "run_all", pause_and_run_all))

    def _take_snapshot(self):
        base = self.project.base()
        with self.project.ledger.read() as reader:
            snapshot = read_snapshot(reader, base, None)
        held = [task for changeset in snapshot.changesets for task in changeset.tasks if task.hold]
        if freed := find_lifted_holds(self.project.repository, snapshot, held):
            with write(self.project) as tx:
                tx.append(TaskHeld(tasks=freed, hold=None))
            return self._take_snapshot()
        later = replace(snapshot, now=snapshot.now + 10)  # Past every short wait, however quick the machine is.
        return add_footprints(self.project, later, self._footprints)

    def settle(self):
        """Take turns until nothing more is decided. Return the last decision."""
        for _ in range(50):
            decision = decide(snapshot := self._take_snapshot())
            for each in self.running:
                if each.operation.id in decision.stop:
                    each.context.control.stop.set()
            if not decision.steps:
                return decision
            for step, operation in operations.record_steps(self.project, decision.steps, snapshot):
                self._start(snapshot.base_for(step), operation, choose_handler(step))
        raise AssertionError(f"it goes on deciding: {decision.steps}")

    def _start(self, base, operation, handler):
        self.running.append(Stepped(Context(self.project, base, operation.id), operation, handler))

    def advance(self, stepped):
        stepped.advance()
        self.running = [each for each in self.running if not each.is_over]

    def _kill(self):
        for each in self.running:
            each.is_killed = True
            each.advance()
        self.running = []

    def restart(self):
        """Lose all that was in memory, and resume from the ledger."""
        self._kill()
        self._footprints = Footprints(self.project.repository)
        with self.project.ledger.read() as reader:
            unfinished = reader.running()
        for operation in unfinished:
            self._start(self.project.base(), operation, choose_resume_handler(operation))

    def close(self):
        self._kill()
        self._patches.close()
