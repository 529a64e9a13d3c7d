import json

import pytest

from tests.support.pair import CONSUMER, PRODUCER, SCHEMA, rounds
from tests.support.project import approves, rejects, write


def test_both_sides_build_at_once_and_are_reviewed_and_landed_as_one(pair):
    first, second, before = pair.pause(), pair.pause(), pair.tip
    pair.script("api", builds=first.script + PRODUCER)
    pair.script("ui", builds=second.script + write("ui.sh", f"cat >> {pair.root}/consumed"))
    run = pair.start_run()
    first.reached()
    second.reached()
    first.release()
    second.release()

    assert run.finish().code == 0

    assert pair.git("rev-list", "--count", f"{before}..main") == "1"
    assert (pair.root / "consumed").read_text() == '{"total": 990}\n{"total": 1250}\n'
    assert "total is in cents" in pair.prompts("ui")[0] and "You are the consumer" in pair.prompts("ui")[0]
    assert [brief["change"]["paths"] for brief in pair.briefs("api", "review")] == [
        [".harness/contracts/orders.json", "api.sh", "ui.sh"]
    ]
    [contract] = pair.receipt("ui")["changesets"][0]["contracts"]
    assert [acceptance["task"] for acceptance in contract["acceptances"]] == ["api", "ui"]


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ("""echo '{"total": "9.90"}'""", "breaks the schema"),
        ("echo total=990", "not JSON"),
        ("true", "not JSON"),
        ("exit 4", "exited 4"),
    ],
)
def test_a_producer_at_fault_is_repaired_and_the_consumer_is_left_alone(pair, wrong, told):
    pair.script("api", builds=[write("api.sh", wrong), PRODUCER])

    pair.run()

    assert rounds(pair) == (2, 1)
    assert told in pair.prompts("api")[1]


@pytest.mark.parametrize(("wrong", "told"), [("grep -q 1250", "real output"), ("grep -q 990", "example 1")])
def test_a_consumer_at_fault_is_repaired_beside_the_real_producer(pair, wrong, told):
    pair.script(
        "ui",
        builds=[write("ui.sh", wrong), "test -f api.sh\n" + CONSUMER],
    )
    pair.tasks["ui"]["paths"] = ["ui.sh"]

    pair.run()

    assert rounds(pair) == (1, 2)
    [finding] = pair.show("ui")["findings"]
    assert told in finding["text"] and finding["fails_with"] == ["api"]


def test_every_line_of_a_stream_is_held_to_the_schema(pair):
    pair.script("api", builds=[write("api.sh", """echo '{"total": 1}'; echo '{"total": null}'"""), PRODUCER])

    pair.run()

    assert "None is not of type 'integer'" in pair.show("api")["findings"][0]["text"]


def test_a_failed_check_of_both_sides_goes_to_both_and_one_may_stand_pat(pair):
    pair.contracts["orders"]["check"] = "grep -q cents ui.sh"
    pair.script("ui", builds=[CONSUMER, write("ui.sh", "grep -q total # cents")])

    pair.run()

    assert rounds(pair) == (2, 2)


def test_a_reviewers_finding_goes_to_the_side_whose_file_it_cites(pair):
    pair.script("api", reviews=[rejects(path="ui.sh"), approves()])
    pair.script("ui", builds=[CONSUMER, write("ui.sh", "grep -q total # better")])

    pair.run()

    assert rounds(pair) == (1, 2)


def test_sides_that_conflict_with_each_other_are_reconciled(pair):
    pair.script("api", builds=PRODUCER + "echo api >> README.md")
    pair.script("ui", builds=[CONSUMER + "echo ui >> README.md", "sed -i.bak '/^[<=>]/d' README.md; rm README.md.bak"])

    pair.run()

    assert pair.on_target("README.md") == "hello\napi\nui"
    assert rounds(pair) == (1, 2)


def test_one_side_never_lands_without_the_other(pair):
    pair.script("ui", builds="exit 1")
    pair.run(code=1)

    assert pair.states() == {"api": "waiting", "ui": "parked"}
    assert "ui is parked" in pair.task("api")["reason"]
    pair.ok("cancel", "ui")
    pair.run(code=1)
    assert (pair.state("api"), pair.on_target("api.sh")) == ("parked", None)


