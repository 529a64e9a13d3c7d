"""Whether a check's output shows that no test ran."""

import pytest

from harness.core.runner_output import ran_no_test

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
]


@pytest.mark.parametrize("output", NONE)
def test_the_common_runners_are_understood(output):
    assert ran_no_test(output.encode())


@pytest.mark.parametrize("output", SOME)
def test_one_runner_that_ran_a_test_is_enough(output):
    assert not ran_no_test(output.encode()) and not any(ran_no_test((empty + output).encode()) for empty in NONE)


def test_a_check_that_is_no_test_runner_is_left_alone():
    assert not ran_no_test(b"") and not ran_no_test(b"All checks passed!\nSuccess: no issues found in 3 files\n")
