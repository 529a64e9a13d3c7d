"""Assembles what each role is told about its work, diffs included. `package` adds memory to it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from harness.model.base import documents
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.fields import match_paths
from harness.model.base.ids import CONTRACTS_FOLDER, POLICY_FILE, Digest, Sha
from harness.model.base.patches import is_binary
from harness.model.base.pictures import detect_image_suffix
from harness.model.base.text import listing, slug
from harness.model.config.plan import Contract
from harness.model.config.policy import Base, Check
from harness.model.design.pins import Pin
from harness.model.gate.new_tests import PHRASES, summarize
from harness.model.gate.protection import AGENT_CONFIGURATION, COPY_LIST
from harness.model.gate.scope import list_task_checks
from harness.model.memory.places import may_overlap
from harness.model.records.brief import (
    Assignment,
    Brief,
    Change,
    CheckSummary,
    Document,
    Followed,
    GivenFile,
    LastVerdict,
    Negotiation,
    Picture,
    Side,
)
from harness.model.records.events import ChangesetMoved, FindingsRaised, ReviewRecorded
from harness.model.records.work import Checked, CheckRun, Finding, Review, Role
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.commit_messages import get_message, write_changeset_message
from harness.model.tasks.edits import describe_edits, trace_edits
from harness.model.tasks.task import Task
from harness.project.workspace.context import Context
from harness.system.git import history
from harness.system.git.history import read_diff
from harness.system.git.merge import open_merger
from harness.system.git.pruning import is_whole
from harness.system.git.repository import Repository


def make_build_brief(
    context: Context, task: Task, changeset: Changeset, base: Sha, conflicts: tuple[str, ...]
) -> Brief:
    checks = (*context.policy.check, *list_task_checks([task.spec]))
    always_protected = (POLICY_FILE, f"{CONTRACTS_FOLDER}/**", COPY_LIST, *AGENT_CONFIGURATION)
    with context.project.ledger.read() as reader:
        edited = trace_edits(reader.events(task.id) if task.build.work else ())
    edits = tuple(describe_edits(edited.built_for, task.spec)) if edited.built_for else ()
    # The gate will find again whatever is still out of scope under the task as it now is.
    outdated = [each for each in edited.findings if each.source == "scope" and each.path] if edits else []
    logs, risk = dict.fromkeys(finding.log for finding in task.build.findings), context.policy.review.risk
    return Brief(
        role="build",
        round=task.history.round,
        base=base,
        tasks=_make_assignments(context, [task]),
        contracts=(contracts := tuple(each for each in changeset.contracts if task.id in each.parties)),
        open_questions=_read_open_questions(context, contracts),
        context=read_context_documents(context.repository, context.base),
        checks=tuple(_summarize_check(check, task) for check in checks),
        pins=tuple(pin for pin in _read_pins(context) if may_overlap(task.spec.paths, pin.paths)),
        paths=context.policy.paths,
        protected=tuple(dict.fromkeys((*always_protected, *context.policy.context, *context.policy.protected))),
        earlier_work=task.build.work_commit,
        conflicts=conflicts,
        caveats=tuple(caveat.text for caveat in task.build.caveats),
        findings=tuple(each for each in task.build.findings if each not in outdated),
        edits=edits,
        steered=task.build.is_steered,
        follows=describe_followed(context, [task], with_findings=True),
        wants_message=not task.spec.message,
        commit_message=get_message(task),
        recent_subjects=() if task.spec.message else history.list_subjects(context.repository, context.base.trusted, 8),
        subject_pattern=context.policy.subject,
        guards_tests=any(check.report and check.complete for check in context.policy.check),
        needs_proof=() if task.spec.proof else risk.paths if risk.proof else None,
        removals=task.build.candidate.removals if task.build.candidate else (),
        logs=tuple(filter(context.project.ledger.artifacts.is_intact, filter(None, logs))),
        advice=task.replan.advice,
        sides=describe_sides(context, task, changeset),
    )


def make_review_brief(context: Context, changeset: Changeset, checked: Checked, reviewer: str) -> Brief:
    """Return a reviewer's brief. It names no builder, and of what agents said it has only the commit message."""
    change = describe_change(context, checked.base, checked.commit).but(weakened=checked.weakened)
    seen = {f"{run.name}: {e.name}": e.digest for run in checked.runs for e in run.exhibits if e.kind == "screenshot"}
    is_written = any(
        task.build.candidate and task.build.candidate.message and not task.spec.message for task in changeset.tasks
    )
    return Brief(
        role="review",
        round=max(task.history.round for task in changeset.tasks),
        base=checked.base,
        tasks=_make_assignments(context, changeset.tasks),
        contracts=changeset.contracts,
        context=read_context_documents(context.repository, context.base),
        checks=tuple(_summarize_run(run, checked) for run in checked.runs),
        removals=checked.removals,
        conflicts=tuple(path for candidate in changeset.candidates.values() for path in candidate.conflicts),
        caveats=tuple(caveat.text for candidate in changeset.candidates.values() for caveat in candidate.caveats),
        change=change,
        pins=tuple(pin for pin in _read_pins(context) if not pin.paths or match_paths(pin.paths, change.paths)),
        pictures=list_pictures(context, seen),
        follows=describe_followed(context, changeset.tasks, with_findings=False),
        commit_message=write_changeset_message(changeset) if is_written else None,
        done_already=tuple(id for id, work in changeset.candidates.items() if work.is_done_already),
        last_verdict=find_last_verdict(context, reviewer, changeset, checked),
    )


