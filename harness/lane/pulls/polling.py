"""Polls the pull requests that are due, with one client for the forge and one cool-down when it is unavailable."""

import time
from collections.abc import Collection

from harness.lane.pulls.reconcile import reconcile
from harness.lane.pulls.visit import Poll, Visit
from harness.model.base.errors import BadInput, HarnessError
from harness.model.base.ids import Sha
from harness.model.base.text import count, one_line
from harness.model.records.availability import compute_retry_time
from harness.model.records.events import ForgeSetAside
from harness.model.records.pull import Backoff
from harness.project.forges import choose_remote, connect_forge
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.forge.client import Denied, Unavailable
from harness.system.forge.protocol import Forge
from harness.system.git import remote
from harness.system.process.launch import Control, Stopped
from harness.tasks.writes import write


class Polls:
    """A series of polls, which share the forge's client and what is known of conflicts."""

    def __init__(self, project: Project, control: Control) -> None:
        self._project, self._control = project, control
        self._forge: tuple[object, Forge] | None = None
        self._conflicts: dict[tuple[Sha, Sha], bool] = {}

    def poll(self, branches: Collection[str]) -> dict[str, float | None]:
        """Reconcile these branches' pull requests.

        Return those reached, each with the time of its next look or None.
        """
        wanted: dict[str, float | None] = {}
        with self._project.ledger.read() as reader:
            has_hosts = bool(reader.hosts())
        context = Context(self._project, self._project.base(), "train-pulls", self._control, has_hosts)
        try:
            poll = self._begin(context, branches)
            for branch in branches:
                if self._control.stop.is_set():
                    raise Stopped
                with self._project.ledger.read() as reader:
                    pull = reader.pull(branch)
                soon = reconcile(Visit(poll, pull))
                wanted[branch] = None if soon is None else time.time() + soon
                if poll.is_over:
                    break
            self._record_backoff(context, None)
        except (Unavailable, remote.Unreachable, Denied, BadInput) as error:
            self._record_backoff(context, error)
        finally:
            context.clean_up()
        return wanted

    def _begin(self, context: Context, branches: Collection[str]) -> Poll:
        name, target = choose_remote(self._project, context.base), f"refs/heads/{context.base.target}"
        tips = remote.list_tips(context.repository, name, [target, *(f"refs/heads/{branch}" for branch in branches)])
        if tips.get(target) != context.base.commit:
            self._project.fetch(name)
            context.base = self._project.base()
            self._conflicts.clear()
        if not self._forge or self._forge[0] != context.policy.forge:
            self._forge = context.policy.forge, connect_forge(self._project, context.base)
        return Poll(context, self._forge[1], tips, self._conflicts)

    def _record_backoff(self, context: Context, error: HarnessError | None) -> None:
        """Set the forge aside after an error, or take it back after a poll that had none.

        A rate limit is waited out as often as it comes. Other failures have the same limit as an agent's outages.
        """
        with self._project.ledger.read() as reader:
            last = reader.forge_backoff()
        if not (error or last):
            return
        rest, outages = None, last.outages if last else 0
        if error:
            resets_at = error.resets_at if isinstance(error, Unavailable) else None
            until = compute_retry_time(0 if resets_at else outages, context.policy.limits, time.time(), resets_at)
            until, reason = None if isinstance(error, Denied | BadInput) else until, one_line(error.message, 500)
            reason = reason if until or not outages else f"after {count(outages + 1, 'attempt')}, {reason}"
            rest = Backoff(reason=reason, until=until, outages=outages + (not resets_at))
        with write(self._project) as tx:
            tx.append(ForgeSetAside(rest=rest))
