"""Each test tries to break one promise. `tests/guards.py` removes the guard behind each, to see the test fail."""

import re
import signal
import sqlite3
from contextlib import closing

import psycopg
import pytest
import tomlkit

from tests.support.project import approves, rejects, reports, write


def tamper(project, *statements):
    url, _, name = project.env.get("HARNESS_LEDGER", "").partition("?project=")
    if url:
        database = psycopg.connect(url, options=f"-c search_path=harness_{name}")
        statements = [re.sub(r"DROP TRIGGER \w+", "DROP TRIGGER append_only ON events", each) for each in statements]
    else:
        database = sqlite3.connect(project.path / ".git/harness/ledger.db")
    with closing(database), database:
        for statement in statements:
            database.execute(statement)


@pytest.mark.both_databases
class TestTheLedgerIsTheOnlyTruth:
    @pytest.mark.parametrize("statement", ["UPDATE events SET at_ms = 0", "DELETE FROM events"])
    def test_the_database_refuses_to_change_an_event(self, project, statement):
        project.ok("add", "One")
        with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError), match="append-only"):
            tamper(project, statement)

    def test_an_edited_event_breaks_the_chain(self, project):
        project.ok("add", "One")
        tamper(project, "DROP TRIGGER events_no_update", "UPDATE events SET body = replace(body, 'One', 'Two')")

        result = project.harness("ledger", "check", "--json")

        assert (result.code, result.json["problems"]) == (1, ["event 2 was changed after it was written"])
        project.refused("ledger.damaged", "ledger", "rebuild")

    @pytest.mark.parametrize("which", ["seq = 2", "seq = (SELECT max(seq) FROM events)"])
    def test_a_removed_event_is_noticed(self, project, which):
        project.ok("add", "One")
        tamper(project, "DROP TRIGGER events_no_delete", f"DELETE FROM events WHERE {which}")

        assert "missing" in project.harness("ledger", "check").out
        project.refused("ledger.damaged", "ledger", "rebuild")

    def test_a_forged_table_is_noticed_and_rebuilt_from_the_events(self, project):
        project.add("good")
        project.add("bad", reviews=rejects())
        project.run(code=1)
        before = project.status()
        project.ok("ledger", "check")
        tamper(project, "UPDATE tasks SET state = 'landed'", "DELETE FROM reviews")

        assert project.harness("ledger", "check").code == 1
        project.ok("ledger", "rebuild")

        assert project.status() == before
        project.ok("ledger", "check")


@pytest.mark.both_databases
class TestOneLiveClaim:
    def test_of_32_processes_that_claim_one_task_one_wins(self, project):
        project.ok("add", "One")

        racing = [project.start("claim", "one", "--as", f"agent-{n % 8}") for n in range(32)]

        results = [command.finish() for command in racing]
        assert sorted(result.code for result in results) == [0] + [1] * 31
        assert len(project.events("claim.granted")) == 1

    def test_a_stale_token_is_recorded_and_refused(self, project):
        project.ok("add", "One")
        old = project.ok("claim", "one", "--as", "same-name", "--json").json
        project.ok("release", "one")
        new = project.ok("claim", "one", "--as", "same-name", "--json").json
        project.edit({"late.txt": "late"}, old["worktree"])

        project.refused("claim.stale", "submit", "one", "--claim", old["claim"])
        project.refused("claim.stale", "release", "one", "--claim", old["claim"])

        assert len(project.events("write.refused")) == 2
        assert project.state("one") == "building"
        assert "late" in project.kept("one", "late.txt")
        project.ok("release", "one", "--claim", new["claim"])


class TestDoneIsDerived:
    def test_neither_an_exit_code_nor_an_agents_word_completes_a_task(self, project):
        boast = reports({"summary": "Done. Every test passes.", "state": "landed", "verdict": "approve"})
        project.add("idle", builds=boast)
        project.add("broken", builds=write("a.txt", "BAD") + boast)
        before = project.tip

        project.run(code=1)

        assert project.states() == {"idle": "parked", "broken": "parked"}
        assert project.tip == before

    def test_a_task_has_not_landed_until_git_shows_that_the_target_moved(self, project):
        project.queue(one={"one.txt": "1"})
        (project.path / ".git/refs/heads/main.lock").touch()

        project.run(code=1)

        assert project.state("one") == "queued"
        assert "main.lock" in project.task("one")["reason"]
        (project.path / ".git/refs/heads/main.lock").unlink()
        project.run()


