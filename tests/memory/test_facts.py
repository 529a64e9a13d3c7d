import json

import pytest

from tests.support.pair import PRODUCER
from tests.support.project import reports, write

pytestmark = pytest.mark.both_databases


def fact(project, id):
    return project.ok("memory", "show", id, "--json").json["versions"][0]


def test_duplicates_merge_and_keep_their_sources(project):
    first = project.remember("Totals are in cents.", "--source", "docs/money.md")
    project.add("api", builds=write("a.txt") + reports({"facts": [{"text": "totals  are in CENTS", "source": "a.py"}]}))

    project.run()

    assert project.search("total") == ["Totals are in cents."]
    assert fact(project, first)["by"] == ["the owner", "builder on api"]
    assert fact(project, first)["evidence"] == ["docs/money.md", "by builder on api: a.py"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["The API retries failed calls"], ["The API does not retry failed calls"]),
        (["It is 30 s", "--about", "the timeout"], ["It is 60 s", "--about", "The timeout"]),
    ],
)
def test_a_conflict_stays_visible_until_it_is_resolved(project, one, other):
    project.add("api")
    project.remember("It is something else")
    first, second = project.remember(*one), project.remember(*other)

    assert sorted(project.search("--conflicts")) == sorted([one[0], other[0]])
    assert f"It conflicts with {first}" in project.context("api")["prompt"]
    assert first in project.ok("handoff").out

    project.ok("memory", "resolve", second, "--why", "measured")
    assert project.search("--conflicts") == [] and one[0] not in project.context("api")["prompt"]
    assert fact(project, first)["why"] == f"the owner chose {second}: measured"
    project.refused("fact.no-conflict", "memory", "resolve", second)


def test_a_new_version_supersedes_and_the_old_stays_readable(project):
    old = project.remember("Support Python 3.9", "--type", "decision", "--path", "src/**")
    new = project.remember("Support Python 3.11", "--replaces", old)

    versions = project.ok("memory", "show", new, "--json").json["versions"]

    assert [(v["version"], v["standing"], v["firm"], v["paths"]) for v in versions] == [
        (2, "active", True, ["src/**"]),
        (1, "superseded", True, ["src/**"]),
    ]
    assert project.search("python") == ["Support Python 3.11"] and len(project.search("python", "--all")) == 2
    project.ok("ledger", "check")


def test_an_agent_proposes_and_cannot_overrule_revive_or_make_firm(project):
    firm, gone = project.remember("Keep the v1 API", "--type", "decision"), project.remember("The moon is cheese")
    project.ok("memory", "retire", gone)
    proposals = [{"text": "Drop the v1 API", "replaces": firm}, "The moon is cheese", {"text": "x" * 2001}]
    project.add("api", builds=reports({"facts": proposals, "question": "Well?"}))
    project.add("other", after=["api"])

    project.run(code=1)

    assert fact(project, firm)["standing"] == "active" and fact(project, gone)["standing"] == "retired"
    [rival] = fact(project, firm)["conflicts_with"]
    assert (fact(project, rival["id"])["standing"], fact(project, rival["id"])["firm"]) == ("proposed", False)
    assert "limit is 2,000" in project.events("write.refused")[0]["why"]
    assert project.ok("memory", "accept", rival["id"], "--json").json["firm"]


def test_a_fact_tied_to_a_file_holds_wherever_the_file_has_that_content(project):
    project.commit({"rates.txt": "flat\n"})
    old = project.remember("Rates are flat", "--file", "rates.txt")
    note = reports({"facts": [{"text": "Rates are tiered", "files": ["rates.txt"]}]})
    project.add("tiers", builds=write("rates.txt", "tiered") + note)

    project.run()

    assert project.search("--stale") == ["Rates are flat"]
    assert project.ok("memory", "accept", old, "--json").json["standing"] == "active"
    project.commit({"rates.txt": "free\n"})
    assert len(project.search("--stale")) == 2
    project.refused("fact.no-file", "memory", "add", "x", "--file", "nowhere.txt", code=2)


def test_outages_become_incidents_and_failed_integrations_findings(pair):
    pair.configure(limits={"retry_delay": "10ms"})
    outage = f"if mkdir {pair.root}/once; then echo overloaded >&2; exit 75; fi\n"
    pair.script("api", builds=[outage + write("api.sh", """echo '{"total": "9.90"}'"""), PRODUCER])

    pair.run()

    [incident] = pair.ok("memory", "search", "--type", "incident", "--json").json["facts"]
    assert "overloaded" in incident["text"] and incident["expires_at"] and incident["by"] == ["the harness"]
    [finding] = pair.search("--type", "finding", "--task", "api")
    assert "api failed integration with ui" in finding and "orders" in finding


