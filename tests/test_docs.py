import re
import tomllib
from pathlib import Path

import pytest

from docs import generate
from harness.cli.main import build_app
from harness.model.config import browser, plan, policy
from harness.model.design import pins
from harness.model.memory import facts, handoffs
from harness.tools.trials import suite

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_are_valid(page):
    text = page.read_text()

    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), anchor
    for example in map(tomllib.loads, re.findall(r"```toml\n(.*?)```", text, re.DOTALL)):
        plan.Plan.model_validate(example) if "task" in example else policy.Policy.model_validate(
            {"check": []} | example
        )


@pytest.mark.parametrize(
    ("page", "models"),
    [
        ("policy.md", [policy.Workspace, policy.Check, policy.Service]),
        ("policy.md budgets.md", [policy.Limits]),
        ("containment.md", [policy.Sandbox]),
        ("unattended.md", [policy.Notify]),
        ("agents.md", [policy.Agent]),
        ("plan.md", [plan.TaskSpec]),
        ("contracts.md", [plan.Contract, plan.Http, plan.Request]),
        ("review.md", [policy.Risk]),
        ("context.md", [policy.MemoryRules, policy.Embeddings]),
        ("browser.md", [browser.Browser, browser.Server, browser.Flow, browser.Step]),
        ("design.md", [pins.Concept, pins.Font]),
        ("pull-requests.md", [policy.ForgeRules]),
        ("memory.md", [facts.NewFact]),
        ("handoffs.md", [handoffs.NewHandoff]),
        ("trials.md", [suite.HiddenTest, suite.Fault, suite.Rule, suite.Known, suite.Step]),
    ],
)
def test_every_key_is_in_the_reference(page, models):
    text = "".join((ROOT / "docs" / name).read_text() for name in page.split())

    keys = [field.alias or name for model in models for name, field in model.model_fields.items()]
    assert [key for key in keys if f"`{key}`" not in text] == []


def test_every_command_is_in_the_reference():
    text = (ROOT / "docs/commands.md").read_text()

    assert [name for name in build_app() if not name.startswith("-") and f"`{name}" not in text] == []


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())

    assert len(named) > 50 and [path for path in named if not (ROOT / "harness" / path).exists()] == []


def test_the_references_are_current():
    assert {name: (ROOT / "docs" / name).read_text() for name in generate.pages()} == generate.pages(), "make generate"
