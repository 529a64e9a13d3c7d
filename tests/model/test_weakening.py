import pytest

from harness.model.gate.weakening import find_weakened_tests


def patch(*lines):
    return "diff --git a/f b/f\n@@ -1 +1 @@\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        (["-  it('adds up', () => {"], "f loses adds up"),
        (["-  it('adds up', () => {", "+  it.skip('adds up', () => {"], "f gains 1 skip"),
        (["-func TestSum(t *testing.T) {"], "f loses TestSum"),
        (['+\tt.Skip("later")'], "f gains 1 skip"),
        (["-    #[test]", "-    fn sums() {"], "f loses 1 test"),
        (["-class TestCart:", "+class OldCart:"], "f loses TestCart"),
        (["+@mark.skip"], "f gains 1 skip"),
        (["+    @Disabled"], "f gains 1 skip"),
        (["-def test_sum():", "+def test_sum(cart):"], None),
        (["-@pytest.mark.skip(reason='a')", "+@pytest.mark.skip(reason='b')"], None),
        (["+def test_sum():", "+    rows.skip(1)"], None),
    ],
)
def test_each_languages_way_of_losing_a_test(lines, found):
    assert find_weakened_tests({"f": patch(*lines)}) == ((found,) if found else ())


def test_a_test_that_moves_to_another_file_is_not_lost():
    assert find_weakened_tests({"tests/a.py": patch("-def test_sum():"), "tests/b.py": patch("+def test_sum():")}) == ()


def test_a_file_that_is_renamed_out_of_the_suite_is_lost():
    [found] = find_weakened_tests({"tests/test_a.py.off": "diff --git\nrename from tests/test_a.py\n"})

    assert "may not be run" in found