def _summarize_check(check: Check, task: Task) -> CheckSummary:
    is_allowed = bool(check.report and (check.known_failures == "allow" or task.spec.mends))
    return CheckSummary(name=check.name, command=check.command, browser=check.browser, allows_known_failures=is_allowed)


def _summarize_run(run: CheckRun, checked: Checked) -> CheckSummary:
    summary = CheckSummary(name=run.name, command=run.command)
    if not (tests := next((each for each in checked.tests if each.check == run.name), None)):
        return summary
    known = run.tests.known_failures if run.tests else ()
    caveats = (
        *([f"These fail, as they do without the change: {listing(known, 20)}."] if known else []),
        *tests.caveats,
    )
    return summary.but(
        caveats=caveats,
        tests=summarize(tests),
        new_tests={test: PHRASES[kind] for test, kind in tests.examples.items()},
    )


def make_plan_brief(context: Context, task: Task, changeset: Changeset, findings: Sequence[Finding]) -> Brief:
    """Return a planner's brief: what the builder was told, with every round's findings and the work so far."""
    brief = make_build_brief(
        context, task, changeset, task.build.work.base if task.build.work else context.base.commit, ()
    )
    change = describe_change(context, task.build.work.base, task.build.work.commit) if task.build.work else None
    return brief.but(role="plan", findings=tuple(findings), change=change)


def make_negotiation_brief(context: Context, task: Task, changeset: Changeset, contract: Contract) -> Brief:
    with context.project.ledger.read() as reader:
        negotiated = reader.negotiation(contract.id)
    left = max(context.policy.limits.proposals - task.counters.proposals, 0)
    return make_bare_brief(context, "negotiate").but(
        round=len(negotiated.proposals),
        tasks=tuple(map(make_assignment, (task, *(side for side in changeset.tasks if side.id != task.id)))),
        contracts=(contract,),
        negotiation=Negotiation(
            contract=contract, digest=contract.digest, earlier=negotiated.proposals, proposals_left=left
        ),
        open_questions=negotiated.open_questions,
        correction=task.history.last_failure if task.counters.failures else None,
    )


def make_bare_brief(context: Context, role: Role) -> Brief:
    """Return a brief that has the policy's context documents, and no task."""
    documents = read_context_documents(context.repository, context.base)
    return Brief(role=role, round=1, base=context.base.commit, tasks=(), contracts=(), context=documents, checks=())


def list_pictures(context: Context, digests: dict[str, Digest]) -> tuple[Picture, ...]:
    """Return the named artifacts as pictures, leaving out any that the owner has had forgotten."""
    artifacts = context.project.ledger.artifacts
    kept = [(name, digest) for name, digest in digests.items() if artifacts.is_intact(digest)]
    return tuple(
        Picture(
            name=name, digest=digest, file=f"pictures/{number}-{slug(name)}{detect_image_suffix(artifacts.get(digest))}"
        )
        for number, (name, digest) in enumerate(kept, start=1)
    )


