import pytest

from tests.support.project import write

RESOLVE = "sed -i.bak '/^[<=>]/d' README.md; rm README.md.bak"


def lane_runs(project):
    return [event for event in project.events("check.ran") if event["on"].startswith("a train")]


def test_a_train_is_checked_once_and_lands_as_one_merge_of_a_commit_for_each_task(project):
    project.queue(**{id: {f"{id}.txt": id} for id in "abcd"})
    base = project.tip

    project.run()

    assert len(lane_runs(project)) == 1
    assert project.git("rev-list", "--first-parent", f"{base}..main") == project.tip
    assert project.git("log", "--reverse", "--format=%s", f"{base}..main^2").split("\n") == [
        f"Do {id}" for id in "abcd"
    ]
    assert project.git("status", "--porcelain") == "" and (project.path / "d.txt").exists()
    assert len(project.receipt("main^2~2")["changesets"]) == 4


def test_a_train_of_one_on_an_unmoved_base_reuses_its_check_and_lands_as_its_own_commit(project):
    project.add("api", title="Serve orders", brief="Over HTTP.\n\nLong detail.", criteria=["It pages"])
    base = project.tip

    project.run()

    assert lane_runs(project) == []
    assert project.git("log", "--format=%P %an", "-1") == f"{base} Owner"
    assert project.git("log", "--format=%B", "-1").startswith(
        "Serve orders\n\nBuilt-by: builder\nReviewed-by: reviewer\nHarness-Task: api\n"
    )


def test_candidates_that_owe_nothing_before_the_lane_share_one_train(project):
    project.configure(review={"approvals": 0}, workers=1, check=[{"name": "tests", "run": "true", "when": "lane"}])
    for id in "abc":
        project.ok("add", id)
        project.branch(id, {f"{id}.txt": id})
        project.ok("submit", id, "--ref", id)

    project.run()

    assert [event["on"] for event in lane_runs(project)] == ["a train of 3"]


def test_a_train_is_no_longer_than_policy_allows(project):
    project.configure(limits={"train": 2})
    project.queue(**{id: {f"{id}.txt": id} for id in "abc"})

    project.run()

    assert [event["landing"]["tasks"] for event in project.events("landing.observed")] == [["a", "b"], ["c"]]


@pytest.mark.parametrize("culprit", ["a", "c", "e"])
def test_the_culprit_goes_to_repair_and_everyone_else_lands(project, culprit):
    project.checks("! grep -rq BAD --include='*.txt' .", when="lane")
    project.queue(**{id: {f"{id}.txt": "BAD" if id == culprit else id} for id in "abcde"})
    project.script(culprit, builds=write(f"{culprit}.txt", "good"))

    project.run()

    assert {id: len(project.calls(id)) for id in "abcde"} == dict.fromkeys("abcde", 1) | {culprit: 2}


def test_two_that_fail_only_together_are_named_and_the_repair_has_a_bound_of_its_own(project):
    project.checks("! { test -f b.txt && test -f d.txt && echo both' 'are' 'here; }")
    project.configure(limits={"repairs": 0})
    project.queue(**{id: {f"{id}.txt": id} for id in "abcde"})
    project.script("d", builds="test -f b.txt; mv d.txt other.txt")

    project.run()

    [finding] = project.show("d")["findings"]
    assert finding["fails_with"] == ["b"] and "passes alone, but not with b" in finding["text"]
    assert [(side["name"], side["change"]["paths"]) for side in project.briefs("d")[1]["sides"]] == [
        ("d", ["d.txt"]),
        ("b", ["b.txt"]),
    ]
    assert all(words in project.prompts("d")[1] for words in ("+++ b/b.txt", "+++ b/d.txt", "both are here"))


def test_of_two_changes_to_one_line_the_later_is_repaired_on_the_new_base_and_reviewed_again(project):
    project.configure(limits={"repairs": 0})
    project.queue("rivals", a={"README.md": "from a"}, b={"README.md": "from b"})
    project.script("b", builds=RESOLVE)

    project.run()

    assert project.on_target("README.md") == "from a\nfrom b"
    assert project.briefs("b")[1]["conflicts"] == ["README.md"]
    assert project.show("b")["findings"][0]["fails_with"] == ["a"]
    assert len(project.calls("b", "review")) == 2


