"""Verifies landings from a clone and its notes alone. The ledger is not needed."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from harness.lane.receipts.diagnosing import explain_rewrites
from harness.lane.receipts.envelope import Receipt
from harness.lane.receipts.judging import FindSigners, Judged, Verdict, judge_commits
from harness.lane.receipts.trust import Trust, find_target_tip, validate_signers
from harness.model.base.errors import BadInput, HarnessError, Refused
from harness.model.base.ids import POLICY_FILE, Sha
from harness.model.base.text import count
from harness.project.project import Project
from harness.system.git import history, notes
from harness.system.git.history import Commit
from harness.system.git.obstacles import CheckoutState
from harness.system.git.remote import get_tracking_ref
from harness.system.git.repository import Repository

_FETCH = f"git fetch REMOTE {notes.REF}:{notes.REF}, once the machine that landed it has pushed that ref"
_REISSUE = "harness verify --reissue"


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
    """Verify the landings in a range of commits.

    Trust comes from before the range, or from the target, so that no range can vouch for itself.
    """
    repository = project.repository
    start, end = _parse_range(project, span)
    trusted, find_signers = _choose_trust(project, start, end, validate_signers(signers))
    commits = history.log(repository, "--first-parent", end, *([f"^{start}"] if start else []))
    if not start:
        commits = _drop_before_policy(repository, commits, end)
    verdicts = [verdict for verdict, _ in _judge_all(repository, commits, find_signers, fetch)]
    verdicts = explain_rewrites(repository, commits, verdicts)
    trusted = tuple(dict.fromkeys([*trusted, *(verdict.signer for verdict in verdicts if verdict.signer)]))
    failed, bare, good = (sum(v.result == result for v in verdicts) for result in ("failed", "no-receipt", "verified"))
    landings = len({verdict.receipt for verdict in verdicts if verdict.result == "verified"})
    parts = [f"{count(landings, 'landing')} verified", *([f"{failed} failed"] if failed else [])]
    parts += [f"{count(bare, 'commit')} with no receipt"] if bare else []
    if rewritten := sum(verdict.rewritten for verdict in verdicts):
        parts[-1] += f"; {count(rewritten, 'commit')} changed after signing, as by `git pull --rebase`"
    if allow_none and not (good or failed) and not _has_receipt_trailer(repository, start, end):
        summary = "no commit claims a receipt, so harness vouches for nothing here"
        return Verification(True, summary, None, trusted, tuple(verdicts))
    return Verification(
        ok=good > 0 and not failed and not (strict and bare),
        summary=", ".join(parts)
        if good or failed or rewritten
        else "nothing was verified: no commit there has a receipt",
        next=_suggest_next(project, commits, verdicts),
        signers=trusted,
        commits=tuple(verdicts),
    )


def _suggest_next(project: Project, commits: Sequence[Commit], verdicts: Sequence[Verdict]) -> str | None:
    is_ours = project.ledger.database.exists
    if any(verdict.lacks_receipt for verdict in verdicts):
        return _FETCH
    if any(verdict.rewritten for verdict in verdicts):
        return _REISSUE if is_ours else f"{_REISSUE}, on the machine that landed them"
    if any(verdict.result == "failed" for verdict in verdicts):
        is_shallow = not commits[0].parent and (project.repository.common_dir / "shallow").exists()
        return "git fetch --unshallow" if is_shallow else None
    return suggest_push(project) if is_ours and any(verdict.result == "verified" for verdict in verdicts) else None


def suggest_push(project: Project) -> str | None:
    """Return the next step in publishing the target with its receipts, if that is the owner's to do and is not done."""
    repository = project.repository
    if project.remote or not (remote := repository.default_remote()):
        return None
    pushed = repository.objects.find(get_tracking_ref(remote, project.target))
    if not pushed or repository.contains(pushed, project.tip()):
        return None
    if obstacle := CheckoutState(repository, project.target).obstacle(()):
        return f"{obstacle.remedy}, and then harness verify: {obstacle.reason}"
    if not repository.contains(project.tip(), pushed):
        return f"git pull --rebase && {_REISSUE}"
    return shlex.join(["git", "push", "--atomic", remote, project.target, notes.REF])


