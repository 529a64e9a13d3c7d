"""What each role is told about its work. `package` adds memory to it."""

from collections.abc import Iterable, Sequence

from harness.agents.attempts.changes import change_of, last_verdict, sides_of
from harness.model.base import documents
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.fields import matching
from harness.model.base.ids import CONTRACTS_FOLDER, POLICY_FILE, Digest, Sha
from harness.model.base.pictures import suffix_of
from harness.model.base.text import slug
from harness.model.config.plan import Contract
from harness.model.config.policy import Base
from harness.model.design.pins import Pin
from harness.model.gate.protection import AGENT_CONFIGURATION, COPY_LIST
from harness.model.gate.scope import own_checks
from harness.model.memory.places import may_overlap
from harness.model.records.brief import Assignment, Brief, CheckSummary, Document, Negotiation, Picture
from harness.model.records.work import Checked, Finding, Review, Role
from harness.model.tasks.task import Changeset, Task
from harness.project.workspace.context import Context
from harness.system.git.repository import Repository


def build_brief(context: Context, task: Task, changeset: Changeset, base: Sha, conflicts: tuple[str, ...]) -> Brief:
    checks = (*context.policy.check, *own_checks([task.spec]))
    always_protected = (POLICY_FILE, f"{CONTRACTS_FOLDER}/**", COPY_LIST, *AGENT_CONFIGURATION)
    return Brief(
        role="build",
        round=task.round,
        base=base,
        tasks=_assignments(context, [task]),
        contracts=(contracts := tuple(each for each in changeset.contracts if task.id in each.parties)),
        open_questions=_open_questions(context, contracts),
        context=context_documents(context.repository, context.base),
        checks=tuple(CheckSummary(name=check.name, command=check.command, browser=check.browser) for check in checks),
        pins=tuple(pin for pin in _pins(context) if may_overlap(task.spec.paths, pin.paths)),
        paths=context.policy.paths,
        protected=tuple(dict.fromkeys((*always_protected, *context.policy.context, *context.policy.protected))),
        earlier_work=task.work.commit if task.work else None,
        conflicts=conflicts,
        caveats=tuple(caveat.text for caveat in task.work.caveats) if task.work else (),
        findings=task.findings,
        advice=task.advice,
        sides=sides_of(context, task, changeset),
    )


def review_brief(context: Context, changeset: Changeset, checked: Checked, reviewer: str) -> Brief:
    """Nothing in it names a builder, or repeats what a builder or another reviewer said."""
    change = change_of(context, checked.base, checked.commit).but(weakened=checked.weakened)
    seen = {f"{run.name}: {e.name}": e.digest for run in checked.runs for e in run.exhibits if e.kind == "screenshot"}
    return Brief(
        role="review",
        round=max(task.round for task in changeset.tasks),
        base=checked.base,
        tasks=_assignments(context, changeset.tasks),
        contracts=changeset.contracts,
        context=context_documents(context.repository, context.base),
        checks=tuple(CheckSummary(name=run.name, command=run.command) for run in checked.runs),
        conflicts=tuple(path for candidate in changeset.candidates.values() for path in candidate.conflicts),
        caveats=tuple(caveat.text for candidate in changeset.candidates.values() for caveat in candidate.caveats),
        change=change,
        pins=tuple(pin for pin in _pins(context) if not pin.paths or matching(pin.paths, change.paths)),
        pictures=pictures(context, seen),
        last_verdict=last_verdict(context, reviewer, changeset, checked),
    )


def plan_brief(context: Context, task: Task, changeset: Changeset, findings: Sequence[Finding]) -> Brief:
    """What its builder was told, with the findings of every round and the work so far."""
    brief = build_brief(context, task, changeset, task.work.base if task.work else context.base.commit, ())
    change = change_of(context, task.work.base, task.work.commit) if task.work else None
    return brief.but(role="plan", findings=tuple(findings), change=change)


def negotiation_brief(context: Context, task: Task, changeset: Changeset, contract: Contract) -> Brief:
    with context.project.ledger.read() as reader:
        talks = reader.talks(contract.id)
    left = max(context.policy.limits.proposals - task.proposals, 0)
    return bare_brief(context, "negotiate").but(
        round=len(talks.proposals),
        tasks=tuple(map(assignment, (task, *(side for side in changeset.tasks if side.id != task.id)))),
        contracts=(contract,),
        negotiation=Negotiation(
            contract=contract, digest=contract.digest, earlier=talks.proposals, proposals_left=left
        ),
        open_questions=talks.open_questions,
        correction=task.last_failure if task.failures else None,
    )


def bare_brief(context: Context, role: Role) -> Brief:
    documents = context_documents(context.repository, context.base)
    return Brief(role=role, round=1, base=context.base.commit, tasks=(), contracts=(), context=documents, checks=())


def pictures(context: Context, digests: dict[str, Digest]) -> tuple[Picture, ...]:
    """By name, less any that the owner has had forgotten."""
    artifacts = context.project.ledger.artifacts
    kept = [(name, digest) for name, digest in digests.items() if artifacts.is_intact(digest)]
    return tuple(
        Picture(name=name, digest=digest, file=f"pictures/{number}-{slug(name)}{suffix_of(artifacts.get(digest))}")
        for number, (name, digest) in enumerate(kept, start=1)
    )


def _pins(context: Context) -> Iterable[Pin]:
    with context.project.ledger.read() as reader:
        return reader.pins().values()


def _open_questions(context: Context, contracts: Iterable[Contract]) -> tuple[str, ...]:
    with context.project.ledger.read() as reader:
        return tuple(question for contract in contracts for question in reader.talks(contract.id).open_questions)


def context_documents(repository: Repository, base: Base) -> tuple[Document, ...]:
    """As committed on the target, so a candidate cannot rewrite its own reviewer's instructions."""
    found = []
    for path in base.policy.context:
        if (content := repository.objects.file(base.trusted, path)) is None:
            message = f'{base.policy.at("context")}: context: "{path}" is not a file on {base.target}.'
            hint = did_you_mean(path, repository.paths(base.trusted), "commit it, or take it out of `context`")
            raise BadInput("policy.missing-context", message, hint)
        found.append(Document(path=path, text=documents.decode(content, path, "policy")))
    return tuple(found)


def _assignments(context: Context, tasks: Iterable[Task]) -> tuple[Assignment, ...]:
    with context.project.ledger.read() as reader:
        return tuple(assignment(task, reader.rejections(task)) for task in tasks)


def assignment(task: Task, rejections: Iterable[Review] = ()) -> Assignment:
    """A task as an agent is given it. Each reason for which the owner rejected it is one more criterion."""
    reasons = dict.fromkeys(review.summary for review in rejections if review.summary)
    added = (f"This is put right, for which the owner rejected an earlier version: {reason}" for reason in reasons)
    spec = task.spec.but(criteria=(*task.spec.criteria, *added))
    written = spec.model_dump(include={"id", "title", "brief", "criteria", "paths", "deliverables"})
    return Assignment(**written, owner_notes=task.notes, answers=task.answers, requests=task.requests)
