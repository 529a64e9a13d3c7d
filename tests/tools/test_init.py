import re
import shutil
import sys
import tomllib

import pytest
import tomlkit

from harness.system.process.self_test import explain_unusable
from tests.support.binaries import need
from tests.support.dashboard import NOTES
from tests.support.project import write

UNITTEST = {
    "tests/__init__.py": "",
    "tests/test_a.py": "import unittest\nclass T(unittest.TestCase):\n def test_a(self): pass\n",
}
NODE = {"package.json": '{"scripts": {"test": "x"}, "workspaces": ["a"]}'}
PYTEST = 'pytest -q --continue-on-collection-errors --junitxml="$HARNESS_JUNIT"'
GRADLE_SET_UP = "./gradlew --no-daemon testClasses || ./gradlew --no-daemon classes"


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
        (UNITTEST | {"uv.lock": "", "pyproject.toml": ""}, f"uv run --no-sync --no-cache {PYTEST}"),
        (UNITTEST | {"pyproject.toml": "[project]\n"}, f". .venv/bin/activate && python -m {PYTEST}"),
        ({"package.json": '{"scripts": {"test": "node --test"}}'}, "npm test"),
        ({"package.json": '{"scripts": {"test": "x"}, "dependencies": {"a": "1"}}', "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"go.mod": "", "Makefile": "test: build\n\tgo test\n"}, "make test"),
        ({"Makefile": "all check: a.out\n"}, "make check"),
        ({"Cargo.toml": '[package]\n[workspace]\nmembers = ["a"]'}, "cargo test --workspace"),
        ({"test/test_a.py": "import unittest"}, "python3 -m unittest discover -s test"),
        (
            {"manage.py": "import django", "shop/tests.py": "", "requirements.txt": ""},
            ". .venv/bin/activate && python manage.py test",
        ),
        (NODE | {"Gemfile": "", "bun.lock": ""}, "bun run test"),
    ],
)
def test_init_finds_the_test_command(repository, files, check):
    repository.commit(files)

    repository.ok("init", "--yes")

    assert policy(repository)["check"][0]["run"] == check


@pytest.mark.parametrize(
    ("files", "ending"),
    [
        ({"pyproject.toml": "[project]\noptional-dependencies = {dev = [], tests = []}"}, "-q -e '.[tests]' pytest"),
        ({"pyproject.toml": "[project]\n[dependency-groups]\ndev = []"}, "-q --group dev -e . pytest"),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting =\n  a"}, "-q -e '.[testing]' pytest"),
        ({"setup.py": "setup(extras_require={'test': []})"}, "-q -e '.[test]' pytest"),
        ({"requirements/tests.txt": "", "requirements/dev.txt": ""}, "-q -r requirements/tests.txt pytest"),
        (
            {"uv.lock": "", "pyproject.toml": "[project.optional-dependencies]\ntest = []"},
            "uv sync --extra test && uv pip install pytest",
        ),
    ],
)
def test_set_up_installs_what_the_tests_need_wherever_python_lists_it(repository, files, ending):
    repository.commit(UNITTEST | files)

    result = repository.ok("init")

    workspace = policy(repository)["workspace"]
    assert workspace["setup"].endswith(ending) and ending in result.out
    assert sorted(workspace["inputs"]) == sorted(files)


@pytest.mark.parametrize(
    ("files", "setup", "why"),
    [
        ({"gradlew": ""}, GRADLE_SET_UP, "Gradle fetches"),
        ({"gradlew": "", "Makefile": "test:\n\t$(GRADLE) test\n"}, GRADLE_SET_UP, "Gradle"),
        ({"go.mod": "", "Makefile": "test: a\n\tgo test\na:\n\tgo install a@v1\n"}, "go mod download", "`go install`"),
        ({"go.mod": "", "Makefile": "GO ?= go\ntest:\n\t$(GO) install a@v1\n"}, "go mod download", "`go install`"),
        ({"go.mod": "", "Makefile": "test:\n\tgo test\nother:\n\tgo install a@v1\n"}, "go mod download", None),
        ({"go.mod": "", "vendor/modules.txt": ""}, "go version", None),
    ],
)
@pytest.mark.parametrize("before", [{}, {"harness.toml": "workers = 2\n"}])
def test_a_check_gets_the_network_only_where_set_up_cannot_fetch_all(repository, files, setup, why, before):
    repository.commit(files | before)

    repository.ok("init")

    assert policy(repository)["workspace"]["setup"] == setup
    assert policy(repository)["check"][0].get("network", False) == bool(why)
    assert not why or re.search(rf"^# .*{why}.*\nnetwork = true$", (repository.path / "harness.toml").read_text(), re.M)


def test_a_check_of_your_own_keeps_the_set_up_that_it_can_use(repository):
    repository.commit(NODE | {"package-lock.json": "", "go.mod": ""})

    repository.ok("init", "--check", "npm run unit")

    assert policy(repository)["workspace"] == {
        "setup": "npm ci",
        "inputs": ["package-lock.json", "package.json"],
        "keep": ["node_modules"],
    }


def test_a_check_of_your_own_that_would_miss_the_environment_is_pointed_out(repository):
    repository.commit(UNITTEST | {"setup.py": ""})

    assert "Your check has no set-up" in repository.ok("init", "--check", "pytest").out

    assert "workspace" not in policy(repository)


