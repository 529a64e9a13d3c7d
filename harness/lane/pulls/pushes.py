"""Takes in what a person has pushed to a pull request. It is kept, and becomes the candidate."""

from harness.agents.attempts.work import keep_work, make_candidate
from harness.lane.pulls.visit import Visit
from harness.model.base.fields import match_paths
from harness.model.base.ids import Sha, TaskId
from harness.model.base.text import one_line
from harness.model.records.events import CandidateSubmitted
from harness.model.records.work import Actor, Candidate
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import FINISHED
from harness.system.forge.client import Rejected
from harness.system.git import remote
from harness.tasks.contracts.files import contract_path
from harness.tasks.rework import park
from harness.tasks.writes import write


def fetch_branch(visit: Visit) -> Sha:
    """Fetch the commit that the branch unexpectedly holds."""
    pull = visit.pull
    if not (theirs := remote.fetch(visit.context.repository, pull.remote, pull.branch)) or pull.expects(theirs):
        raise Rejected(f"{pull.branch} changed while it was being read.")
    return theirs


def take_push(visit: Visit, theirs: Sha) -> None:
    """Record a person's push and, if it changes the work, make it the candidate.

    It takes the place of any repair that is under way, whose work is kept.
    """
    repository, pull, changeset = visit.context.repository, visit.pull, visit.changeset()
    ref = repository.keep(theirs, "pulls")
    name = one_line(repository.git.text("show", "--no-patch", "--format=%an", theirs), 80)
    base = repository.merge_base(theirs, visit.project.fetch(pull.remote))
    is_new = base and not _is_only_update(visit, theirs, base)
    author = Actor(name=name, family=f"person {name}", kind="external")
    candidates = split_into_candidates(visit, changeset, theirs, base, author) if base and is_new else {}
    with write(visit.project) as tx:
        if not base:
            park(tx, pull.tasks, f"what was pushed to {pull.branch} shares no history with {pull.target}")
        for task, candidate in candidates.items():
            if tx.task(task).state not in FINISHED:
                tx.append(CandidateSubmitted(tasks=(task,), candidate=candidate))
        same_as = pull.find_head(pull.pushed)
        subject = same_as.subject if same_as and not is_new else tx.changeset(pull.tasks[0]).subject
        change, pushes = f"has a push by {name}, kept as {ref}", pull.pushes | {theirs: subject}
        visit.record(tx, change, is_news=True, theirs=theirs, tip=theirs, due=True, pushes=pushes)


def _is_only_update(visit: Visit, theirs: Sha, base: Sha) -> bool:
    """Return whether a push only brings in a newer base, as a forge's "update branch" does.

    That needs testing, but no new review.
    """
    if visit.pull.tip != visit.pull.pushed or not (head := visit.pull.find_head(visit.pull.pushed)):
        return False
    merged = visit.merge_head(head, base)
    return not merged.conflicts and merged.tree == visit.context.repository.objects.tree(theirs)


def split_into_candidates(
    visit: Visit, changeset: Changeset, theirs: Sha, base: Sha, author: Actor
) -> dict[TaskId, Candidate]:
    """Turn a pushed commit into one candidate for each task.

    In a pair, each file goes to the side that had changed it, or else to one that may.
    """
    repository, written_by_us = visit.context.repository, {contract_path(each.id) for each in changeset.contracts}
    shares: dict[TaskId, list[str]] = {task: [] for task in changeset.ids}
    for path in (path for path in repository.changed(base, theirs) if path not in written_by_us):
        changed = (task for task, work in changeset.candidates.items() if path in work.paths)
        may = (task.id for task in changeset.tasks if not task.spec.paths or match_paths(task.spec.paths, [path]))
        shares[next(changed, None) or next(may, changeset.ids[-1])].append(path)
    candidates = {}
    for task in changeset.tasks:
        tree = repository.graft(repository.objects.tree(base), theirs, shares[task.id])
        commit = repository.commit(tree, [base], one_line(task.spec.title))
        candidates[task.id] = make_candidate(repository, task, keep_work(repository, task, commit, base, author))
    return candidates
