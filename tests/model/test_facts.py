import pytest

from harness.model.memory.facts import Fact, identify_fact


def fact(text, about=None):
    return identify_fact(Fact(id="", type="observation", text=text, sources=()), about)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (fact("The API retries failed calls"), fact("The API does not retry failed calls")),
        (fact("Use uv"), fact("Don't use uv")),
        (fact("We can deploy"), fact("We can't deploy")),
        (fact("It is 30 s", about="the timeout"), fact("It is 60 s", about="The timeout")),
    ],
)
def test_facts_that_conflict_have_one_subject_and_two_stances(one, other):
    assert one.subject == other.subject != fact("It is something else").subject
    assert one.stance != other.stance and one.id != other.id
