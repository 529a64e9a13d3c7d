"""Sets up a worktree with its own ports, temporary folder, environment and services, and runs commands in it."""

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.model.base.fields import Command, match_paths
from harness.model.base.ids import Digest, Sha, digest
from harness.model.base.text import shell, tail
from harness.model.config.policy import Service
from harness.model.records.work import Containment
from harness.project.workspace.caches import Caches
from harness.project.workspace.containment import choose_for_service, choose_for_set_up
from harness.project.workspace.context import Context
from harness.project.workspace.sandbox import Sandbox
from harness.project.workspace.services import NotReady, read_exit_log, run_service
from harness.project.workspace.tool_caches import ToolCaches
from harness.system.git.command import decode_output
from harness.system.git.worktrees import pool
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process import launch, ports
from harness.system.process.environment import select_inherited
from harness.system.process.files import remove, write_atomically
from harness.system.process.job import Exit, Job, JobFolder, make_argv
from harness.system.process.lock import Lock

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class CommandResult:
    exit: Exit
    stdout: bytes
    stderr: bytes


class SetupFailed(Exception):
    """The set-up command failed, or a service did not start."""

    def __init__(self, ran: CommandResult, what: str, service: str | None = None) -> None:
        self.ran, self.service = ran, service
        self.output = tail(decode_output(ran.stdout))
        last_line = self.output.rpartition("\n")[2]
        super().__init__(f"{what}: {last_line}" if last_line else what)


def make_environment(context: Context, pass_env: Iterable[str] = ()) -> dict[str, str]:
    """Return a command's environment: what it may inherit, and the policy's own variables."""
    repository, workspace = context.repository, context.policy.workspace
    checkouts = filter(None, (repository.main_checkout, repository.here.work_tree))
    return context.project.drop_withheld(select_inherited((*workspace.pass_env, *pass_env), checkouts)) | workspace.env