def test_a_pair_that_shares_a_resource_does_not_deadlock(pair):
    pair.add("other", exclusive=["db"])
    for side in ("api", "ui"):
        pair.tasks[side]["exclusive"] = ["db"]

    pair.run()

    assert set(pair.states().values()) == {"landed"}


def test_a_landed_contract_guards_later_work_until_it_is_retired(pair):
    pair.run()
    pair.add("rename", builds=write("api.sh", """echo '{"sum": 990}'"""))
    pair.run(code=1)

    assert pair.show("rename")["findings"][0]["source"] == "contract"
    pair.ok("contract", "retire", "orders")
    pair.ok("retry", "rename")
    pair.run()
    assert pair.on_target(".harness/contracts/orders.json") is None and pair.ok("contract", "list").out.startswith(
        "There"
    )


def test_a_landed_version_cannot_be_rewritten(pair):
    pair.run()
    pair.contracts["orders"]["meaning"] = "total is in dollars"

    pair.refused("plan.landed-contract", "plan", pair.plan_file)


def test_a_schema_in_a_file_is_versioned_by_its_content(pair):
    pair.plan()
    pair.contracts["orders"]["schema"] = "orders.json"
    pair.edit({"orders.json": json.dumps(SCHEMA)}, pair.root)
    assert pair.plan()["contracts"] == []

    pair.edit({"orders.json": json.dumps(SCHEMA | {"additionalProperties": False})}, pair.root)

    assert pair.plan()["contracts"] == ["orders"]


@pytest.mark.parametrize(
    ("error", "change"),
    [
        ("contract.bad-example", {"examples": [{"total": 12.5}]}),
        ("contract.bad-counterexample", {"counterexamples": [{"total": 1}]}),
        ("contract.bad-schema", {"schema": {"type": "objekt"}}),
        ("contract.bad-schema", {"schema": {"$ref": "#/$defs/absent"}}),
        ("contract.bad-schema", {"schema": {"properties": {"rare": {"$ref": "other.json"}}}, "counterexamples": []}),
        ("plan.unreadable", {"schema": "absent.json"}),
        ("plan.invalid", {"consume": None}),
        ("plan.invalid", {"consumers": ["api"]}),
    ],
)
def test_an_unsound_contract_is_refused_before_anything_is_stored(pair, error, change):
    pair.contracts["orders"] |= change

    pair.refused(error, "plan", pair.plan_file, code=2)

    assert pair.states() == {}


def test_a_landed_version_guards_until_its_successor_lands(pair):
    pair.run()
    pair.add("app")
    pair.add("rename", builds=write("api.sh", """echo '{"sum": 990}'"""))
    pair.contracts["orders"] |= {"version": "2.0.0", "consumers": ["app"], "agreed": False}

    pair.run(code=1)

    assert pair.show("rename")["findings"][0]["source"] == "contract"


def test_a_consumer_is_not_blamed_for_a_producer_that_has_already_landed(pair):
    contract, ui = pair.contracts.pop("orders"), pair.tasks.pop("ui")
    pair.script("api", builds=write("api.sh", "echo not json"))
    pair.run()
    pair.contracts["orders"], pair.tasks["ui"] = contract, ui

    pair.run(code=1)

    assert rounds(pair) == (1, 1) and "does not pass on main itself" in pair.task("ui")["reason"]


def test_doctor_tries_the_landed_contracts(pair):
    pair.run()
    pair.commit({"api.sh": "echo broken"})

    result = pair.harness("doctor")

    assert result.code == 1 and "contract orders" in result.out


def test_the_owner_cannot_approve_a_pair_with_a_side_unbuilt(pair):
    pair.plan()
    pair.ok("submit", "api", "--ref", pair.branch("api", {"api.sh": "true"}))
    pair.ok("reject", "api")

    pair.refused("task.cannot-approve", "approve", "api", "--overrule")