def test_a_check_that_init_adds_to_your_policy_comes_with_its_set_up(repository):
    repository.commit(NODE | {"harness.toml": "workers = 2\n"})

    repository.ok("init")

    assert policy(repository)["workspace"]["setup"] == "npm install --no-package-lock"


def test_init_names_the_tests_that_its_check_leaves_out(repository):
    repository.commit(NODE | UNITTEST | {"CMakeLists.txt": "include(CTest)"})

    said = repository.ok("init").out

    assert "add a check: `python3 -m unittest`" in said and "ctest --test-dir" in said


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


@pytest.mark.parametrize(
    ("files", "more"),
    [
        (["shop/migrations/1.py", "mydb/migrate/notes.md"], []),
        (["db/migrate/1.rb", "api/alembic/versions/1.py"], ["**/alembic/versions/", "**/db/migrate/"]),
    ],
)
def test_init_lets_chains_start_early_and_orders_the_folders_of_migrations(repository, files, more):
    repository.commit(dict.fromkeys(files, ""))

    repository.ok("init", "--yes")

    assert policy(repository)["schedule"] == {"after": "built", "ordered": ["**/migrations/", *more]}


def test_doctor_suggests_starting_chains_early_until_the_policy_chooses(project):
    def suggestions():
        return [each for each in project.ok("doctor", "--json").json["diagnoses"] if each["name"] == "schedule"]

    project.ok("add", "First")
    assert suggestions() == []

    project.ok("add", "Second", "--after", "first")
    [suggestion] = suggestions()
    assert suggestion["result"] == "ok" and 'after = "built"' in suggestion["hint"]

    project.configure(schedule={"after": "landed"})
    assert suggestions() == []


def test_doctor_passes_on_a_sound_project_and_calls_no_agent(project):
    project.add("api", builds=write("a.txt"))
    project.plan()

    assert project.ok("doctor", "--json").json["ok"]

    assert project.calls("api") == []


def test_doctor_shows_why_a_check_fails_on_the_target(project):
    project.checks("echo no module named shop; false")

    result = project.harness("doctor")

    assert result.code == 1 and "no module named shop" in result.out


def test_doctor_says_what_to_ignore_so_that_a_checks_leavings_stay_out_of_the_work(project):
    leaves = "mkdir -p src/__pycache__ && touch src/__pycache__/a.pyc a.o report.xml deps/cache"
    project.commit({"src/a.py": ""})
    project.configure(workspace={"setup": "mkdir -p deps && touch deps/a", "keep": ["deps"]})
    project.checks(leaves, exclusive=["alone"])

    [warning] = [each for each in project.ok("doctor", "--json").json["diagnoses"] if each["result"] == "warning"]

    project.commit({".gitignore": warning["hint"].partition(": ")[2].replace(", ", "\n")})
    before = project.tip
    project.add("api", builds=f"{leaves}; {write('a.txt')}")
    project.run()
    assert project.git("diff", "--name-only", before, "main") == "a.txt"


def test_doctor_tells_the_faults_of_a_set_up_and_of_each_check_apart(project):
    checks = {
        "empty": "echo 'Ran 0 tests in 0.000s'",
        "program": "no-such-runner",
        "package": f"{sys.executable} -c 'import no_such_package'",
    }
    project.configure(
        workspace={"setup": "echo more >> README.md"},
        check=[{"name": name, "run": run, "exclusive": ["alone"]} for name, run in checks.items()],
    )

    found = {each["name"]: each for each in project.harness("doctor", "--json").json["diagnoses"]}

    assert found["set-up"]["detail"].startswith("changes README.md")
    assert "seems to run no test" in found["check empty"]["detail"]
    assert found["check program"]["hint"].startswith("install no-such-runner")
    assert "install no_such_package" in found["check package"]["hint"]


def test_doctor_tries_a_failing_set_up_only_once(project):
    checks = [{"name": name, "run": "true"} for name in ("lint", "tests")]
    project.configure(workspace={"setup": "echo no registry; false"}, check=checks)

    result = project.harness("doctor")

    assert result.code == 1 and result.out.count("set-up exited 1: no registry") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
def test_doctor_gives_a_check_no_cache_that_claudes_own_sandbox_would_not(project):
    need(not explain_unusable(), "bubblewrap")
    project.configure(agents={"claude": {"command": sys.executable}}, roles={"build": ["claude"]})
    project.checks('touch "${XDG_CACHE_HOME:-$HOME}/lock"', exclusive=["alone"])

    assert "so claude cannot try its work" in project.harness("doctor").out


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


def test_a_set_up_that_installs_hooks_leaves_the_owners_git_config_alone(project):
    project.configure(workspace={"setup": "git config core.hooksPath .hooks"})

    assert "passes on main" in project.ok("doctor").out
    assert "hooksPath" not in (project.path / ".git/config").read_text()


def test_init_adds_a_key_to_a_policy_whose_first_check_is_in_a_browser(repository):
    repository.commit({"harness.toml": tomlkit.dumps({"check": [tomllib.loads((NOTES / "check.toml").read_text())]})})

    repository.ok("init")

    assert len(policy(repository)["signers"]) == 1


@pytest.mark.parametrize("history", ["linear", "merge"])
def test_init_makes_merges_only_where_the_history_has_them(repository, history):
    repository.commit(UNITTEST)
    side = repository.branch("side", {"side.txt": "x"})
    repository.git("merge", "-q", "--no-edit", "--ff-only" if history == "linear" else "--no-ff", side)

    repository.ok("init", "--yes")

    assert policy(repository)["history"] == history
