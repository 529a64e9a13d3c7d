"""Whether a check's output shows that no test ran."""

import pytest

from harness.model.gate.runner_output import ran_no_test

NONE = [
    "\n-----\nRan 0 tests in 0.000s\n\nOK\n",
    "ss\n-----\nRan 2 tests in 0.000s\n\nOK (skipped=2)\n",
    "collected 0 items\n\n==== no tests ran in 0.01s ====\n",
    "\x1b[33m3 deselected, 1 warning in 0.01s\x1b[0m\n",
    "?   \tshop\t[no test files]\nok  \tshop/api\t0.002s [no tests to run]\n",
    "   Compiling shop\n" * 30 + "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored\n",
    "TAP version 13\n1..0\n# tests 0\n# pass 0\n",
    "No tests found, exiting with code 0\n",
    "No test files found, exiting with code 0\n",
    "Tests:       2 skipped, 2 total\n",
    "\n  0 passing (1ms)\n",
    "No examples found.\n0 examples, 0 failures\n",
    "[INFO] No tests to run.\n[INFO] BUILD SUCCESS\n",
    "> Task :compileJava\n> Task :test NO-SOURCE\n",
    "Test project /build\nNo tests were found!!!\n",
    "make: Nothing to be done for 'test'.\n",
    "make: Entering directory '/a'\nmake: 'test' is up to date.\nmake: Leaving directory '/a'\n",
    "[==========] 0 tests from 0 test suites ran. (0 ms total)\n[  PASSED  ] 0 tests.\n",
    "=======\nNo tests ran\n",
    "-------\n0 Tests 0 Failures 0 Ignored\nOK\n",
    "running 2 tests\ntest a ... ignored\n\ntest result: ok. 0 passed; 0 failed; 2 ignored\n",
]
SOME = [
    "Ran 3 tests in 0.000s\n\nOK (skipped=2)\n",
    "==== 1 passed, 3 skipped in 0.01s ====\n",
    "ok  \tshop/api\t0.002s\n",
    "test result: ok. 4 passed; 0 failed; 0 ignored\n",
    "# tests 2\n# pass 2\n",
    "10 examples, 0 failures\n",
    "[INFO] Tests run: 5, Failures: 0\n",
    "> Task :api:test\n",
    "100% tests passed, 0 tests failed out of 3\n",
    "[  PASSED  ] 12 tests.\n",
    "All tests passed (12 assertions in 3 test cases)\n",
    "3 Tests 0 Failures 0 Ignored\nOK\n",
    "All tests passed\n",
    "Running 3 test cases...\n\n*** No errors detected\n",
    "100%: Checks: 3, Failures: 0, Errors: 0\n",
    "# TOTAL: 3\n# PASS:  3\n",
    "2 xfailed in 0.1s\n",
]


@pytest.mark.parametrize("output", NONE)
def test_the_common_runners_are_understood(output):
    assert ran_no_test(output.encode())


@pytest.mark.parametrize("output", SOME)
def test_one_runner_that_ran_a_test_is_enough(output):
    assert not ran_no_test(output.encode()) and not any(ran_no_test((empty + output).encode()) for empty in NONE)


@pytest.mark.parametrize(
    "rest", ["./run\nfine\n", "make[1]: Entering directory '/b'\nmake[1]: Leaving directory '/b'\n"]
)
def test_one_idle_folder_says_nothing_of_the_others(rest):
    assert not ran_no_test(f"make[1]: Nothing to be done for 'test'.\n{rest}".encode())


def test_a_check_that_is_no_test_runner_is_left_alone():
    assert not ran_no_test(b"") and not ran_no_test(b"All checks passed!\nSuccess: no issues found in 3 files\n")
