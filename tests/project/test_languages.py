"""An ordinary project goes from `init` to a landing in the sandbox, with its real tools and a private registry.

Each language gives its project's files for a list of dependencies. The target needs `one`, and the task adds `two`.
They are used above the test, since a test that is itself edited would be run eight more times.
"""

import importlib.metadata
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tomlkit

from harness.system.process.self_test import explain_unusable
from tests.support.binaries import need
from tests.support.languages import set_in_home, use, use_maven
from tests.support.model import ScriptedModel, Verdict
from tests.support.project import write
from tests.support.registry import LOGIN, PASSWORD, Registry

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")

# Each project's test runs this. The brackets keep it from finding itself.
PROBE = f"""
secret='[{PASSWORD[0]}]{PASSWORD[1:]}|[{LOGIN[0]}]{LOGIN[1:]}'
touch "$XDG_CACHE_HOME/probed"
! {{ env | grep -E "$secret"; grep -RlsE "$secret" "$HOME" "$XDG_CACHE_HOME/.." "$TMPDIR" .; }} | grep .
"""


@pytest.fixture
def registry():
    registry = Registry()
    yield registry
    registry.close()


@pytest.fixture
def model():
    model = ScriptedModel(Verdict("approve"))
    yield model
    model.close()


def python_tests(registry):
    """Serve the dependencies and this machine's pytest, and return what makes a project's test."""
    for name in ("one", "two"):
        registry.add_wheel(name, {f"{name}.py": f"NAME = {name!r}"})
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        installed = importlib.metadata.distribution(name)
        files = (file for file in installed.files if file.match("*.py") or file.match("*/entry_points.txt"))
        needs = [each for each in installed.requires or () if ";" not in each]
        registry.add_wheel(name, {str(file): file.read_binary() for file in files}, installed.version, needs)

    def tests(names):
        uses = "".join(f"    assert __import__({name!r}).NAME == {name!r}\n" for name in names)
        test = "def test_it():\n    use()\n    assert os.system('sh probe') == 0\n"
        return {"test_it.py": f"import os\ndef use():\n{uses}{test}"}

    return tests


def pip(project, registry):
    # An index that is not trusted is not cached.
    settings = f"index-url = {registry.url_with_password}/simple\ntrusted-host = 127.0.0.1\nno-compile = true\n"
    set_in_home(project, {".config/pip/pip.conf": f"[install]\n{settings}disable-pip-version-check = true\n"})
    tests = python_tests(registry)
    return lambda names: tests(names) | {"requirements.txt": "\n".join(names)}


def uv(project, registry):
    use(project, "uv")
    project.env["UV_DEFAULT_INDEX"] = f"{registry.url_with_password}/simple"
    tests = python_tests(registry)

    def files(names):
        about = {"name": "shop", "version": "1", "requires-python": ">=3.11", "dependencies": names}
        manifest = {"pyproject.toml": tomlkit.dumps({"project": about, "dependency-groups": {"dev": ["pytest"]}})}
        project.edit(manifest, folder := project.root / "locking")
        subprocess.run(["uv", "lock", "-q", "--no-cache"], cwd=folder, env=project.env, check=True)
        return tests(names) | manifest | {"uv.lock": (folder / "uv.lock").read_text()}

    return files


def npm(project, registry):
    use(project, "node", "npm")
    login = f"{registry.url.removeprefix('http:')}/:_authToken={PASSWORD}"
    set_in_home(project, {".npmrc": f"registry={registry.url}\n{login}\naudit=false\n"})
    locked = {name: registry.add_npm_package(name, f"module.exports = '{name}'") for name in ("one", "two")}

    def files(names):
        about = {"name": "shop", "dependencies": dict.fromkeys(names, "1.0.0")}
        packages = {"": about} | {f"node_modules/{name}": locked[name] for name in names}
        uses = "".join(f"require('assert').equal(require('{name}'), '{name}');\n" for name in names)
        return {
            "package.json": json.dumps(about | {"scripts": {"test": "node test.js"}}),
            "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": packages}),
            "test.js": f"{uses}require('child_process').execSync('sh probe', {{stdio: 'inherit'}});",
        }

    return files


def go(project, registry):
    use(project, "go")
    registry.use_tls(certificate := Path(project.env["HOME"], "registry.pem"))  # Go sends a password over nothing else.
    project.env["SSL_CERT_FILE"] = str(certificate)
    set_in_home(project, {".config/go/env": f"GOPROXY={registry.url_with_password}\nGOSUMDB=off\n"})
    sums = {
        name: registry.add_go_module(f"example.test/{name}", f'package {name}\nconst Name = "{name}"\n')
        for name in ("one", "two")
    }

    def files(names):
        imports = "".join(f'import "example.test/{name}"\n' for name in names)
        uses = "".join(f'if {name}.Name != "{name}" {{ t.Fail() }}\n' for name in names)
        probe = 'if out, err := exec.Command("sh", "probe").Output(); err != nil { t.Fatal(string(out)) }'
        return {
            "go.mod": "module shop\ngo 1.19\n" + "".join(f"require example.test/{name} v1.0.0\n" for name in names),
            "go.sum": "".join(sums[name] for name in names),
            "shop_test.go": f'package shop\nimport "os/exec"\nimport "testing"\n{imports}'
            f"func use(t *testing.T) {{\n{uses}}}\nfunc TestIt(t *testing.T) {{\nuse(t)\n{probe}\n}}\n",
        }

    return files


