"""Reads from a check's output whether its test runner found anything to run."""

import re

# Each runner's way of saying that it ran nothing, or skipped all that it found.
_NONE = (
    r"^Ran 0 tests\b|^NO TESTS RAN|^Found 0 test\(s\)",  # unittest, Django, Bun
    r"^Ran (\d+) tests? in .*\s+OK \(skipped=\1\)",
    r"^=* ?(?:no tests ran|(?:\d+ (?:skipped|deselected|warnings?),? )+)(?:, \d+ warnings?)? ?in \d",  # pytest
    r"\[no test files\]$|\[no tests to run\]$",  # Go
    r"^test result: ok\. 0 passed|\b0 tests run\b",  # Cargo, nextest
    r"^[#\u2139] (?:tests|pass) 0$|^1\.\.0\b",  # Node, TAP
    r"^ *0 passing\b|^ *Tests:? +(\d+) skipped(?:, \2 total| \(\2\))",  # Mocha, Jest, Vitest
    r"^0 (?:examples|runs|tests|specs), |\bExecuted 0 tests\b",  # RSpec, Minitest, ExUnit, Jasmine, XCTest
    r"\bTests run: 0,|\bTests are skipped\.|^> Task \S*:test (?:NO-SOURCE|SKIPPED)",  # Maven, Gradle
    r"\b[Nn]o tests? (?:files |specs )?(?:were |is )?(?:found|to run|executed|available|specified)\b",
    r"\b0 tests from 0 test (?:suites|cases) ran|^No tests ran|^0 Tests 0 Failures",  # GoogleTest, Catch2, Unity
)
# Make says this of one folder even if another runs tests, in any words or none. So it must be the whole output.
_IDLE_MAKE = re.compile(
    r"(?:.*: Entering directory .*\n)?"
    r"g?make(?:\[\d+\])?: (?:Nothing to be done for .(?:test|check).*|.(?:test|check). is up to date\.?)"
    r"(?:\n.*: Leaving directory .*)?"
)
# Any sign that some test did run, in this runner or in another that the same command started.
_SOME = (
    r"(?i:\b[1-9]\d* (?:passed|passing|pass\b|tests? passed|tests? run|examples?,|runs?,|specs?,|tests?, \d))",
    r"^ *(?:--- )?PASS(?:ED)?:? +\S",
    r"^Ran ([1-9]\d*) tests? (?!in .*\s+OK \(skipped=\1\))",
    r"^ok\s+(?!.*\[no tests to run\])\S|^[#\u2139] pass [1-9]",
    r"\b(?:Tests run|Passed): +[1-9]|\bExecuted [1-9]|^100% tests passed|^OK \([1-9]\d* tests?",
    r"^> Task \S*[tT]est(?: UP-TO-DATE| FROM-CACHE)?$",
    r"(?i:\b[1-9]\d* (?:x?failed|xpassed|succeeded|successful|assertions?|test cases?|(?:checks?|specs?) passed)\b)",
    r"(?<!Ran )(?<!running )\b[1-9]\d* [Tt]ests?\b(?! skipped)",  # Those two count skipped tests as well.
    r"(?i:\ball (?:\w+ )?tests (?:have )?(?:passed|successful)|\b(?:pass|passed|ok|checks|assertions): +[1-9])",
    r"^\[ +OK \]|[:\w] ?PASS(?:ED)?\b(?! +\])|\.\.\. ?ok$|^ *[\u2713\u2714] ",  # The line of a single test.
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m|\r")


def ran_no_test(output: bytes) -> bool:
    """Tell whether a runner says that it ran no test, and nothing shows that another did. A linter says neither."""
    if len(output) > 2**20:  # So much output does not come from running nothing.
        return False
    text = _COLOUR.sub("", output.decode(errors="replace"))
    if _IDLE_MAKE.fullmatch(text.strip()):
        return True
    return bool(re.search("|".join(_NONE), text, re.MULTILINE) and not re.search("|".join(_SOME), text, re.MULTILINE))