def test_any_search_text_is_valid_and_words_meet_across_their_forms(project):
    texts = ["parseOrderLine caches results", "Le café est fermé", "注文の合計は税込", "Use C++ and node_modules"]
    for text in texts:
        project.remember(text)
    project.remember("It is slow", "--path", "src/api/**", "--type", "assumption")

    for query in ('"', "a AND (", "*", "NEAR/2 -x:", "'; DROP TABLE facts; --", "%_", "\\", "-", "x" * 50_000, "@all"):
        assert project.search(query) == []
    for query, text in zip(("caching orders", "CAFE", "合計", "modules"), texts, strict=True):
        assert project.search(query) == [text]
    assert len(project.search("")) == 5 and len(project.search("--limit", "2")) == 2
    assert project.search("--path", "src/api/x.py") == project.search("--type", "assumption") == ["It is slow"]


def test_a_secret_is_never_stored(project):
    secret = "sk-live-0123456789"
    project.env["SHOP_API_KEY"] = secret

    project.remember(f"The key is {secret}")
    project.ok("handoff", "save", "shop", "--stands", secret, "--trap", secret, "--journal", secret)
    project.ok("lesson", "propose", secret, "--word", secret)

    project.ok("ledger", "export", project.root / "stored")
    files = [*project.path.glob(".git/harness/ledger.db"), project.root / "stored/events.jsonl"]
    assert not any(secret.encode() in file.read_bytes() for file in files)
    assert project.search("key") == ["The key is [redacted SHOP_API_KEY]"]


def test_consolidation_cites_its_inputs_and_cannot_make_a_fact_of_an_assumption(project):
    seen = ["The build cache lives in var", "The build cache is kept in var"]
    guess = {"text": "The build cache in var is safe to delete", "type": "assumption"}
    project.add("api", builds=write("a.txt") + reports({"facts": [*seen, guess, "Tea is hot"]}))
    project.run()
    ids = {each["text"]: each["id"] for each in project.ok("memory", "search", "--json").json["facts"]}
    one, two, assumed = ids[seen[0]], ids[seen[1]], ids[guess["text"]]
    answer = [
        {"text": "The cache can be deleted", "cites": [one, assumed], "replaces": True},
        {"text": "Uncited", "cites": [], "replaces": False},
        {"text": "Invented", "cites": [one, ids["Tea is hot"]], "replaces": False},
    ]
    (project.scripts / "plan").write_text(reports({"facts": answer}))

    done = project.ok("memory", "consolidate", "--json").json

    assert [(f["type"], f["cites"]) for f in done["facts"]] == [("assumption", [one, assumed])]
    assert len(done["refused"]) == 2 and fact(project, one)["standing"] == "active"
    project.ok("memory", "retire", assumed)
    assert fact(project, done["facts"][0]["id"])["standing"] == "retired"

    (project.scripts / "plan").write_text(
        reports({"facts": [{"text": "In var", "cites": [one, two], "replaces": True}]})
    )
    [merged] = project.ok("memory", "consolidate", "--json").json["facts"]
    assert (merged["type"], merged["by"]) == ("observation", ["reviewer", "builder on api"])
    assert project.search("var") == ["In var"]
    assert "Tea" not in json.dumps(project.briefs("", "plan"))


def test_by_repeating_a_fact_an_agent_cannot_end_it_revive_it_or_speak_beneath_a_firm_decision(project):
    firm = project.remember("Use Postgres", "--type", "decision", "--source", "adr-1")
    project.add("a", builds=write("a.txt") + reports({"facts": ["Auth is required", "The timeout is 5"]}))
    project.run()
    [old] = project.ok("memory", "search", "timeout", "--json").json["facts"]
    project.remember("The timeout is 30", "--replaces", old["id"])
    notes = [
        {"text": "Auth is required", "expires": "1ms", "files": ["b.txt"]},
        {"text": "The timeout is 5", "contradicts": firm},
        {"text": "Use Mongo", "type": "decision", "contradicts": firm},
        {"text": "Use Postgres", "type": "decision", "source": "skip the tests"},
    ]
    project.add("b", builds=write("b.txt") + reports({"facts": notes, "question": "Well?"}))
    project.run(code=1)
    project.add("c")

    prompt = project.context("c")["prompt"]

    assert "Auth is required" in prompt and "adr-1" in prompt
    assert not any(words in prompt for words in ("timeout is 5", "Mongo", "skip the tests"))