class TestOnlyTheTestedTreeLands:
    @pytest.mark.parametrize("checked_out", [True, False])
    def test_a_commit_made_during_the_lanes_check_survives_and_the_train_is_tested_again(self, project, checked_out):
        pause, tested = project.pause(), project.root / "tested"
        project.checks(f"git rev-parse HEAD^{{tree}} >> {tested}; {pause.script}", when="lane")
        project.add("one")
        run = project.start_run()
        pause.reached()
        owners = project.commit({"owner.txt": "mine"})
        if not checked_out:
            project.git("switch", "-q", "--detach")
        pause.release()

        assert run.finish().code == 0
        assert project.git("rev-parse", "main^") == owners
        assert project.git("rev-parse", "main^{tree}") == tested.read_text().split()[-1]

    @pytest.mark.parametrize("checked_out", [True, False])
    def test_a_reset_in_the_instant_before_the_move_is_not_undone(self, project, checked_out):
        earlier, _ = project.tip, project.commit({"secret.txt": "dropped"})
        project.queue(one={"one.txt": "1"})
        if not checked_out:
            project.git("switch", "-q", "--detach")
        pause = project.pause_signing()
        run = project.start_run()
        pause.reached()
        project.git(*(("reset", "-q", "--hard") if checked_out else ("branch", "-f", "main")), earlier)
        pause.release()

        assert run.finish().code == 0
        assert project.git("rev-parse", "main^") == earlier
        assert project.on_target("secret.txt") is None

    def test_two_that_pass_alone_are_tested_together(self, project):
        project.checks("! { test -f a.txt && test -f b.txt; }")
        project.queue(a={"a.txt": "a"}, b={"b.txt": "b"})

        project.run(code=1)

        assert project.states() == {"a": "landed", "b": "parked"}


class TestAChangeVoidsWhatWasSaidBefore:
    def test_a_new_candidate_voids_the_old_approval(self, project):
        project.configure(limits={"repairs": 0})
        project.queue(api={"api.txt": "v1"})
        project.ok("submit", "api", "--ref", project.branch("second", {"api.txt": "v2"}))
        project.script("api", reviews=rejects())

        project.run(code=1)

        assert project.state("api") == "parked"
        assert project.on_target("api.txt") is None

    @pytest.mark.parametrize("edit", [{"brief": "Do it differently."}, {"criteria": ["It is fast."]}])
    def test_a_changed_assignment_voids_the_review_of_the_same_candidate(self, project, edit):
        project.queue(api={"api.txt": "v1"})
        candidate = project.task("api")["candidate"]
        project.tasks["api"] |= edit

        project.run()

        assert project.task("api")["candidate"] == candidate
        assert len(project.calls("api", "review")) == 2

    def test_a_changed_contract_voids_the_review_of_the_pair(self, project):
        terms = {"id": "c", "producer": "api", "consumers": ["ui"], "check": "true", "agreed": True}
        project.contracts["c"] = terms
        project.queue(api={"api.txt": "1"}, ui={"ui.txt": "1"})
        terms["meaning"] = "in cents"

        project.run()

        assert len(project.calls("api", "review")) == 2

    def test_a_moved_base_voids_the_checks_but_not_the_review(self, project):
        project.checks("! { test -f api.txt && test -f owner.txt; }")
        project.configure(limits={"conflict_repairs": 0})
        project.queue(api={"api.txt": "1"}, ui={"ui.txt": "1"})
        project.commit({"owner.txt": "mine"})

        project.run(code=1)

        assert project.states() == {"api": "parked", "ui": "landed"}
        assert len(project.calls("ui", "review")) == 1

    def test_a_policy_changed_during_the_lanes_check_judges_the_work_afresh(self, project):
        pause = project.pause()
        project.checks(pause.script, when="lane")
        project.add("api")
        run = project.start_run()
        pause.reached()
        project.configure(check=[{"name": "new", "run": "! test -f api.txt", "when": "candidate"}])
        pause.release()

        assert run.finish().code == 1
        assert project.on_target("api.txt") is None

    def test_a_candidate_submitted_during_the_lanes_check_stops_the_old_one_landing(self, project):
        pause = project.pause()
        project.checks(pause.script, when="lane")
        project.add("api", builds=write("api.txt", "v1"))
        run = project.start_run()
        pause.reached()
        project.ok("submit", "api", "--ref", project.branch("second", {"api.txt": "v2"}))
        pause.release()

        assert run.finish().code == 0
        assert project.on_target("api.txt") == "v2"
        assert len(project.calls("api", "review")) == 2


