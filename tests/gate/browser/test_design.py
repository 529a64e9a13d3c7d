import json
import sys
import threading
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jsonschema
import pytest

from tests.support.dashboard import NOTES, Dashboard, give_browser
from tests.support.project import Project, reports

ROOT = Path(__file__).parents[3]
HERBARIUM = tomllib.loads((NOTES / "design.toml").read_text())
SIGNAL = HERBARIUM | {
    "title": "Signal",
    "palette": {"background": "#10131c", "text": "#fff", "accent": "#ffb000"},
    "fonts": [{"family": "IBM Plex Mono", "licence": "OFL-1.1"}],
    "density": "compact",
}


@pytest.fixture
def address():
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=NOTES / "app/site")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def design(project, *words):
    return project.ok("design", *words, "--json").json["designs"][0]


def written(project, concept):
    (file := project.root / "concept.json").write_text(json.dumps(concept))
    return file


def test_references_are_measured_two_concepts_are_offered_and_one_is_pinned(project, address):
    give_browser(project)
    [page] = design(project, "study", f"{address}/", "--why", "One field, and no chrome")["references"]
    assert page["traits"] == {
        **{role: HERBARIUM["palette"][role] for role in ("background", "text", "accent")},
        "fonts": ["serif"],
        "size": 18,
        "leading": 1.5,
        "space": 12,
        "density": "regular",
    }
    stored = page["reference"]["screenshot"]
    picture = project.path / ".git/harness/artifacts" / stored[:2] / stored[2:]
    with (project.home / "settings.toml").open("a") as settings:
        settings.write(
            f"mobbin = {json.dumps([sys.executable, '-P', str(ROOT / 'tests/support/mobbin.py'), str(picture)])}"
        )
    screen = design(project, "study", "notes", "--mobbin", "--why", "Its calm")["references"][1]
    assert screen["reference"]["source"] == "web notes, https://mobbin.example/1"
    assert [screen["traits"][key] for key in ("background", "accent", "size")] == ["#f4f1e8", "#3d6b35", None]
    again = design(project, "study", picture, "--why", "Its green")["references"]
    assert [each["reference"]["why"] for each in again] == ["One field, and no chrome", "Its green"]

    (project.scripts / ".design.1").write_text(reports({"concepts": [HERBARIUM, HERBARIUM | {"title": "Twin"}]}))
    (project.scripts / ".design.2").write_text(reports({"concepts": [HERBARIUM, SIGNAL]}))
    near, far = design(project, "propose", "Notes for birdwatchers")["offered"]

    first, second = project.prompts("", "design")
    assert all(words in first for words in ("birdwatchers", "Why it fits: Its green", "#3d6b35", "pictures/1-r-"))
    assert "nearly the same" in second
    assert [(each["overall"], each["alike"]) for each in near["from_references"]] == [(0, True)] * 2
    assert all(each["overall"] > 0.8 for each in far["from_references"])
    assert project.status()["inbox"][0]["next"] == "harness design pin NUMBER"
    assert "Signal" in Dashboard(project).get("/design").text and "alike" in project.ok("design").out
    pinned = project.ok("design", "pin", "2", "--json").json
    jsonschema.validate(pinned, json.loads((ROOT / "contracts/design-output.schema.json").read_text()))
    assert pinned["designs"][0]["pin"]["concept"]["palette"]["text"] == "#ffffff" and not project.status()["inbox"]
    project.ok("design", "drop", screen["reference"]["id"])
    project.ok("gc", "--older-than", "1ms")
    assert picture.exists() and len(design(project)["references"]) == 1
    project.ok("ledger", "check")
    project.refused("design.unreadable", "design", "study", f"{address}/absent", "--why", "It is gone")


def test_a_pin_is_versioned_and_is_required_context_for_the_tasks_that_it_covers(project):
    project.add("page", paths=["web/index.html"])
    project.add("anywhere")
    project.add("api", paths=["api/**"])
    versions = [
        design(project, "pin", *words)["pin"]
        for words in ([NOTES / "design.toml", "--path", "web/**"], ["v1"], [written(project, SIGNAL)], ["v1"])
    ]

    assert [(pin["version"], pin["concept"]["title"]) for pin in versions] == [
        *[(1, "Herbarium")] * 2,
        *[(2, "Signal"), (3, "Herbarium")],
    ]
    given = {
        task: [
            (item["id"][:7], item["required"])
            for item in project.context(task)["manifest"]["items"]
            if item["kind"] == "design"
        ]
        for task in project.tasks
    }
    assert "no file on main matches web/** yet" in design(project)["warnings"]
    assert given == {"page": [("main v3", True)], "anywhere": [("main v3", True)], "api": []}


def test_a_pin_that_looks_like_another_of_the_owners_products_is_flagged(project, tmp_path):
    other = Project(tmp_path / "other")
    other.env["HARNESS_HOME"] = str(project.home)
    other.ok("design", "pin", NOTES / "design.toml")
    project.ok("design", "pin", written(project, SIGNAL), "--design", "admin")
    nearly = HERBARIUM | {"palette": HERBARIUM["palette"] | {"accent": "#44703a"}}

    distances = design(project, "pin", written(project, nearly))["pinned"]["from_other_pins"]

    assert [(each["other"][:12], each["alike"]) for each in distances] == [("admin", False), ("main of repo", True)]


@pytest.mark.parametrize(
    ("error", "change"),
    [
        ("design.missing-key", {"fonts": [{"family": "Inter"}]}),
        ("design.invalid", {"fonts": [{"family": "Inter, sans-serif", "licence": "OFL-1.1"}]}),
        ("design.invalid", {"palette": {"background": "#fff", "text": "#000", "link": "#00f"}}),
        ("design.invalid", {"palette": {"background": "#fff", "text": "#000", "accent": "teal"}}),
        ("design.illegible", {"dark": {"background": "#333", "text": "#555", "accent": "#00f"}}),
        ("design.unknown-key", {"pallete": {}}),
    ],
)
def test_a_bad_concept_is_refused_and_nothing_is_pinned(project, error, change):
    project.refused(error, "design", "pin", written(project, SIGNAL | change), code=2)

    assert project.ok("design", "--json").json == {"designs": []}


def test_what_cannot_be_studied_or_pinned_is_refused(project):
    give_browser(project)
    project.refused("design.bad-source", "design", "study", "example.com", "--why", "Calm", code=2)
    project.refused("design.bad-source", "design", "study", "README.md", "--why", "Calm", code=2)
    project.refused("design.no-reason", "design", "study", "a.png", "--why", " ", code=2)
    project.refused("design.no-mobbin", "design", "study", "notes", "--mobbin", "--why", "Calm", code=2)
    project.refused("design.unknown-concept", "design", "pin", "1", code=2)
    project.refused("attempt.not-owner", "design", "pin", NOTES / "design.toml", env={"HARNESS_ATTEMPT": "build-1"})
    project.refused("design.no-concepts", "design", "propose", "A shop")