def _read_pins(context: Context) -> Iterable[Pin]:
    with context.project.ledger.read() as reader:
        return reader.pins().values()


def _read_open_questions(context: Context, contracts: Iterable[Contract]) -> tuple[str, ...]:
    with context.project.ledger.read() as reader:
        return tuple(question for contract in contracts for question in reader.negotiation(contract.id).open_questions)


def read_context_documents(repository: Repository, base: Base) -> tuple[Document, ...]:
    """Read the policy's context documents as they are committed on the target.

    So a candidate cannot rewrite its own reviewer's instructions.
    """
    found = []
    for path in base.policy.context:
        if (content := repository.objects.file(base.trusted, path)) is None:
            message = f'{base.policy.at("context")}: context: "{path}" is not a file on {base.target}.'
            hint = did_you_mean(path, repository.paths(base.trusted), "commit it, or take it out of `context`")
            raise BadInput("policy.missing-context", message, hint)
        found.append(Document(path=path, text=documents.decode(content, path, "policy")))
    return tuple(found)


def _make_assignments(context: Context, tasks: Sequence[Task]) -> tuple[Assignment, ...]:
    files = {task.id: tuple(_list_attachments(context, task)) for task in tasks}
    with context.project.ledger.read() as reader:
        return tuple(
            make_assignment(task, reader.rejections(task)).but(
                notes_before_edit=trace_edits(reader.events(task.id)).notes if task.history.notes else 0,
                attachments=files[task.id],
            )
            for task in tasks
        )


def _list_attachments(context: Context, task: Task) -> Iterator[GivenFile]:
    """Yield a task's attachments, but for any that were forgotten.

    Each gets a plain name, so that no agent takes it for its own instructions or settings.
    """
    artifacts = context.project.ledger.artifacts
    for number, each in enumerate(task.spec.attach, start=1):
        if each.digest and artifacts.is_intact(each.digest):
            image, name = detect_image_suffix(artifacts.get(each.digest)), PurePosixPath(each.file)
            suffix = image or (f".{slug(name.suffix)}" if name.suffix else "")
            file = f"attachments/{task.id}/{number}-{slug(name.stem)}{suffix}"
            yield GivenFile(name=each.file, digest=each.digest, file=file, is_image=bool(image))


def describe_followed(context: Context, tasks: Iterable[Task], *, with_findings: bool) -> tuple[Followed, ...]:
    """Return each task that one of these follows up, with its diff and, if wanted, its last findings."""
    found = []
    for id in filter(None, (task.spec.follows for task in tasks)):
        with context.project.ledger.read() as reader:
            task, events = reader.task(id), reader.events(id) if with_findings else []
        said = (
            e.review.findings if isinstance(e, ReviewRecorded) else e.findings
            for e in events
            if isinstance(e, ReviewRecorded | FindingsRaised)
        )
        findings = [*dict.fromkeys(each.but(output=None) for some in said for each in some)][-10:]
        context.project.obtain(task.build.work_commit)
        work = task.build.work if context.repository.objects.find(f"{task.build.work_commit}^{{commit}}") else None
        change = describe_change(context, work.base, work.commit, _LESSER_BUDGET) if work else None
        found.append(
            Followed(task=make_assignment(task), commit=task.delivery.commit, change=change, findings=tuple(findings))
        )
    return tuple(found)


def make_assignment(task: Task, rejections: Iterable[Review] = ()) -> Assignment:
    """Return a task as an agent is given it. Each reason for which the owner rejected it is one more criterion."""
    reasons = dict.fromkeys(review.summary for review in rejections if review.summary)
    added = (f"It fixes what the owner rejected an earlier version for: {reason}" for reason in reasons)
    spec = task.spec.but(criteria=(*task.spec.criteria, *added))
    written = spec.model_dump(include={"id", "title", "brief", "criteria", "paths", "deliverables"})
    return Assignment(
        **written, owner_notes=task.history.notes, answers=task.history.answers, requests=task.history.requests
    )


