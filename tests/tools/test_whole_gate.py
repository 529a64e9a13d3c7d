"""`init` proposes a project's other checks, and `doctor` says what its set-up costs."""

import json
import re
import shutil
import tomllib

import pytest

from tests.support.binaries import need
from tests.support.project import eventually, write

PYTHON = {"tests/test_a.py": "", "shop/__init__.py": "", "pyproject.toml": "[project]\n"}
IN_VENV = ". .venv/bin/activate && "
HOOKS = """repos:
- repo: https://example.com/ruff-pre-commit
  rev: v0.5.1
  hooks:
  - {id: ruff, args: [--fix]}
  - id: ruff-format
- repo: local
  hooks:
  - id: check-yaml
  - id: end-of-file-fixer
  - id: no-commit-to-branch
  - {id: black, args: [--check]}
  - {id: docs, entry: scripts/docs.sh}
  - {id: later, entry: npm publish, stages: [pre-push]}
"""


def package(**scripts):
    return {"package.json": json.dumps({"scripts": {"test": "jest"} | scripts, "devDependencies": {"a": "1"}})}


def init(repository, files, *options):
    repository.commit(files)
    done = repository.ok("init", "--json", *options).json
    policy = tomllib.loads((repository.path / "harness.toml").read_text())
    assert done["checks"] == {check["name"]: check["run"] for check in policy.get("check", ())}
    return done["checks"], " ".join(done["notes"]), policy


@pytest.mark.parametrize("before", [{}, {"harness.toml": "workers = 2\n"}])
def test_lint_types_and_build_become_checks_after_the_tests(new_repository, before):
    scripts = package(
        lint="eslint --fix-dry-run src/deploy.js",
        typecheck="tsc --noEmit",
        build="echo ready to publish && cargo build --release && electron-builder --publish never",
        release="npm run build && npm publish",
        test="bun test tests/**/*.ts",
        **{"format:check": "prettier --check ."},
    )

    checks, _, _ = init(new_repository, scripts | {"pnpm-lock.yaml": ""} | before)

    assert list(checks.items()) == [
        ("tests", "pnpm test"),
        ("lint", "pnpm run lint"),
        ("format", "pnpm run format:check"),
        ("types", "pnpm run typecheck"),
        ("build", "pnpm run build"),
    ]


@pytest.mark.parametrize(
    ("files", "why"),
    [
        (package(build="tsc", postbuild="npm publish"), "publishes or deploys"),
        (package(build="tsc", prebuild="yarn ship", ship="aws s3 sync dist s3://a"), "publishes or deploys"),
        (package(build="run-s build:*", **{"build:site": "gh-pages -d dist"}), "publishes or deploys"),
        (package(build='concurrently "npm:a"', a="docker buildx build --push ."), "publishes or deploys"),
        (package(build="bash ci/all.sh") | {"ci/all.sh": "tsc\ngit -C out push\n"}, "publishes or deploys"),
        (package(build="node b.js") | {"b.js": "spawnSync('npm', ['publish'])"}, "publishes or deploys"),
        (
            package(build="turbo run build") | {"web/package.json": '{"scripts": {"postbuild": "vercel --prod"}}'},
            "publishes or deploys",
        ),
        (
            package() | {"Makefile": "UP = twine upload\nbuild: a\n\tcc\na:\n\t$(MAKE) b\nb:\n\ttrue\n\n\t@$(UP) x\n"},
            "publishes or deploys",
        ),
        (
            package() | {"Makefile": "include a\nbuild: c\n", "a": "include b\n", "b": "c:\n\ttwine upload x\n"},
            "publishes or deploys",
        ),
        (package(build="make -j 2") | {"Makefile": ".PHONY: all\nall:\n\tgit push\n"}, "publishes or deploys"),
        (package(lint="eslint . --fix"), "rewrites files"),
        (package(lint="eslint .", prelint="prettier -w ."), "rewrites files"),
        (package() | {"Makefile": "lint:\n\tblack --check a\n\tisort .\n"}, "rewrites files"),
        (package(build="tsc -w"), "never ends"),
        (package(typecheck="tsc --noEmit --watch"), "never ends"),
    ],
)
def test_a_step_that_publishes_rewrites_or_watches_is_named_and_left_out(new_repository, files, why):
    checks, notes, _ = init(new_repository, files)

    assert list(checks) == ["tests"] and f"is not a check, as it {why}" in notes


def test_tests_that_deploy_are_no_check_and_your_own_still_gets_the_set_up(new_repository):
    checks, notes, _ = init(new_repository, package(posttest="firebase deploy", lint="eslint ."))
    assert not checks and "`npm test` is not a check, as it publishes or deploys" in notes

    assert new_repository.ok("init", "--check", "npx jest", "--json").json["checks"] == {
        "tests": "npx jest",
        "lint": "npm run lint",
    }
    assert "npm install" in (new_repository.path / "harness.toml").read_text()


def test_what_another_check_runs_is_not_proposed_again(new_repository):
    files = package(pretest="npm run lint", lint="eslint .", build="tsc", spell="cspell .")
    files |= {"Makefile": "build:\n\tnpm run build\n"}
    files |= {".husky/pre-commit": "#!/bin/sh\nnpx lint-staged\nnpm run lint\nnpm run spell\n"}

    checks, notes, _ = init(new_repository, files)

    assert checks == {"tests": "npm test", "build": "make build", "pre-commit": "npm run spell"}
    assert "`npx lint-staged` is not a check" in notes


