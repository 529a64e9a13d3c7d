"""The owner rewrites or reverts the target after work has landed on it."""

import pytest

from tests.support.project import eventually, write

LINES = "".join(f"line {number}\n" for number in range(6))


@pytest.fixture
def landed(project):
    """`api` has landed on top of `kept`, and meets an obligation."""
    project.obligations["o"] = {"id": "o", "text": "Serve orders"}
    project.add("kept")
    project.add("api", after=["kept"], covers=["o"], builds=write("api.txt", LINES))
    project.run()
    project.add("docs", after=["api"])
    project.plan()
    return project


def reset(project):
    project.git("reset", "--hard", "main~1")


def reset_and_prune(project):
    reset(project)
    project.kept("api", "api.txt")


def revert(project):
    project.git("revert", "--no-edit", "main")


def replace(project):
    reset(project)
    project.commit({"api.txt": "The owner's own\n"})


def back_out(project):
    project.git("revert", "--no-commit", "main")
    project.git("commit", "-qm", "Back out the orders")


def amend_away(project):
    project.git("mv", "api.txt", "mine.txt")
    project.edit({"mine.txt": "Something else\n"})
    project.git("commit", "-qa", "--amend", "--no-edit")


@pytest.mark.parametrize("lose", [reset, reset_and_prune, revert, replace, back_out, amend_away])
def test_a_lost_landing_reopens_its_obligation_holds_its_dependants_and_asks_once(landed, lose):
    (landed.home / "settings.toml").write_text(f'[notify]\ncommand = "cat >> {landed.root}/notices"\n')
    lose(landed)

    before = landed.status()
    landed.run(code=1)
    landed.commit({"more.txt": "x"})
    landed.run(code=1)

    for status in (before, landed.status()):
        assert [task["state"] for task in status["tasks"]] == ["landed", "parked", "waiting"]
        assert (status["obligations"][0]["state"], status["rewritten"]) == ("open", ["api"])
        assert [item["task"] for item in status["inbox"]] == ["api"]
    assert (landed.root / "notices").read_text().count('"needs-owner"') == 1
    assert len(landed.calls("api")) == 1 and not landed.calls("docs")


def rebase(project):
    landing = project.tip
    project.git("reset", "--hard", "main~2")
    project.commit({"mine.txt": "x"})
    project.git("cherry-pick", f"{landing}~1", landing)
    project.commit({"api.txt": "Written anew\n"})


def amend(project):
    project.edit({"api.txt": LINES.replace("line 2", "line two")})
    project.git("commit", "-qa", "--amend", "-m", "In my own words")


def squash(project):
    project.git("reset", "--soft", "main~2")
    project.status()  # For a moment the target does lack them.
    project.git("commit", "-qm", "Both")


def squash_and_go_on(project):
    project.git("reset", "--soft", "main~2")
    project.git("commit", "-qm", "Both")
    project.commit({"api.txt": "Written anew\n"})


@pytest.mark.parametrize("rewrite", [rebase, amend, squash, squash_and_go_on])
def test_a_landing_that_was_only_rebased_amended_or_squashed_stays_landed(landed, rewrite):
    rewrite(landed)

    landed.run()

    status = landed.status()
    assert (status["obligations"][0]["state"], status["inbox"]) == ("met", [])
    assert "api" in status["rewritten"] and len(landed.calls("api")) == 1
    if rewrite is rebase:
        assert landed.ok("undo", "api", "--dry-run", "--json").json["commits"] == [landed.git("rev-parse", "main~2")]
    else:
        landed.refused("undo.rewritten", "undo", "api")


@pytest.mark.both_databases
def test_retry_lands_a_lost_change_again_with_no_agent(landed):
    reset(landed)
    landed.run(code=1)

    landed.ok("retry", "api")
    landed.run()

    assert landed.on_target("api.txt") and len(landed.calls("api")) == len(landed.calls("api", "review")) == 1
    assert landed.show("api")["receipt"] in landed.git("log", "-1", landed.task("api")["landed"])
    landed.ok("verify")
    landed.ok("ledger", "check")


@pytest.mark.parametrize(
    ("builds", "then"),
    [
        ("sed -i 1s/yes/no/ answers.txt", {"answers.txt": "yes\nyes\nno\n# A comment\n"}),
        (write("lock.txt", LINES) + write("feature.txt"), {"lock.txt": LINES}),
    ],
    ids=["repeated lines", "only its largest file"],
)
def test_a_likeness_to_a_lost_change_is_not_that_change(project, builds, then):
    project.commit({"answers.txt": "yes\nyes\nno\n"})
    project.add("a", builds=builds)
    project.run()
    reset(project)

    project.commit(then)

    assert project.state("a") == "parked"


def test_neither_moving_its_file_nor_an_earlier_revert_loses_a_landing(landed):
    revert(landed)
    landed.ok("retry", "api")
    landed.run()
    landed.git("mv", "api.txt", "orders.txt")
    landed.git("commit", "-qm", "Move it")
    landed.run()

    landed.git("rebase", "-q", "--force-rebase", "--committer-date-is-author-date", "--signoff", "main~5")

    landed.run()


def test_the_owner_can_do_without_a_lost_change_or_say_that_it_is_there(landed):
    landed.git("reset", "--hard", "main~2")

    landed.ok("approve", "kept")
    landed.ok("cancel", "api")
    landed.git("commit", "-q", "--amend", "-m", "Rewritten again")

    assert landed.states() == {"kept": "landed", "api": "cancelled", "docs": "parked"}
    assert landed.status()["obligations"][0]["state"] == "uncovered"


def test_the_summary_of_a_run_leaves_out_a_landing_that_was_reset_away_during_it(project):
    pause = project.pause()
    project.add("first")
    project.add("second", builds=pause.script + write("second.txt"))
    run = project.start_run()
    eventually(lambda: project.on_target("first.txt") and project.state("first") == "landed")

    reset(project)
    pause.release()

    result = run.finish()
    assert result.code == 1 and "Landed 1 task " in result.out and "no longer holds its change" in result.out