DIFF_BUDGET = 200_000
"""Bytes of diff in a reviewer's prompt: roughly a quarter of a 200,000-token context."""
_LESSER_BUDGET = 30_000


def describe_change(
    context: Context, old: Sha, new: Sha, room: int = DIFF_BUDGET, within: Repository | None = None
) -> Change:
    """Return the diff between two commits, fitted into `room` bytes.

    Binary files are left out, then whole files from the largest down, until the rest fits. None is cut short.
    """
    repository, room = within or context.repository, min(room, 2 * context.policy.memory.budget)  # Half, in bytes.
    diff, shown = read_diff(repository, old, new), set()
    patches = diff.patches
    for path, patch in sorted(patches.items(), key=lambda item: len(item[1])):
        if not is_binary(patch) and (room := room - len(patch.encode())) >= 0:
            shown.add(path)
    return Change(
        paths=tuple(repository.changed(old, new)),
        diff="".join(patch for path, patch in patches.items() if path in shown),
        left_out=tuple(path for path in patches if path not in shown),
        binary=tuple(path for path, patch in patches.items() if is_binary(patch) and path not in diff.unread),
        full_diff=context.project.ledger.artifacts.put(diff.text),
    )


def describe_sides(context: Context, task: Task, changeset: Changeset) -> tuple[Side, ...]:
    """Return the task's own change and then each change that it fails with or has lost, or nothing if there is none."""
    spans: dict[str, tuple[Sha, Sha]] = {}
    gone: dict[str, tuple[Sha, Sha]] = {}
    for finding in task.build.findings:
        spans |= _find_spans(context.repository, finding.commits)
        spans |= {id: (work.base, work.commit) for id, work in changeset.candidates.items() if id in finding.fails_with}
        gone |= _find_spans(context.repository, finding.gone)
    if not ((spans or gone) and task.build.work):
        return ()
    spans = {task.id: (task.build.work.base, task.build.work.commit)} | spans
    return tuple(
        Side(name=name, change=describe_change(context, *span, _LESSER_BUDGET), is_gone=some is gone)
        for some in (spans, gone)
        for name, span in some.items()
    )


def _find_spans(repository: Repository, commits: Sequence[Sha]) -> dict[str, tuple[Sha, Sha]]:
    """Return the parent and the commit of each of these that git still has, by a name that a builder can read."""
    found = history.log(repository, "--no-walk", "--ignore-missing", *commits) if commits else ()
    return {listing(each.tasks) or f"commit {each.sha[:10]}": (each.parent, each.sha) for each in found if each.parent}


def find_last_verdict(context: Context, reviewer: str, changeset: Changeset, checked: Checked) -> LastVerdict | None:
    """Return this reviewer's previous verdict with what has changed since, or None.

    What it judged is first merged onto the present base, so that others' landings do not show. After a conflict or a
    move off other work, that would mislead: an approval is then forgotten, and the whole change counts as new.
    """
    with context.project.ledger.read() as reader:
        events = reader.events(changeset.ids[0])
    own, has_moved = [], False
    for event in events:
        if isinstance(event, ReviewRecorded) and event.review.reviewer.name == reviewer:
            own, has_moved = [event.review], False
        elif isinstance(event, FindingsRaised):
            has_moved |= any(finding.is_about_other_work for finding in event.findings)
        has_moved |= isinstance(event, ChangesetMoved)
    if own and has_moved and own[-1].verdict == "approve":
        return None
    objects = context.repository.objects
    if not own or not ((last := own[-1]).commit and last.base and objects.find(f"{last.commit}^{{tree}}")):
        return None
    if not is_whole(context.repository.git, [last.commit], last.base):
        return None
    with open_merger(context.repository, context.project.worktrees, checked.base) as merge:
        then = checked.base if has_moved else merge.apply(objects.tree(checked.base), last.commit, last.base).tree
    since = describe_change(context, then, checked.commit, _LESSER_BUDGET)
    return LastVerdict(verdict=last.verdict, findings=last.findings, since=since)
