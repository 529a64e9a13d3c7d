"""The controller's log, and `--verbose`."""

import logging
import re

from harness.project import log
from harness.project.project import Project
from tests.support.project import write

SECRET = "dummy-deploy-token-123456"


def log_of(project):
    return (project.path / ".git/harness/logs/controller.log").read_text()


def test_the_log_has_each_decision_with_its_reason_and_each_line_of_an_operation_names_it(project):
    project.add("first")
    project.add("second")

    quiet = project.run("--workers", "1")

    text = log_of(project)
    assert re.search(r"INFO scheduler\.loop: decided Attempt for first: it is ready", text)
    assert re.search(r"INFO scheduler\.loop: second waits: ", text)
    assert re.search(r"DEBUG ledger\.ledger \[build-\w+ first\]: event \d+ candidate\.submitted first: ", text)
    assert "INFO" not in quiet.err and "DEBUG" not in quiet.err


def test_a_caught_error_is_logged_with_its_trace_and_with_no_secret_or_escape(project):
    project.configure(workspace={"setup": r'printf "\033[2J$DEPLOY_TOKEN"; false', "pass_env": ["DEPLOY_TOKEN"]})
    project.add("a", builds=write("a.txt"))

    project.run(code=1, env={"DEPLOY_TOKEN": SECRET})

    text = log_of(project)
    assert re.search(r"scheduler\.perform \[build-\w+ a\]: it failed\n    Traceback", text)
    assert "SetupFailed: set-up exited 1: [redacted" in text and SECRET not in text and "\x1b" not in text


def test_a_secret_in_the_text_of_any_error_is_redacted(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", SECRET)
    opened = Project.at(project.path)

    with log.to_file(project.root, "any"):
        logging.getLogger("harness.any").info("it failed", exc_info=OSError(f"{SECRET}\x1b[2J\nforged"))

    assert opened.ledger.secrets.are_in(SECRET)
    assert (project.root / "any.log").read_text().endswith("\n    OSError: [redacted DEPLOY_TOKEN]\n    forged\n")


def test_a_full_log_is_rotated_and_one_that_cannot_be_written_stops_nothing(project):
    project.add("a")
    project.plan()
    project.edit({".git/harness/logs/controller.log": "x" * 5 * 2**20})
    project.run()
    assert len(log_of(project)) < 2**20 and (project.path / ".git/harness/logs/controller.log.1").exists()

    (project.path / ".git/harness/logs/controller.log").unlink()
    (project.path / ".git/harness/logs/controller.log").mkdir()
    project.add("b")

    assert "Logging error" not in project.run().err


def test_verbose_works_before_or_after_a_command_and_leaves_its_json_whole(project):
    project.add("a")

    added = project.ok("--verbose", "plan", project.plan_file, "--json")

    assert added.json and "task.added a" in added.err
    assert "INFO scheduler.loop: decided " in project.ok("run", "--verbose").err


def test_a_candidates_code_cannot_read_the_log(contained):
    contained.checks(f"! cat {contained.path}/.git/harness/logs/controller.log")
    contained.add("a")

    contained.run()

    assert "tests" in log_of(contained)
