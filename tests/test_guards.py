from tests.guards import GUARDS, ROOT


def test_every_listed_guard_and_its_test_still_exist():
    tests = (ROOT / "tests/scenarios/test_promises.py").read_text()

    for _, name, guard, _, test in GUARDS:
        assert (ROOT / "harness" / name).read_text().count(guard) == 1, (name, guard)
        assert test in tests
