"""Any interleaving of the owner's commands with the controller's steps and their outcomes keeps the promises.

The board, the ledger and `decide` are real. Operations are not carried out: a rule picks how each ends.
"""

import os
import shutil
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from harness.ledger import audit
from harness.ledger.address import read_address
from harness.ledger.postgres import Postgres
from harness.model.base.errors import Refused
from harness.model.config.plan import Contract, Plan, TaskSpec
from harness.model.config.policy import Agent, Base, Limits, Policy, Roles
from harness.model.records import events as ev
from harness.model.records.work import Actor, Candidate, Checked, Finding, Landing, Review
from harness.model.scheduling import steps
from harness.model.scheduling.decide import decide
from harness.model.tasks.states import FINISHED, State
from harness.model.tasks.task import Rework
from harness.project.home import Home
from harness.project.project import Project
from harness.scheduler.snapshot import read_snapshot
from harness.system.git.command import Git
from harness.system.git.repository import Repository
from harness.tasks import claims, decisions, operations
from harness.tasks.plans.loading import apply_plan
from harness.tasks.rework import count_failure, send_back
from harness.tasks.writes import write

POLICY = Policy(
    check=(),
    workers=2,
    limits=Limits(repairs=1, retries=1),
    roles=Roles(build=("x", "y"), review=("y", "x")),
    agents={name: Agent(family=name, command="true") for name in "xy"},
)
BASE = Base(target="main", commit="0", policy=POLICY, policy_digest="0")
TASKS = st.sampled_from("abcd")
STRANGER = Actor(name="someone", family="someone", kind="external")