def test_a_python_project_gets_its_tools_and_hooks_and_set_up_installs_them(new_repository):
    settings = '[project]\n[dependency-groups]\nlint = ["mypy>=1.8", "types-PyYAML"]\n[tool.ruff]\n[tool.mypy]\n'
    files = {"pyproject.toml": settings, ".pre-commit-config.yaml": HOOKS, "scripts/docs.sh": "mkdocs gh-deploy\n"}

    checks, notes, policy = init(new_repository, PYTHON | files)

    skipped = "ruff,ruff-format,end-of-file-fixer,no-commit-to-branch,docs"
    assert [run.removeprefix(IN_VENV) for run in checks.values()][1:] == [
        "ruff check --no-fix .",
        "mypy shop",
        "ruff format --check .",
        f"env SKIP={skipped} pre-commit run --all-files",
    ]
    assert skipped.replace(",", ", ") in notes and ".pre-commit-config.yaml" in policy["workspace"]["inputs"]
    assert policy["workspace"]["setup"].endswith(
        "install -q 'mypy>=1.8' pre-commit ruff==0.5.1 types-PyYAML && .venv/bin/pre-commit install-hooks"
    )


def test_a_pre_commit_that_only_the_checkout_has_is_not_made_a_check(new_repository):
    program = new_repository.path / ".venv/bin/pre-commit"
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    (program.parent.parent / ".gitignore").write_text("*")
    others = (each for each in new_repository.env["PATH"].split(":") if not shutil.which("pre-commit", path=each))
    new_repository.env["PATH"] = ":".join([str(program.parent), *others])

    checks, notes, _ = init(new_repository, {"go.mod": "", ".pre-commit-config.yaml": HOOKS})

    assert list(checks) == ["tests"] and "pre-commit is not on PATH" in notes


def test_a_front_end_beside_other_tests_gets_its_packages_installed(new_repository):
    files = {"go.mod": "", "package.json": '{"scripts": {"lint": "eslint ."}, "dependencies": {"a": "1"}}'}

    checks, _, policy = init(new_repository, files | {"package-lock.json": ""})

    assert (checks["lint"], policy["workspace"]["setup"]) == ("npm run lint", "go mod download && npm ci")
    assert policy["workspace"]["keep"] == ["node_modules"]


def test_a_proposed_check_sends_back_work_that_breaks_it(project):
    need(shutil.which("make"), "make")
    del project.policy["check"]
    project.configure()
    project.commit({"Makefile": "test:\n\techo 1 passed\nlint:\n\t! grep -q TODO a.txt\n"})
    project.ok("init")
    project.git("commit", "-qam", "Add the checks")
    project.add("api", builds=[write("a.txt", "TODO"), write("a.txt", "done")])

    project.run()

    assert "make lint" in project.prompts("api")[1] and project.on_target("a.txt") == "done"


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[project]\n[tool.setuptools_scm]\nwrite_to = "shop/_version.py"'},
        {"pyproject.toml": '[project]\n[tool.setuptools_scm]\nversion_file = "shop/_version.py"', "uv.lock": ""},
        {"pyproject.toml": "[project]\n[tool.hatch.build]\nhooks.vcs.version-file = 'shop/_version.py'"},
        {"setup.py": "setup(use_scm_version={'write_to': 'shop/_version.py'})"},
    ],
)
def test_a_generated_version_file_is_kept(new_repository, files):
    assert init(new_repository, PYTHON | files)[2]["workspace"]["keep"] == [".venv", "*.egg-info", "/shop/_version.py"]


def test_doctor_times_set_up_and_names_what_to_keep_so_that_it_runs_once(project):
    runs = project.root / "runs"
    project.commit({"shop/a.py": "", ".gitignore": "_version.py\n.venv\n"})
    setup = f"echo >> {runs}; mkdir -p .venv; touch .venv/a shop/_version.py"
    project.configure(workspace={"setup": setup, "inputs": ["README.md"], "keep": [".venv"]})
    project.checks("test -f shop/_version.py", exclusive=["alone"])

    def diagnose():
        runs.write_text("")
        found = [each for each in project.ok("doctor", "--json").json["diagnoses"] if each["name"] == "set-up"]
        return *found, len(runs.read_text())

    warning, times = diagnose()
    assert re.match(r"takes \d+\.\ds in a new worktree, .* leaves out shop/_version.py", warning["detail"])
    assert (warning["result"], times) == ("warning", 2)
    project.configure(workspace={"keep": [".venv", json.loads(warning["hint"].partition(": ")[2])]})
    cured, times = diagnose()
    assert (cured["result"], times) == ("ok", 1) and "is skipped until" in cured["detail"]


def test_doctor_says_that_it_is_setting_up_while_that_lasts(project):
    pause = project.pause()
    project.configure(workspace={"setup": pause.script})

    doctor = project.start("doctor")

    eventually(lambda: "setting up, for " in doctor.err)
    pause.release()
    assert "before every attempt and check" in doctor.finish().out