@dataclass(frozen=True)
class Workspace:
    """A worktree with its ports, variables, sandbox and services."""

    context: Context
    worktree: Worktree
    locks: tuple[Lock, ...]
    variables: dict[str, str]
    sandbox: Sandbox
    containment: Containment
    """Of the check or agent that it is for. Its services are on the same network."""
    _services: ExitStack
    _tool_caches: ToolCaches | None
    """None where there is no sandbox, and tools use the owner's caches."""
    is_for_gate: bool = False
    """What is run here decides whether a tree may land, so no other unlanded tree may have left anything behind."""
    _servers: dict[str, JobFolder] = field(default_factory=dict)

    def check_out(self, commit: Sha) -> list[bytes]:
        """Leave only `commit`, the provided files and the kept caches in it. Return the provided files."""
        keep = self.context.policy.workspace.keep
        self.worktree.reset(commit, keep)
        copied = _copy_into(self.worktree.path, self.context.provided)
        self.worktree.mark_provided(copied, keep, is_clean=not (keep or copied))
        return copied

    def prepare(self, commit: Sha, *, services: bool = True) -> None:
        """Check `commit` out and set it up. Its services run until the workspace is left, or prepared again."""
        self._services.close()
        self._servers.clear()
        for leftover in Path(self.variables["TMPDIR"]).iterdir():
            remove(leftover)
        if self.is_for_gate:
            self._clean_caches_for(commit)
        copied = self.check_out(commit)
        self._set_up(commit)
        for service in self.context.policy.service if services else ():
            self._start_service(service)
        if self.context.policy.workspace.setup or self.context.policy.service:
            self.worktree.mark_provided(copied, self.context.policy.workspace.keep)

    def _start_service(self, service: Service) -> None:
        containment = choose_for_service(self.context.policy, service, self.containment)
        server = run_service(self.context, service, self.job(service.start, 0), self.sandbox, containment, self.locks)
        try:
            self._servers[service.name], variables = self._services.enter_context(server)
        except NotReady as error:
            raise SetupFailed(CommandResult(error.exit, error.log, b""), str(error), service.name) from None
        self.variables.update(variables)

    def time_set_up(self, commit: Sha) -> float:
        """Check `commit` out and run the set-up even if it could be skipped. Return how many seconds that took."""
        if self.is_for_gate:
            self._clean_caches_for(commit)
        copied = self.check_out(commit)
        self._caches.forget_set_up()
        began = time.monotonic()
        self._set_up(commit)
        seconds = time.monotonic() - began
        self.worktree.mark_provided(copied, self.context.policy.workspace.keep)
        return seconds

    def run(
        self,
        command: Command,
        timeout: float,
        *,
        stdin: bytes = b"",
        separate_stderr: bool = False,
        holding: Iterable[Lock] = (),
    ) -> CommandResult:
        """Run a command in the sandbox. Both streams go to `stdout`, unless `separate_stderr` is set."""
        job = self.job(command, timeout)._replace(one_stream=not separate_stderr)
        return self.run_job(f"`{shell(command)}`", self.sandbox.contain(job, self.containment), stdin, holding)

    def run_as_set_up(self, command: Command) -> CommandResult:
        """Run a command with the network and the owner's registry settings."""
        policy = self.context.policy
        job = self.job(command, policy.limits.setup_time)
        access = None
        if tools := self._tool_caches:
            tools.downloads.mkdir(exist_ok=True)
            job = job._replace(env=job.env | tools.variables_for_set_up())
            access = self.sandbox.decide_access(writable=[tools.downloads], is_set_up=True)
        job = self.sandbox.contain(job, choose_for_set_up(policy), access, is_set_up=True)
        return self.run_job(f"`{shell(command)}`", job)

    def job(self, command: Command, timeout: float) -> Job:
        """Return the job that would run a command here, not yet in its sandbox."""
        env = make_environment(self.context) | self.variables
        return Job(make_argv(command), str(self.worktree.path), env, total=timeout, one_stream=True)

    def run_job(self, name: str, job: Job, stdin: bytes = b"", holding: Iterable[Lock] = ()) -> CommandResult:
        """Run a job as it is and wait for it. Raise `Stopped` or `Lost` if its end says nothing about the work."""
        stop = self.context.control.stop
        if stop.is_set():
            raise launch.Stopped
        folder = self.context.next_job()
        launch.start(job, folder, stdin, [*self.locks, *holding])
        exit = launch.wait(folder, stop)
        if exit.cause == "stopped":
            raise launch.Stopped
        if not exit.is_clean:
            self.sandbox.require_working(name, exit)
        service_logs = b"" if exit.is_clean else b"".join(read_exit_log(*server) for server in self._servers.items())
        stdout = launch.read(folder.stdout) + service_logs
        # A log is redacted now, before any of it is cut short. Output that is kept apart is data for another command.
        return CommandResult(
            exit, self.context.redact(stdout) if job.one_stream else stdout, launch.read(folder.stderr)
        )

    def fill_caches(self, commit: Sha, check: Callable[[], object]) -> None:
        """If checks keep building their caches from nothing, run this one on the target, and prepare `commit` anew."""
        if self._caches.take_turn_to_fill():
            try:
                self.prepare(self.context.base.trusted)
                self.context.control.say("filling its caches from the target")
                check()
            except SetupFailed as error:
                _LOG.info("the caches were not filled from the target: %s", error)
            self.prepare(commit)

    def _clean_caches_for(self, commit: Sha) -> None:
        """Leave the caches as only the target, or this very tree, has written them."""
        repository, trusted = self.context.repository, self.context.base.trusted
        workspace, caches, tree = self.context.policy.workspace, self._caches, repository.objects.tree(commit)
        if not (workspace.keep or self._tool_caches):
            caches.forget_user()
            return
        if caches.used_by == tree and self.worktree.exists:
            return
        if not caches.are_unused:
            landed = repository.git.text("log", "--max-count=100", "--format=%T", trusted, "--").split()
            has_landed = self.worktree.exists and caches.used_by in landed
            if workspace.keep:
                self.worktree.reset(trusted, workspace.keep)
            if not has_landed:
                caches.restore()
            is_set_up = workspace.setup and tree not in landed and self._set_up_for_target(caches)
            if has_landed or is_set_up:
                caches.save()
        caches.hand_to(tree)

    def _set_up_for_target(self, caches: Caches) -> bool:
        """Fill the caches from the target, once for each state of set-up's inputs. Return whether it did."""
        trusted, workspace = self.context.base.trusted, self.context.policy.workspace
        done = self.worktree.state / "set-up-for-target"
        inputs = self._digest_inputs(trusted) or self._environment_digest
        if not workspace.setup or (done.exists() and done.read_text() == inputs):
            return False
        caches.hand_to(self.context.repository.objects.tree(trusted))
        copied = self.check_out(trusted)
        try:
            self._set_up(trusted)
        except SetupFailed as error:  # The candidate may be what fixes it.
            _LOG.info("on the target, %s", error)
        self.worktree.mark_provided(copied, workspace.keep)
        self.worktree.reset(trusted, workspace.keep)
        write_atomically(done, inputs.encode())
        return True

    @property
    def _caches(self) -> Caches:
        return Caches(self.worktree, keeps=bool(self.context.policy.workspace.keep))

    @property
    def _environment_digest(self) -> Digest:
        """The digest of what set-up is given, and of where it leaves what it fetches."""
        given = self.context.setup_digest
        return digest([given, str(self.sandbox.cache)]) if self._tool_caches else given

    def _set_up(self, commit: Sha) -> None:
        """Run the policy's set-up, unless its inputs are unchanged and all that it made last time is still there."""
        if self._tool_caches:
            self._tool_caches.link_owners_files()
        if not (setup := self.context.policy.workspace.setup):
            return
        if (inputs := self._digest_inputs(commit)) and self._caches.is_set_up(inputs):
            return
        self._caches.forget_set_up()
        self.context.control.say("setting up")
        ran = self.run_as_set_up(setup)
        if self._tool_caches:
            self._tool_caches.remove_registry_traces()
        if not ran.exit.is_clean:
            raise SetupFailed(ran, f"set-up {ran.exit}")
        if inputs and not self.worktree.modified():
            self._caches.record_set_up(inputs)

    def _digest_inputs(self, commit: Sha) -> Digest | None:
        """Return the digest of set-up's inputs in a commit, or None if the policy names none."""
        if not (patterns := self.context.policy.workspace.inputs):
            return None
        entries = (decode_output(entry).partition("\t") for entry in self.context.repository.files(commit))
        blobs = {path: blob for blob, _, path in entries}
        return digest([self._environment_digest, {path: blobs[path] for path in match_paths(patterns, blobs)}])