def test_conflict_markers_left_in_a_repair_are_refused(project):
    project.queue("rivals", a={"README.md": "from a"}, b={"README.md": "from b"})
    project.script("b", builds="echo $HARNESS_ROUND >> README.md")

    project.run(code=1)

    assert project.on_target("README.md") == "from a"
    assert "conflict markers" in project.task("b")["reason"]


def test_a_task_cancelled_during_the_lanes_check_is_kept_and_never_lands(project):
    pause = project.pause()
    project.checks(pause.script, when="lane")
    project.queue(a={"a.txt": "a"}, b={"b.txt": "b"})
    run = project.start_run()
    pause.reached()
    project.ok("cancel", "a", "--why", "Not needed")
    pause.release()

    assert run.finish().code == 0
    assert (project.on_target("a.txt"), project.on_target("b.txt")) == (None, "b")
    assert project.kept("a", "a.txt") == ["a"]
    assert len(project.git("notes", "--ref=harness", "list").splitlines()) == 2, (
        "only b's commit and tree have a receipt"
    )


def test_the_target_moves_without_touching_a_checkout_of_another_branch(project):
    project.git("switch", "-qc", "feature")
    project.edit({"api.txt": "mine"})
    before = project.tip
    project.add("api")

    project.run()

    assert (project.git("rev-parse", "HEAD"), (project.path / "api.txt").read_text()) == (before, "mine")
    assert project.on_target("api.txt") == "api"


def test_a_target_checked_out_in_a_linked_worktree_is_updated_there(project):
    project.git("switch", "-qc", "feature")
    project.git("worktree", "add", "-q", project.root / "linked", "main")
    project.add("api")

    project.run()

    assert (project.root / "linked/api.txt").exists()
    assert project.git("status", "--porcelain", cwd=project.root / "linked") == ""


@pytest.mark.parametrize(("before", "after"), [("main", "feature"), ("feature", "main")])
def test_the_owner_may_switch_branches_while_a_landing_is_being_signed(project, before, after):
    project.git("branch", "feature")
    project.git("switch", "-q", before)
    project.queue(api={"api.txt": "1"})
    pause, base = project.pause_signing(), project.tip
    run = project.start_run()
    pause.reached()
    project.git("switch", "-q", after)
    pause.release()

    assert run.finish().code == 0
    assert (project.git("rev-parse", "feature"), project.git("status", "--porcelain")) == (base, "")


def test_a_landing_that_did_not_happen_leaves_no_receipt_to_vouch_for_it(project):
    project.queue(api={"api.txt": "1"})
    (project.path / ".git/index.lock").touch()
    project.run(code=1)
    (project.path / ".git/index.lock").unlink()
    project.ok("reject", "api")

    project.git("merge", "-q", "--ff-only", project.task("api")["candidate"])

    assert project.harness("verify").code == 1


def test_a_conflict_without_markers_is_not_settled_by_doing_nothing(project):
    project.add("delete", builds="rm README.md")
    project.queue("rivals", edit={"README.md": "edited"})
    project.script("edit", builds="true")
    project.run(code=1)

    assert project.on_target("README.md") is None
    assert "did not settle the conflict in README.md" in project.task("edit")["reason"]
    project.script("edit", builds="echo and more >> README.md")
    project.ok("retry", "edit")
    project.run()
    assert "had to settle conflicts with other work in `README.md`" in project.prompts("edit", "review")[-1]


def test_nothing_lands_while_the_owner_rebases_the_target(project):
    project.commit({"x.txt": "x"})
    project.git("rebase", "--exec", "false", "HEAD^", check=False)
    project.add("api")

    assert "being rebased" in project.run(code=1).out

    project.git("rebase", "--abort")
    project.run()


