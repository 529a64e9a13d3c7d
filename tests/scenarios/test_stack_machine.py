"""Overlapping tasks keep the promises under any order of builds, rejections, cancellations, commits and kills.

Every line that a builder writes begins with its task's id, so each line on the target says whose it is.
"""

import os
import re
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from harness.lane.destinations.preview import request_promotion, update_preview_branch
from harness.model.base.errors import Refused
from harness.model.records import events as ev
from harness.model.tasks.states import FINISHED, State
from harness.project.project import Project as Product
from harness.tasks import decisions
from tests.support.project import Project, approves, rejects
from tests.support.stepping import SteppedController

IDS = "abcde"
PLACES = {"top": ("long.txt", "2"), "end": ("long.txt", "$"), "list": ("list.txt", "$"), "log": ("log.txt", "$")}
PLACES["own"] = ("migrations/{id}.txt", "$")
START = {"long.txt": "".join(f"owner {n}\n" for n in range(12)), "list.txt": "owner\n", "log.txt": "owner\n"}
TASKS = st.sampled_from(IDS)
SPECS = st.fixed_dictionaries(
    {
        "places": st.sets(st.sampled_from(list(PLACES)), min_size=1, max_size=2),
        "is_named": st.booleans(),
        "after": st.sets(TASKS, max_size=2),
        "exclusive": st.sampled_from([[], [], [], ["db"]]),
        "priority": st.sampled_from([0, 0, 0, 1]),
    }
)
LIMITS = {"repairs": 2, "conflict_repairs": 2}

# It replaces its own line, and leaves all others as it finds them. In a conflict it keeps both sides, unless it is told
# that some lines on its side are not its own.
_WRITE = """
put() {
    mkdir -p migrations; test -e "$1" || echo "$HARNESS_TASK new" > "$1"
    if grep -q '^<<<<<<<' "$1" && grep -q 'never yours' "$call.prompt"; then git show "HEAD^:$1" > "$1"; fi
    awk '!/^[<=>|]/ && !seen[$0]++' "$1" > "$1.new"; mv "$1.new" "$1"
    sed -i -e "$2a $HARNESS_TASK $3 $HARNESS_ROUND $4" -e "/^$HARNESS_TASK $3 /d" "$1"
}
"""


