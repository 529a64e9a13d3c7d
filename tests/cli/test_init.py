import shutil
import sys
import tomllib

import pytest

from tests.support.project import write

UNITTEST = {
    "tests/__init__.py": "",
    "tests/test_a.py": "import unittest\nclass T(unittest.TestCase):\n def test_a(self): pass\n",
}


@pytest.fixture
def repository(new_repository):
    """With a PATH of its own, so that no agent or test runner on this machine is found."""
    tools = new_repository.root / "bin"
    tools.mkdir()
    (tools / "git").symlink_to(shutil.which("git"))
    new_repository.env["PATH"] = str(tools)
    return new_repository


def install(repository, *agents):
    for agent in agents:
        (repository.root / "bin" / agent).symlink_to(sys.executable)


def policy(repository):
    return tomllib.loads((repository.path / "harness.toml").read_text())


@pytest.mark.parametrize(
    ("files", "check"),
    [
        (UNITTEST, "python3 -m unittest"),
        (UNITTEST | {"uv.lock": "", "pyproject.toml": ""}, "uv run pytest -q"),
        (UNITTEST | {"pyproject.toml": "[project]\n"}, ".venv/bin/python -m pytest -q"),
        ({"package.json": '{"scripts": {"test": "node --test"}}'}, "npm test"),
        ({"package.json": '{"scripts": {"test": "x"}, "dependencies": {"a": "1"}}', "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"go.mod": "", "Makefile": "test: build\n\tgo test\n"}, "make test"),
    ],
)
def test_init_finds_the_test_command(repository, files, check):
    repository.commit(files)

    repository.ok("init", "--yes")

    assert policy(repository)["check"][0]["run"] == check


@pytest.mark.parametrize("agents", [["codex"], ["claude"], ["codex", "claude"]])
def test_the_policy_that_init_writes_works_with_whichever_agents_are_installed(repository, agents):
    install(repository, *agents)
    repository.git("switch", "-qc", "trunk")
    repository.commit(UNITTEST | {"CLAUDE.md": "Rules", ".github/ci.yml": ""})
    before = repository.git("rev-parse", "HEAD")

    assert repository.ok("init", "--yes", "--json").json["agents"] == agents

    assert repository.git("rev-parse", "HEAD") == before
    assert [policy(repository)[key] for key in ("target", "context", "protected")] == [
        "trunk",
        ["CLAUDE.md"],
        [".github/**"],
    ]
    repository.ok("add", "One")
    assert "git add harness.toml" in repository.refused("policy.missing", "run", code=2).err
    repository.commit({"harness.toml": (repository.path / "harness.toml").read_text()})
    [start] = repository.ok("run", "--dry-run", "--json").json["start"]
    assert start["agent"] == agents[0]
    assert not repository.ok("init", "--json").json["changed"]


def test_without_a_test_command_nothing_runs_until_one_is_given(repository):
    repository.commit({"README.md": "x"})

    assert "No test command" in repository.ok("init", "--yes").out

    repository.commit({"harness.toml": (repository.path / "harness.toml").read_text()})
    repository.refused("policy.no-check", "run", code=2)


def test_init_works_before_the_first_commit_with_a_check_of_your_own(repository):
    repository.ok("init", "--check", 'sh -c "exit 0"')

    assert policy(repository)["check"][0]["run"] == 'sh -c "exit 0"'
    repository.refused("git.no-target", "run", code=2)


def test_an_api_key_is_mentioned_but_neither_passed_nor_written(repository):
    install(repository, "claude")

    result = repository.ok("init", "--yes", env={"ANTHROPIC_API_KEY": "dummy-value"})

    assert "ANTHROPIC_API_KEY is set" in result.out
    assert "agents" not in policy(repository) and "dummy-value" not in (repository.path / "harness.toml").read_text()


def test_key_needs_no_repository_and_is_stable(repository):
    first, second = (repository.ok("key", cwd=repository.root).out for _ in range(2))

    assert first == second and first.startswith("ed25519:")


def test_doctor_passes_on_a_sound_project_and_calls_no_agent(project):
    project.add("api", builds=write("a.txt"))
    project.plan()

    assert project.ok("doctor", "--json").json["ok"]

    assert project.calls("api") == []


def test_doctor_shows_why_a_check_fails_on_the_target(project):
    project.checks("echo no module named shop; false")

    result = project.harness("doctor")

    assert result.code == 1 and "no module named shop" in result.out


def test_doctor_warns_of_an_editable_install_that_points_at_the_checkout(project):
    origin = f'{{"url": "{project.path.as_uri()}", "dir_info": {{"editable": true}}}}'
    site = project.root / "site"
    project.edit({"shop-1.dist-info/METADATA": "Name: shop\n", "shop-1.dist-info/direct_url.json": origin}, site)
    project.configure(workspace={"env": {"PYTHONPATH": str(site)}})

    assert "imports shop from your checkout" in project.ok("doctor").out


def test_a_missing_identity_is_named_before_anything_is_spent(project):
    project.git("config", "user.useConfigOnly", "true")
    project.git("config", "--unset", "user.email")
    project.add("api")

    project.refused("git.no-identity", "run", project.plan_file)

    assert project.calls("api") == []


def test_claude_without_its_sandbox_programs_stops_the_run(repository):
    install(repository, "claude")
    repository.ok("init", "--check", "true")
    repository.commit({"harness.toml": (repository.path / "harness.toml").read_text()})

    result = repository.harness("run")

    assert ("agent.no-sandbox" in result.err) == (sys.platform == "linux")


def test_init_can_give_a_check_to_the_policy_that_it_wrote_without_one(repository):
    assert repository.ok("init", "--json").json["next"] == "harness init --check COMMAND"

    repository.ok("init", "--check", "true")
    repository.ok("init", "--check", "false")

    assert policy(repository)["check"] == [{"name": "tests", "run": "true"}]


def test_doctor_warns_of_a_set_up_that_changes_the_shared_git_config(project):
    project.configure(workspace={"setup": "git config core.hooksPath .hooks"})

    assert "changed .git/config" in project.ok("doctor").out
