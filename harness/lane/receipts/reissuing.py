"""Checks landed changes that the owner has rebased, and signs for them where they now are.

Neighbouring changes share one run of the checks and one receipt. A change keeps its reviews only if it is the same as
the one that landed. Any other gets a receipt only on the owner's word, and that receipt cites no reviewer.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from harness.gate import checks
from harness.lane.receipts.issuing import read_statement, reissue_receipt
from harness.lane.receipts.judging import judge_commits
from harness.lane.receipts.trust import Trust
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.ids import POLICY_FILE, Sha, TaskId
from harness.model.base.text import listing
from harness.model.records import events as ev
from harness.model.records import receipt as form
from harness.model.records.work import CheckRun, Landing
from harness.model.tasks.changeset import Changeset
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.git import notes, remote
from harness.system.git.merge import Merger, open_merger
from harness.tasks.landed_commits import Change, is_same_change, list_changes, list_landed_changes, map_own_commits
from harness.tasks.rewrites import audit_if_local
from harness.tasks.writes import write


@dataclass(frozen=True)
class Unsigned:
    """Rebased tasks that got no new receipt, and why."""

    tasks: tuple[TaskId, ...]
    reason: str
    next: str


@dataclass(frozen=True)
class _Copy:
    """A change on the target that no receipt covers, with the landing that it was copied from."""

    change: Change
    landing: Landing
    original: Change | None
    is_same: bool


def reissue(project: Project, approved: Collection[str], tell: Callable[[str], None], *, fetch: bool) -> list[Unsigned]:
    """Sign for the target's rebased landings, and return those that could not be signed for.

    `approved` are the tasks whose altered change the owner vouches for.
    """
    require_owner("sign a receipt")
    audit_if_local(project)
    if fetch and (name := project.remote or project.repository.default_remote()):
        notes.fetch(project.repository, name)
    copies = _find_copies(project)
    rebased = [task for copy in copies for task in copy.change.tasks]
    for task in (each for each in approved if each not in rebased):
        hint = did_you_mean(task, rebased, "`harness verify` lists those that are")
        raise BadInput("verify.not-rebased", f'"{task}" is not a rebased task that lacks a receipt.', hint)
    altered = [each for each in copies if not (each.is_same or set(each.change.tasks).intersection(approved))]
    unsigned = list(map(_explain_alteration, altered))
    for train in _split_into_trains(project, [each for each in copies if each not in altered]):
        tell(f"Checking {train[-1].change.last.sha[:10]} ...")
        with Context.temporary(project, project.base_at(train[0].change.base), "reissue") as context:
            outcome = _check_and_sign(context, train)
        if isinstance(outcome, Unsigned):
            unsigned.append(outcome)
        else:
            tell(f"Signed for {listing(outcome.tasks)}.")
    _share_receipts(project)
    return unsigned


def _find_copies(project: Project) -> list[_Copy]:
    """Return the changes on the target's first-parent line that this ledger landed, and that no longer verify."""
    repository, tip = project.repository, project.tip()
    changes = list_changes(repository, "--first-parent", tip)
    commits = [commit for change in changes for commit in change.commits]
    judged = judge_commits(repository, commits, Trust(repository, tip).find_signers)
    verified = {verdict.commit for verdict, _ in judged if verdict.result == "verified"}
    with open_merger(repository, project.worktrees, tip) as merge:
        found = (_match(project, merge, change) for change in changes if change.last.sha not in verified)
        return list(filter(None, found))


def _match(project: Project, merge: Merger, change: Change) -> _Copy | None:
    """Find the landing that a change is a copy of. A task that was reverted and retried has had several."""
    repository, tip = project.repository, project.tip()
    with project.ledger.read() as reader:
        events = reader.events(change.tasks[0]) if all(map(reader.find_task, change.tasks)) else []
    landings = [each.landing for each in reversed(events) if isinstance(each, ev.LandingObserved | ev.LandingReissued)]
    copies = []
    for landing in (each for each in landings if each.receipt and not repository.contains(tip, each.commit)):
        originals = [each for each in list_landed_changes(repository, landing) if each.tasks == change.tasks]
        same = next((each for each in originals if is_same_change(repository, merge, each, change)), None)
        if set(landing.tasks).issuperset(change.tasks):
            copies.append(_Copy(change, landing, same or next(iter(originals), None), bool(same)))
    return max(copies, key=lambda each: each.is_same, default=None)


def _explain_alteration(copy: _Copy) -> Unsigned:
    change, original = copy.change, copy.original
    if original:
        spans = " ".join(f"{each.base[:10]}..{each.last.sha[:10]}" for each in (original, change))
        reason = f"it is not the change that was reviewed, as `git range-diff {spans}` shows"
    else:
        reason = f"git no longer has the commit that was reviewed, to compare {change.last.sha[:10]} with"
    return Unsigned(change.tasks, reason, f"harness verify --reissue --approve {change.tasks[0]}")


