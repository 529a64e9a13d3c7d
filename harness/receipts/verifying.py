"""Verifies landings from a clone and its notes alone. The ledger is not needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.core import documents
from harness.core.errors import BadInput, Refused
from harness.core.ids import POLICY_FILE, Sha
from harness.core.signers import public_bytes
from harness.core.text import count
from harness.git import history, notes
from harness.git.history import Commit
from harness.git.repository import Repository
from harness.project.project import Project
from harness.receipts.envelope import Receipt
from harness.receipts.judging import MISSING, Verdict, judge


@dataclass(frozen=True)
class Verification:
    ok: bool
    summary: str
    next: str | None
    signers: tuple[str, ...]
    commits: tuple[Verdict, ...]


def verify(
    project: Project, span: str | None, signers: Sequence[str], *, strict: bool, fetch: bool, allow_none: bool = False
) -> Verification:
    """Trust comes from before the range, or from the target, so that no range can vouch for itself."""
    repository = project.repository
    start, end = _ends(project, span)
    trusted = _given(signers) or _listed(repository, start or target_tip(project))
    commits = history.log(repository, "--first-parent", end, *([f"^{start}"] if start else []))
    if not start:
        commits = _since_adoption(repository, commits, end)
    verdicts = [verdict for verdict, _ in _judge_all(repository, commits, trusted, fetch)]
    failed, bare, good = (sum(v.result == result for v in verdicts) for result in ("failed", "no-receipt", "verified"))
    landings = len({verdict.receipt for verdict in verdicts if verdict.result == "verified"})
    parts = [f"{count(landings, 'landing')} verified", *([f"{failed} failed"] if failed else [])]
    parts += [f"{count(bare, 'commit')} with no receipt"] if bare else []
    missing = any(verdict.result == "failed" and verdict.reason == MISSING for verdict in verdicts)
    shallow = failed and not commits[0].parent and (repository.common_dir / "shallow").exists()
    if allow_none and not (good or failed) and not _claims_any(repository, start, end):
        return Verification(
            True, "no commit claims a receipt, so harness vouches for nothing here", None, trusted, tuple(verdicts)
        )
    return Verification(
        ok=good > 0 and not failed and not (strict and bare),
        summary=", ".join(parts) if good or failed else "nothing was verified: no commit there has a receipt",
        next=_FETCH if missing else "git fetch --unshallow" if shallow else None,
        signers=trusted,
        commits=tuple(verdicts),
    )


def _claims_any(repository: Repository, start: Sha | None, end: Sha) -> bool:
    """Beneath a merge, too."""
    return any(commit.receipts for commit in history.log(repository, end, *([f"^{start}"] if start else [])))


def find_receipt(project: Project, revision: str) -> tuple[Verdict, Receipt]:
    """`revision` may also be a landed task, or one of the commits inside a train."""
    repository, tip = project.repository, target_tip(project)
    sha = _landing_of(project, revision) or repository.resolve(revision)
    commit = history.log(repository, "--no-walk", sha)[0]
    verdict, receipt = _judge_all(repository, [commit], signers := _listed(repository, tip), fetch=True)[0]
    if commit.tasks and not receipt and not commit.receipts:
        later = history.log(repository, "--first-parent", f"{sha}..{tip}")
        for landing in [c for c in later if c.receipts and repository.contains(c.sha, sha)][:1]:
            its_verdict, its = _judge_all(repository, [landing], signers, fetch=True)[0]
            if its and not repository.contains(its.statement.predicate.base, sha):
                verdict, receipt = its_verdict, its
    if not receipt:
        message = f"{commit.sha[:10]}: {verdict.reason or 'it has no receipt'}."
        raise Refused("receipt.missing", message, _FETCH if commit.receipts else "`harness verify` lists the landings")
    return verdict, receipt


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


_FETCH = f"git fetch REMOTE {notes.REF}:{notes.REF}, once the machine that landed it has pushed that ref"


def _judge_all(
    repository: Repository, commits: Sequence[Commit], signers: Sequence[str], fetch: bool
) -> list[tuple[Verdict, Receipt | None]]:
    results = judge(repository, commits, signers)
    lacking = any(verdict.reason == MISSING for verdict, _ in results) or not any(r for _, r in results)
    if not (fetch and lacking and commits):
        return results
    for remote in repository.remotes():
        notes.fetch(repository, remote)
    return judge(repository, commits, signers)


def _ends(project: Project, span: str | None) -> tuple[Sha | None, Sha]:
    resolve = project.repository.resolve
    if span is None:
        return None, target_tip(project)
    if "..." in span:
        raise BadInput("verify.range", f'"{span}" has two ends to start from.', "write it as START..END")
    start, dots, end = span.partition("..")
    return (resolve(start or "HEAD"), resolve(end or "HEAD")) if dots else (None, resolve(span))


def _since_adoption(repository: Repository, commits: list[Commit], end: Sha) -> list[Commit]:
    """Without a start, history up to the commit that first added the policy is not asked for receipts."""
    added = history.log(repository, "--first-parent", end, "--", POLICY_FILE)
    place = next((i for i, commit in enumerate(commits) if added and commit.sha == added[0].sha), -1)
    return [commit for i, commit in enumerate(commits) if i > place or commit.receipts]


def _given(signers: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(signer for signer in signers if public_bytes(signer))
    except ValueError as error:
        raise BadInput("verify.signer", f"{error}.", "pass the whole line, from `ed25519:` on") from None


def _listed(repository: Repository, commit: Sha) -> tuple[str, ...]:
    """Only `signers` is read, so that a policy written for another version still lends its trust."""
    listed = _policy_at(repository, commit).get("signers", [])
    return _given([str(signer) for signer in (listed if isinstance(listed, list) else [listed])])


def _policy_at(repository: Repository, commit: Sha) -> Any:
    return documents.parse(
        repository.objects.file(commit, POLICY_FILE) or b"", f"{commit[:10]}:{POLICY_FILE}", "policy"
    )


def _landing_of(project: Project, task_id: str) -> Sha | None:
    if not project.ledger.database.exists:
        return None
    with project.ledger.read() as reader:
        task = reader.find_task(task_id)
    if task and not task.landed and task.pull and task.pull.state == "open":
        return task.pull.pushed or task.pull.head.commit
    if task and not task.landed:
        raise Refused("receipt.not-landed", f"{task.id} has not landed: it is {task.state}.", task.standing.next)
    return task.landed if task else None
