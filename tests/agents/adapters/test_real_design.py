"""The real binaries as designers, and as reviewers of a page."""

import json

import pytest

from tests.gate.browser.test_checks import OPEN, check, html
from tests.gate.browser.test_design import HERBARIUM, SIGNAL
from tests.support.dashboard import give_browser
from tests.support.model import Read, Structured, Verdict
from tests.support.project import write


@pytest.mark.parametrize("vendor", ["codex", "claude"])
def test_a_designer_offers_two_concepts_in_its_vendors_structured_output(project, hire, vendor):
    def listed(concept):
        palette = [{"role": role, "colour": colour} for role, colour in concept["palette"].items()]
        return concept | {"palette": palette, "dark": [], "fonts": [{"use": "text"} | f for f in concept["fonts"]]}

    model = hire(vendor, "design", Structured({"concepts": [listed(HERBARIUM), listed(SIGNAL)]}))

    [design] = project.ok("design", "propose", "Notes for birdwatchers", "--json").json["designs"]

    assert [each["concept"]["palette"]["accent"] for each in design["offered"]] == ["#3d6b35", "#ffb000"]
    assert "birdwatchers" in model.heard(0)


def test_both_reviewers_models_are_sent_the_screenshot(project, hire):
    give_browser(project, whole=True)
    codex = hire("codex", "review", Verdict("approve"))
    claude = hire("claude", "review", Read(r"/[\w/.-]+\.png"), Verdict("approve"))
    project.configure(check=[check([OPEN])], roles={"review": ["codex", "claude"]}, review={"approvals": 2})
    project.add("page", builds=write("index.html", html("Hello")))

    project.run()

    assert "data:image/png;base64," in json.dumps(codex.requests[0])
    assert '"media_type": "image/png"' in json.dumps(claude.requests[1])