@contextmanager
def lease_workspace(context: Context, use: pool.Use, containment: Containment) -> Iterator[Workspace]:
    """Yield a workspace on a worktree from the pool."""
    with (
        pool.lease(context.repository, context.project.worktrees, use) as (worktree, lease),
        open_workspace(context, worktree, containment, lease) as workspace,
    ):
        yield replace(workspace, is_for_gate=use != "build")


@contextmanager
def open_fresh_workspace(context: Context, containment: Containment) -> Iterator[Workspace]:
    """Yield a workspace on a worktree that is made for it and removed afterwards, caches and all."""
    worktree = Worktree(context.repository, context.folder / "worktree")
    try:
        with open_workspace(context, worktree, containment) as workspace:
            yield workspace
    finally:
        worktree.remove()


@contextmanager
def open_workspace(context: Context, worktree: Worktree, containment: Containment, *locks: Lock) -> Iterator[Workspace]:
    """Yield a workspace on this worktree, with fresh ports and a temporary folder."""
    port, reserved = ports.reserve(context.project.home.locks / "ports")
    scratch = context.new_scratch()
    variables = {
        "HARNESS_PORT": str(port),
        "TMPDIR": str(scratch),
        "HARNESS_JUNIT": str(scratch / "junit.xml"),
        "GIT_CEILING_DIRECTORIES": str(worktree.path.parent),
    }
    try:
        with reserved, ExitStack() as loopback, ExitStack() as services:
            sandbox = Sandbox(context, worktree, scratch, range(port, port + ports.BLOCK), loopback)
            tools = None
            if choose_for_set_up(context.policy).sandbox:
                tools = ToolCaches(worktree, make_environment(context), context.policy.workspace.env)
                variables |= tools.variables()
            yield Workspace(context, worktree, (*locks, reserved), variables, sandbox, containment, services, tools)
    finally:
        remove(scratch)


def _copy_into(worktree: Path, files: Mapping[bytes, Path]) -> list[bytes]:
    """Copy the files into a worktree, and return the names of those copied.

    No copy replaces a file of the tree, or is written through a link that leads out of it.
    """
    copied = []
    for name, source in files.items():
        destination = worktree / os.fsdecode(name)
        if not os.path.lexists(destination) and destination.resolve().is_relative_to(worktree.resolve()):
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, destination)
            copied.append(name)
    return copied