@pytest.mark.parametrize(("mine", "theirs"), [("docs", "docs/a.txt"), ("docs/a.txt", "docs"), ("a[1].txt", "a[1].txt")])
def test_an_untracked_file_in_the_way_is_named(project, mine, theirs):
    project.edit({mine: "mine"})
    project.add("api", builds=write(theirs))

    project.run(code=1)

    assert project.task("api")["reason"].startswith(f"your uncommitted changes are in the way: {mine};")


def test_commits_are_signed_where_the_repository_asks(project):
    project.pause_signing().release()
    project.add("api")

    project.run()

    assert "gpgsig" in project.git("cat-file", "commit", "main")


def test_a_merge_driver_is_honoured(project):
    project.commit({".gitattributes": "README.md merge=union\n"})
    project.queue("rivals", a={"README.md": "from a"}, b={"README.md": "from b"})

    project.run()

    assert (project.on_target("README.md"), len(project.calls("b"))) == ("from a\nfrom b", 1)


@pytest.fixture
def linear(project):
    project.configure(history="linear")
    project.queue(**{id: {f"{id}.txt": id} for id in "abc"})
    project.base = project.tip
    project.run()
    return project


def test_a_linear_train_lands_as_its_commits_under_one_receipt(linear):
    assert linear.git("log", "--reverse", "--format=%s", f"{linear.base}..main").split("\n") == ["Do a", "Do b", "Do c"]
    assert linear.ok("verify", f"{linear.base}..main", "--strict", "--json").json["summary"] == "1 landing verified"
    linear.ok("verify", "main^..main", "--strict")
    assert linear.receipt("main~2")["chain"] == linear.git("rev-parse", "main~2^{tree}", "main~1^{tree}").split()


@pytest.mark.parametrize("inner", [["evil", "main~1"], ["main~1"], ["main~2", "evil", "main~1"]])
def test_verify_fails_when_the_inner_commits_of_a_linear_train_are_not_its_own(linear, inner):
    linear.branch("evil", {"evil.txt": "x"})
    tip = linear.base
    for source in (*inner, "main"):
        tip = linear.git(
            "commit-tree", f"{source}^{{tree}}", "-p", tip, "-m", linear.git("log", "-1", "--format=%B", source)
        )

    assert "FAILED" in linear.harness("verify", f"{linear.base}..{tip}").out


def test_a_conflict_is_not_forgotten_when_its_builder_is_killed(project):
    project.add("delete", builds="rm README.md")
    project.queue("rivals", edit={"README.md": "edited"})
    project.script("edit", builds=f"if mkdir {project.root}/once; then touch other.txt; kill -9 $$; fi")

    project.run(code=1)

    assert project.on_target("README.md") is None
    assert project.briefs("edit")[-1]["conflicts"] == ["README.md"]


@pytest.mark.parametrize("flakes_on", [1, 2], ids=["the whole train", "a prefix"])
def test_no_builder_is_blamed_for_a_flake_in_the_lane(project, flakes_on):
    runs = project.root / "runs"
    flaky = f"echo >> {runs}; test $(wc -l < {runs}) != {flakes_on}"
    project.checks(f"{flaky} && ! grep -q BAD d.txt", when="lane")
    project.configure(limits={"repairs": 0})
    project.queue(**{id: {f"{id}.txt": "BAD" if id == "d" and flakes_on == 2 else id} for id in "abcd"})

    project.run(code=flakes_on - 1)

    assert project.states() == dict.fromkeys("abc", "landed") | {"d": "landed" if flakes_on == 1 else "parked"}


def test_on_a_broken_base_each_is_tried_once_and_none_is_blamed(project):
    project.checks("! test -e broken", when="lane")
    project.queue(**{id: {f"{id}.txt": id} for id in "abcdefgh"})
    project.commit({"broken": ""})

    project.run(code=1)

    assert all("does not pass on main itself" in item["reason"] for item in project.status()["inbox"])
    assert len(project.status()["inbox"]) == 8 and project.events("findings.raised") == []
    assert len(project.events("check.ran")) == 14
