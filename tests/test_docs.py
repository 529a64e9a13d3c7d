import re
import tomllib
from pathlib import Path

import pytest

from docs import generate
from harness.cli.parsing import build_app
from harness.model.config import browser, plan, policy
from harness.model.design import pins
from harness.model.memory import facts, handoffs
from harness.tools.trials import suite

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors_in(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    return [generate.anchor_of(heading) for heading in re.findall(r"(?m)^#+ (.*)", prose)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_examples_are_valid(page):
    text = page.read_text()

    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target), anchor
    for example in map(tomllib.loads, re.findall(r"```toml\n(.*?)```", text, re.DOTALL)):
        plan.Plan.model_validate(example) if "task" in example else policy.Policy.model_validate(
            {"check": []} | example
        )


@pytest.mark.parametrize(
    ("page", "models"),
    [
        ("policy.md", [policy.Policy, policy.Workspace, policy.Check, policy.Service, policy.Limits, policy.Sandbox]),
        ("policy.md", [policy.Notify, policy.Agent, policy.Risk, policy.MemoryRules, policy.Embeddings]),
        ("policy.md", [policy.ForgeRules, browser.Browser, browser.Server, browser.Flow, browser.Step]),
        ("plan.md", [plan.TaskSpec, plan.Contract, plan.Http, plan.Request]),
        ("notes.md", [pins.Concept, pins.Font, facts.NewFact, handoffs.NewHandoff]),
        ("suite.md", [suite.HiddenTest, suite.Fault, suite.Rule, suite.SuiteFact, suite.Step]),
    ],
)
def test_every_key_is_in_the_reference(page, models):
    text = (ROOT / "docs/reference" / page).read_text()

    keys = [field.alias or name for model in models for name, field in model.model_fields.items()]
    assert [key for key in keys if f"\n| `{key}` |" not in text] == []


def test_every_command_is_in_the_reference():
    text = (ROOT / "docs/reference/commands.md").read_text()

    assert [name for name in build_app() if not name.startswith("-") and f"\n## {name}\n" not in text] == []


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/design/architecture.md").read_text())

    assert len(named) > 50 and [path for path in named if not (ROOT / "harness" / path).exists()] == []


def test_the_index_leads_to_every_page():
    linked = {ROOT / "docs" / path for path in re.findall(r"\]\(([^)#]+)", (ROOT / "docs/README.md").read_text())}

    assert set(ROOT.glob("docs/*/*.md")) - linked == set()


def test_the_generated_pages_are_current():
    assert {name: (ROOT / "docs" / name).read_text() for name in generate.pages()} == generate.pages(), "make generate"
