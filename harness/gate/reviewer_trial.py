"""Measures reviewers: each judges the same landed changes, some with a defect put in, as it would in the gate."""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from harness.agents.adapters.protocol import Failure
from harness.agents.adapters.registry import find_program
from harness.agents.attempts.briefs import describe_change, make_assignment, make_bare_brief
from harness.agents.attempts.standalone import run_standalone_attempt
from harness.agents.attempts.templates import digest_review_prompt
from harness.agents.attempts.workspaces import choose_containment, prepare_workspace
from harness.gate.review import count_lines, parse_review
from harness.gate.seeding import Staged, draw_cases, make_scratch_copy, stage_case
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId
from harness.model.base.text import slug
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Policy, require_agent
from harness.model.gate import measures, verdicts
from harness.model.gate.measures import Answer, Case, Defect, Measure, Overlap
from harness.model.records.brief import Brief
from harness.model.records.events import ReviewersMeasured
from harness.model.records.reports import ReviewReport
from harness.model.records.work import Operation
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace, open_workspace
from harness.system.git.repository import Repository
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.launch import Control, Stopped

_NEARBY = 3


@dataclass(frozen=True)
class ReviewerTrial:
    seeded: int
    clean: int
    changes: int
    """The commits that the cases come from. Cases that share one are not independent."""
    reviewers: list[Measure]
    before: list[Measure]
    """Their measures until now."""
    overlaps: list[Overlap]
    problems: list[str]
    """Why cases went unanswered."""


def draw_fresh_cases(project: Project, number: int, seed: int | None) -> list[Case]:
    tip = project.tip()
    if not (cases := draw_cases(project.repository, tip, number, int(tip[:8], 16) if seed is None else seed)):
        message = f"no recent commit on {project.target} adds a line of code that a defect could be put in."
        raise Refused("trial.no-changes", message, "try again once some code has landed")
    return cases


def read_archived_cases(project: Project) -> list[Case]:
    """Return the cases of earlier trials whose commits still exist."""
    with project.ledger.read() as reader:
        trials = reader.events_of(ReviewersMeasured)
    cases = dict.fromkeys(case for trial in trials for case in trial.cases)
    if not (kept := [case for case in cases if project.repository.objects.find(f"{case.commit}^{{tree}}")]):
        raise Refused("trial.no-archive", "there are no past cases to score again.", "harness trial reviewers")
    return kept


def measure_reviewers(
    project: Project, names: Sequence[str], cases: Sequence[Case], control: Control, on_each: Callable[[int, int], None]
) -> ReviewerTrial:
    """Have each reviewer judge every case, then record and return their scores."""
    require_owner("measure reviewers")
    context = Context(project, project.base(), f"trial-{os.getpid()}", control)
    judges = [_Judge(context, name) for name in _choose_reviewers(context.policy, names)]
    try:
        scratch = make_scratch_copy(project.repository, context.new_scratch() / "git")
        for done, case in enumerate(cases):
            on_each(done, len(cases))
            staged = stage_case(scratch, case)
            brief = _make_brief(context, scratch, staged)
            for judge in judges:
                judge.ask(case, brief, scratch, staged)
    finally:
        context.clean_up()
    found = [judge.measure(cases) for judge in judges]
    problems = list(dict.fromkeys(problem for judge in judges for problem in judge.problems))
    usable = tuple(each for each in found if each.is_sound)
    with project.ledger.record() as tx:
        before = [*filter(None, (tx.measure(judge.name) for judge in judges))]
        answers = {judge.name: tuple(judge.answers) for judge in judges}
        tx.append(ReviewersMeasured(cases=tuple(cases), answers=answers, measures=usable, problems=tuple(problems)))
    pairs = [
        measures.compute_overlap((a.name, b.name), cases, a.answers, b.answers)
        for a, b in itertools.combinations(judges, 2)
    ]
    seeded, changes = sum(case.defect is not None for case in cases), len({case.commit for case in cases})
    return ReviewerTrial(seeded, len(cases) - seeded, changes, found, before, pairs, problems)


