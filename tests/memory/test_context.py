import hashlib
import re

import pytest

from tests.support.model import HttpError, ScriptedModel
from tests.support.pair import CONSUMER, PRODUCER
from tests.support.project import rejects, reports, write

pytestmark = pytest.mark.both_databases


def reasons(package):
    return {item["id"]: (item["included"], item["reason"]) for item in package["manifest"]["items"]}


def test_a_package_holds_what_is_required_and_says_why_the_rest_is_in_or_out(project):
    project.commit({"rates.txt": "old", "AGENTS.md": "Use tabs."})
    project.configure(context=["AGENTS.md"])
    project.edit({"brief.md": "# Shop\nWe sell tea."}, project.root)
    project.ok("memory", "brief", project.root / "brief.md")
    project.add("api", title="Serve invoices", paths=["src/api/**"])
    project.add("other")
    project.plan()
    firm = project.remember("Do not use floats for money", "--type", "decision", "--path", "src/**")
    elsewhere = project.remember("Do not use inline styles", "--type", "decision", "--path", "web/**")
    theirs = project.remember("It is urgent", "--task", "other")
    relevant = project.remember("Invoices are numbered by year")
    stale = project.remember("Invoice rates are flat", "--file", "rates.txt")
    expired = project.remember("The invoice server is down", "--expires", "1ms")
    retired = project.remember("Invoices are faxed")
    project.ok("memory", "retire", retired)
    project.commit({"rates.txt": "new"})

    package = project.context("api")

    found = reasons(package)
    assert found[firm] == (True, "a firm decision in scope") and found[relevant] == (True, "matches invoic")
    assert found[elsewhere] == found[theirs] == (False, "it is for other work")
    assert "stale" in found[stale][1] and found[expired] == (False, "expired")
    assert retired not in found and package["manifest"]["other_facts"] == 1
    assert all(words in package["prompt"] for words in ("We sell tea", "Use tabs", "floats", "numbered by year"))
    assert not any(words in package["prompt"] for words in ("inline", "urgent", "flat", "is down", "faxed"))
    assert "Left out" in (shown := project.ok("context", "api").out) and "Invoice rates are flat" in shown


def test_the_package_that_was_shown_is_the_one_given_and_it_replays_byte_for_byte(project):
    project.add("api", title="Serve café orders")
    project.remember("Orders have 注文 ids")
    shown = project.context("api")

    project.run()
    project.remember("Orders have changed since")

    attempt = project.show("api")["attempts"][0]
    assert attempt["launch"]["package"] == shown["package"]
    replayed = project.ok("context", "api", "--attempt", attempt["id"], "--prompt").out
    assert replayed == shown["prompt"] == project.prompts("api")[0]
    assert hashlib.sha256(replayed.encode()).hexdigest() == attempt["launch"]["prompt"]
    project.refused("attempt.unknown", "context", "api", "--attempt", "build-0", code=2)


def test_what_is_required_and_does_not_fit_stops_the_attempt_before_any_spend(project):
    project.configure(memory={"budget": 1200})
    project.add("api")
    decision = project.remember("Never " + "ever " * 390, "--type", "decision")

    project.run(code=1)

    assert project.calls("api") == []
    assert "over the budget of 1,200" in (reason := project.task("api")["reason"]) and decision in reason
    assert project.harness("context", "api").code == 1
    project.ok("context", "api", "--budget", "5000")
    project.ok("retry", "api")
    project.refused("context.over-budget", "claim", "api", "--as", "me")
    assert project.state("api") == "ready"


def test_optional_items_give_way_from_the_least_relevant(project):
    project.add("api", title="Refund an order")
    wanted = project.remember("A refund must name its order")
    for number in range(6):
        project.remember(f"Unrelated note {number} " + "about the weather " * 20)
    budget = project.context("api")["manifest"]["required_tokens"] + 250

    package = project.context("api", "--budget", budget)

    assert len(package["prompt"].encode()) <= 4 * budget
    assert reasons(package)[wanted][0]
    assert sum(reason.startswith("no room") for _, reason in reasons(package).values()) == 5


def test_a_builders_notes_reach_its_next_round_and_never_its_reviewer(project):
    notes = {
        "summary": "my summary",
        "handoff": {"stands": "my reasoning"},
        "facts": [{"text": "my decision", "type": "decision"}, "my observation"],
    }
    project.remember("the owner's decision", "--type", "decision")
    project.add("api", builds=[write("a.txt") + reports(notes), write("a.txt", "y")])
    project.script("api", reviews=[rejects(), reports({"verdict": "approve"})])
    project.add("later", after=["api"])

    project.run()

    assert all(f"my {word}" in project.prompts("api")[1] for word in ("reasoning", "decision", "observation"))
    for prompt, brief in zip(project.prompts("api", "review"), project.briefs("api", "review"), strict=True):
        assert "the owner's decision" in prompt
        assert "my " not in prompt + str(brief) and "builder on" not in str(brief)
        assert sum(item["reason"].startswith("sealed") for item in brief["manifest"]["items"]) == 3
    [later] = project.briefs("later")
    assert [each["text"] for each in later["memory"]["decisions"]] == ["the owner's decision"]
    assert {each["text"] for each in later["memory"]["facts"]} == {"my decision", "my observation"}


def test_siblings_are_sealed_from_each_other_and_from_no_one_else(pair):
    note = reports({"facts": ["a shortcut"], "handoff": {"stands": "my approach", "traps": ["a trap"]}})
    pair.configure(workers=1)
    pair.add("api", builds=PRODUCER + note, priority=9, seal="race")
    pair.add("ui", builds=CONSUMER)
    pair.add("rival", seal="race", brief="Do better than api")
    pair.add("stranger")
    pair.script("api", reviews="exit 1")

    pair.run(code=1)

    for sibling in ("ui", "rival"):
        assert not any(words in str(pair.briefs(sibling)) for words in ("shortcut", "approach", "a trap"))
    assert "a shortcut" in pair.prompts("stranger")[0]


@pytest.mark.parametrize("healthy", [True, False])
def test_an_embeddings_endpoint_adds_to_the_ranking_and_its_failure_is_noted(project, healthy):
    def vector(text):
        return [float(any(word in text for word in ("login", "OAuth"))), 0.1]

    server = ScriptedModel(vector if healthy else HttpError(500))
    project.configure(embeddings={"url": f"{server.url}/v1", "model": "small", "key_env": "VECTOR_KEY"})
    project.env["VECTOR_KEY"] = "dummy-key-1234"
    project.add("auth", title="Mend the login")
    project.remember("OAuth tokens last an hour")
    project.remember("The logo is green")

    package, again = project.context("auth"), project.context("auth")
    found = project.search("login")
    server.close()

    first = min(("OAuth", "logo"), key=package["prompt"].index)
    assert (first, found) == (("OAuth", ["OAuth tokens last an hour"]) if healthy else ("logo", []))
    assert bool(package["manifest"]["notes"]) != healthy and package == again
    assert len(server.requests) == (2 if healthy else 3)
    assert server.requests[0]["authorization"] == "Bearer dummy-key-1234"


@pytest.mark.parametrize("size", [40, 600])
def test_a_builder_hears_of_the_nearest_open_tasks_on_a_small_board_and_a_large_one(project, size):
    for number in range(size):
        project.add(f"t{number}")
    project.plan()
    project.ok("cancel", "t19")

    others = project.ok("context", "t20", "--json").json["prompt"].partition("Other open tasks")[2]

    assert re.findall(r"- `t(\d+)`: Do", others) == [str(n) for n in (*range(13, 19), *range(21, 27))]
