"""Tells a commit that was rebased or amended after it was signed from one whose receipt is missing."""

from collections.abc import Sequence
from dataclasses import replace

from harness.lane.receipts.envelope import Receipt, parse_envelope
from harness.lane.receipts.judging import Verdict, find_mismatch, list_covered
from harness.system.git import notes
from harness.system.git.history import Commit
from harness.system.git.repository import Repository


def explain_rewrites(repository: Repository, commits: Sequence[Commit], verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Return the verdicts, with the reason mended where the notes have the commit's receipt on an earlier version.

    No result changes.
    """
    doubtful = {
        c.sha for c, v in zip(commits, verdicts, strict=True) if v.result != "verified" and (c.receipts or c.tasks)
    }
    parsed = map(parse_envelope, notes.read_all(repository) if doubtful else ())
    receipts = {str(receipt.digest): receipt for receipt in parsed if receipt}
    signed = {task for receipt in receipts.values() for task in receipt.tasks}
    explained = []
    for commit, verdict in zip(commits, verdicts, strict=True):
        if commit.sha in doubtful and commit.receipts:
            receipt = receipts.get(commit.receipts[-1])
            if receipt and (reason := _describe_rewrite(repository, receipt, commit)):
                verdict = replace(verdict, reason=reason, receipt=receipt.digest, tasks=receipt.tasks, rewritten=True)
        elif commit.sha in doubtful and verdict.result == "no-receipt" and signed.issuperset(commit.tasks):
            verdict = replace(verdict, reason="it was rebased out of the train that it was signed in", rewritten=True)
        explained.append(verdict)
    return explained


def _describe_rewrite(repository: Repository, receipt: Receipt, commit: Commit) -> str | None:
    base, tested_on = list_covered(repository, receipt, commit)[0].parent, receipt.statement.predicate.base
    if not (base and (mismatch := find_mismatch(repository, receipt, commit))):
        return None
    if base == tested_on:
        return f"it was amended after it was signed: {mismatch}"
    return f"it was rebased after it was signed: it stands on {base[:10]}, but it was tested on {tested_on[:10]}"
