import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import jsonschema
import pytest

from harness.model.records.events import TaskCancelled
from harness.project.project import Project
from harness.tasks.writes import write as write_ledger
from tests.support.project import approves, rejects, reports, write

ROOT = Path(__file__).parents[2]


@cache
def load_validator(name):
    """Checking a schema takes far longer than checking a document against it."""
    schema = json.loads((ROOT / f"contracts/{name}.schema.json").read_text())
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)


def conforms(document, name):
    load_validator(name).validate(document)


def test_the_published_schemas_are_current(new_repository, tmp_path):
    new_repository.ok("schema", "--out", tmp_path / "fresh")

    fresh, published = (
        {path.name: path.read_text() for path in folder.glob("*.json")}
        for folder in (tmp_path / "fresh", ROOT / "contracts")
    )
    assert published == fresh, "run `make generate`"


def test_real_documents_conform_to_the_published_schemas(project):
    project.add("api", builds=[write("a.txt", "1"), write("a.txt", "2")], reviews=[rejects(), approves()])
    project.checks("true", timeout="1m30s")
    conforms(project.policy, "policy")
    conforms(json.loads(project.plan_file.read_text()), "plan")
    conforms(project.run("--dry-run", "--json").json, "dry-run-output")
    conforms(project.run("--json").json, "run-output")
    project.ok("add", "More")
    for command in ("status", "show api", "verify", "ledger check", "doctor", "init", "claim more --as me"):
        conforms(project.ok(*command.split(), "--json").json, f"{command.split()[0]}-output")
    conforms(project.ok("receipt", "--json").json, "receipt")
    conforms(project.ok("receipt", "--format", "envelope").json, "envelope")
    conforms(project.briefs("api", "review")[0], "brief")
    for entry in project.ok("log", "--json").json["events"][:20]:
        conforms(entry, "event")


def test_commands_work_from_any_folder_and_with_dash_c(project):
    project.commit({"deep/er/file": ""})
    project.ok("add", "One", cwd=project.path / "deep/er")

    assert "one" in project.ok("-C", "repo", "-C", "deep", "status", cwd=project.root).out
    project.refused("git.no-repository", "status", cwd=project.root, code=2)
    project.refused("usage", "-C", "absent", "status", code=2)


def test_status_on_a_repository_that_has_no_ledger_makes_none(new_repository):
    assert new_repository.status()["tasks"] == []
    assert not (new_repository.path / ".git/harness").exists()


def test_status_imports_nothing_heavy(project):
    project.ok("add", "One")
    command = [sys.executable, "-X", "importtime", "-m", "harness", "status", "--json"]

    imported = subprocess.run(
        command, cwd=project.path, env=project.env, capture_output=True, text=True, check=True
    ).stderr

    assert "sqlite3" in imported and not re.search(
        r"\| +(pydantic|sqlalchemy|alembic|pygit2|rich|jinja2)$", imported, re.M
    )


@pytest.mark.parametrize(
    "words",
    [["nonsense"], ["show"], ["run", "--workers", "0"], ["run", "--workers", "many"], ["claim"], ["ledger", "x"]],
)
def test_bad_usage_exits_2_with_a_hint(project, words):
    assert "--help" in project.refused("usage", *words, code=2).err


def test_an_error_is_a_code_a_sentence_and_a_hint_and_with_json_also_a_document(project):
    project.ok("add", "API")

    result = project.harness("show", "apii", "--json")

    assert result.err == 'error[task.unknown]: there is no task "apii".\nhint: did you mean "api"?\n'
    assert (result.code, result.json["error"]["code"]) == (2, "task.unknown")


@pytest.mark.parametrize("verb", ["retry", "approve", "reject"])
def test_a_decision_that_does_not_apply_is_refused(project, verb):
    project.ok("add", "API")

    project.refused(f"task.cannot-{verb}", verb, "api")


def test_a_landed_task_cannot_be_cancelled(project):
    project.add("api")
    project.run()

    project.refused("task.cannot-cancel", "cancel", "api")


