"""Runs the second half of the gate: one reviewer's verdict on the very tree that passed its checks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from harness.agents.adapters.protocol import AgentResult, Failure
from harness.agents.attempts import agent
from harness.agents.attempts.briefs import make_review_brief
from harness.agents.attempts.ending import end_attempt, record_failure
from harness.agents.attempts.results import parse_answer
from harness.agents.attempts.templates import digest_review_prompt
from harness.agents.attempts.workspaces import review_workspace
from harness.model.base.ids import Sha
from harness.model.base.text import sanitize
from harness.model.config.families import find_family
from harness.model.config.kinds import CAPABILITIES
from harness.model.gate import verdicts
from harness.model.gate.grounds import explain_groundless
from harness.model.gate.paths import is_source
from harness.model.records.brief import Brief
from harness.model.records.caveats import LARGE_FILE
from harness.model.records.events import ReviewRecorded
from harness.model.records.reports import QuotingReviewReport, ReviewReport
from harness.model.records.work import Operation, Review
from harness.model.tasks.changeset import Changeset
from harness.project.workspace.context import Context
from harness.system.git.repository import Repository
from harness.tasks import operations
from harness.tasks.writes import write


def run_review(context: Context, operation: Operation, changeset: Changeset) -> None:
    assert changeset.checked
    with review_workspace(context, operation, changeset.checked.commit) as workspace:
        brief = make_review_brief(context, changeset, changeset.checked, agent.agent_of(operation).name)
        collect_review(context, agent.launch_agent(workspace, operation, brief))


def collect_review(context: Context, operation: Operation) -> None:
    """Wait for a reviewer, and record its verdict or its failure."""
    _, reading = agent.collect(context, operation)
    outcome = _make_review(context, operation, reading)
    with write(context.project) as tx:
        if isinstance(outcome, Review):
            if not tx.operation(operation.id).ended_at:  # Another review has been asked for in its place.
                tx.append(ReviewRecorded(tasks=operation.tasks, review=outcome))
            end_attempt(tx, operation, replace(reading, summary=outcome.summary), outcome.verdict)
            return
        if operations.is_still_wanted(tx, operation):
            record_failure(tx, operation, outcome, context.policy.limits)
        end_attempt(tx, operation, reading, outcome.detail)


def _make_review(context: Context, operation: Operation, reading: AgentResult) -> Review | Failure:
    assert operation.subject and operation.launch
    if reading.failure:  # Its brief may have been lost with it.
        return reading.failure
    launch, is_blind = operation.launch, not CAPABILITIES[agent.agent_of(operation).kind].has_tools
    brief, lines_in = agent.read_brief(context), partial(count_lines, context.repository, (launch.commit, launch.base))
    if isinstance(report := parse_review(reading, brief, lines_in, has_tools=not is_blind), Failure):
        return report
    if failure := _refuse_builders_family(context, operation, reading.usage.model):
        return failure
    inside = f"{operation.launch.worktree}/"  # An agent's tools give it absolute paths.
    report = report.but(
        findings=tuple(f.but(path=f.path and f.path.removeprefix(inside)) for f in report.findings or ())
    )
    change, others = brief.change, ["the screenshots"] if brief.pictures else []
    others += ["the attachments"] if any(task.attachments for task in brief.tasks) else []
    others += ["the project's files"] if brief.done_already else []
    has_unread_code = bool(change and any(p not in change.binary or is_source(p) for p in change.left_out))
    accepted = {name.strip("` ") for name in report.accepted_removals or ()}
    return Review(
        subject=operation.subject,
        reviewer=agent.agent_of(operation),
        verdict=verdicts.derive_verdict(report),
        summary=report.summary and sanitize(report.summary),
        findings=verdicts.extract_findings(report, lines_in),
        accepted_removals=tuple(
            each.name
            for each in brief.removals
            if each.name in accepted or accepted.issuperset(each.tests or [each.name])
        ),
        prompt=digest_review_prompt(),
        base=launch.base,
        commit=launch.commit,
        unseen=(*change.left_out, *others) if change and is_blind else (),
        missed_code=is_blind and (has_unread_code or bool(brief.done_already)),
        identity=judge.identity if (judge := context.policy.agents.get(agent.agent_of(operation).name)) else None,
        appointed=operation.identity,
        attempt=operation.id,
        package=operation.launch.package,
        containment=operation.launch.containment,
        model=reading.usage.model,
    )


def parse_review(
    reading: AgentResult, brief: Brief, lines_in: Callable[[str], int | None], *, has_tools: bool
) -> ReviewReport | Failure:
    """Return a reviewer's report, or the failure that explains why it is no verdict on this change."""
    report = parse_answer(reading, ReviewReport if has_tools else QuotingReviewReport)
    if isinstance(report, Failure):
        return report
    why = explain_groundless(report, brief, lambda path: lines_in(path) is not None)
    return Failure("work", sanitize(why)) if why else report


def _refuse_builders_family(context: Context, operation: Operation, model: str | None) -> Failure | None:
    """Void the verdict of a reviewer whose family was only assumed, if the model that answered is of a builder's."""
    reviewer, family = context.policy.agents.get(agent.agent_of(operation).name), find_family(model)
    if not (family and reviewer and reviewer.family_is_assumed) or context.policy.review.same_family:
        return None
    with context.project.ledger.read() as reader:
        builders = reader.changeset(operation.tasks[0]).builders
    if any(builder.family == family for builder in builders):
        return Failure("work", f'it answered as {model}, of its builder\'s family; give it family = "{family}"')
    return None


def count_lines(repository: Repository, commits: Sequence[Sha], path: str) -> int | None:
    """Count a file's lines in the first of these commits that has it, or return None if none does.

    A finding may be about a file that the change deletes.
    """
    for commit in commits if path.isprintable() and not path.startswith(("/", "..")) else ():
        if (size := repository.objects.sizes(commit, [path]).get(path, 0)) > LARGE_FILE:
            return size  # It is not read, and has no more lines than that.
        if (content := repository.objects.file(commit, path)) is not None:
            return len(content.splitlines())
        if repository.objects.find(f"{commit}:{path}"):
            return 0
    return None
