"""`harness trial reviewers`."""

import random
import signal

import pytest

from harness.model.gate.measures import compute_rate
from tests.support.project import approves, rejects, reports, write

LINES = "".join(f"rule_{n} = total == {n}\n" for n in range(12))


def knows(project, catches):
    """It catches that percentage of the 48 lines that can be seeded, so its true rate is known."""
    line = f"line=$(cat *.py | grep -nvxFf {project.root}/truth | cut -d: -f1)"
    caught = f'[ -n "$line" ] && [ $((line * 29 % 48)) -lt {round(48 * catches / 100)} ]'
    return f"{line}; if {caught}; then {rejects()}else {approves()}fi"


def seat(project, **scripts):
    project.configure(
        agents={name: {"command": script} for name, script in scripts.items()}, roles={"review": list(scripts)}
    )


@pytest.fixture
def history(project):
    (project.root / "truth").write_text(LINES)
    for name in "abcd":
        project.commit({f"{name}.py": LINES}, f"Add rules {name}")
    return project


def trial(project, *options, code=0):
    result = project.harness("trial", "reviewers", "--json", *options)
    assert result.code == code, result
    return result.json


def test_known_catch_rates_fall_inside_their_intervals_and_approving_everything_scores_zero(history):
    odds = {"sharp": 90, "middling": 50}
    seat(history, **{name: knows(history, chance) for name, chance in odds.items()}, lax=approves())

    result = trial(history, "--cases", "60", "--seed", "1")

    found = {each["reviewer"]: each for each in result["reviewers"]}
    assert (result["seeded"], result["clean"]) == (30, 4)
    for name, chance in odds.items():
        caught = found[name]["caught"]
        assert caught["low"] <= chance / 100 <= caught["high"] and caught["high"] - caught["low"] < 0.35
        assert found[name]["false_alarms"]["count"] == 0
    assert found["lax"]["caught"]["count"] == 0 and found["lax"]["caught"]["high"] < 0.12
    with_lax = next(each for each in result["overlaps"] if each["reviewers"] == ["middling", "lax"])
    assert with_lax["both_missed"]["count"] == 30 - found["middling"]["caught"]["count"]


def test_rejecting_everything_shows_in_the_false_alarms_and_silence_is_not_a_catch(history):
    seat(history, shrill=rejects(), mute="true")

    result = trial(history, "--cases", "6", code=1)

    shrill, mute = result["reviewers"]
    assert [shrill[each]["rate"] for each in ("caught", "false_alarms", "located")] == [1, 1, 0]
    assert (mute["caught"]["of"], mute["unanswered"], result["problems"]) == (0, 6, ["mute: it gave no verdict"])


def test_a_seeded_change_never_exists_in_the_repository_and_does_not_give_itself_away(history):
    seen = history.root / "seen"
    tells = f"git status --porcelain >> {seen}; git for-each-ref >> {seen}; git rev-parse HEAD >> {seen}"
    seat(history, spy=f"{tells}; grep -ci 'seeded\\|trial' >> {seen}.words; {approves()}")
    before = history.git("count-objects"), history.git("for-each-ref")

    trial(history, "--cases", "4")

    assert (history.git("count-objects"), history.git("for-each-ref")) == before
    commits = seen.read_text().split()
    assert len(commits) == 4 and set(seen.with_suffix(".words").read_text().split()) == {"0"}
    history.ok("add", "Smuggle")
    history.refused("git.unknown-revision", "submit", "smuggle", "--ref", commits[0], code=2)


def test_a_receipt_shows_the_latest_measure_only_for_the_very_reviewer_that_was_measured(history):
    def lands(id):
        history.add(id)
        history.run()
        return history.receipt(id)["changesets"][0]["reviews"][0]["measured"]

    judge = {"command": knows(history, 100), "model": "one"}
    history.configure(agents={"judge": judge}, roles={"review": ["judge"]})
    first = trial(history, "--cases", "4")
    assert lands("first")["caught"]["count"] == 2 and "caught 2 of 2 seeded" in history.ok("receipt").out

    history.configure(agents={"judge": {"command": approves(), "model": "one"}})
    assert lands("second") == "unmeasured"
    again = trial(history, "--rescore")

    assert again["before"] == first["reviewers"] and lands("third")["caught"]["count"] == 0
    assert len({str(event["cases"]) for event in history.events("reviewers.measured")}) == 1


def test_a_run_measures_its_reviewers_every_so_many_landings_on_the_tasks_own_words(project):
    project.configure(review={"measure_every": 2})
    project.add("a", builds=write("a.py", "limit = 3"), criteria=["Three at most"])
    project.run()
    assert project.events("reviewers.measured") == []
    project.add("b")

    project.run()
    project.run()

    assert len(project.events("reviewers.measured")) == 1
    assert sorted("+limit = 4" in prompt for prompt in project.prompts("a", "review")[1:]) == [False, True]
    assert all("Three at most" in prompt for prompt in project.prompts("a", "review"))


def test_a_trial_needs_code_to_seed_and_stops_at_the_budget(project):
    project.refused("trial.no-changes", "trial", "reviewers")
    project.refused("trial.no-archive", "trial", "reviewers", "--rescore")
    project.commit({"a.py": LINES})
    seat(project, dear=reports({"verdict": "approve", "usage": {"cost_usd": 1}}))
    project.configure(limits={"run_usd": 2.5})

    result = project.harness("trial", "reviewers")

    assert project.events("reviewers.measured")[0]["measures"] == [], "a trial that was cut short is no measure"
    assert "the run has spent" in result.err and project.ok("budget", "--json").json["spent"]["usd"] == 2


@pytest.mark.parametrize(("truth", "cases"), [(0.5, 10), (0.9, 30), (0.05, 100)])
def test_the_intervals_cover_the_truth_about_as_often_as_they_say(truth, cases):
    chance = random.Random(1)
    found = [compute_rate([chance.random() < truth for _ in range(cases)]) for _ in range(1000)]

    assert 0.93 <= sum(each.low <= truth <= each.high for each in found) / 1000 <= 0.99


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_trial_holds_its_part_of_the_budget_and_is_ended_and_charged_if_its_command_dies(history, how):
    pause = history.pause()
    seat(history, slow=reports({"usage": {"cost_usd": 3}}) + pause.script)
    history.configure(limits={"run_usd": 10}, review={"approvals": 0})
    measuring = history.start("trial", "reviewers")
    pause.reached()
    history.add("a")
    history.run("--workers", "1")
    assert history.show("a")["attempts"][0]["grant"]["allowance"]["usd"] == 5

    measuring.signal(how)
    measuring.finish()
    history.run()

    assert history.ok("budget", "--json").json["spent"]["usd"] == 3
    assert list(history.home.glob("repositories/*/jobs/errand-*")) == []
