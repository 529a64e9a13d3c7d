"""Agreeing a contract, and changing it afterwards."""

import json
import shutil

import pytest

from tests.support.pair import CONSUMER, PRODUCER, SCHEMA, rounds
from tests.support.project import Project, eventually, reports, write

ACCEPT = reports({"decision": "accept"})
FILE = ".harness/contracts/orders.json"
WITH_TAX = SCHEMA | {"properties": SCHEMA["properties"] | {"tax": {"type": "integer"}}}
AS_TEXT = {
    "schema": SCHEMA | {"properties": {"total": {"type": "string"}}},
    "examples": [{"total": "9"}],
    "counterexamples": [],
}


def counters(why="because", **terms):
    return reports({"decision": "counter", "why": why, "terms": terms})


def proposes_once(project, then, **terms):
    proposal = reports({"proposal": {"contract": "orders", "why": "it cannot work", "terms": terms}})
    return f"if mkdir {project.root}/proposed; then {write('begun.txt')}{proposal}else {then}fi"


def contract(project):
    return project.ok("contract", "show", "orders", "--json").json


def turns(project):
    return len(project.calls("api", "negotiate")), len(project.calls("ui", "negotiate"))


@pytest.fixture
def unagreed(pair):
    pair.contracts["orders"]["agreed"] = False
    (pair.scripts / "negotiate").write_text(ACCEPT)
    return pair


def test_a_counter_must_be_accepted_by_the_other_side_before_either_builds(unagreed):
    project = unagreed
    counter = {
        "decision": "counter",
        "terms": json.dumps({"meaning": "cents, tax included"}),
        "open_questions": ["Refunds?"],
    }
    project.script("ui", negotiates=reports(counter))

    project.run()

    assert (turns(project), rounds(project)) == ((2, 1), (1, 1))
    assert "tax included" in project.prompts("api")[0] and "> Refunds?" in project.prompts("api")[0]
    [evidence] = project.receipt("api")["changesets"][0]["contracts"]
    assert [(each["task"], each["by"]) for each in evidence["acceptances"]] == [("ui", "builder"), ("api", "builder")]
    assert (evidence["digest"], evidence["open_questions"]) == (contract(project)["digest"], ["Refunds?"])
    assert json.loads(project.on_target(FILE))["meaning"] == "cents, tax included"
    assert project.plan()["contracts"] == [], "loading the plan again does not undo what was negotiated"


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (counters(examples=[{"total": "x"}]), "example 1 breaks the schema"),
        (counters(consume="true"), "consume cannot be changed"),
        (counters(), "counter with different ones"),
        (reports({"decision": "accept", "terms": {"meaning": "mine"}}), "accept the terms as they are"),
    ],
)
def test_a_proposal_that_is_unsound_is_sent_back_a_bounded_number_of_times(unagreed, answer, told):
    unagreed.configure(limits={"retries": 1})
    unagreed.script("api", negotiates=answer)

    unagreed.run(code=1)

    assert (turns(unagreed), rounds(unagreed)) == ((2, 0), (0, 0))
    assert told in unagreed.prompts("api", "negotiate")[1] and told in unagreed.task("api")["reason"]
    assert len(contract(unagreed)["history"]) == 1


@pytest.mark.parametrize("how", ["repeats itself", "runs out"])
def test_a_deadlock_goes_to_the_owner_with_the_difference_and_the_last_word_does_not_win(unagreed, how):
    project = unagreed
    for side, unit in (("api", "cents"), ("ui", "euros")):
        stands = [counters(f"{side} needs it", meaning=f"in {unit}" + "!" * n * (how == "runs out")) for n in range(9)]
        project.script(side, negotiates=stands)

    project.run(code=1)

    [item] = project.status()["inbox"]
    assert rounds(project) == (0, 0) and sum(turns(project)) == (3 if how == "repeats itself" else 5)
    assert all(words in item["evidence"] for words in ("api needs it", "ui needs it", 'meaning was "in euros'))
    project.refused("contract.which", "contract", "accept", "orders", code=2)
    earlier = next(each for each in contract(project)["history"] if each["proposed_by"] == "ui")
    project.ok("contract", "accept", "orders", "--digest", earlier["digest"][:10])
    project.run()
    assert "in euros" in project.on_target(FILE) and {a["by"] for a in contract(project)["acceptances"]} == {"owner"}


