"""The statistics, on simulated runs whose truth is known."""

import math
import random

import pytest

from harness.tools.trials.criteria import are_terms_fair, estimate_mean, estimate_median, judge_pairs
from harness.tools.trials.measures import Measures

QUIET = dict.fromkeys(Measures.model_fields, 0) | {"seconds": 100, "completed": 5, "bookkeeping_share": 0.02}


def pairs(count=10, **ours):
    """The baseline needs two interventions in each run. Times vary by about 3%."""
    noise = random.Random(1)

    def run(values):
        return Measures(**values | {"seconds": values["seconds"] * noise.lognormvariate(0, 0.03)})

    return [(run(QUIET | ours), run(QUIET | {"avoidable_interventions": 2})) for _ in range(count)]


@pytest.mark.parametrize(
    ("interval", "draw", "truth", "rate"),
    [
        (estimate_median, lambda r: r.lognormvariate(0.1, 0.4), math.exp(0.1), 0.9785),  # Exact, for ten values.
        (estimate_mean, lambda r: r.gauss(3, 2), 3, 0.95),
        (
            estimate_mean,
            lambda r: sum(r.random() < 0.3 for _ in range(4)) - sum(r.random() < 0.25 for _ in "ab"),
            0.7,
            0.95,
        ),
    ],
    ids=["ratios", "times", "counts"],
)
def test_intervals_cover_the_truth_at_about_their_stated_rate(interval, draw, truth, rate):
    noise = random.Random(7)

    found = [interval([draw(noise) for _ in range(10)]) for _ in range(1000)]

    assert sum(each.low <= truth <= each.high for each in found) / len(found) == pytest.approx(rate, abs=0.02)


def test_a_better_arm_meets_the_gate_but_not_on_five_pairs():
    assert judge_pairs(pairs()).verdict == "met"
    assert {criterion.verdict for _, criterion in judge_pairs(pairs(5))} == {"inconclusive"}


@pytest.mark.parametrize(
    ("criterion", "worse"),
    [
        ("wall", {"seconds": 130}),
        ("interventions", {"avoidable_interventions": 2}),
        ("bookkeeping", {"bookkeeping_share": 0.08}),
        ("defects", {"defects_escaped": 1}),
        ("duplicates", {"duplicate_actions": 1}),
        ("completed", {"completed": 4}),
    ],
)
def test_being_worse_in_one_way_misses_that_criterion_alone(criterion, worse):
    gate = judge_pairs(pairs(**worse))

    assert gate.verdict == "missed" and [name for name, each in gate if each.verdict != "met"] == [criterion]


def test_arms_that_never_need_the_owner_cannot_meet_the_gate_on_any_number_of_pairs():
    gate = judge_pairs([(ours, ours) for ours, _ in pairs()])

    assert gate.verdict == gate.interventions.verdict == "inconclusive"
    assert "no percentage is claimed" in gate.interventions.note


def test_an_interval_across_the_limit_settles_nothing():
    assert judge_pairs(pairs(seconds=110)).wall.verdict == "inconclusive"


def test_ties_with_one_win_are_no_worse_than_ties_alone():
    (ours, theirs), *rest = pairs()

    assert judge_pairs([(ours, theirs.but(defects_escaped=1)), *rest]).defects.verdict == "met"
    assert judge_pairs([(ours.but(defects_escaped=1), theirs), *rest]).defects.verdict == "inconclusive"


def test_a_changed_setting_excuses_only_the_terms_that_it_changes():
    intended = [{"concurrency": "4", "briefs": "same"}, {"concurrency": "1", "briefs": "same"}]

    assert are_terms_fair(intended, {"concurrency": False, "briefs": True})
    assert not are_terms_fair(intended, {"concurrency": False, "briefs": False})