class Overlapping(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.driver = Project(self.folder).adopt()
        self.environment = mock.patch.dict(os.environ, self.driver.env, clear=True)
        self.environment.start()
        self.controller = None
        self.faults, self.disturbances, self.commits = Counter(), 0, 0

    @initialize(
        specs=st.lists(SPECS, min_size=len(IDS), max_size=len(IDS)),
        overlap=st.sampled_from(["avoid", "avoid", "ignore"]),
        after=st.sampled_from(["built", "built", "landed"]),
        land=st.sampled_from(["target", "target", "branch"]),
        paired=st.sampled_from([False, False, True]),
    )
    def load_a_plan(self, specs, overlap, after, land, paired):
        driver, self.specs, self.land = self.driver, dict(zip(IDS, specs, strict=True)), land
        driver.commit(START | {".gitattributes": "log.txt merge=union\n"})
        schedule = {"overlap": overlap, "after": after, "ordered": ["migrations/"], "depth": 2}
        driver.configure(
            workers=3,
            limits=LIMITS | {"retries": 100},
            schedule=schedule,
            **({"land": land} if land == "branch" else {}),
        )
        for id, spec in self.specs.items():
            names = " ".join(PLACES[place][0].format(id=id) for place in sorted(spec["places"]) if spec["is_named"])
            earlier = sorted(other for other in spec["after"] if other < min(id, "d" if paired else id))
            driver.add(
                id, brief=f"Change {names}", after=earlier, priority=spec["priority"], exclusive=spec["exclusive"]
            )
        if paired:
            driver.contracts["k"] = {"id": "k", "producer": "d", "consumers": ["e"], "check": "true", "agreed": True}
        self.is_paired, self.start = paired, driver.tip
        driver.plan()
        self.product = Product.at(driver.path)
        self.controller = SteppedController(self.product)
        self.controller.settle()

    def tasks(self):
        with self.product.ledger.read() as reader:
            return {id: reader.task(id) for id in IDS}

    def advance(self, stepped, is_good=True):
        operation, id = stepped.operation, stepped.operation.tasks[0]
        if operation.kind == "build":
            word = "good" if is_good else "BAD"
            puts = (f"put {PLACES[p][0].format(id=id)} '{PLACES[p][1]}' {p} {word}\n" for p in self.specs[id]["places"])
            self.driver.script(id, builds=_WRITE + "".join(sorted(puts)))
        elif operation.kind == "review":
            for side in operation.tasks:
                self.driver.script(side, reviews=approves() if is_good else rejects())
        if not is_good and operation.kind in ("build", "review"):
            self.faults.update("de" if self.is_paired and id in "de" else id)
            self.disturbances += 1
        self.controller.advance(stepped)
        self.controller.settle()

    @precondition(lambda self: self.controller and self.controller.running)
    @rule(steps=st.lists(st.tuples(st.integers(0, 5), st.sampled_from([True] * 6 + [False])), min_size=2, max_size=6))
    def operations_go_on(self, steps):
        for which, is_good in steps:
            if running := self.controller.running:
                self.advance(running[which % len(running)], is_good)

    @rule(task=TASKS, verb=st.sampled_from(["cancel", "retry", "reject"]), after=st.integers(0, 4))
    def the_owner_decides(self, task, verb, after):
        self.operations_go_on([(after, True)] * after)
        with suppress(Refused):
            getattr(decisions, verb)(self.product, task, None)
            self.disturbances += 1
        self.controller.settle()

    @rule(task=TASKS, edit=st.sampled_from([{"criteria": ["It is edited"]}, {"priority": 2}]), after=st.integers(0, 4))
    def the_owner_edits(self, task, edit, after):
        self.operations_go_on([(after, True)] * after)
        if not any(each.delivery.landed for each in self.tasks().values() if each.id == task):
            self.driver.tasks[task] |= edit
            self.driver.plan()
            self.disturbances += 1
            self.controller.settle()

    @rule(path=st.sampled_from(list(START)), after=st.integers(0, 4))
    def the_owner_commits(self, path, after):
        self.operations_go_on([(after, True)] * after)
        if self.commits < 2:
            self.commits, self.disturbances = self.commits + 1, self.disturbances + 1
            self.driver.commit({path: (self.driver.path / path).read_text() + f"owner commit {self.commits}\n"})
            self.controller.settle()

    @rule(after=st.integers(0, 4))
    def the_controller_is_killed(self, after):
        self.operations_go_on([(after, True)] * after)
        self.controller.restart()
        self.controller.settle()

    def promote(self):
        update_preview_branch(self.product.repository, self.product.build_base())
        with suppress(Refused):
            request_promotion(self.product, (), None, None)
        self.controller.settle()

    @invariant()
    def the_target_has_the_lines_of_landed_tasks_and_no_others(self):
        lines = self.driver.git("grep", "-h", "", "main", "--", "*.txt").splitlines()
        landed = {id for id, task in self.tasks().items() if task.delivery.landed}
        written = Counter(tuple(line.split()[:2]) for line in lines if not re.match(r"owner|\w new", line))
        assert written == Counter((id, place) for id in landed for place in self.specs[id]["places"])
        assert not any("BAD" in line for line in lines)

    @invariant()
    def a_task_pays_only_for_its_own_faults(self):
        for id, task in self.tasks().items():
            assert task.counters.repairs <= self.faults[id], task.build.findings
            assert self.disturbances or self.is_paired or not task.counters.conflict_repairs, task.build.findings

    def finish_the_work(self):
        for _ in range(400):
            for task in () if self.controller.running else self.tasks().values():
                if task.state is State.PARKED and task.status.next.startswith("harness approve"):
                    assert task.status.reason == "you rejected an earlier version"
                    with suppress(Refused):  # The other side's approval was for both.
                        decisions.approve(self.product, task.id, None, candidate=None, overrule=False)
                    self.controller.settle()
            if not self.controller.running and self.land == "branch":
                self.promote()
            if not self.controller.running:
                return
            self.advance(self.controller.running[0])
        raise AssertionError("the board does not come to rest")

    def assert_each_task_ends_well(self):
        tasks, waits = self.tasks(), self.controller.settle().waits
        for task in (task for task in tasks.values() if task.state not in FINISHED):
            cause = tasks[task.status.blocker] if task.status.blocker else task
            assert cause.state is State.PARKED, (task.id, task.status, waits)
            is_at_bound = any(getattr(cause.counters, name) == most for name, most in LIMITS.items())
            assert "cancelled" in cause.status.reason or (cause.question.kind == "repairs" and is_at_bound), cause

    def assert_each_receipt_covers_its_own_change(self):
        git, order = self.driver.git, []

        def whose(old, new):
            diff = git("diff", "--unified=0", old, new, "--", "*.txt")
            assert not re.findall(r"(?m)^-(?!--)", diff), diff
            return set(re.findall(r"(?m)^\+(\w+) ", diff))

        with self.product.ledger.read() as reader:
            landings = [event.landing for event in reader.events_of(ev.LandingObserved)]
        for landing in landings:
            assert whose(landing.base, landing.commit) == set(landing.tasks)
            for changeset in self.driver.receipt(landing.commit)["changesets"]:
                for task in changeset["tasks"]:
                    assert whose(task["built_on"], task["candidate"]) == {task["id"]}
                    assert set(self.driver.tasks[task["id"]]["after"]) <= set(order)
                    order.append(task["id"])
        assert sorted(order) == [id for id, task in self.tasks().items() if task.delivery.landed]
        if order:
            self.driver.ok("verify", f"{self.start}..main", *([] if self.commits else ["--strict"]))

    def teardown(self):
        try:
            if self.controller:
                self.finish_the_work()
                self.the_target_has_the_lines_of_landed_tasks_and_no_others()
                self.a_task_pays_only_for_its_own_faults()
                self.assert_each_task_ends_well()
                self.assert_each_receipt_covers_its_own_change()
                self.driver.ok("ledger", "check")
                assert "a bug in harness" not in self.driver.ok("log").out
        except Exception as error:
            error.add_note(self.driver.harness("log").out)
            raise
        finally:
            if self.controller:
                self.controller.close()
            self.environment.stop()
            shutil.rmtree(self.folder)


def test_overlapping_tasks(tmp_path):
    examples = int(os.environ.get("MACHINE_EXAMPLES", 0))
    rules = settings(
        max_examples=examples or 6,
        stateful_step_count=14,
        deadline=None,
        derandomize=not examples,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Overlapping, settings=rules)