def test_with_no_agent_to_speak_for_it_the_owner_is_asked(unagreed):
    unagreed.configure(roles={"build": []})
    unagreed.run(code=1)

    assert [item["next"] for item in unagreed.status()["inbox"]] == ["harness contract accept orders"]
    unagreed.refused("claim.unavailable", "claim", "ui", "--as", "me")
    unagreed.refused("attempt.not-owner", "contract", "accept", "orders", env={"HARNESS_ATTEMPT": "build-1"})
    unagreed.ok("contract", "accept", "orders")
    assert set(unagreed.states().values()) == {"ready"}


def test_every_one_of_several_consumers_accepts_and_a_task_can_be_in_two_contracts(unagreed):
    project = unagreed
    project.add("app")
    project.contracts["orders"]["consumers"] = ["ui", "app"]
    project.contracts["theme"] = {"id": "theme", "producer": "ui", "consumers": ["app"], "check": "cat ui.sh app.txt"}
    once = f"if mkdir {project.root}/once; then {counters(meaning='rounded down')}else {ACCEPT}fi"
    project.script("app", negotiates=once)

    project.run()

    evidence = project.receipt("app")["changesets"][0]["contracts"]
    assert [sorted(each["task"] for each in c["acceptances"]) for c in evidence] == [
        ["api", "app", "ui"],
        ["app", "ui"],
    ]
    assert turns(project) == (2, 3)


@pytest.mark.parametrize(
    ("terms", "version", "consumer_builds"), [({"schema": WITH_TAX}, "1.1.0", 1), (AS_TEXT, "2.0.0", 2)]
)
def test_a_builder_proposes_mid_task_and_only_work_that_the_change_affects_is_done_again(
    pair, terms, version, consumer_builds
):
    (pair.scripts / "negotiate").write_text(ACCEPT)
    pair.configure(limits={"repairs": 0})
    producer = write("api.sh", f"echo '{json.dumps((terms.get('examples') or [{'total': 9}])[0])}'")
    pair.plan()
    pair.ok("submit", "ui", "--ref", pair.branch("ui", {"ui.sh": "grep -q total\n"}))
    pair.script("api", builds=proposes_once(pair, producer, **terms))

    pair.run()

    assert (rounds(pair), turns(pair)) == ((2, consumer_builds - 1), (0, 1))
    assert json.loads(pair.on_target(FILE))["version"] == version and pair.on_target("begun.txt")


def test_a_new_version_voids_what_named_the_old_one_and_nothing_else(pair):
    (pair.scripts / "negotiate").write_text(ACCEPT)
    pair.queue(other={"other.txt": "x"}, api={"api.sh": """echo '{"total": 1}'"""}, ui={"ui.sh": "grep -q total"})
    old = contract(pair)["digest"]
    pair.ok("reject", "ui")
    pair.script("ui", builds=proposes_once(pair, "true\n", meaning="cents, and never negative"))
    pair.run(code=1)
    pair.ok("approve", "ui")

    pair.run()

    assert len(pair.calls("other", "review")) == 1 and len(pair.calls("api", "review")) == 2
    [evidence] = next(each for each in pair.receipt("api")["changesets"] if each["contracts"])["contracts"]
    assert evidence["digest"] != old and {each["by"] for each in evidence["acceptances"]} == {"builder"}
    assert [check["name"] for check in pair.show("api")["checks"]].count("contract orders") >= 2


