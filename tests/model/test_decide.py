from hypothesis import given
from hypothesis import strategies as st

from harness.model.config.plan import Contract, TaskSpec
from harness.model.config.policy import Agent, Base, Policy, ReviewRules, Roles
from harness.model.records.availability import Availability
from harness.model.records.spend import Spend
from harness.model.scheduling.decide import decide
from harness.model.scheduling.priority import AGEING
from harness.model.scheduling.steps import Attempt, Snapshot
from harness.model.tasks.changeset import group_changesets
from harness.model.tasks.states import TRANSITIONS, State
from harness.model.tasks.task import DerivedStatus, Task

POLICY = Policy(
    check=(),
    roles=Roles(build=("a", "b"), review=("b",)),
    agents={"a": Agent(family="a", command="a"), "b": Agent(family="b", command="b")},
)


def task(id, state=State.READY, since=0, **spec):
    standing = DerivedStatus(state=state, reason="")
    return Task(spec=TaskSpec(id=id, title=id, **spec), position=ord(id[0]), status=standing, since=since)


def decision(*tasks, workers=1, now=0, policy=POLICY, contracts=(), availability=None):
    base = Base(target="main", commit="0", policy=policy, policy_digest="0")
    return decide(
        Snapshot(
            now,
            base,
            workers,
            frozenset("ab"),
            tuple(group_changesets(tasks, contracts)),
            {},
            (),
            Spend(),
            availability or {},
        )
    )


def started(*tasks, **options):
    return [step.tasks[0].id for step in decision(*tasks, **options).steps if isinstance(step, Attempt)]


def test_priority_comes_first_then_the_longest_chain_then_the_plans_order():
    tasks = task("a"), task("b"), task("c"), task("d", priority=1), task("e", State.WAITING, after=("c",))

    assert started(*tasks, workers=9) == ["d", "c", "a", "b"]


def test_a_task_that_has_waited_long_enough_overtakes_a_higher_priority():
    now = 3 * AGEING

    assert started(task("a", priority=2, since=now), task("b", since=0), now=now) == ["b"]


def test_the_controller_is_told_when_a_cool_down_ends():
    waiting = decision(task("a"), now=10, availability={"a": Availability(until=20)})

    assert (waiting.steps, waiting.wake_at) == ((), 20)


def test_an_agent_that_has_become_slow_goes_last():
    policy = POLICY.but(review=ReviewRules(approvals=0))
    record = Availability()
    for seconds in (*[100] * 9, 900):
        record = record.with_build(-seconds, 0)

    [step] = decision(task("a"), policy=policy, availability={"a": record}).steps

    assert (step.agent.name, step.reason) == ("b", "it is ready, and a has been slow")
    assert decision(task("a"), policy=policy, availability={"a": record}, now=3600).steps[0].agent.name == "a"


def test_a_builder_that_would_leave_no_reviewer_is_passed_over():
    [step] = decision(task("a"), policy=POLICY.but(roles=Roles(build=("b", "a"), review=("b",)))).steps

    assert step.agent.name == "a"


def test_a_pair_takes_both_sides_resources_at_once():
    contract = Contract(id="c", producer="a", consumers=("z",), check="true")
    tasks = task("a", exclusive=("one",)), task("b", exclusive=("two",)), task("z", exclusive=("two",))

    assert started(*tasks, workers=9, contracts=[contract]) == ["a", "z"]


@given(st.lists(st.frozensets(st.sampled_from("xyz")), max_size=8), st.integers(1, 5))
def test_all_ready_work_that_fits_starts_and_the_rest_says_why(resources, workers):
    tasks = {id: task(id, exclusive=tuple(held)) for id, held in zip("abcdefgh", resources, strict=False)}

    begun, waits = started(*tasks.values(), workers=workers), decision(*tasks.values(), workers=workers).waits

    held = [resource for id in begun for resource in tasks[id].spec.exclusive]
    assert len(begun) <= workers and len(held) == len(set(held))
    assert set(waits) == set(tasks) - set(begun)
    assert len(begun) == workers or all(set(tasks[id].spec.exclusive) & set(held) for id in waits)


def test_the_only_way_to_landed_is_through_every_stage():
    def sources(state):
        return {old for old, new in TRANSITIONS.items() if state in new}

    assert [sources(s) for s in (State.LANDED, State.QUEUED, State.REVIEWING)] == [
        {State.QUEUED},
        {State.REVIEWING},
        {State.CHECKING},
    ]
    assert TRANSITIONS[State.LANDED] == {State.PARKED}  # Only the owner moves a task whose landing was lost.
