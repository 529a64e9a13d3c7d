"""Makes the test command that `init` has found write a report, and adds the command that runs only some tests.

A check fails without its report, so a command is changed only if it is known to the letter.
"""

import json
import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from harness.model.config.policy import PROVIDED_REPORT
from harness.tools.onboarding.detect import Read

_FILE = f'"{PROVIDED_REPORT}"'
_PATTERN = '"$HARNESS_TEST_PATTERN"'
_OLDEST_NODE = (20, 8)
"""The first with a JUnit reporter."""
_ONE_COMMAND = re.compile(r"""(?:[\w \t@%+=:,./*{}-]|"[^"$`\\\n]*"|'[^'\n]*')+""")
_VARIABLES = r"(?:cross-env )?(?:\w+=\S* +)*"


@dataclass(frozen=True)
class Installed:
    """What a check would find on this machine."""

    node: tuple[int, ...] = ()
    """Its version."""
    has_nextest: bool = False
    has_pre_commit: bool = False


@dataclass(frozen=True)
class Reporting:
    run: str
    select: str
    report: str = PROVIDED_REPORT


def add_report(command: str, files: Collection[str], read: Read, installed: Installed) -> Reporting | None:
    """Return a recipe's test command with a report and a way to select tests, or None if those might not work."""
    match command.split():
        case ["go", "test", "./..."]:
            select = f"go test -json -count=1 -run ^{_PATTERN} ./... > {_FILE}"
            return Reporting(f"go test -json ./... > {_FILE}", select)
        case ["cargo", "test", *options] if installed.has_nextest:
            return _for_nextest(options, files, read)
        case ["mvn" | "./mvnw", *_]:
            return _for_maven(command, files, read)
        case ["./gradlew", "test"]:
            return _for_gradle(files, read)
        case ["npm" | "pnpm" | "yarn" | "bun" as manager, *_, "test"]:
            return _for_package_script(manager, read, installed)
    return _for_pytest(command, read)