class _Judge:
    def __init__(self, context: Context, name: str) -> None:
        self.context, self.name, self.model = context, name, context.policy.agents[name].model
        self.answers: list[Answer] = []
        self.problems: list[str] = []
        self._in_a_row = 0

    def ask(self, case: Case, brief: Brief, scratch: Repository, staged: Staged) -> None:
        """Record the reviewer's answer to one case. One that keeps giving no verdict is no longer paid to try."""
        report = None
        try:
            if self._in_a_row <= self.context.policy.limits.retries:
                report = self._report(brief, scratch, staged)
            self._in_a_row = 0 if report else self._in_a_row + 1
        except SetupFailed as failed:
            self.problems.append(f"on commit {case.commit[:10]}, {failed}")
        located = bool(report and case.defect and _has_located(report, case.defect))
        self.answers.append(Answer(verdict=verdicts.derive_verdict(report) if report else None, located=located))

    def measure(self, cases: Sequence[Case]) -> Measure:
        identity = self.context.policy.agents[self.name].identity
        return measures.score_reviewer(
            self.name, self.model, digest_review_prompt(), identity, time.time(), cases, self.answers
        )

    def _report(self, brief: Brief, scratch: Repository, staged: Staged) -> ReviewReport | None:
        @contextmanager
        def room(context: Context, operation: Operation) -> Iterator[Workspace]:
            worktree = Worktree(scratch, scratch.common_dir.with_name("review-1"))
            with open_workspace(context, worktree, choose_containment(context, operation)) as workspace:
                prepare_workspace(workspace, operation, staged.commit)
                yield workspace

        try:
            reading = run_standalone_attempt(self.context, self.name, "a trial of reviewers", brief, room)
        except Refused as error:
            self.problems.append(f"{self.name}: {error}")
            return None
        if self.context.control.stop.is_set():
            raise Stopped
        self.model = reading.usage.model or self.model
        has_tools = self.context.policy.agents[self.name].capabilities.has_tools
        lines_in = partial(count_lines, scratch, (staged.commit, brief.base))
        if isinstance(report := parse_review(reading, brief, lines_in, has_tools=has_tools), Failure):
            self.problems.append(f"{self.name}: {report.detail}")
            return None
        return report


def _has_located(report: ReviewReport, defect: Defect) -> bool:
    """Return whether a serious finding points at or near the defect. Its path may be absolute."""
    serious = (
        each
        for each in report.findings or ()
        if each.severity != "minor" and f"/{each.path}".endswith(f"/{defect.path}")
    )
    return any(each.line is not None and abs(each.line - defect.line) <= _NEARBY for each in serious)


def _choose_reviewers(policy: Policy, names: Sequence[str]) -> list[str]:
    for name in names:
        require_agent(policy, name)
    if not (
        found := [name for name in dict.fromkeys(names or policy.roles.review) if find_program(policy.agents[name])]
    ):
        raise Refused("trial.no-reviewer", "no such reviewer is installed.", "harness doctor")
    return found


def _make_brief(context: Context, scratch: Repository, staged: Staged) -> Brief:
    """Return a case's brief, from the tasks that built the commit or, if there are none, from its message."""
    commit = staged.original
    with context.project.ledger.read() as reader:
        tasks = [task for task in map(reader.find_task, commit.tasks) if task and task.delivery.landed]
    if not tasks:
        body, title = scratch.git.text("log", "-1", "--format=%b", commit.sha), commit.subject or "A change"
        tasks = [Task(spec=TaskSpec(id=TaskId(slug(title)), title=title, brief=body), position=0)]
    change = describe_change(context, staged.base, staged.commit, within=scratch)
    return make_bare_brief(context, "review").but(
        base=staged.base, tasks=tuple(map(make_assignment, tasks)), change=change
    )