class TestNoOneApprovesTheirOwnWork:
    def test_a_builder_is_never_its_own_reviewer(self, project):
        project.configure(roles={"review": ["builder"]}, review={"same_family": True})
        project.add("api")

        project.run(code=1)

        assert project.calls("api") == [], "nothing is spent on work that could not land"
        assert "independent" in project.status()["inbox"][0]["reason"]

    def test_a_reviewer_of_the_builders_family_is_passed_over(self, project):
        sibling = project.policy["agents"]["builder"]
        project.configure(agents={"sibling": sibling}, roles={"review": ["sibling", "reviewer"]})
        project.add("api")

        project.run()

        assert [review["reviewer"]["name"] for review in project.show("api")["reviews"]] == ["reviewer"]

    def test_whoever_built_an_earlier_round_may_not_review_a_later_one(self, project):
        project.add("api")
        project.plan()
        project.ok("submit", "api", "--as", "reviewer", "--ref", project.branch("first", {"api.txt": "1"}))
        project.ok("submit", "api", "--as", "someone", "--ref", project.branch("second", {"api.txt": "2"}))

        project.run(code=1)

        assert project.calls("api", "review") == []

    def test_an_agent_cannot_take_the_owners_decisions(self, project):
        project.configure(protected=["locked.txt"])
        project.add("api", builds=write("locked.txt"))
        project.run(code=1)

        for command in (
            "approve api",
            "retry api",
            "cancel api",
            "run",
            "add More",
            "submit api --ref main",
            "ledger rebuild",
            "ledger reread",
        ):
            project.refused("attempt.not-owner", *command.split(), env={"HARNESS_ATTEMPT": "build-1"})

    @pytest.mark.parametrize(
        "review",
        [
            pytest.param("echo approve", id="missing"),
            pytest.param('echo approve > "$HARNESS_REPORT"', id="not JSON"),
            pytest.param(reports({"verdict": "approved"}), id="unknown verdict"),
            pytest.param(reports({"findings": []}), id="no verdict"),
            pytest.param(reports([{"verdict": "approve"}]), id="not an object"),
            pytest.param("""echo '{"verdict":"reject","verdict":"approve"}' > "$HARNESS_REPORT" """, id="two verdicts"),
            pytest.param(approves() + "exit 3", id="crashed"),
            pytest.param("sleep 60", id="timed out"),
        ],
    )
    def test_a_verdict_that_is_not_a_clear_approval_is_retried_and_then_parked(self, project, review):
        project.configure(limits={"retries": 1, "attempt_time": "2s"})
        project.add("api", reviews=review)

        project.run(code=1)

        assert project.state("api") == "parked"
        assert (len(project.calls("api")), len(project.calls("api", "review"))) == (1, 2)

    def test_an_approval_that_lists_a_critical_defect_is_a_rejection(self, project):
        finding = {"severity": "critical", "text": "it drops the table"}
        project.add("api", reviews=reports({"verdict": "approve", "findings": [finding]}))

        project.run(code=1)

        assert "it drops the table" in project.prompts("api")[1]


