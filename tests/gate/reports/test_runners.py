"""Each real runner's report is read rightly, with the commands that `init` writes.

Runners are slow, so one landing shows it all. The target has tests of every kind, whose failures are allowed. The task
corrects `double`, which returned its argument, and adds `triple` and some tests.
"""

import json
import os
import re
import shlex
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.binaries import TOOLS, need
from tests.support.languages import use, use_maven
from tests.support.registry import Registry
from tests.support.suite import writes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")


@dataclass
class Sample:
    target: dict[str, str]
    change: dict[str, str]
    passed: int
    """On the target with the change, as are the next two."""
    skipped: int
    failing: dict[str, tuple]
    """The words in each failure's message, its file and its line, by how its finding begins."""
    new: dict[str, str]
    """What each new test does without the change."""
    ignored: str = ""
    """A pattern for the part of an id that only some versions of the runner give."""


@pytest.fixture
def registry():
    registry = Registry()
    yield registry
    registry.close()


def with_pytest(project, _):
    project.policy["workspace"] = {"env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    old = """import pytest
class TestOrders:
    class TestInner:
        def test_same(self):
            assert 1 == 2, "too few"
@pytest.mark.parametrize("n", [1, "a::b"])
def test_each(n):
    assert n == 1
@pytest.mark.skip
def test_skipped(): pass
@pytest.mark.xfail
def test_expected(): assert False
@pytest.fixture
def untidy():
    yield
    raise OSError("still open")
def test_teardown(untidy): pass
"""
    new = """import calc, pytest
@pytest.mark.parametrize("n", [0, 2])
def test_bites(n): assert calc.double(n) == 2 * n
class TestNew:
    def test_idle(self): assert calc.double(0) == 0
"""
    a = "tests/test_a.py"
    return Sample(
        {
            "calc.py": "def double(n): return n",
            a: old,
            "tests/test_b.py": "def test_same(): pass",
            "tests/test_broken.py": "\nimport nowhere",
        },
        {
            "calc.py": "def double(n): return 2 * n\ndef triple(n): return 3 * n",
            "tests/test_new.py": new,
            "tests/test_triple.py": "from calc import triple\ndef test_triple(): assert triple(1) == 3",
        },
        passed=6,
        skipped=2,
        failing={
            f"{a}::TestOrders::TestInner::test_same fails": ("too few", a, 5),
            f"{a}::test_each[a::b] fails": ("'a::b' == 1", a, 8),
            f"{a}::test_teardown fails": ("still open", a, 16),
            "tests/test_broken.py cannot be loaded": ("No module named 'nowhere'", "tests/test_broken.py", 2),
        },
        new={
            "tests/test_new.py::test_bites": "fails",
            "tests/test_new.py::TestNew::test_idle": "passes",
            "tests/test_triple.py::test_triple": "unbuilt",
        },
    )


def in_javascript(runner, package, old, new):
    """Return the target's files and the change, given the body of the two main test files."""
    head = f"import {{ describe, test }} from '{runner}'; import assert from 'node:assert';"
    target = {
        "package.json": json.dumps({"type": "module"} | package),
        "calc.js": "export const double = n => n",
        "test/a.test.js": head + old,
        "test/b.test.js": f"{head} test('same', () => {{}})",
        "test/broken.test.js": "\nthrow new Error('no settings')",
    }
    return target, {
        "calc.js": "export const double = n => 2 * n, triple = n => 3 * n",
        "test/new.test.js": f"{head} import {{ double }} from '../calc.js';{new}",
        "test/triple.test.js": f"{head} import {{ triple }} from '../calc.js'; import 'node:os';"
        "import data from '../three.js'; test('triples', () => assert.equal(triple(1), data))",
        "three.js": "export default 3",
    }


def with_vitest(project, _):
    use(project, "node", "npm")
    need((installed := TOOLS.resolve() / "vitest/node_modules").exists(), "Vitest")
    links = shlex.join(["ln", "-sf", f"{installed}/.bin", f"{installed}/vitest", "node_modules"])
    project.policy["workspace"] = {"setup": f"mkdir -p node_modules && {links}"}
    old = """
describe('orders', () => describe('in "x" <b>', () => test('same', () => {
  assert.ok(false, 'too few')
})))
test('same', () => {})
test.each([1, 2])('each %i', n => {
  assert.ok(n == 1, 'not one')
})
test.skip('skipped', () => {})
test.todo('later')
test.fails('expected', () => assert.ok(false))
"""
    new = """
describe('new (1+1)', () => test('bites $(x) [a]', () => assert.equal(double(2), 4)))
test('idle', () => assert.equal(double(0), 0))
"""
    package = {"scripts": {"test": "vitest --pool=threads"}}
    a = "test/a.test.js"
    return Sample(
        *in_javascript("vitest", package, old, new),
        passed=7,  # Vitest reports an expected failure as a pass.
        skipped=2,
        failing={
            f'{a} > orders > in "x" <b> > same fails': ("too few", a, 3),
            f"{a} > each 2 fails": ("not one", a, 7),
            "test/broken.test.js cannot be loaded": ("no settings", "test/broken.test.js", 2),
        },
        new={
            "test/new.test.js > new (1+1) > bites $(x) [a]": "fails",
            "test/new.test.js > idle": "passes",
            "test/triple.test.js > triples": "unbuilt",
        },
    )


def with_node(project, _):
    use(project, "node", "npm")
    old = """
describe('orders', () => describe('in "x" <b>', () => test('same', () => {
  assert.ok(false, 'too few')
})))
test('same', () => {})
for (const n of [1, 2]) test(`each ${n}`, () => {
  assert.ok(n == 1, 'not one')
})
test.skip('skipped', () => {})
test('expected', { todo: true }, () => assert.ok(false))
"""
    new = """
test('new (1+1) \\\\', t => t.test('bites $(x) [a]', () => assert.equal(double(2), 4)))
test('idle', () => assert.equal(double(0), 0))
"""
    a = "test/a.test.js"
    return Sample(
        *in_javascript("node:test", {"scripts": {"test": "node --test test/*.test.js"}}, old, new),
        passed=6,
        skipped=2,
        failing={
            'orders > in "x" <b> > same fails': ("too few", a, 3),
            "each 2 fails": ("not one", a, 7),
            "test/broken.test.js cannot be loaded": ("test failed", "test/broken.test.js", None),
        },
        new={"new (1+1) \\ > bites $(x) [a]": "fails", "idle": "passes", "triples": "unbuilt"},
        ignored=r"^test/\S+ > ",
    )


def with_go(project, _):
    use(project, "go")

    def tests(package, body):
        return f'package {package}\nimport "testing"\n{body}'

    old = """func TestSame(t *testing.T) {
    t.Error("too few")
}
func TestEach(t *testing.T) {
    t.Run("one", func(t *testing.T) {})
    t.Run("and two", func(t *testing.T) { t.Fatal("not one") })
}
func TestSkipped(t *testing.T) { t.Skip() }
"""
    new = """func TestBites(t *testing.T) { t.Run("two", func(t *testing.T) { if Double(2) != 4 { t.Fail() } }) }
func TestIdle(t *testing.T) { if Double(0) != 0 { t.Fail() } }
"""
    return Sample(
        {
            "go.mod": "module example.test/shop\ngo 1.19",
            "calc.go": "package shop\nfunc Double(n int) int { return n }",
            "a_test.go": tests("shop", "func TestSame(t *testing.T) {}"),
            "orders/a_test.go": tests("orders", old),
            "broken/a_test.go": tests("broken", "func TestBroken(t *testing.T) { nowhere() }"),
            "more/more.go": "package more",
        },
        {
            "calc.go": "package shop\nfunc Double(n int) int { return 2 * n }",
            "new_test.go": tests("shop", new),
            "more/more.go": "package more\nconst Three = 3",
            "more/more_test.go": tests("more", "func TestThree(t *testing.T) { if Three != 3 { t.Fail() } }"),
        },
        passed=6,
        skipped=1,
        failing={
            "example.test/shop/orders.TestSame fails": ("too few", "orders/a_test.go", 4),
            "example.test/shop/orders.TestEach fails": ("FAIL: TestEach", None, None),
            "example.test/shop/orders.TestEach/and_two fails": ("not one", "orders/a_test.go", 8),
            "example.test/shop/broken cannot be loaded": ("",),  # Before Go 1.24, the cause is only in the log.
        },
        new={
            "example.test/shop.TestBites": "fails",
            "example.test/shop.TestIdle": "passes",
            "example.test/shop/more.TestThree": "unbuilt",
        },
    )


def with_nextest(project, _):
    use(project, "cargo", "cc")
    need((nextest := TOOLS.resolve() / "nextest/bin").exists(), "nextest")
    project.env["PATH"] += f"{os.pathsep}{nextest}"
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    old = """mod orders { mod inner {
    #[test] fn same() {
        assert!(1 > 2, "too few");
    }
} }
#[test] fn same() {}
#[test] #[ignore] fn skipped() {}
#[test] #[should_panic] fn expected() { panic!() }
"""
    new = """mod each { #[test] fn case_1() { assert_eq!(shop::double(2), 4) } }
#[test] fn idle() { assert_eq!(shop::double(0), 0) }
"""
    return Sample(
        {
            "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"',
            ".config/nextest.toml": '[profile.default.junit]\npath = "their-own.xml"',
            "src/lib.rs": "pub fn double(n: i32) -> i32 { n }\n#[test] fn same() {}",
            "tests/a.rs": old,
        },
        {
            "src/lib.rs": "pub fn double(n: i32) -> i32 { 2 * n }\n#[test] fn same() {}\n#[test] fn inline() {}",
            "tests/new.rs": new,
        },
        passed=6,
        skipped=0,  # nextest leaves an ignored test out.
        failing={"shop::a orders::inner::same fails": ("too few", "tests/a.rs", 3)},
        new={"shop::new each": "fails", "shop::new idle": "passes", "shop inline": "inseparable"},
    )


def with_maven(project, registry):
    def tests(package, body):
        imports = "import org.junit.*; import org.junit.runners.*; import static org.junit.Assert.*;"
        return f"package {package}; {imports}\n{body}"

    old = """public class ATest {
    @Test public void same() { fail("too few"); }
    @Test @Ignore public void skipped() {}
    @Test(expected = Error.class) public void expected() { throw new Error(); }
}"""
    broken = """public class BrokenTest {
    @BeforeClass public static void start() { throw new IllegalStateException("no settings"); }
    @Test public void never() {}
}"""
    new = """@org.junit.runner.RunWith(Parameterized.class) public class NewTest {
    @Parameterized.Parameters public static Object[] numbers() { return new Object[] {0, 2}; }
    @Parameterized.Parameter public int n;
    @Test public void bites() { assertEquals(2 * n, Calc.twice(n)); }
    @Test public void idle() { assertEquals(0, Calc.twice(0)); }
}"""
    code, folder = "package shop; class Calc { static int twice(int n) { return %s; } }", "src/test/java"
    return Sample(
        use_maven(project, registry)([])
        | {
            "src/main/java/shop/Calc.java": code % "n",
            f"{folder}/shop/ATest.java": tests("shop", old),
            f"{folder}/other/ATest.java": tests("other", "public class ATest { @Test public void same() {} }"),
            f"{folder}/shop/BrokenTest.java": tests("shop", broken),
        },
        {"src/main/java/shop/Calc.java": code % "2 * n", f"{folder}/shop/NewTest.java": tests("shop", new)},
        passed=6,
        skipped=1,
        failing={
            "shop.ATest#same fails": ("too few", f"{folder}/shop/ATest.java", 3),
            "shop.BrokenTest cannot be loaded": ("no settings", f"{folder}/shop/BrokenTest.java", 3),
        },
        new={"shop.NewTest#bites": "fails", "shop.NewTest#idle": "passes"},
    )


def adopt_what_init_writes(project, files):
    """Have `init` give the policy its check and set-up, and allow the failures that the target has."""
    workspace = project.policy.pop("workspace", {})
    del project.policy["check"]
    project.commit(files | {".gitignore": "target\nnode_modules\n__pycache__\nCargo.lock"})
    project.contain(limits={"repairs": 0})
    project.ok("init")
    written = tomllib.loads((project.path / "harness.toml").read_text())
    [check], workspace = written["check"], written.get("workspace", {}) | workspace
    if "pom.xml" in files:  # Each start of Maven takes seconds. Outside the sandbox, one set-up fetches for all.
        workspace["setup"] = f'[ -d "$HOME/.m2/repository" ] || {workspace["setup"]}'
        project.policy["sandbox"] = {"mode": "off"}
    check |= {"known_failures": "allow", "select": run_once_in_a_workspace(check["select"], check["report"])}
    project.configure(check=[check], workspace=workspace)


def run_once_in_a_workspace(select, report):
    """Make the seven further runs of new tests restore the report of the first, as they would take most of the time."""
    save, restore = f'tar -cPf "$TMPDIR/saved" {report.removeprefix("**/")}', 'tar -xPf "$TMPDIR/saved"'
    return f'if [ -e "$TMPDIR/saved" ]; then {restore}; else {select}; code=$?; {save}; exit $code; fi'


@pytest.mark.parametrize("runner", [with_maven, with_vitest, with_go, with_nextest, with_node, with_pytest])
def test_a_runners_tests_are_known_by_name_and_its_new_ones_are_selected(project, registry, runner):
    sample = runner(project, registry)
    adopt_what_init_writes(project, sample.target)
    project.add("a", builds=writes(sample.change), proof="failing-test")

    project.run()

    [known] = project.ok("tests", "--json").json["checks"]
    found = {re.sub(sample.ignored, "", each["text"].partition(": ")[0]): each for each in known["failing"]}
    assert found.keys() == sample.failing.keys()
    for name, (words, *place) in sample.failing.items():
        assert words in found[name]["text"]
        assert [found[name].get("path"), found[name].get("line")][: len(place)] == place, found[name]
    assert (known["passed"], known["skipped"]) == (sample.passed, sample.skipped)
    [evidence] = project.receipt("a")["changesets"][0]["tests"]
    assert {re.sub(sample.ignored, "", test): kind for test, kind in evidence["examples"].items()} == sample.new
    assert not evidence["caveats"]
    [repeated] = [event["run"]["tests"] for event in project.events("check.ran") if "repeating" in event["on"]]
    assert len(sample.new) <= repeated["passed"] < sample.passed