@pytest.mark.parametrize(
    ("error", "words", "change"),
    [
        ("policy.unknown-key", 'did you mean "workers"', {"workrs": 2}),
        ("policy.unknown-key", 'check "t": unknown key "command"', {"check": [{"name": "t", "command": "x"}]}),
        ("policy.invalid", "not a duration", {"limits": {"attempt_time": "soon"}}),
        ("policy.invalid", "harness key", {"signers": ["ed25519:short"]}),
        ("policy.invalid", "two checks", {"check": [{"name": "t", "run": "a"}, {"name": "t", "run": "b"}]}),
        ("policy.invalid", "run", {"check": [{"name": "t", "run": " "}]}),
        ("policy.invalid", "land", {"land": "elsewhere"}),
        ("policy.unknown-agent", 'did you mean "claude"', {"roles": {"review": ["cluade"]}}),
        ("policy.missing-key", "no command", {"agents": {"mine": {"family": "x"}}}),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(project, error, words, change):
    project.configure(**change)

    assert words in project.refused(error, "run", code=2).err


def test_show_log_and_diff_tell_a_tasks_story(project):
    project.add(
        "api",
        builds=[write("a.txt", "one"), write("a.txt", "two") + reports({"summary": "Fixed it."})],
        reviews=[rejects("too few"), approves()],
    )
    project.add("other")
    project.run()

    shown = project.ok("show", "api").out
    assert all(
        part in shown for part in ("landed: on the target as", "> Fixed it.", "too few", "refs/harness/tasks/api/")
    )
    assert "You are building" in project.ok("artifact", re.search(r"prompt (\w+)", shown)[1]).out
    assert "sent back: too few" in project.ok("log", "api").out and "Do other" not in project.ok("log", "api").out
    assert "+two" in project.ok("diff", "api").out


def test_on_a_terminal_a_run_shows_what_each_agent_is_doing(project):
    pause = project.pause()
    project.add("api", builds=write("a.txt") + "echo polishing the handles\n" + pause.script)
    ours, theirs = pty.openpty()
    env = project.env | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    command = [sys.executable, "-m", "harness", "run", project.plan_file]
    seen = b""
    with subprocess.Popen(command, cwd=project.path, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        with suppress(OSError):
            while data := os.read(ours, 65536):
                seen += data
                if b"polishing the handles" in seen:
                    pause.release()
    os.close(ours)

    screen = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", seen.decode())
    assert run.returncode == 0
    assert re.search(r"task +state +agent +doing +time +cost", screen)
    assert re.search(r"api +building +builder +polishing the handles +\d+s", screen)
    assert "Landed 1 task on main" in screen and "Next: harness verify" in screen


def test_status_leaves_out_all_but_the_last_finished_tasks_unless_asked(project):
    project.ok("add", "kept")
    plan = project.root / "many.json"
    plan.write_text(json.dumps({"task": [{"id": f"old-{n:02}", "title": "Old"} for n in range(52)]}))
    project.ok("plan", plan)
    with write_ledger(Project.at(project.path)) as tx:
        for number in range(52):
            tx.append(TaskCancelled(tasks=(f"old-{number:02}",)))

    shown = project.ok("status").out

    assert "Not shown: 2 earlier tasks" in shown and "kept" in shown
    assert re.findall(r"old-\d+", shown) == [f"old-{n:02}" for n in range(2, 52)]
    assert project.ok("status", "--all").out.count("old-") == 52 == len(project.status()["tasks"]) - 1


def test_a_plain_run_imports_nothing_that_only_servers_and_browsers_need(project):
    project.add("api")
    project.plan()

    command = [sys.executable, "-X", "importtime", "-m", "harness", "run"]
    said = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True, check=True).stderr

    assert re.findall(r"\| +(httpx|coloraide|scipy|alembic|pygit2)$", said, re.MULTILINE) == ["pygit2"]