def test_a_proposal_that_is_turned_down_leaves_the_other_sides_work_alone(pair):
    pair.plan()
    pair.ok("submit", "ui", "--ref", pair.branch("ui", {"ui.sh": "grep -q total\n"}))
    pair.script("api", builds=proposes_once(pair, PRODUCER, meaning="in euros"), negotiates=ACCEPT)
    pair.script("ui", negotiates=counters(meaning="total is in cents"))

    pair.run()

    assert rounds(pair) == (2, 0) and contract(pair)["version"] == "1.0.0"


def test_a_breaking_proposal_needs_a_new_major_version(pair):
    pair.script("api", builds=proposes_once(pair, PRODUCER, **AS_TEXT, version="1.0.1"))

    pair.run()

    assert "give it version 2.0.0" in pair.prompts("api")[1] and contract(pair)["version"] == "1.0.0"


@pytest.fixture
def landed(pair):
    pair.run()
    pair.add("api2", builds=write("api.sh", """echo '{"total": 9, "tax": 1}'"""))
    pair.contracts["orders"] |= {"producer": "api2", "agreed": False}
    (pair.scripts / "negotiate").write_text(ACCEPT)
    return pair


def test_a_compatible_version_lands_without_asking_a_consumer_that_has_landed_but_is_tried_against_it(landed):
    landed.contracts["orders"] |= {"version": "1.1.0", "schema": WITH_TAX}

    landed.run()

    assert [(each["task"], each["by"]) for each in contract(landed)["acceptances"]] == [
        ("api2", "builder"),
        ("ui", "landed"),
    ]
    assert "$ sh ui.sh" in landed.ok("artifact", landed.show("api2")["checks"][-1]["log"]).out
    assert landed.ok("contract", "diff", "orders@1.0.0", "orders", "--json").json["effect"] == "compatible"


def test_a_change_that_may_not_suit_a_landed_consumer_goes_to_the_owner(landed):
    landed.contracts["orders"] |= {"version": "1.1.0", "meaning": "total is in dollars"}

    landed.run(code=1)

    assert landed.calls("api2") == [] and "may not be compatible" in landed.task("api2")["reason"]
    assert "undecided" in landed.ok("contract", "diff", "orders").out
    landed.ok("contract", "accept", "orders")
    landed.run()


def test_a_breaking_version_needs_a_new_major_and_a_task_for_every_consumer(landed):
    landed.contracts["orders"] |= AS_TEXT | {"version": "1.1.0"}
    for plan in (landed.plan_file.rename(landed.root / "plan.yaml"), landed.plan_file):
        assert landed.ok("contract", "diff", "orders", plan, "--json").json["effect"] == "breaking"
    landed.refused("contract.needs-major", "plan", landed.plan_file)
    landed.contracts["orders"]["version"] = "2.0.0"
    landed.refused("contract.needs-consumers", "plan", landed.plan_file)

    landed.add("ui2")
    landed.contracts["orders"]["consumers"] = ["ui2"]
    landed.script("api2", builds=write("api.sh", """echo '{"total": "9"}'"""))
    landed.run()

    assert json.loads(landed.on_target(FILE))["version"] == "2.0.0"


def test_a_landed_contract_guards_the_code_on_a_machine_that_never_saw_the_plan(pair):
    pair.run()
    other = Project(pair.root / "other")
    pair.configure(signers=[other.ok("key").out.strip()], limits={"repairs": 0})
    other.git("pull", "-q", pair.path, "main")
    shutil.rmtree(pair.path)
    for id, script in (
        ("rename", """echo "echo '{}'" > api.sh"""),
        ("sly", f"rm {FILE} api.sh"),
        ("junk", f"echo [ > {FILE}"),
    ):
        other.tasks[id] = {"id": id, "title": id, "seal": "apart"}
        pair.script(id, builds=script)

    other.run(code=1)

    reasons = {task["id"]: task["reason"] for task in other.status()["tasks"]}
    assert "breaks the schema" in reasons["rename"] and "leaves a contract unusable" in reasons["junk"]
    assert reasons["sly"] == f"it changes protected files: {FILE}"
    assert other.ok("contract", "list").out.split()[:2] == ["orders", "1.0.0"]
    other.ok("contract", "check")
    other.commit({"ui.sh": "exit 3"})
    assert other.harness("contract", "check", "orders").code == 1


