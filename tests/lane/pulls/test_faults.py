"""What a forge can do wrong, on the stand-in for GitHub, which can be told to."""

import shutil
import time
from functools import partial

import pytest

from harness.scheduler.disks import DiskWatch
from tests.support.project import Project, eventually, write


def once(method, ending, fault):
    left = [fault]
    return lambda m, path: left.pop() if left and m == method and path.partition("?")[0].endswith(ending) else None


def test_a_page_that_fails_is_unknown_and_nothing_follows_from_the_pages_before_it(on_github):
    quick = {"limits": {"retry_delay": "10ms", "outages": 1}}
    project, site = on_github.start(["ci"], up_to_date=True, merge="merge", policy=quick)
    project.add("api", builds=[write("a.txt"), write("b.txt")])
    project.run(code=1)
    site.report(site.head(1), "ci", "success")
    for verdict in ("approve", "approve", "approve", "approve", "changes"):
        site.review(1, "writer", verdict, "The last word")
    site.fault = lambda method, path: (502, {}) if "reviews?" in path and path.endswith("page=2") else None

    project.run(code=1)

    [item] = project.status()["inbox"]
    assert "502" in item["reason"] and item["id"] == "forge" and not site.pulls()[0]["merged"]
    site.fault = lambda method, path: None
    project.run(code=1)
    assert "The last word" in project.prompts("api")[1] and project.status()["inbox"] == []


def test_only_the_latest_success_counts_and_a_time_out_names_what_is_missing(on_github):
    project, site = on_github.start(["lint", "unit", "e2e"], True, merge="merge", approvals=0, check_time="1s")
    project.add("api")
    run = project.start_run()
    eventually(site.pulls)
    for name, state in (("lint", "cancelled"), ("unit", "success"), ("unit", "pending")):
        site.report(site.head(1), name, state)
    run.finish()
    project.run(code=1)

    [item] = project.status()["inbox"]
    assert item["reason"].endswith("lint (ended with no result), unit (still running), e2e (never reported)")
    for name in ("lint", "unit", "e2e"):
        site.report(site.head(1), name, "success")
    project.run()


@pytest.mark.parametrize(("up_to_date", "bypass"), [(False, "never"), (True, "always")])
def test_harness_does_not_merge_where_the_forge_would_let_an_untested_tree_land(on_github, up_to_date, bypass):
    project, site = on_github.start(["harness/receipt"], up_to_date, merge="squash", approvals=0)
    site.bypass = bypass
    project.add("api")

    project.run(code=1)

    assert "requires up-to-date branches" in project.status()["inbox"][0]["reason"] and not site.pulls()[0]["merged"]


def test_lost_replies_and_an_early_404_give_one_pull_request_one_comment_and_one_merge(on_github):
    quick = {"limits": {"retry_delay": "10ms"}}
    project, site = on_github.start(["harness/receipt"], True, merge="rebase", approvals=0, policy=quick)
    faults = [once("POST", "/pulls", (404, {})), once("POST", "/pulls", "lose")]
    faults += [once("POST", "/comments", "lose"), once("PUT", "/merge", "lose")]
    site.fault = lambda *request: next(filter(None, (fault(*request) for fault in faults)), None)
    project.add("api")

    project.run()

    assert (len(site.pulls()), len(site.comments(1))) == (1, 1) and on_github.verifies()["ok"]
    assert not [request for request in site.requests if request[2] in (405, 422)]


def test_open_ones_are_capped_and_a_moved_base_refreshes_only_a_conflict_and_the_next_to_merge(on_github):
    project, site = on_github.start(open=4, policy={"workers": 1})
    for name in "abcde":
        project.add(name, builds=[write(f"{name}.txt"), write(f"{name}.txt", "settled")])
    project.run(code=1)
    assert len(site.pulls()) == 4 and "4 open pull requests" in project.task("e")["reason"]
    before = [pull["head"] for pull in site.pulls()]
    for number in (2, 3):
        site.review(number, "writer", "approve")
    on_github.push("lead", "main", {"d.txt": "the lead's\n"})

    project.run(code=1)

    assert [pull["head"] != head for pull, head in zip(site.pulls(), before, strict=True)] == [False, True, False, True]
    assert len(project.calls("d")) == 2 and "waits its turn" in project.task("c")["reason"]
    project.ok("cancel", "a")
    project.run(code=1)
    assert [pull["state"] for pull in site.pulls()] == ["closed", "open", "open", "open", "open"]
    assert "Withdrawn" in site.comments(1)[0]


