"""One poll: every pull request that is due a look, with one client, and one cool-down when the forge is away."""

import time
from collections.abc import Collection

from harness.lane.pulls.reconcile import reconcile
from harness.lane.pulls.visit import Poll, Visit
from harness.model.base.errors import BadInput, HarnessError
from harness.model.base.ids import Sha
from harness.model.base.text import count, one_line
from harness.model.records.availability import cool_down
from harness.model.records.events import ForgeSetAside
from harness.model.records.pull import Backoff
from harness.project.forges import forge_of, remote_of
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.forge.client import Denied, Unavailable
from harness.system.forge.protocol import Forge
from harness.system.git import remote
from harness.system.process.launch import Control, Stopped
from harness.tasks.writes import write


class Polls:
    def __init__(self, project: Project, control: Control) -> None:
        self._project, self._control = project, control
        self._forge: tuple[object, Forge] | None = None
        self._conflicts: dict[tuple[Sha, Sha], bool] = {}

    def poll(self, branches: Collection[str]) -> dict[str, float | None]:
        """Returns those that were seen to, each with when it wants another look."""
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
            self._rest(context, None)
        except (Unavailable, remote.Unreachable, Denied, BadInput) as error:
            self._rest(context, error)
        finally:
            context.clean_up()
        return wanted

    def _begin(self, context: Context, branches: Collection[str]) -> Poll:
        name, target = remote_of(self._project, context.base), f"refs/heads/{context.base.target}"
        tips = remote.tips(context.repository, name, [target, *(f"refs/heads/{branch}" for branch in branches)])
        if tips.get(target) != context.base.commit:
            self._project.fetch(name)
            context.base = self._project.base()
            self._conflicts.clear()
        if not self._forge or self._forge[0] != context.policy.forge:
            self._forge = context.policy.forge, forge_of(self._project, context.base)
        return Poll(context, self._forge[1], tips, self._conflicts)

    def _rest(self, context: Context, error: HarnessError | None) -> None:
        """A rate limit is waited out as often as it comes. Other failures have the bound of an agent's outages."""
        with self._project.ledger.read() as reader:
            last = reader.forge_rest()
        if not (error or last):
            return
        rest, outages = None, last.outages if last else 0
        if error:
            resets_at = error.resets_at if isinstance(error, Unavailable) else None
            until = cool_down(0 if resets_at else outages, context.policy.limits, time.time(), resets_at)
            until, reason = None if isinstance(error, Denied | BadInput) else until, one_line(error.message, 500)
            reason = reason if until or not outages else f"after {count(outages + 1, 'attempt')}, {reason}"
            rest = Backoff(reason=reason, until=until, outages=outages + (not resets_at))
        with write(self._project) as tx:
            tx.append(ForgeSetAside(rest=rest))