class Board(RuleBasedStateMachine):
    def __init__(self, server):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        (self.folder / ".git").mkdir()
        Git(self.folder / ".git", self.folder).run("init", "-q")
        database = server and Postgres(read_address(server.url()), uuid.uuid4().hex)
        self.project = Project(Repository.at(self.folder), Home(self.folder.with_suffix(".home")), database)
        self.plan, self.trains, self.made = None, {}, 0

    @initialize(shared=st.sets(TASKS), paired=st.booleans())
    def load_a_plan(self, shared, paired):
        after = {"b": ("a",)}
        tasks = (
            TaskSpec(id=id, title=id, after=after.get(id, ()), exclusive=("db",) * (id in shared)) for id in "abcd"
        )
        contract = Contract(id="k", producer="b", consumers=("c",), check="true", agreed=True)
        self.load(Plan(task=tuple(tasks), contract=(contract,) * paired))

    def load(self, plan):
        with suppress(Refused), write(self.project) as tx:
            apply_plan(tx, plan, "plan", None, {})
            self.plan = plan

    def snapshot(self):
        with self.project.ledger.read() as reader:
            return read_snapshot(reader, BASE, None)

    def candidate(self, author):
        self.made += 1
        return Candidate(
            commit=str(self.made), tree=str(self.made), base="0", ref="r", author=author, paths=("f",), round=1
        )

    @rule()
    def turn(self):
        snapshot = self.snapshot()
        decided = decide(snapshot).steps
        started = operations.record_steps(self.project, decided, snapshot)
        assert len(started) == sum(isinstance(step, steps.Start) for step in decided), "a fresh step is never refused"
        self.trains |= {operation.id: getattr(step, "changesets", ()) for step, operation in started}

    @precondition(lambda self: self.plan and self.snapshot().running)
    @rule(which=st.integers(0, 3), how=st.sampled_from(["well"] * 5 + ["badly", "lost", "protected"]))
    def an_operation_ends(self, which, how):
        running = self.snapshot().running
        self.end(running[which % len(running)], how)
        self.turn()

    def end(self, operation, how):
        tasks, finding = operation.tasks, Finding(source="check", text="no")
        with write(self.project) as tx:
            if operation.kind == "train":
                for changeset in self.trains[operation.id]:
                    if how != "lost" and operations.is_still_queued(tx, changeset):
                        self.land(tx, changeset)
            elif operation.kind == "build" and claims.check_claim(tx, tx.task(tasks[0]), operation.claim, None):
                pass
            elif operation.kind == "review" and how != "lost":
                verdict = "reject" if how == "badly" else "approve"
                tx.append(
                    ev.ReviewRecorded(
                        tasks=tasks, review=Review(subject=operation.subject, reviewer=operation.agent, verdict=verdict)
                    )
                )
            elif not operations.is_still_wanted(tx, operation):
                pass
            elif how == "lost":
                count_failure(tx, tasks, "lost", POLICY.limits)
            elif how == "badly":
                send_back(tx, Rework(findings={tasks[-1]: [finding]}), POLICY)
            elif operation.kind == "build":
                tx.append(ev.CandidateSubmitted(tasks=tasks, candidate=self.candidate(operation.agent)))
            else:
                protected = ("f",) * (how == "protected")
                checked = Checked(
                    subject=operation.subject, policy="0", base="0", commit="0", protected=protected, runs=()
                )
                tx.append(ev.ChangesetChecked(tasks=tasks, checked=checked))
            operations.end_operation(tx, operation, how)

    def land(self, tx, changeset):
        changeset = tx.changeset(changeset.ids[0])
        reviews = [review for review in tx.reviews(changeset) if review.subject == changeset.subject]
        builders = {builder.family for builder in changeset.builders}
        approvals = [r for r in reviews if r.verdict == "approve" and (r.overrules or r.reviewer.kind != "owner")]
        assert changeset.checked.subject == changeset.subject and len(changeset.candidates) == len(changeset.tasks)
        assert any(review.reviewer.family not in builders for review in approvals)
        assert any(r.overrules for r in reviews) or not any(r.verdict == "reject" for r in reviews)
        assert not changeset.checked.protected or any(review.protected for review in reviews)
        assert all(earlier.delivery.landed for earlier in tx.prerequisites(changeset))
        landing = Landing(
            target="main",
            base="0",
            commit=changeset.subject,
            tree="0",
            receipt=self.project.ledger.artifacts.put(b""),
            tasks=changeset.ids,
        )
        tx.append(ev.LandingIntended(tasks=changeset.ids, landing=landing))
        tx.append(ev.LandingObserved(tasks=changeset.ids, landing=landing))

    @rule(task=TASKS, verb=st.sampled_from(["retry", "retry", "cancel", "reject"]))
    def the_owner_decides(self, task, verb):
        with suppress(Refused):
            getattr(decisions, verb)(self.project, task, None)

    @rule(task=TASKS, overrule=st.booleans())
    def the_owner_approves(self, task, overrule):
        with suppress(Refused):
            decisions.approve(self.project, task, None, candidate=None, overrule=overrule)

    @rule(task=TASKS, brief=st.sampled_from("12"))
    def the_owner_edits(self, task, brief):
        self.load(self.plan.but(task=tuple(s.but(brief=brief) if s.id == task else s for s in self.plan.task)))

    @rule(task=TASKS)
    def someone_submits_a_commit(self, task):
        with write(self.project) as tx:
            if not (
                claims.check_claim(tx, tx.task(task), None, None) or claims.find_resource_conflict(tx, tx.task(task))
            ):
                tx.append(ev.CandidateSubmitted(tasks=(task,), candidate=self.candidate(STRANGER)))

    @invariant()
    def one_builder_for_a_task_and_one_for_a_resource(self):
        snapshot = self.snapshot()
        building = [operation.tasks for operation in snapshot.running if operation.kind == "build"]
        holders = [
            task
            for changeset in snapshot.changesets
            for task in changeset.tasks
            if task.ownership.claim and task.spec.exclusive
        ]
        assert len(building) == len(set(building)) and len(holders) <= 1
        assert sum(operation.agent is not None for operation in snapshot.running) <= POLICY.workers

    @invariant()
    def whatever_is_unfinished_says_why_and_what_moves_it(self):
        for changeset in self.snapshot().changesets:
            assert all(task.status.reason and task.status.next.startswith("harness ") for task in changeset.tasks)

    def teardown(self):
        """If all goes well from here, the board comes to rest with nothing stuck that the owner is not told of."""
        for _ in range(60):
            self.turn()
            for operation in self.snapshot().running:
                self.end(operation, "well")
            if not decide(self.snapshot()).steps:
                break
        tasks = [task for changeset in self.snapshot().changesets for task in changeset.tasks]
        asking = any(task.status.needs_owner for task in tasks)
        assert not decide(self.snapshot()).steps
        assert all(task.state in FINISHED or task.status.needs_owner or asking for task in tasks), tasks
        assert not any(task.state is State.BUILDING for task in tasks)
        assert audit.check(self.project.ledger).problems == []
        self.project.ledger.database.close()
        shutil.rmtree(self.folder)
        shutil.rmtree(self.project.home.path, ignore_errors=True)


@pytest.mark.parametrize(("database", "examples"), [("sqlite", 40), ("postgresql", 10)])
def test_the_board(database, examples, request):
    server = request.getfixturevalue("postgres") if database == "postgresql" else None
    rules = settings(
        max_examples=int(os.environ.get("MACHINE_EXAMPLES", examples)),
        stateful_step_count=50,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Board(server), settings=rules)