def _for_pytest(command: str, read: Read) -> Reporting | None:
    runner, found, paths = command.partition("pytest -q")
    settings = "".join(
        map(read, ("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "pyproject.toml", "setup.cfg"))
    )
    if not found or re.search(r"no:junitxml|--junit-?prefix", settings):
        return None
    # Otherwise one file that cannot be loaded hides every test, and a known failure would let anything land.
    pytest = f"{runner}{found} --continue-on-collection-errors --junitxml={_FILE}"
    return Reporting(pytest + paths, f'{pytest} "$@"')


def _for_package_script(manager: str, read: Read, installed: Installed) -> Reporting | None:
    """Return the commands for a `test` script that only runs Vitest or Node's runner, with no report of its own."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        scripts = json.loads(read("package.json"))["scripts"]
        script = scripts["test"].strip()
        if not _ONE_COMMAND.fullmatch(script) or re.search(r"reporter|outputFile|[nN]ame-?[pP]attern| -[t-] ", script):
            return None
        with_options = "npm test --" if manager == "npm" else f"{manager} run test"
        if re.match(rf"{_VARIABLES}vitest(?!\S)", script):
            return _for_vitest(with_options, shlex.split(script))
        node = re.fullmatch(rf"({_VARIABLES}node (?:.* )?--test)( .*)?", script)
        if not node or installed.node < _OLDEST_NODE or not _are_all_options(node[1].partition("node ")[2]):
            return None
        if _are_all_options(node[2] or ""):
            return _for_node(with_options, "")
        # Node takes whatever follows a file for another file, so the script itself has to be written out.
        if not (scripts.keys() & {"pretest", "posttest"} or script.startswith("cross-env")):
            return _for_node(f'PATH="$PWD/node_modules/.bin:$PATH" {node[1]}', node[2])
    return None


def _are_all_options(arguments: str) -> bool:
    rest = re.sub(r"(?<!\S)(?:--import|--require|--loader|-r) +\S+", "", arguments)
    return all(word.startswith("-") for word in shlex.split(rest))


def _for_vitest(command: str, words: list[str]) -> Reporting | None:
    if any(re.fullmatch(r"related|bench|list|typecheck|--(?:changed|shard|ui)(?:=.*)?", word) for word in words):
        return None
    once = "" if {"run", "--run"} & set(words) else " --run"
    run = f"{command}{once} --reporter=default --reporter=junit --outputFile.junit={_FILE}"
    return Reporting(run, f'{_replace_each_id("${id%% > *}")}; {run} -t {_PATTERN} "$@"')


def _for_node(command: str, paths: str) -> Reporting:
    """Select by every title in an id, since Node runs a subtest only if its parent's name matches."""
    log = "--test-reporter=spec --test-reporter-destination=stdout"
    run = f"{command} {log} --test-reporter=junit --test-reporter-destination={_FILE}"
    titles = r"""titles=$(printf '%s\n' "$@" | sed 's/[][\^$.*+?(){}|]/./g; s/ > /|/g' | paste -sd '|' -)"""
    patterns = f'--test-name-pattern={_PATTERN} --test-name-pattern="^($titles)$"'
    return Reporting(run + paths, f"{titles}; {run} {patterns}{paths}")


def _for_nextest(options: list[str], files: Collection[str], read: Read) -> Reporting | None:
    manifests = "\n".join(read(name) for name in files if name.rpartition("/")[2] == "Cargo.toml")
    has_own_harness = re.search(r"\[\[test\]\][^\[]*harness *= *false", manifests)
    if (has_own_harness and ".config/nextest.toml" not in files) or not _has_rust_test(files, read):
        return None
    # A profile of its own, since the project's settings would overrule a tool's in any other.
    settings = f"""printf '[profile.harness.junit]\\npath = "%s"\\n' {_FILE} > "$TMPDIR/nextest.toml\""""
    flags = '--no-fail-fast --status-level fail --profile harness --tool-config-file "harness:$TMPDIR/nextest.toml"'
    run = f"{settings} && {' '.join(['cargo nextest run', *options, flags])}"
    libraries = (name for name in files if name == "src/lib.rs" or (options and name.endswith("/src/lib.rs")))
    # nextest runs no doctests. They go first, so that a known failure of another test cannot keep them from running.
    has_doctests = any(libraries) and not re.search(r"doctest *= *false|cdylib|staticlib", manifests)
    doctests = f"{' '.join(['cargo test --doc', *options])} && " if has_doctests else ""
    return Reporting(doctests + run, f'{_replace_each_id("${id#* }")}; {run} "$@"')


def _has_rust_test(files: Collection[str], read: Read) -> bool:
    """Tell whether there is a test for nextest to run. It fails if there is none."""
    return any(re.search(r"#\[[\w:]*test\b", read(name)) for name in sorted(files) if name.endswith(".rs"))


def _for_maven(command: str, files: Collection[str], read: Read) -> Reporting | None:
    poms = "\n".join(read(name) for name in files if name.rpartition("/")[2] == "pom.xml")
    if not _has_jvm_test(files) or re.search(
        r"<(?:reportsDirectory|disableXmlReport|test)>|<build>\s*<directory>", poms
    ):
        return None
    # The star takes in each case of a parametrised test. A failure in one module must not stop the others.
    chosen = """-Dtest="$(printf '%s*,' "$@")" -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false"""
    return Reporting(
        command, f"{command} {chosen} -Dmaven.test.failure.ignore", "**/target/surefire-reports/TEST-*.xml"
    )


def _for_gradle(files: Collection[str], read: Read) -> Reporting | None:
    """Select whole classes, since Gradle reports a method by its display name, which `--tests` does not take."""
    builds = "\n".join(read(name) for name in files if name.endswith((".gradle", ".gradle.kts", ".versions.toml")))
    is_unusual = re.search(r"junitXml|buildDir(?:ectory)?(?: *=|\.set)|testResultsDir|android|multiplatform", builds)
    if is_unusual or not _has_jvm_test(files):
        return None
    lenient = "allprojects { tasks.withType(Test).configureEach { filter.failOnNoMatchingTests = false } }"
    settings = f"""echo '{lenient}' > "$TMPDIR/select.gradle\""""
    # Harness has removed the reports, so the task is out of date. Only the cache could stand in for a run.
    gradle = './gradlew -I "$TMPDIR/select.gradle" --no-build-cache --continue test "$@"'
    select = f"{_replace_each_id('--tests=${id%%#*}')}; {settings}; {gradle}"
    return Reporting("./gradlew --continue test", select, "**/build/test-results/test/TEST-*.xml")


def _has_jvm_test(files: Collection[str]) -> bool:
    return any(re.search(r"(?:^|/)src/test/.*(?:Test\w*|Spec)\.(?:java|kt|groovy)$", name) for name in files)


def _replace_each_id(expression: str) -> str:
    """Return the shell loop that puts this expression of `$id` in place of each argument."""
    return f'for id; do shift; set -- "$@" "{expression}"; done'
