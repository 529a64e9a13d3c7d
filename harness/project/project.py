"""Ties together a repository, its ledger, and the policy that its target holds."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from harness.ledger.address import VARIABLE
from harness.ledger.database import Database
from harness.ledger.ledger import Ledger
from harness.ledger.sqlite import Sqlite
from harness.model.base import documents
from harness.model.base.errors import BadInput, HarnessError, did_you_mean
from harness.model.base.ids import DASHBOARD_TOKEN, FORGE_TOKENS, POLICY_FILE, Digest, Sha, digest, digest_bytes
from harness.model.base.secrets import find_secrets
from harness.model.base.text import slug
from harness.model.config.overrides import apply_settings
from harness.model.config.policy import Base, Policy, get_remote, read_policy
from harness.model.records.events import TargetSet
from harness.model.scheduling.build_base import BuildBase, choose_build_base
from harness.project import log
from harness.project.home import Home
from harness.project.ledgers import choose_database
from harness.project.policy import find_provided_files, load_profiles, read_policy_file
from harness.project.secrets import has_leak_in_history, learn_from_files, learn_from_policy, make_shareable
from harness.system.errors import log_and_ignore
from harness.system.git import exchange, notes
from harness.system.git.command import decode_output
from harness.system.git.remote import Unreachable, fetch, get_tracking_ref
from harness.system.git.repository import Repository
from harness.system.process.files import write_atomically
from harness.system.process.job import JobFolder

if TYPE_CHECKING:
    from harness.ledger.leases import Lease

COMMIT_POLICY = f'git add {POLICY_FILE} && git commit -m "Configure harness"'


class Project:
    """One repository with its ledger, its target and its folder in the home."""

    def __init__(self, repository: Repository, home: Home, database: Database | None = None) -> None:
        if repository.main_checkout and home.path.is_relative_to(repository.main_checkout):
            message = f"the harness home {home.path}, which holds the key, is inside the checkout."
            raise BadInput("home.inside-checkout", message, "set HARNESS_HOME to a folder outside it")
        self.repository, self.home = repository, home
        self.ledger = Ledger(database or choose_database(repository))
        self.ledger.secrets.learn(find_secrets(os.environ.items()))
        log.redact_with(self.ledger.secrets)
        self.withheld = set(filter(None, (os.environ.get(name, "").strip() for name in (VARIABLE, DASHBOARD_TOKEN))))
        """Values that no agent or check inherits, whatever policy passes on."""
        self.lease: Lease | None = None
        """A controller's or a host's, on a shared ledger. Jobs run only while it is renewed."""
        self._knows_secrets, self._last_shared = False, ""
        self._policies: dict[bytes, tuple[Policy, Digest]] = {}
        self._remotes: dict[bytes, str | None] = {}
        if self.is_shared:
            repository.shareable, repository.after_keeping = self._make_shareable, self._share
            repository.may_share = self._may_share

    @classmethod
    def at(cls, folder: Path) -> Self:
        """Open the project that holds this folder."""
        return cls(Repository.at(folder), Home.from_environment())

    @classmethod
    def standalone(cls, folder: Path, home: Home) -> Self:
        """Open a throw-away repository, whose ledger is its own whatever the owner's is."""
        return cls(repository := Repository.at(folder), home, Sqlite(repository.state))

    @property
    def is_shared(self) -> bool:
        """Whether other machines use its ledger too."""
        return self.ledger.database.is_shared

    @property
    def owner_name(self) -> str:
        """The name under which the owner's own claims and verdicts are recorded."""
        return self.repository.config("user.name") or "the owner"

    def _make_shareable(self, commit: Sha, base: Sha) -> Sha:
        self.learn_secrets()
        return make_shareable(self.repository, self.ledger.secrets, commit, base)

    def _may_share(self, commit: Sha, base: Sha) -> bool:
        copied = map(decode_output, self.provided(self.base()))
        return not has_leak_in_history(self.repository, self.ledger.secrets, commit, base, set(copied))

    def _share(self, ref: str) -> None:
        """Push a ref before the ledger names its commit, so that any machine can get what it reads of."""
        if ref != self._last_shared and (remote := self.remote):
            exchange.share(self.repository, remote, ref)
            self._last_shared = ref

    def obtain(self, *commits: Sha | None) -> None:
        """Fetch those of these commits that were made on other machines."""
        if self.is_shared and (remote := self.remote):
            exchange.obtain(self.repository, remote, self.target, set(filter(None, commits)))

    @property
    def leadership_check(self) -> Callable[[], None] | None:
        """A check that raises unless this is still the controller, for its pushes. None if it holds no lease."""
        return self.ledger.require_lead if self.ledger.fence else None

    def new_lease(self, id: str, seconds: float) -> "Lease":
        """Make a lease, not yet taken, for a process that holds a kernel lock of that name."""
        from harness.ledger.leases import Lease

        if not (machine := self.folder / "machine").exists():
            write_atomically(machine, os.urandom(16).hex().encode())
        # A home that was copied to another machine must not pass for this one.
        name = digest([machine.read_text(), os.uname().nodename, machine.stat().st_ino])
        return Lease(self.ledger.database, id, name, seconds, self.folder / "leases" / id)

    @cached_property
    def folder(self) -> Path:
        """This repository's part of the home."""
        checkout = self.repository.main_checkout
        name = (checkout or self.repository.common_dir).name
        self.home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.home.path / "repositories").mkdir(mode=0o700, exist_ok=True)  # The home may be a folder of the owner's.
        return self.home.path / "repositories" / f"{slug(ascii(name))}-{digest(ascii(self.repository.common_dir))[:8]}"

    @property
    def worktrees(self) -> Path:
        return self.folder / "worktrees"

    @property
    def logs(self) -> Path:
        """The folder of the controller's and the hosts' logs. It is beside the ledger, and so hidden from sandboxes."""
        return self.repository.state / "logs"

    @property
    def jobs(self) -> Path:
        return self.folder / "jobs"

    def get_agent_job(self, attempt: str) -> JobFolder:
        """Return the folder of the job that runs an attempt's agent."""
        return JobFolder(self.jobs / attempt / "agent")

    @cached_property
    def target(self) -> str:
        return self.read_saved_target() or self.guess_target()

    def guess_target(self) -> str:
        """Return the target that the policy in the checkout names, or else the one that the repository suggests."""
        repository = self.repository
        with suppress(BadInput):
            if isinstance(named := documents.parse(self.read_working_policy() or b"", "", "policy").get("target"), str):
                return named
        existing = [name for name in repository.list_default_branches() if repository.branch(name)]
        return next(iter(existing), repository.current_branch() or "main")

    def remember_target(self, target: str) -> None:
        with self.ledger.record() as tx:
            if tx.setting("target") != target:
                tx.append(TargetSet(target=target))
        self.target = target

    def read_working_policy(self) -> bytes | None:
        """Return the policy file in the checkout, or None. That copy never judges work."""
        checkout = self.repository.main_checkout
        return (checkout / POLICY_FILE).read_bytes() if checkout and (checkout / POLICY_FILE).is_file() else None

    @property
    def remote(self) -> str | None:
        """The target's remote, as the local branch's policy says. All else is then read from the remote's policy."""
        return self._remote_at(self.repository.branch(self.target))

    def _remote_at(self, local: Sha | None) -> str | None:
        data = None
        with suppress(BadInput):
            data = read_policy_file(self.repository, local) if local else None
        if data and data not in self._remotes:
            named, source = None, documents.Source(POLICY_FILE, data)
            with suppress(BadInput):
                named = get_remote(documents.parse(data, source, "policy"))
            if named is not None and named not in (known := self.repository.remotes()):
                hint = did_you_mean(named, known, f"git remote add {named} URL")
                message = f'{documents.locate(source, "remote")}: remote: there is no remote "{named}".'
                raise BadInput("git.no-remote", message, hint)
            self._remotes[data] = named
        return self._remotes[data] if data else None

    @property
    def target_ref(self) -> str:
        return get_tracking_ref(remote, self.target) if (remote := self.remote) else f"refs/heads/{self.target}"

    def tip(self) -> Sha:
        """Return the target's commit. For a remote target, that is as it was last fetched."""
        return self._tip_and_remote()[0]

    def _tip_and_remote(self) -> tuple[Sha, str | None]:
        if not (local := self.repository.branch(self.target)):
            message = f'the target branch "{self.target}" does not exist here, or has no commit yet.'
            raise BadInput("git.no-target", message, f"commit to {self.target}, or harness init --target BRANCH")
        if not (remote := self._remote_at(local)):
            return local, None
        return self.repository.objects.find(get_tracking_ref(remote, self.target)) or self.fetch(remote), remote

    def fetch(self, remote: str) -> Sha:
        """Fetch the target and, if it has moved, its receipts. Return its commit."""
        before = self.repository.objects.find(get_tracking_ref(remote, self.target))
        if commit := fetch(self.repository, remote, self.target):
            if commit != before:
                notes.fetch(self.repository, remote)
            return commit
        raise BadInput("git.no-target", f'{remote} has no branch "{self.target}".', f"git push {remote} {self.target}")

    def refresh_target(self) -> None:
        """Fetch a remote target. If it cannot be reached, what was last fetched serves."""
        if remote := self.remote:
            with log_and_ignore("fetching", Unreachable):
                self.fetch(remote)

    def base(self) -> Base:
        """Return the target as it is now. Its policy is read from that commit, never from a candidate or a checkout."""
        return self._read_base(*self._tip_and_remote())

    def base_at(self, commit: Sha) -> Base:
        """Return the base at a commit that the target has been at."""
        return self._read_base(commit, self.remote)

    def _read_base(self, commit: Sha, remote: str | None) -> Base:
        data = read_policy_file(self.repository, commit)
        if data is None and remote:
            message = f"{POLICY_FILE} is not on {remote}/{self.target}."
            raise BadInput("policy.missing", message, self._how_to_publish(remote))
        if data is None:
            hint = f"on {self.target}: {COMMIT_POLICY}" if self.read_working_policy() is not None else "harness init"
            raise BadInput("policy.missing", f"{POLICY_FILE} is not committed on {self.target}.", hint)
        if data not in self._policies:
            self._policies[data] = self._read_policy(data)
        policy, policy_digest = self._policies[data]
        if remote and policy.remote != remote:
            message = (
                f'{POLICY_FILE} says remote = "{remote}" on your {self.target}, but not on {remote}/{self.target}.'
            )
            raise BadInput("policy.not-pushed", message, self._how_to_publish(remote))
        return Base(target=self.target, commit=commit, policy=policy, policy_digest=policy_digest, remote=remote)

    def _how_to_publish(self, remote: str) -> str:
        written = documents.parse(
            self.repository.objects.file(f"refs/heads/{self.target}", POLICY_FILE) or b"", "", "policy"
        )
        if written.get("land") == "pull-request":
            return f"git push {remote} {self.target}:harness-policy, merge that by a pull request, and git pull"
        return f"git push {remote} {self.target}"

    def build_base(self) -> BuildBase:
        """Return what new work is built on: the target, or the preview above it."""
        base = self.base()
        with self.ledger.read() as reader:
            found = choose_build_base(
                base, reader.preview(), reader.open_tasks() if base.policy.landing.has_preview else ()
            )
        self.obtain(found.base.commit)
        return found

    def _read_policy(self, data: bytes) -> tuple[Policy, Digest]:
        policy = apply_settings(
            read_policy(data, f"{self.target}:{POLICY_FILE}"), self.home.settings(), load_profiles()
        )
        if policy.target not in (None, self.target):
            message = f'the target is "{self.target}", but {policy.at("target")} says "{policy.target}".'
            raise BadInput("policy.other-target", message, f"harness init --target {policy.target}")
        learn_from_policy(self.ledger.secrets, policy, self.home)
        if policy.landing.uses_forge:
            self.withheld.update(filter(None, (os.environ.get(name, "").strip() for name in FORGE_TOKENS)))
        self.remember_target(self.target)
        return policy, digest_bytes(data)

    def drop_withheld(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return the variables, less those whose values no agent or check may inherit."""
        return {name: value for name, value in variables.items() if value.strip() not in self.withheld}

    def provided(self, base: Base) -> dict[bytes, Path]:
        """Return the untracked files that each worktree gets, and learn their secrets, since they may be printed."""
        files = find_provided_files(self.repository, base)
        learn_from_files(self.ledger.secrets, files, self.repository, base)
        return files

    def learn_secrets(self) -> None:
        """Learn the project's secrets, before the first write of a command that may not have read the policy."""
        if not self._knows_secrets:
            self._knows_secrets = True
            with suppress(HarnessError):
                self.provided(self.base())

    def read_saved_target(self) -> str | None:
        if not self.ledger.database.exists:
            return None
        with self.ledger.read() as reader:
            return reader.setting("target")
