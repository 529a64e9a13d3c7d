"""Decides whose signatures count. The commits that are being verified never have a say in that."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE, Sha
from harness.model.config.signers import decode_signer
from harness.project.project import Project
from harness.system.git.repository import Repository


class Trust:
    """Says which keys may have signed a landing, going by one commit that is trusted: the anchor.

    A landing on the anchor's first-parent line is judged by the signers of its base, so a key that was retired later
    still verifies what it signed. Anyone could have written the base of any other commit, so there a key must also
    be among the anchor's signers. A revoked key verifies nothing.
    """

    def __init__(self, repository: Repository, anchor: Sha, also_revoking: Iterable[Sha] = ()) -> None:
        """Read the anchor's keys.

        `also_revoking` need not be trusted, since revoking a key can only make a commit fail.
        """
        self._repository, self._anchor = repository, anchor
        policy = _read_policy_at(repository, anchor)
        self._keys: dict[bytes, tuple[tuple[str, ...], tuple[str, ...]]] = {}
        self._revoked = {
            *_read_key_list(policy, "revoked"),
            *(key for each in also_revoking for key in self._keys_at(each)[1]),
        }
        self.signers = tuple(key for key in _read_key_list(policy, "signers") if key not in self._revoked)
        """The anchor's own."""

    def find_signers(self, commit: Sha, base: Sha) -> list[str]:
        """Return the keys that count for a receipt which says that `commit` landed on `base`."""
        signers, revoked = self._keys_at(base)
        listed = (key for key in signers if key not in self._revoked and key not in revoked)
        return [key for key in listed if key in self.signers or commit in self._first_parent_line]

    def _keys_at(self, commit: Sha) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return its signers and its revoked keys. A policy that cannot be read has none."""
        data = self._repository.objects.file(commit, POLICY_FILE) or b""
        if data not in self._keys:
            self._keys[data] = (), ()
            with suppress(BadInput):
                policy = documents.parse(data, POLICY_FILE, "policy")
                self._keys[data] = _read_key_list(policy, "signers"), _read_key_list(policy, "revoked")
        return self._keys[data]

    @cached_property
    def _first_parent_line(self) -> set[str]:
        return set(self._repository.git.text("rev-list", "--first-parent", self._anchor).split())


def find_target_tip(project: Project) -> Sha:
    """Return the target's tip, without consulting the checkout, which may be the very branch under suspicion.

    A clone has no ledger, so its default branch is asked which branch is the target.
    """
    repository = project.repository

    def tip(branch: str) -> Sha | None:
        remote = (repository.objects.find(f"refs/remotes/{name}/{branch}") for name in repository.remotes())
        return repository.branch(branch) or next(filter(None, remote), None)

    if project.read_saved_target():
        return project.tip()
    if default := next(filter(None, map(tip, repository.list_default_branches())), None):
        return tip(str(_read_policy_at(repository, default).get("target", ""))) or default
    message = "nothing here says which branch is the target, and so whose signers to trust."
    raise BadInput("verify.no-target", message, "harness verify START..END, where START is a commit that you trust")


def validate_signers(signers: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(signer for signer in signers if decode_signer(signer))
    except ValueError as error:
        raise BadInput("verify.signer", f"{error}.", "pass the whole line, from `ed25519:` on") from None


def _read_key_list(policy: Any, key: str) -> tuple[str, ...]:
    """Read one list of keys and nothing else, so that a policy written for another version still lends its trust."""
    listed = policy.get(key, [])
    return validate_signers([str(signer) for signer in (listed if isinstance(listed, list) else [listed])])


def _read_policy_at(repository: Repository, commit: Sha) -> Any:
    data = repository.objects.file(commit, POLICY_FILE) or b""
    return documents.parse(data, f"{commit[:10]}:{POLICY_FILE}", "policy")
