"""Reads the policy and what goes with it: the built-in agents, the protected files, and the files to provide."""

import os
import stat
import tomllib
from functools import cache, lru_cache
from pathlib import Path

from harness.bundled import bundled
from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE, Sha
from harness.model.config.policy import Agent, Base
from harness.model.gate.programs import Entry
from harness.model.gate.protection import COPY_LIST, Protection, find_protection
from harness.system.git.command import Git, decode_output
from harness.system.git.repository import Repository, find_git_dir


@lru_cache(maxsize=16)
def read_policy_file(repository: Repository, tree: Sha) -> bytes | None:
    """Return the policy's bytes in a commit, or None if it has none.

    A link is refused, since it would put the real policy at a path that nothing protects.
    """
    mode, content = repository.objects.entry(tree, POLICY_FILE)
    if stat.S_ISLNK(mode):
        raise BadInput("policy.link", f"{POLICY_FILE} is a symbolic link.", "commit the file itself under that name")
    return content


@cache
def load_profiles() -> dict[str, Agent]:
    """Load the built-in agents, which need no definition in a policy."""
    written = tomllib.loads(bundled("agents/profiles.toml").read_text(encoding="utf-8"))
    return {name: Agent.model_validate(fields) for name, fields in written.items()}


def read_protection(repository: Repository, base: Base) -> Protection:
    """Read from the target what is protected on it."""

    @cache
    def look_up(path: str) -> Entry | None:
        mode, content = repository.objects.entry(base.trusted, path)
        if stat.S_ISLNK(mode):
            return Entry("link", repository.git.text("cat-file", "blob", f"{base.trusted}:{path}"))
        return Entry("file", decode_output(content)) if content is not None else Entry("folder") if mode else None

    tops = [str(top := repository.top)]
    if top.is_relative_to(Path.home()):
        tops += [f"{home}/{top.relative_to(Path.home())}" for home in ("~", "$HOME", "${HOME}")]
    return find_protection(base.policy, look_up, tops)


def find_provided_files(repository: Repository, base: Base) -> dict[bytes, Path]:
    """Return the checkout's untracked files that the policy or `.worktreeinclude` names."""
    checkout = repository.main_checkout
    if not checkout:
        return {}
    listed = repository.objects.file(base.trusted, COPY_LIST)
    if listed is None and (checkout / COPY_LIST).is_file():
        listed = (checkout / COPY_LIST).read_bytes()
    lines = documents.decode(listed or b"", COPY_LIST, "policy").splitlines()
    patterns = [*base.policy.workspace.provide, *(line.strip() for line in lines if not line.startswith("#"))]
    if not any(patterns):
        return {}
    options = (f"--exclude={pattern}" for pattern in patterns if pattern)
    names = Git(find_git_dir(checkout), checkout).records("ls-files", "-z", "--others", "--ignored", *options)
    files = {name: checkout / os.fsdecode(name) for name in names}
    return {name: path for name, path in files.items() if path.is_file()}
