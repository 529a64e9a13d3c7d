import pytest

from tests.support.dashboard import HOSTILE, Dashboard, chromium, populate
from tests.support.project import Project


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """For tests that only read. Markup stands wherever an agent or the owner can write."""
    project = Project(tmp_path_factory.mktemp("full")).adopt()
    populate(project, HOSTILE)
    yield Dashboard(project, "--allow-host", "Laptop.example.net")
    project.close()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = chromium()
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """It fails the test if a script throws, opens a dialog, or breaks the content policy."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    yield page
    page.context.close()
    assert faults == []