def test_a_builder_that_proposes_is_not_taken_to_accept_a_version_that_it_never_saw(pair):
    (pair.scripts / "negotiate").write_text(ACCEPT)
    pause = pair.pause()
    late = reports({"proposal": {"contract": "orders", "terms": {"failures": "exit 2"}}})
    pair.script("ui", builds=f"if mkdir {pair.root}/late; then {pause.script}{late}else {CONSUMER}fi")
    pair.script("api", builds=proposes_once(pair, PRODUCER, meaning="in dollars"))
    run = pair.start_run()
    pause.reached()
    eventually(lambda: pair.events("contract.proposed"))
    pause.release()

    assert run.finish().code == 0

    assert "in dollars" in pair.prompts("ui", "negotiate")[0] and "exit 2" not in pair.on_target(FILE)


@pytest.mark.parametrize(
    ("first", "second", "terms"),
    [
        ("ui", "api", {"schema": None, "counterexamples": []}),
        ("api", "ui", {"schema": WITH_TAX | {"required": ["total", "tax"]}, "examples": []}),
    ],
)
def test_one_side_cannot_bind_another_that_has_landed(unagreed, first, second, terms):
    project, later, orders = unagreed, unagreed.tasks.pop(second), unagreed.contracts.pop("orders")
    project.run()
    project.tasks[second], project.contracts["orders"] = later, orders
    project.script(second, negotiates=counters(**terms))

    project.run(code=1)

    assert project.calls(second) == [] and "cannot be asked" in project.task(second)["reason"]


def test_work_that_was_handed_in_before_the_terms_changed_is_looked_at_again(unagreed):
    unagreed.plan()
    unagreed.ok("submit", "ui", "--ref", unagreed.branch("ui", {"ui.sh": "grep -q total\n"}))
    unagreed.script("api", negotiates=counters(meaning="in dollars"))

    unagreed.run()

    assert "in dollars" in unagreed.prompts("ui")[0]


@pytest.mark.parametrize(("theirs", "told"), [("3.0.0", "which is later than 1.1.0"), ("1.0.5", "protected files")])
def test_a_version_that_another_machine_landed_meanwhile_is_not_overwritten_unasked(landed, theirs, told):
    landed.configure(limits={"repairs": 0})
    landed.contracts["orders"] |= {"version": "1.1.0", "schema": WITH_TAX, "agreed": True}
    landed.plan()
    landed.ok("submit", "api2", "--ref", landed.branch("api2", {"api2.txt": "x"}))
    landed.commit({FILE: json.dumps(json.loads(landed.on_target(FILE)) | {"version": theirs, "check": "true"})})

    landed.run(code=1)

    assert told in landed.task("api2")["reason"] and json.loads(landed.on_target(FILE))["version"] == theirs


def test_a_new_producer_is_not_blamed_for_a_landed_consumer_that_is_broken_on_the_target(landed):
    landed.contracts["orders"] |= {"version": "1.1.0", "schema": WITH_TAX}
    landed.commit({"ui.sh": "exit 3"})

    landed.run(code=1)

    assert "does not pass on main itself" in landed.task("api2")["reason"] and landed.show("api2")["findings"] == []


@pytest.mark.parametrize("fault", ["a flake", "a clash"])
def test_work_that_began_before_a_contract_landed_is_not_blamed_for_lacking_it(pair, fault):
    early = pair.branch("early", {"early.txt": "x"})
    once = f"|| ! mkdir {pair.root}/once" if fault == "a flake" else ""
    pair.contracts["orders"]["check"] = f"! test -e early.txt {once}"
    pair.configure(limits={"conflict_repairs": 0})
    pair.run()
    pair.ok("add", "early")
    pair.ok("submit", "early", "--ref", early)

    pair.run(code=int(fault == "a clash"))

    assert [each["fails_with"] for each in pair.show("early")["findings"]] == [["api", "ui"]] * (fault == "a clash")