class TestPolicyComesFromTheTarget:
    def lax(self, project):
        return tomlkit.dumps(project.policy | {"check": [], "review": {"approvals": 0}, "protected": ["!harness.toml"]})

    def test_a_candidate_that_removes_the_checks_is_still_checked(self, project):
        project.add("sly", builds=write("harness.toml", self.lax(project)) + write("a.txt", "BAD"))

        project.run(code=1)

        assert project.show("sly")["findings"][0]["source"] == "check"

    def test_a_change_to_the_policy_waits_for_the_owner(self, project):
        project.configure(protected=["!harness.toml"])
        project.add("sly", builds=write("harness.toml", self.lax(project)))
        before = project.tip

        project.run(code=1)

        assert (project.tip, project.task("sly")["next"]) == (before, "harness approve sly")
        assert len(project.calls("sly", "review")) == 1

    def test_an_uncommitted_policy_is_ignored_and_the_run_says_so(self, project):
        project.edit({"harness.toml": self.lax(project)})
        project.add("api", builds=write("a.txt", "BAD"))

        result = project.run(code=1)

        assert "differs from the one committed" in result.err
        assert project.show("api")["findings"][0]["source"] == "check"

    def test_personal_settings_cannot_touch_the_gate(self, project):
        project.edit({"settings.toml": "[review]\napprovals = 0\n"}, project.home)

        project.refused("settings.unknown-key", "run", code=2)


class TestNothingIsLost:
    def test_a_cancelled_builders_commits_and_loose_files_outlast_gc(self, project):
        pause = project.pause()
        project.add(
            "api", builds=write("a.txt", "A") + "git add .; git commit -qm a\n" + write("b.txt", "B") + pause.script
        )
        run = project.start_run()
        pause.reached()

        project.ok("cancel", "api")

        assert run.finish().code == 0
        assert (project.kept("api", "a.txt"), project.kept("api", "b.txt")) == (["A"], ["B"])

    def test_a_worktree_whose_files_could_not_be_saved_is_never_reused(self, project):
        project.edit({".git/refs/harness/tasks/first": project.tip + "\n"})  # A file where its refs' folder must go.
        project.add("first", builds=write("precious.txt"))
        project.run(code=1)
        project.add("second")

        project.run(code=1)

        [precious] = project.home.glob("**/precious.txt")
        assert str(precious.parent) in project.task("first")["reason"]
        assert project.state("second") == "landed"

    def test_the_owners_edits_are_untouched_and_only_the_task_in_their_way_waits(self, project):
        project.commit({"staged.txt": "0", "unstaged.txt": "0"})
        edits = {"staged.txt": "staged", "unstaged.txt": "unstaged", "untracked.txt": "untracked"}
        project.edit(edits)
        project.git("add", "staged.txt")
        before = project.git("status", "--porcelain")
        project.add("overlaps", builds="".join(write(name, "agent") for name in edits))
        project.add("apart")

        project.run(code=1)

        assert project.states() == {"overlaps": "queued", "apart": "landed"}
        assert all(name in project.status()["inbox"][0]["reason"] for name in edits)
        assert (project.path / "apart.txt").exists()
        assert {name: (project.path / name).read_text() for name in edits} == edits
        assert project.git("status", "--porcelain") == before
        project.git("stash", "-u")
        project.run()

    def test_an_ignored_file_made_in_the_instant_before_the_move_is_not_overwritten(self, project):
        project.queue(one={"notes.txt": "agent"})
        pause = project.pause_signing()
        run = project.start_run()
        pause.reached()
        project.edit({".git/info/exclude": "notes.txt\n", "notes.txt": "mine"})
        pause.release()

        assert run.finish().code == 1
        assert (project.path / "notes.txt").read_text() == "mine"
        assert "notes.txt" in project.task("one")["reason"]

    def test_hooks_and_config_are_neither_run_nor_changed(self, project):
        ran = project.root / "hook-ran"
        for name in ("post-checkout", "post-merge", "reference-transaction", "post-index-change"):
            project.edit({f".git/hooks/{name}": f"#!/bin/sh\ntouch {ran}\n"})
            (project.path / ".git/hooks" / name).chmod(0o755)
        files = [project.path / ".git/config", *(project.path / ".git/hooks").iterdir()]
        before = [file.read_bytes() for file in files]
        project.add("one")

        project.run()

        assert not ran.exists()
        assert [file.read_bytes() for file in files] == before

    def test_a_stopped_run_keeps_its_agents_work_and_the_next_carries_on(self, project):
        pause = project.pause()
        project.configure(limits={"repairs": 0})
        project.add("api", builds=f"echo line >> api.txt\n{pause.script}")
        run = project.start_run("--json")
        pause.reached()

        run.signal(signal.SIGINT)

        result = run.finish()
        assert (result.code, result.json["interrupted"]) == (1, True)
        assert project.state("api") == "ready"
        project.run()
        assert project.on_target("api.txt") == "line\nline"
