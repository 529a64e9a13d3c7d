"""Whose signatures count. The commits under suspicion never have a say in that."""

from collections.abc import Sequence
from typing import Any

from harness.core import documents
from harness.core.errors import BadInput
from harness.core.ids import POLICY_FILE, Sha
from harness.core.signers import public_bytes
from harness.git.repository import Repository
from harness.project.project import Project


def target_tip(project: Project) -> Sha:
    """Never learnt from the checkout, which may be the very branch under suspicion.

    A clone has no ledger, so its default branch is asked which branch is the target.
    """
    repository = project.repository

    def tip(branch: str) -> Sha | None:
        remote = (repository.objects.find(f"refs/remotes/{name}/{branch}") for name in repository.remotes())
        return repository.branch(branch) or next(filter(None, remote), None)

    if project.remembered_target():
        return project.tip()
    if default := next(filter(None, map(tip, repository.default_branches())), None):
        return tip(str(_policy_at(repository, default).get("target", ""))) or default
    message = "nothing here says which branch is the target, and so whose signers to trust."
    raise BadInput("verify.no-target", message, "harness verify START..END, where START is a commit that you trust")


def given_signers(signers: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(signer for signer in signers if public_bytes(signer))
    except ValueError as error:
        raise BadInput("verify.signer", f"{error}.", "pass the whole line, from `ed25519:` on") from None


def signers_at(repository: Repository, commit: Sha) -> tuple[str, ...]:
    """Only `signers` is read, so that a policy written for another version still lends its trust."""
    listed = _policy_at(repository, commit).get("signers", [])
    return given_signers([str(signer) for signer in (listed if isinstance(listed, list) else [listed])])


def _policy_at(repository: Repository, commit: Sha) -> Any:
    data = repository.objects.file(commit, POLICY_FILE) or b""
    return documents.parse(data, f"{commit[:10]}:{POLICY_FILE}", "policy")