def rust(project, registry, token_in="credentials.toml"):
    use(project, "cargo", "cc")
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    config = {
        "source": {"crates-io": {"replace-with": "our-mirror"}},
        "registries": {"our-mirror": {"index": f"sparse+{registry.url}/", "credential-provider": "cargo:token"}},
    }
    settings = {"config.toml": config, "credentials.toml": {"registries": {"our-mirror": {}}}}
    settings[token_in]["registries"]["our-mirror"]["token"] = PASSWORD
    set_in_home(project, {f".cargo/{name}": tomlkit.dumps(table) for name, table in settings.items()})
    for name in ("one", "two"):
        registry.add_crate(name, f'pub const NAME: &str = "{name}";')

    def files(names):
        about = {"name": "shop", "version": "1.0.0", "edition": "2021"}
        manifest = {"package": about, "lib": {"doctest": False}, "dependencies": dict.fromkeys(names, "1")}
        uses = "".join(f'assert_eq!({name}::NAME, "{name}");' for name in names)
        probe = 'assert!(std::process::Command::new("sh").arg("probe").status().unwrap().success());'
        made = {"Cargo.toml": tomlkit.dumps(manifest), "src/lib.rs": f"#[test] fn it() {{ {uses} {probe} }}"}
        project.edit(made, folder := project.root / "locking")
        subprocess.run(["cargo", "generate-lockfile", "-q"], cwd=folder, env=project.env, check=True)
        return made | {"Cargo.lock": (folder / "Cargo.lock").read_text()}

    return files


def rust_with_a_token_in_its_config(project, registry):
    return rust(project, registry, token_in="config.toml")


def maven(project, registry):
    build = use_maven(project, registry)
    for name in ("one", "two"):
        registry.add_jar(name, {f"{name}.txt": name})

    def files(names):
        uses = "".join(f'assertNotNull(getClass().getResource("/{name}.txt"));' for name in names)
        probe = 'assertEquals(0, new ProcessBuilder("sh", "probe").start().waitFor());'
        return build(names) | {
            "src/test/java/ShopTest.java": "import static org.junit.Assert.*;\npublic class ShopTest {\n"
            f"void use() {{ {uses} }}\n@org.junit.Test public void it() throws Exception {{ use(); {probe} }} }}\n",
        }

    return files


@pytest.mark.parametrize("language", [maven, pip, uv, npm, go, rust, rust_with_a_token_in_its_config])
def test_a_project_lands_a_new_dependency_with_the_policy_that_init_wrote(new_repository, registry, model, language):
    need(not explain_unusable(), "bubblewrap")
    project = new_repository
    files = language(project, registry)
    project.commit(files(["one"]) | {"probe": PROBE, ".gitignore": "target\nnode_modules\n.venv\n__pycache__\n"})
    outside = project.env | dict.fromkeys(("XDG_CACHE_HOME", "TMPDIR"), str(project.scripts / "calls"))
    assert subprocess.run(["sh", "probe"], cwd=project.path, env=outside, capture_output=True).returncode == 1
    project.ok("init")
    project.commit({"harness.toml": (policy := (project.path / "harness.toml").read_text())})
    [check] = tomllib.loads(policy)["check"]
    wanted = files(["one", "two"])
    work = f"({check['run']}) >&2\n" + "".join(write(*each) for each in wanted.items())
    agents = {
        "builder": {"family": "a", "command": ["sh", "-ec", work], "network": False},
        "reviewer": {"kind": "chat", "url": f"{model.url}/v1", "model": "qwen"},
    }
    roles = {"build": ["builder"], "review": ["reviewer"]}
    project.edit({"settings.toml": tomlkit.dumps({"agents": agents, "roles": roles})}, project.home)
    project.add("two")
    registry.served.clear()

    project.run()

    [run] = project.receipt("main")["checks"]
    assert run["containment"]["sandbox"] == "bubblewrap" and not run["containment"]["network"]
    if language in (maven, pip, uv, go):
        assert "1 passed; none new; none removed" in project.ok("receipt", "main").out
    assert all(project.on_target(name) == text.strip() for name, text in wanted.items())
    assert list(project.home.glob("**/check-1.state/cache/probed"))
    archives = [path for path in registry.served if path.endswith((".whl", ".tgz", ".zip", "/download", ".jar"))]
    fetched = [name for path in archives for name in ("one", "two") if f"/{name}" in path]
    # Once for the builder's worktree, and once for the check's. To list the target's tests, the check is also run
    # without the caches that the candidate wrote, and those are where Maven and Go keep their downloads.
    assert sorted(fetched) == ["one"] * (3 if language in (maven, go) else 2) + ["two"]
