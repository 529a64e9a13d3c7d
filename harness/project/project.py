"""A repository, its ledger, and the policy that its target holds."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from harness.agents.adapters import profiles
from harness.core import documents
from harness.core.errors import BadInput
from harness.core.events import TargetSet
from harness.core.ids import POLICY_FILE, Digest, Sha, digest, digest_bytes
from harness.core.policy import Base, Policy, in_force, read_policy
from harness.core.text import slug
from harness.git.repository import Repository
from harness.ledger.database import Database
from harness.ledger.ledger import Ledger
from harness.project.home import Home

COMMIT_POLICY = f'git add {POLICY_FILE} && git commit -m "Configure harness"'


def policy_file(repository: Repository, tree: Sha) -> bytes:
    """A link would put the real policy at a path that nothing protects."""
    if repository.git.run("ls-tree", tree, "--", POLICY_FILE).startswith(b"120000"):
        raise BadInput("policy.link", f"{POLICY_FILE} is a symbolic link.", "commit the file itself under that name")
    return repository.objects.file(tree, POLICY_FILE) or b""


class Project:
    def __init__(self, repository: Repository, home: Home) -> None:
        if repository.main_checkout and home.path.is_relative_to(repository.main_checkout):
            message = f"the harness home {home.path}, which holds the key, is inside the checkout."
            raise BadInput("home.inside-checkout", message, "set HARNESS_HOME to a folder outside it")
        self.repository, self.home = repository, home
        self.ledger = Ledger(Database(repository.state))
        self._policies: dict[Sha, tuple[Policy, Digest]] = {}

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(Repository.at(folder), Home.of_this_user())

    @cached_property
    def folder(self) -> Path:
        """This repository's part of the home."""
        checkout = self.repository.main_checkout
        name = (checkout or self.repository.common_dir).name
        self.home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.home.path / "repositories" / f"{slug(ascii(name))}-{digest(ascii(self.repository.common_dir))[:8]}"

    @property
    def worktrees(self) -> Path:
        return self.folder / "worktrees"

    @property
    def jobs(self) -> Path:
        return self.folder / "jobs"

    @cached_property
    def target(self) -> str:
        return self.remembered_target() or self.likely_target()

    def likely_target(self) -> str:
        """What the policy in the checkout says, or else what the repository suggests."""
        repository = self.repository
        with suppress(BadInput):
            if isinstance(named := documents.parse(self.working_policy() or b"", "", "policy").get("target"), str):
                return named
        existing = [name for name in repository.default_branches() if repository.branch(name)]
        return next(iter(existing), repository.current_branch() or "main")

    def remember_target(self, target: str) -> None:
        with self.ledger.write() as tx:
            if tx.setting("target") != target:
                tx.append(TargetSet(target=target))
        self.target = target

    def working_policy(self) -> bytes | None:
        """The file in the checkout, which is never what judges work."""
        checkout = self.repository.main_checkout
        return (checkout / POLICY_FILE).read_bytes() if checkout and (checkout / POLICY_FILE).is_file() else None

    def tip(self) -> Sha:
        if commit := self.repository.branch(self.target):
            return commit
        message = f'the target branch "{self.target}" does not exist here, or has no commit yet.'
        raise BadInput("git.no-target", message, f"commit to {self.target}, or harness init --target BRANCH")

    def base(self) -> Base:
        """The target as it is now. Its policy is read from that commit, never from a candidate or a checkout."""
        commit = self.tip()
        blob = self.repository.objects.find(f"{commit}:{POLICY_FILE}")
        if blob is None:
            hint = f"on {self.target}: {COMMIT_POLICY}" if self.working_policy() is not None else "harness init"
            raise BadInput("policy.missing", f"{POLICY_FILE} is not committed on {self.target}.", hint)
        if blob not in self._policies:
            self._policies[blob] = self._read_policy(commit)
        policy, policy_digest = self._policies[blob]
        return Base(target=self.target, commit=commit, policy=policy, policy_digest=policy_digest)

    def _read_policy(self, commit: Sha) -> tuple[Policy, Digest]:
        data = policy_file(self.repository, commit)
        policy = in_force(read_policy(data, f"{self.target}:{POLICY_FILE}"), self.home.settings(), profiles())
        if policy.target not in (None, self.target):
            message = f'the target is "{self.target}", but the {POLICY_FILE} on it says "{policy.target}".'
            raise BadInput("policy.other-target", message, f"harness init --target {policy.target}")
        self.remember_target(self.target)
        return policy, digest_bytes(data)

    def remembered_target(self) -> str | None:
        if not self.ledger.database.exists:
            return None
        with self.ledger.read() as reader:
            return reader.setting("target")
