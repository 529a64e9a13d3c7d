"""Merges a changeset onto a commit, and judges the scope of what would really land."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE, Sha, TaskId
from harness.model.base.text import listing, one_line
from harness.model.config.policy import read_policy
from harness.model.gate import scope
from harness.model.records.work import Finding
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.commit_messages import add_trailers, list_task_trailers, write_changeset_message
from harness.model.tasks.task import Rework, Task
from harness.project.policy import read_policy_file
from harness.project.workspace import generated
from harness.project.workspace.context import Context
from harness.system.git import submodules
from harness.system.git.merge import Merged, Merger, find_new_markers
from harness.tasks.contracts.files import contract_path, read_contracts, serialize_contract
from harness.tasks.contracts.versions import check_new_version
from harness.tasks.drift import find_drift
from harness.tasks.landed_commits import list_tasks


@dataclass(frozen=True)
class Composed:
    """A changeset merged onto a commit, with the paths that this changed."""

    changeset: Changeset
    commit: Sha
    """Provisional: the commit that lands has the same tree, and is signed and names its receipt."""
    tree: Sha
    changed: tuple[str, ...]
    protected: tuple[str, ...]
    regenerated: tuple[str, ...]

    @property
    def needs_no_commit(self) -> bool:
        return self.changeset.is_done_already and not self.changed


def compose(context: Context, merge: Merger, onto: Sha, changeset: Changeset) -> Composed | Rework:
    """Merge a changeset onto a commit. Return the result, or findings if it conflicts or is out of scope.

    Scope is judged on the merged diff, since a rename on the target can carry an edit elsewhere.
    """
    repository = context.repository
    tree = repository.objects.tree(onto)
    faults, all_changed = {}, []
    regenerated: tuple[str, ...] = ()
    for task_id, candidate in changeset.candidates.items():
        task = changeset.task(task_id)
        merged = generated.regenerate_conflicts(context, merge.apply(tree, candidate.commit, candidate.base), tree)
        if merged.conflicts:
            return _describe_conflict(context, onto, task, changeset, merged)
        changed = repository.changed(tree, merged.tree)
        own = [path for path in changed if path in candidate.paths or path not in merged.regenerated]
        own += (p for p in task.spec.deliverables if candidate.is_done_already and repository.objects.file(tree, p))
        regenerated += merged.regenerated
        marked = find_new_markers(repository, tree, merged.tree, changed)
        findings = scope.find_scope_violations(task.spec, context.policy, own, marked)
        empty = (
            path for path in task.spec.deliverables if not (repository.objects.file(merged.tree, path) or b"").strip()
        )
        findings += [
            Finding(source="scope", path=path, text=f"it leaves {path} empty") for path in empty if path in changed
        ]
        if findings := [*findings, *_find_unsafe_changes(context, merged.tree, changed)]:
            faults[task_id] = findings
        tree = merged.tree
        all_changed += changed
    if faults := faults or _check_contract_versions(context, tree, changeset):
        return Rework(findings=faults)
    paths = tuple(dict.fromkeys(all_changed))
    protected = (*context.protection.protected(paths), *_find_overwritten_contracts(context, onto, changeset))
    if files := {contract_path(contract.id): serialize_contract(contract) for contract in changeset.contracts}:
        tree, paths = repository.with_files(tree, files), tuple(dict.fromkeys((*paths, *files)))
    commit = repository.commit(
        tree, [onto], add_trailers(write_changeset_message(changeset), list_task_trailers(changeset))
    )
    return Composed(changeset, commit, tree, paths, protected, regenerated)


def _find_overwritten_contracts(context: Context, onto: Sha, changeset: Changeset) -> Iterator[str]:
    """Yield the files of contracts that someone else has changed since this work began.

    Only the owner may overwrite such a change.
    """
    for contract in changeset.contracts:
        now = read_contracts(context.repository, onto).get(contract.id)
        then = (
            read_contracts(context.repository, each.base).get(contract.id) for each in changeset.candidates.values()
        )
        if now and now.digest != contract.digest and any(each != now for each in then):
            yield contract_path(contract.id)


def _check_contract_versions(context: Context, tree: Sha, changeset: Changeset) -> dict[TaskId, list[Finding]]:
    """Return a finding if a contract cannot follow its landed version.

    Another machine may have landed a version since this one was agreed.
    """
    for contract in changeset.contracts:
        landed = read_contracts(context.repository, tree).get(contract.id)
        if landed and (refusal := check_new_version(landed, contract, ())):
            text = f"{refusal.message} Propose a version that can follow the one in {contract_path(contract.id)}."
            side = next(party for party in contract.parties if party in changeset.ids)
            return {side: [Finding(source="contract", text=text)]}
    return {}


def _describe_conflict(context: Context, onto: Sha, task: Task, changeset: Changeset, merged: Merged) -> Rework:
    """Return the finding for a conflict. Losing a race to another task counts against no limit."""
    assert task.build.candidate
    paths, origin = merged.conflicts, task.build.candidate.base
    drift = find_drift(context, task, origin, onto, paths)
    sides = [side for side, work in changeset.candidates.items() if side != task.id and set(work.paths) & set(paths)]
    if not (drift.added or drift.gone or sides):  # A rename has brought it to a path that no commit names.
        drift = find_drift(context, task, origin, onto)
    others = tuple(dict.fromkeys((*list_tasks(drift.added), *sides)))
    text = f"it conflicts with {listing(others) or context.base.target} in {listing(paths)}"
    text += f"; it was built on {listing(list_tasks(drift.gone))}, which has changed or left" if drift.gone else ""
    text += f"; {merged.note}" if merged.note else ""
    finding = Finding(
        source="conflict",
        text=text,
        path=paths[0],
        output="\n".join(f"{commit.sha[:10]} {one_line(commit.subject)}" for commit in drift.added[-20:]) or None,
        fails_with=others,
        commits=tuple(each.sha for each in drift.added[-5:]),
        gone=tuple(each.sha for each in drift.gone[-5:]),
    )
    return Rework(findings={task.id: [finding]}, charge=None if drift.is_race and not sides else "conflict_repairs")


def _find_unsafe_changes(context: Context, tree: Sha, changed: Sequence[str]) -> Iterator[Finding]:
    """Yield a finding for what would publish one of the owner's own files, break other clones, or stop later runs."""
    repository, policy = context.repository, context.policy
    for path in changed:
        if path.encode() in context.provided and repository.objects.find(f"{tree}:{path}"):
            yield Finding(
                source="scope", path=path, text=f"it adds {path}, which is provided and must not be committed"
            )
    for path, commit in submodules.find_unpublished(repository, tree, changed):
        text = f"it leaves submodule {path} at {commit[:10]}, which its remote is not known to have"
        advice = "so no one else could fetch it: check out a published commit there, and edit nothing inside it"
        yield Finding(source="scope", path=path, text=f"{text}, {advice}")
    try:
        if POLICY_FILE in changed:
            policy = read_policy(read_policy_file(repository, tree) or b"")
    except BadInput as error:
        yield Finding(source="scope", path=POLICY_FILE, text=f"it leaves the policy unusable: {error.message}")
    try:
        if any(map(scope.is_contract_file, changed)):
            read_contracts(repository, tree)
    except BadInput as error:
        yield Finding(source="scope", text=f"it leaves a contract unusable: {error.message}")
    for path in policy.context:
        if repository.objects.file(tree, path) is None:
            yield Finding(source="scope", path=path, text=f"it leaves no {path}, which the policy's `context` requires")