def _split_into_trains(project: Project, copies: Sequence[_Copy]) -> Iterator[list[_Copy]]:
    """Yield the runs of changes that can be checked together.

    One ends where the policy changes, and at a task with checks of its own, which later work need not keep passing.
    """
    train: list[_Copy] = []
    for copy, following in zip(copies, [*copies[1:], None], strict=False):
        train.append(copy)
        change = copy.change
        with project.ledger.read() as reader:
            has_own_checks = any(reader.task(task).spec.check for task in change.tasks)
        changes_policy = POLICY_FILE in project.repository.changed(change.base, change.last.sha)
        if has_own_checks or changes_policy or not following or following.change.base != change.last.sha:
            yield train
            train = []


def _check_and_sign(context: Context, train: Sequence[_Copy]) -> Landing | Unsigned:
    project, base, last = context.project, context.base, train[-1].change.last
    tasks = tuple(dict.fromkeys(task for copy in train for task in copy.change.tasks))
    runs = check_landed(context, tasks, base.commit, last.sha, f"{base.target} as it was rebased")
    if isinstance(runs, checks.Failed):
        reason = f"{runs.run.name} fails on {last.sha[:10]}: {runs.run.detail}"
        return Unsigned(tasks, reason, f"harness artifact {runs.run.log[:12]}")
    trees = [commit.tree for copy in train for commit in copy.change.commits]
    caveat = "It was rebased after it had landed, and checked again on this base"
    caveat += ", together and not commit by commit." if len(trees) > 1 else "."
    receipt = reissue_receipt(project, base, _gather_evidence(project, train), trees, runs, caveat)
    where = {"target": base.target, "base": base.commit, "commit": last.sha, "tree": last.tree, "remote": base.remote}
    own = map_own_commits(list_changes(context.repository, "--no-merges", f"{base.commit}..{last.sha}"))
    landing = Landing.model_validate(where | {"receipt": receipt.digest, "tasks": tasks, "own_commits": own})
    replaced = tuple(dict.fromkeys(copy.landing.commit for copy in train))
    with write(project) as tx:  # First, since a change that verifies is never looked at again.
        tx.append(ev.LandingReissued(tasks=tasks, landing=landing, replaces=replaced))
    notes.add(context.repository, [last.sha, last.tree], receipt.envelope)
    return landing


def check_landed(
    context: Context, tasks: Sequence[TaskId], base: Sha, commit: Sha, label: str
) -> tuple[CheckRun, ...] | checks.Failed:
    """Run the lane's checks on a commit by which someone else has put these tasks on `base`."""
    with context.project.ledger.read() as reader:
        changesets = [Changeset(tuple(map(reader.task, tasks)), ())]
    tree = checks.make_tree(context, commit, label, changesets, base)
    required = checks.list_required(context, "lane", tree, context.repository.changed(base, commit), changesets)
    return checks.require_all(context, tree, required)


def _gather_evidence(project: Project, train: Sequence[_Copy]) -> form.Evidence:
    """Join what the earlier receipts say of these changes."""
    digests = tuple(dict.fromkeys(copy.landing.receipt for copy in train if copy.landing.receipt))
    earlier = {digest: read_statement(project, digest).predicate for digest in digests}
    changesets, caveats = [], [caveat for evidence in earlier.values() for caveat in evidence.caveats]
    for copy in train:
        assert copy.landing.receipt
        own = [each for each in earlier[copy.landing.receipt].changesets if each.tasks[0].id in copy.change.tasks]
        changesets += own if copy.is_same else [_approve_as_owner(project, each) for each in own]
        if not copy.is_same:
            caveats.insert(
                0, f"{listing(copy.change.tasks)} was altered after its review. Only the owner approved that."
            )
    return earlier[digests[-1]].but(changesets=tuple(changesets), caveats=tuple(caveats), replaces=digests)


def _approve_as_owner(project: Project, changeset: form.ChangesetEvidence) -> form.ChangesetEvidence:
    owner = form.Party(name=project.owner_name, family="owner", kind="owner")
    review = form.ReviewEvidence(
        reviewer=owner,
        subject=changeset.subject,
        verdict="approve",
        summary="As it stands after the rebase.",
        findings=(),
        package=None,
        model=None,
        protected=(),
        overrules=True,
    )
    return changeset.but(reviews=(review,))


def _share_receipts(project: Project) -> None:
    """Push the new receipts if harness does the pushing. Otherwise see to it that the owner's push is accepted."""
    if project.remote and project.repository.objects.find(notes.REF):
        if objection := remote.push_receipts(project.repository, project.remote):
            raise remote.Unreachable(project.remote, f"it refused the receipts: {objection}".encode())
    elif name := project.repository.default_remote():
        notes.merge(project.repository, name)
