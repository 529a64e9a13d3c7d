"""Decides whether a commit is what a trusted receipt says that it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.lane.receipts.envelope import Receipt, parse_envelope
from harness.lane.receipts.trust import Trust
from harness.model.base.ids import Sha
from harness.system.git import history, notes
from harness.system.git.history import Commit
from harness.system.git.repository import Repository

_MISSING = "the receipt that its trailer names is missing, or was edited, or is over 16 MiB"


@dataclass(frozen=True)
class Verdict:
    commit: str
    subject: str
    result: Literal["verified", "no-receipt", "failed"]
    reason: str | None = None
    receipt: str | None = None
    signer: str | None = None
    tasks: tuple[str, ...] = ()
    rewritten: bool = False
    """It was rebased or amended after it was signed."""

    @property
    def lacks_receipt(self) -> bool:
        """Whether the commit claims a receipt that is not here."""
        return self.result == "failed" and not self.receipt


Judged = tuple[Verdict, Receipt | None]
FindSigners = Callable[[Sha, Sha], Sequence[str]]
"""Gives the keys that count for a commit, and the base that it landed on."""


def judge_commits(repository: Repository, commits: Sequence[Commit], signers: FindSigners) -> list[Judged]:
    """Return each commit's verdict and receipt. A linear train's inner commits are verified by its tip's receipt."""
    lines = notes.read(repository, [sha for commit in commits for sha in (commit.sha, commit.tree)])
    judged: dict[Sha, Judged] = {}
    for commit in reversed(commits):
        if commit.sha in judged:
            continue
        on_commit, on_tree = lines.get(commit.sha, []), lines.get(commit.tree, [])
        verdict, receipt = judged[commit.sha] = _judge_commit(repository, commit, on_commit, on_tree, signers)
        if receipt and verdict.result == "verified":
            for inner in list_covered(repository, receipt, commit)[:-1]:
                judged[inner.sha] = replace(verdict, commit=inner.sha, subject=inner.subject), receipt
    return [judged[commit.sha] for commit in commits]


def find_verified_receipt(repository: Repository, commit: Commit, anchor: Sha) -> Receipt | None:
    """Return the receipt that verifies a commit by the keys that `anchor` trusts, or None."""
    [(verdict, receipt)] = judge_commits(repository, [commit], Trust(repository, anchor).find_signers)
    return receipt if verdict.result == "verified" else None


def _judge_commit(
    repository: Repository, commit: Commit, on_commit: list[bytes], on_tree: list[bytes], signers: FindSigners
) -> Judged:
    """Return one commit's verdict and receipt.

    A commit claims a receipt by its trailer or a note. With neither it may still match one, as a squash does.
    """

    def find_signer(receipt: Receipt) -> str | None:
        # A receipt's own word for its base is not taken: it could name any commit that lists its key.
        base = list_covered(repository, receipt, commit)[0].parent
        return receipt.signed_by(signers(commit.sha, base)) if base else None

    receipts = [receipt for line in dict.fromkeys(on_commit + on_tree) if (receipt := parse_envelope(line))]
    if commit.receipts:
        named = [receipt for receipt in receipts if receipt.digest == commit.receipts[-1]]
        # A forge that rebases or squashes keeps the trailer, and the new commit is then given a receipt of its own.
        own = (receipt for receipt in receipts if receipt.envelope in on_commit and find_signer(receipt))
        receipts = [*named, *(receipt for receipt in own if not find_mismatch(repository, receipt, commit))]
    elif not on_commit:
        receipts = [receipt for receipt in receipts if not find_mismatch(repository, receipt, commit)]
        if not receipts:
            return Verdict(commit.sha, commit.subject, "no-receipt"), None
    outcome: Judged = Verdict(commit.sha, commit.subject, "failed", _MISSING), None
    for receipt in receipts:
        signer = find_signer(receipt)
        problem = find_mismatch(repository, receipt, commit)
        problem = problem or (None if signer else "its receipt is not signed by a trusted key")
        result: Literal["verified", "failed"] = "failed" if problem else "verified"
        outcome = Verdict(commit.sha, commit.subject, result, problem, receipt.digest, signer, receipt.tasks), receipt
        if not problem:
            break
    return outcome


def find_mismatch(repository: Repository, receipt: Receipt, commit: Commit) -> str | None:
    """Return how a commit differs from what the receipt covers, or None if it matches."""
    statement, evidence = receipt.statement, receipt.statement.predicate
    if statement.tree != commit.tree:
        return f"its tree is {commit.tree[:10]}, but its receipt is for {statement.tree[:10]}"
    chain = list_covered(repository, receipt, commit)
    if chain[0].parent != evidence.base:
        return f"it stands on {(chain[0].parent or 'nothing')[:10]}, but it was tested on {evidence.base[:10]}"
    if len(chain) > 1 and tuple(inner.tree for inner in chain[:-1]) != evidence.chain:
        return "the commits before it are not those of its train"
    return None


def list_covered(repository: Repository, receipt: Receipt, tip: Commit) -> list[Commit]:
    """Return the commits that the receipt would cover, oldest first."""
    evidence = receipt.statement.predicate
    if not evidence.chain or tip.parent == evidence.base:
        return [tip]
    return history.list_latest(repository, len(evidence.chain) + 1, "--first-parent", tip.sha)[::-1]