def test_one_poller_asks_conditionally_and_waits_out_a_rate_limit_and_status_never_asks(on_github):
    project, site = on_github.start(policy={"limits": {"retry_delay": "10ms"}})
    project.add("a")
    project.add("b")
    run = project.start_run("--watch")
    eventually(lambda: [status for *_, status in site.requests[-20:]].count(304) >= 17)
    resets_at, asked_at = int(time.time()) + 2, []

    def limited(method, path):
        asked_at.append(time.time())
        return (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": resets_at}) if len(asked_at) == 1 else None

    site.fault = limited
    eventually(lambda: project.status()["cooling_down"])
    project.ok("show", "a")
    eventually(lambda: len(asked_at) > 1)
    run.signal(15)

    assert run.finish().code == 1 and asked_at[1] >= resets_at


def test_a_branch_that_has_gone_parks_only_its_task_and_a_retry_restores_it(on_github):
    project, site = on_github.start(poll="10ms", policy={"workers": 1})
    project.add("a")
    project.add("b")
    project.run(code=1)
    project.git("push", "-q", "origin", f":{on_github.branch('a')}")

    project.run(code=1)

    assert project.states() == {"a": "parked", "b": "queued"} and "has gone" in project.task("a")["reason"]
    site.notes.clear()
    project.ok("retry", "a")
    site.set_state(2, "closed")
    project.run(code=1)
    assert project.states() == {"a": "queued", "b": "parked"} and len(site.comments(1)) == 1
    project.ok("retry", "b")
    project.run(code=1)
    assert project.task("b")["pull_request"].endswith("/3")


@pytest.mark.parametrize(("text", "words"), [("BAD", "tests fails on it"), ("fine", "no agent reviewed")])
def test_a_merge_of_something_else_completes_the_task_and_is_raised_with_the_owner(on_github, text, words):
    project, site = on_github.start()
    project.add("api")
    project.run(code=1)
    on_github.push("writer", on_github.branch("api"), {"extra.txt": text})
    site.merge(1, "squash")

    project.run()

    status = project.status()
    assert words in status["inbox"][0]["reason"] and len(status["without_receipt"]) == 1
    assert "has none" in site.comments(1)[0] and not on_github.verifies()["ok"]
    project.ok("dismiss", status["inbox"][0]["id"])
    project.ok("undo", "api")
    project.run(code=1)
    assert project.on_target("extra.txt", on_github.head("undo-api")) is None and project.status()["inbox"] == []


def test_a_merge_during_a_repair_lands_the_task_and_stops_its_builder(on_github):
    project, site = on_github.start()
    pause = project.pause()
    project.add("api", builds=[write("a.txt"), write("a.txt", "later") + pause.script])
    project.run(code=1)
    project.ok("reject", "api", "--why", "Not yet")
    run = project.start_run()
    pause.reached()
    eventually(lambda: "sent back for repair" in site.comments(1)[0])
    site.merge(1, "merge")

    assert run.finish().code == 0
    assert "newer version" in project.status()["inbox"][0]["reason"] and "later" in project.kept("api", "a.txt")


def test_a_check_that_also_fails_on_the_base_blames_no_builder(on_github):
    project, site = on_github.start()
    project.add("api")
    project.run(code=1)
    for commit in (site.head(1), project.tip):
        site.report(commit, "ci", "failure")

    project.run(code=1)

    assert len(project.calls("api")) == 1 and "as main itself does" in project.status()["inbox"][0]["reason"]


def test_the_token_may_come_from_gh_and_reaches_no_child_log_or_ledger(on_github):
    everything = {
        "workspace": {"pass_env": ["*"]},
        "check": [{"name": "env", "run": f"env >> {on_github.project.root}/env"}],
    }
    everything["notify"] = {"command": everything["check"][0]["run"]}
    project, site = on_github.start(policy=everything)
    project.add("api", builds=f"env >> {project.root}/env; echo x > a.txt")
    del project.env["HARNESS_FORGE_TOKEN"]
    project.refused("forge.no-token", "run", project.plan_file, env={"GH_TOKEN": site.token})
    assert "does not accept" in project.harness("doctor", env={"GH_ENTERPRISE_TOKEN": "wrong"}).out
    project.edit({"bin/gh": f'#!/bin/sh\n[ "$1 $2" = "auth token" ] && echo {site.token}\n'}, project.root)
    (project.root / "bin/gh").chmod(0o755)

    result = project.run(code=1, env={"PATH": f"{project.root}/bin:{project.env['PATH']}", "A_COPY": site.token})

    assert len(site.pulls()) == 1 and "HARNESS_TASK" in (project.root / "env").read_text()
    stored = [file.read_bytes() for file in (project.path / ".git/harness").rglob("*") if file.is_file()]
    assert not any(site.token.encode() in data for data in (*stored, str(result).encode()))
    assert site.token not in (project.root / "env").read_text().partition("HARNESS_TASK")[2]


def test_an_issue_that_was_deleted_or_transferred_counts_as_closed(on_github):
    project, site = on_github.start()
    gone = {site.open_issue("writer", f"It gives {status}", "", "agent"): status for status in (301, 404, 410)}
    project.ok("plan", "--issues", "agent")
    site.items.clear()

    site.fault = lambda method, path: (403, {}) if "/issues/" in path else None
    assert "forge.rejected" in project.harness("plan", "--issues", "agent").err
    site.fault = lambda method, path: (gone[int(path[-1])], {"location": "/"}) if "/issues/" in path else None

    assert project.ok("plan", "--issues", "agent", "--json").json["pruned"] == [f"issue-{number}" for number in gone]


def test_an_issue_that_quotes_a_copied_files_secret_is_not_taken_for_edited(on_github):
    project, site = on_github.start(policy={"workspace": {"copy": [".env"]}})
    project.edit({".env": "SHOP_TOKEN=s3cr3t-0123456789abcdef\n"})
    site.open_issue("stranger", "A leak", "It logs s3cr3t-0123456789abcdef", "agent")
    project.ok("plan", "--issues", "agent")

    assert project.ok("plan", "--issues", "agent", "--json").json["unchanged"] == ["issue-1"]


def test_two_people_never_build_one_issue_and_both_their_receipts_survive(on_github):
    ours, site = on_github.project, on_github.site
    theirs = Project(ours.root / "theirs")
    ours.configure(signers=[*ours.policy["signers"], theirs.ok("key").out.strip()])
    on_github.start()
    shutil.rmtree(theirs.path)
    theirs.path, theirs.env = on_github.clone("writer"), theirs.env | {"HARNESS_FORGE_TOKEN": site.token}
    for number in range(3):
        site.open_issue("writer", f"Issue {number}", "", "agent")

    racing = [each.start("plan", "--issues", "agent", "--limit", "2", "--json") for each in (ours, theirs)]
    added = [command.finish().json["added"] for command in racing]
    for run in [each.start("run") for each in (ours, theirs)]:
        assert run.finish().code == 1
    for pull in site.pulls():
        site.merge(pull["number"], "merge")
    for run in [each.start("run") for each in (ours, theirs)]:
        assert run.finish().code == 0

    assert sorted(added[0] + added[1]) == ["issue-1", "issue-2", "issue-3"]
    commits = on_github.verifies("main~3..main", "--strict")["commits"]
    assert {each["result"] for each in commits} == {"verified"} and len({each["signer"] for each in commits}) == 2


def test_each_merge_is_asked_for_only_on_the_base_that_the_last_one_left(on_github):
    project, site = on_github.start(["harness/receipt"], True, merge="squash")
    for name in "abc":
        project.add(name)
    project.run(code=1)
    for number in (1, 2, 3):
        site.review(number, "writer", "approve")

    project.run()

    assert [status for method, _, status in site.requests if method == "PUT"] == [200] * 3


def test_a_push_is_rebased_with_its_author_and_a_reset_takes_it_back(on_github):
    project, site = on_github.start()
    project.add("api")
    project.run(code=1)
    first, branch = site.head(1), on_github.branch("api")
    on_github.push("writer", branch, {"oops.txt": "x"})
    site.review(1, "lead", "approve")
    base = on_github.push("lead", "main", {"other.txt": "x"})

    project.run(code=1)
    assert project.git("log", "--format=%an", f"{base}..{site.head(1)}").split() == ["Owner", "writer", "Owner"]
    assert project.task("api")["reason"].endswith("waits to be merged")
    project.git("update-ref", f"refs/heads/{branch}", first, cwd=site.remote())
    project.run(code=1)

    assert project.git("log", "--format=", "--name-only", f"{base}..{site.head(1)}") == "api.txt"


def test_a_merge_made_with_git_lands_even_a_cancelled_task_and_frees_its_dependant(on_github):
    project, site = on_github.start()
    project.add("a")
    project.add("b", after=["a"])
    project.run(code=1)
    project.ok("cancel", "a")
    merged = project.git("commit-tree", f"{site.head(1)}^{{tree}}", "-p", "main", "-p", site.head(1), "-m", "By hand")
    project.git("push", "-q", "--receive-pack=PUSHER=lead git-receive-pack", "origin", f"{merged}:main")

    project.run(code=1)

    assert project.states() == {"a": "landed", "b": "queued"} and site.pulls()[0]["state"] == "closed"


def test_a_failure_that_the_builder_cannot_mend_spends_one_repair_and_a_rerun_clears_it(on_github):
    project, site = on_github.start()
    project.add("api")
    project.run(code=1)
    site.report(site.head(1), "ci", "failure", "runner lost")

    project.run(code=1)

    assert len(project.calls("api")) == 2 and "nothing to fix" in project.status()["inbox"][0]["reason"]
    site.report(site.head(1), "ci", "success")
    project.run(code=1)
    assert project.status()["inbox"] == []


def time_turns_on_a_full_disk(flag, times):
    def is_full(watch):
        if flag.exists():
            with times.open("a") as file:
                print(time.monotonic(), file=file)
        return flag.exists()

    DiskWatch.is_full = is_full


def test_a_poll_that_is_due_does_not_make_the_run_spin_while_a_disk_is_full(on_github):
    project, _ = on_github.start()
    flag, times, pause = project.root / "full", project.root / "times", project.pause()
    project.add("api")
    project.run(code=1)
    project.add("slow", builds=pause.script + write("slow.txt"))
    project.start_run("--watch", first=partial(time_turns_on_a_full_disk, flag, times))
    pause.reached()

    flag.touch()

    eventually(lambda: times.exists() and len(times.read_text().split()) > 10)
    turns = [float(each) for each in times.read_text().split()]
    assert turns[9] - turns[5] > 0.5
    flag.unlink()