def find_receipt(project: Project, revision: str) -> tuple[Verdict, Receipt]:
    """Return the verdict and receipt for a revision, a landed task, or one of the commits inside a train."""
    repository, tip = project.repository, find_target_tip(project)
    sha = _find_task_commit(project, revision) or repository.resolve(revision)
    commit = history.log(repository, "--no-walk", sha)[0]
    signers = Trust(repository, tip).find_signers
    verdict, receipt = _judge_all(repository, [commit], signers, fetch=True)[0]
    if (commit.tasks or commit.receipts) and verdict.result != "verified":
        verdict, receipt = _find_covering_receipt(repository, commit, tip, signers) or (verdict, receipt)
    if not receipt:
        [verdict] = explain_rewrites(repository, [commit], [verdict])
        hint = _REISSUE if verdict.rewritten else _FETCH if commit.receipts else "`harness verify` lists the landings"
        raise Refused("receipt.missing", f"{commit.sha[:10]}: {verdict.reason or 'it has no receipt'}.", hint)
    return verdict, receipt


def _find_covering_receipt(repository: Repository, commit: Commit, tip: Sha, signers: FindSigners) -> Judged | None:
    """Return the verdict and receipt of the later commit whose receipt covers this one, or None."""
    line = history.log(repository, "--first-parent", f"{commit.sha}..{tip}")
    later = dropwhile(lambda each: not repository.contains(each.sha, commit.sha), line)
    ours = list(takewhile(lambda each: each.tasks or each.receipts, later))
    for verdict, receipt in _judge_all(repository, ours, signers, fetch=True):
        if receipt and (verdict.result == "verified" or not commit.receipts):
            return None if repository.contains(receipt.statement.predicate.base, commit.sha) else (verdict, receipt)
    return None


def _choose_trust(
    project: Project, start: Sha | None, end: Sha, given: tuple[str, ...]
) -> tuple[tuple[str, ...], FindSigners]:
    """Return the keys that are trusted at the outset, and the rule for each landing."""
    if given:
        return given, lambda _commit, _base: given
    revoking = [end]
    with suppress(HarnessError):  # With a start, the target need not be known.
        revoking.append(find_target_tip(project))
    trust = Trust(project.repository, start or find_target_tip(project), revoking)
    return trust.signers, trust.find_signers


def _judge_all(repository: Repository, commits: Sequence[Commit], signers: FindSigners, fetch: bool) -> list[Judged]:
    """Judge commits. If receipts are missing and `fetch` is set, fetch the notes and judge again."""
    results = judge_commits(repository, commits, signers)
    lacking = any(verdict.lacks_receipt for verdict, _ in results) or not any(r for _, r in results)
    if not (fetch and lacking and commits):
        return results
    for remote in repository.remotes():
        notes.fetch(repository, remote)
    return judge_commits(repository, commits, signers)


def _has_receipt_trailer(repository: Repository, start: Sha | None, end: Sha) -> bool:
    """Return whether any commit in the range names a receipt, even beneath a merge."""
    return any(commit.receipts for commit in history.log(repository, end, *([f"^{start}"] if start else [])))


def _parse_range(project: Project, span: str | None) -> tuple[Sha | None, Sha]:
    resolve = project.repository.resolve
    if span is None:
        return None, find_target_tip(project)
    if "..." in span:
        raise BadInput("verify.range", f'"{span}" has two ends to start from.', "write it as START..END")
    start, dots, end = span.partition("..")
    return (resolve(start or "HEAD"), resolve(end or "HEAD")) if dots else (None, resolve(span))


def _drop_before_policy(repository: Repository, commits: list[Commit], end: Sha) -> list[Commit]:
    """Drop the commits up to the one that first added the policy, unless they name a receipt."""
    added = history.log(repository, "--first-parent", end, "--", POLICY_FILE)
    place = next((i for i, commit in enumerate(commits) if added and commit.sha == added[0].sha), -1)
    return [commit for i, commit in enumerate(commits) if i > place or commit.receipts]


def _find_task_commit(project: Project, task_id: str) -> Sha | None:
    """Return the commit that a task landed as, or its open pull request's head. None means no such task."""
    if not project.ledger.database.exists:
        return None
    with project.ledger.read() as reader:
        task = reader.find_task(task_id)
    if task and task.delivery.closed:
        raise Refused(
            "receipt.closed", f"{task.id} has no receipt: it was {task.status.reason}.", f"harness show {task.id}"
        )
    if task and not task.delivery.landed and task.delivery.pull and task.delivery.pull.state == "open":
        return task.delivery.pull.pushed or task.delivery.pull.head.commit
    if task and not task.delivery.landed:
        raise Refused("receipt.not-landed", f"{task.id} has not landed: it is {task.state}.", task.status.next)
    return task.delivery.landed if task else None
