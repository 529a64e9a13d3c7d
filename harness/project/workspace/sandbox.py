"""Puts a workspace's commands in their sandbox, and gives them one private loopback once a server needs it."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.model.base.errors import Broken
from harness.model.records.work import Containment
from harness.project.workspace.access import decide_access
from harness.project.workspace.containment import BUBBLEWRAP
from harness.project.workspace.context import Context
from harness.system.git.worktrees import private
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process import bubblewrap, launch
from harness.system.process.access import Access
from harness.system.process.detach import make_stdlib_argv
from harness.system.process.environment import strip_passwords
from harness.system.process.job import Confinement, Exit, Job, JobFolder
from harness.system.process.self_test import can_overlay

SERVER_TIMEOUT = 12 * 3600.0
"""Of a server, and only for one whose controller died and was never restarted."""


@dataclass(frozen=True)
class _Loopback:
    folder: JobFolder
    pid: int
    descriptor: int
    """Of the folder. A socket's path must be short, and one that goes through this is."""


class Sandbox:
    """The sandbox of one workspace's commands."""

    def __init__(self, context: Context, worktree: Worktree, scratch: Path, ports: range, exits: ExitStack) -> None:
        """Set it up. Whatever it later starts is ended by `exits`."""
        self._context, self._worktree, self._scratch = context, worktree, scratch
        self._ports, self._exits = ports, exits
        self._loopback: _Loopback | None = None
        self.cache = worktree.state / "cache"

    def decide_access(
        self,
        *,
        readable: Iterable[Path] = (),
        writable: Iterable[Path] = (),
        opened: Sequence[str] = (),
        is_set_up: bool = False,
    ) -> Access:
        """Decide what a command may read and write, with these places besides the workspace's own."""
        worktree = self._worktree
        self.cache.mkdir(parents=True, exist_ok=True)
        return decide_access(
            self._context.project,
            self._context.policy.sandbox,
            readable=[*worktree.borrowed, *readable],
            writable=[worktree.path, worktree.git_folder, self._scratch, self.cache, *writable],
            opened=opened,
            is_set_up=is_set_up,
        )

    def contain(
        self,
        job: Job,
        containment: Containment,
        access: Access | None = None,
        *,
        is_set_up: bool = False,
        is_agent: bool = False,
    ) -> Job:
        """Return the job as it must be started. An agent may write in the home's dot folders, though not for good."""
        lease, is_ours = self._context.project.lease, containment.sandbox == BUBBLEWRAP
        job = job._replace(memory=containment.memory, cpus=containment.cpus, lease=str(lease.file) if lease else None)
        if containment.sandbox and not is_set_up:
            named = (*self._context.policy.workspace.pass_env, *self._context.policy.workspace.env)
            job = job._replace(env=strip_passwords(job.env, named, is_offline=is_ours and not containment.network))
        if not is_ours:
            return job._replace(env=self.replace_git_config() | job.env) if is_agent else job
        # The owner's git config is hidden. Ours is given as the system's, so that a test with a home of its own works.
        config = self._worktree.git_folder / (private.GLOBAL_FOR_SET_UP if is_set_up else private.GLOBAL)
        job = job._replace(env={"GIT_CONFIG_SYSTEM": str(config)} | bubblewrap.suggest_variables() | job.env)
        access = access or self.decide_access(is_set_up=is_set_up)
        overlaid = bubblewrap.find_overlays(access) if is_agent else []
        overlaid = overlaid if overlaid and can_overlay(tuple(sorted(overlaid))) else []
        shared = self._loopback.pid if self._loopback and not containment.network else None
        env, argv = bubblewrap.defer_loader_variables(job.env, job.argv)
        return job._replace(argv=argv, env=env, confinement=Confinement(access, containment.network, shared, overlaid))

    def replace_git_config(self) -> dict[str, str]:
        """Return what keeps an agent outside bubblewrap from the owner's git config, and its credential helpers."""
        return {"GIT_CONFIG_GLOBAL": str(self._worktree.git_folder / private.GLOBAL)}

    def share_loopback(self, containment: Containment) -> None:
        """Give the commands that have no network one loopback between them. Call this before a server starts."""
        if self._loopback or containment.sandbox != BUBBLEWRAP or containment.network:
            return
        folder = self._context.next_job()
        argv = bubblewrap.wrap_network_only(
            [*make_stdlib_argv("harness.system.process.loopback"), *map(str, self._ports)]
        )
        launch.start(Job(argv, str(folder.path), {}, total=SERVER_TIMEOUT, one_stream=True), folder)
        self._exits.callback(launch.stop, folder)
        while not (output := launch.read(folder.stdout)).endswith(b"\n") and launch.is_running(folder):
            time.sleep(0.005)
        if not output.strip().isdigit():
            self._raise_if_killed(folder)
            message = f"a private loopback could not be made: {launch.read(folder.stdout).decode(errors='replace')}"
            raise Broken("sandbox.no-loopback", message.strip(), "harness doctor")
        self._loopback = _Loopback(folder, int(output), os.open(folder.path, os.O_RDONLY))
        self._exits.callback(os.close, self._loopback.descriptor)

    def find_socket(self, port: int) -> str | None:
        """Find the Unix socket that leads to a port of the private loopback, if there is one."""
        return f"/proc/self/fd/{self._loopback.descriptor}/{port}" if self._loopback else None

    def require_working(self, name: str, exit: Exit) -> None:
        """Raise `Lost` if a job's runner, sandbox or loopback failed, which says nothing about the work."""
        if self._loopback and (self._loopback.folder.exit.exists() or not Path(f"/proc/{self._loopback.pid}").exists()):
            self._raise_if_killed(self._loopback.folder)
        if exit.is_machines_fault:
            raise launch.Lost(f"{name} {exit}")

    @staticmethod
    def _raise_if_killed(folder: JobFolder) -> None:
        if (exit := launch.stop(folder)).was_killed or exit.cause == "stopped":
            raise launch.Lost(f"the workspace's loopback {exit}")
