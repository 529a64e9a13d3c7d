"""Hosts and controllers on a real PostgreSQL, each with a home and a clone of its own."""

import signal
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support import overlap
from tests.support.cluster import Cluster
from tests.support.dashboard import Dashboard
from tests.support.project import approves, eventually, rejects, write

WHERE = '$(basename "$HOME")'


@pytest.fixture
def cluster(project, postgres):
    return Cluster(project, postgres)


def is_gone(pid_file):
    pid = int(pid_file.read_text())
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_work_goes_to_the_hosts_that_can_do_it_and_none_runs_beside_the_key(cluster, project):
    log = project.root / "checked-on"
    check = {"name": "tests", "run": f"echo {WHERE} >> {log}", "labels": ["gpu"]}
    cluster.configure(check=[check, check | {"name": "slow", "when": "lane"}])
    forge = cluster.host("forge", "--agent", "builder", "--slots", 1)
    judge = cluster.host("judge", "--agent", "reviewer", "--label", "gpu")
    remember = 'harness memory add "Seen from a host" > /dev/null; ! env | grep -q s3cret\n'
    project.add("one", builds=[write("a", "1"), f"echo {WHERE} >> a\n{remember}"], reviews=[rejects(), approves()])
    project.add("two", labels=["mac"])

    project.run(code=1)

    assert cluster.on_main("show", "main:a") == "1\nforge" and set(log.read_text().split()) == {"judge"}
    assert [(each["kind"], each["host"]) for each in project.show("one")["attempts"][:2]] == [
        ("build", "forge"),
        ("review", "judge"),
    ]
    assert [each["name"] for each in project.receipt("one")["checks"]] == ["tests", "slow"]
    assert not any((each.home / "key.pem").exists() for each in (forge, judge))
    assert not list(project.home.glob("repositories/*/worktrees/[bcr]*"))
    assert project.search("host") == ["Seen from a host"] and "+forge" in judge.ok("diff", "one").out
    [item] = project.status()["inbox"]
    assert item["reason"] == "no working host has the agent builder and the labels mac"
    assert "forge" in project.ok("status").out and "judge" in Dashboard(project).get("/hosts").text
    assert [each["hosts"] for each in project.ok("agents", "--json").json["agents"]] == [["forge"], ["judge"]]
    cluster.host("laptop", "--label", "mac")
    project.run()
    project.ok("verify", "--strict", f"{project.receipt('one')['base']}..origin/main")
    assert project.ok("gc", "--older-than", "1ms", "--json").json["artifacts"]
    project.ok("ledger", "backup")
    project.ok("ledger", "check")


def test_a_drained_host_finishes_and_leaves_and_a_cancelled_task_stops_on_its_host(cluster, project):
    first, pause, pid = cluster.host("first"), project.pause(), project.root / "pid"
    project.add("one", builds=pause.script + write("one"))
    project.add("moot", builds=f"{write('draft')}echo $$ > {pid}.new; mv {pid}.new {pid}; sleep 100")
    run = project.start_run("--watch")
    pause.reached()
    eventually(pid.exists)
    cluster.machine("other").refused("host.taken", "host", "--name", "first")
    first.refused("host.running", "host", "--name", "first")
    project.refused("host.in-use", "host", "remove", "first")

    project.ok("cancel", "moot")
    project.ok("host", "drain", "first")
    eventually(lambda: is_gone(pid))
    assert cluster.hosts() == {"first": "draining"}
    pause.release()

    assert first.process.finish().code == 0 and cluster.hosts() == {"first": "left"}
    eventually(lambda: [item["reason"] for item in project.status()["inbox"]] == ["no host is working"], every=0.2)
    assert project.state("one") == "checking" and "+x" in project.ok("diff", "moot").out
    project.ok("host", "remove", "first")
    eventually(lambda: project.state("one") == "landed", every=0.2)
    assert run.is_running and not project.status()["inbox"]


def test_a_host_that_is_restarted_within_its_lease_adopts_its_agent(cluster, project):
    host, pause = cluster.host("only"), project.pause()
    project.add("one", builds=pause.script + write("one"))
    run = project.start_run()
    pause.reached()
    host.process.signal(signal.SIGKILL)
    host.process.finish()
    cluster.host(host)
    pause.release()

    assert run.finish().code == 0 and len(project.calls("one")) == 1


@pytest.mark.parametrize("role", ["build", "review"])
def test_a_frozen_hosts_agent_stops_before_its_work_is_handed_on_and_its_late_result_is_refused(
    project, postgres, role
):
    cluster, pid = Cluster(project, postgres, lease=5), project.root / "pid"
    late = write("late") if role == "build" else approves()
    on_slow = f"{late}echo $$ > {pid}.new; mv {pid}.new {pid}; sleep 100"
    on_other = f"! kill -0 $(cat {pid}) 2> /dev/null || grep -q Z /proc/$(cat {pid})/stat\n"
    on_other += write("prompt") if role == "build" else approves()
    project.add("one", **{f"{role}s": f"if [ {WHERE} = slow ]; then\n{on_slow}\nelse\n{on_other}fi"})
    slow = cluster.host("slow")
    run = project.start_run()
    eventually(pid.exists)
    cluster.host("other")
    slow.process.signal(signal.SIGSTOP)

    assert eventually(lambda: (state := cluster.hosts()["slow"]) != "working" and state, every=0.2) == "silent"
    assert len(project.calls("one", role)) == 1
    assert run.finish().code == 0 and len(project.calls("one", role)) == 2 and cluster.hosts()["slow"] == "lost"
    slow.process.signal(signal.SIGCONT)

    eventually(lambda: "too late" in str(project.show("one")["attempts"]), every=0.2)
    assert any("lease of slow ran out" in each["why"] for each in project.events("write.refused"))
    assert len(project.show("one")["reviews"]) == 1 and "late" not in cluster.on_main("ls-tree", "main")
    if role == "build":
        assert cluster.on_main("show", f"{project.show('one')['work'][-1]['ref']}:late") == "x"
    eventually(lambda: cluster.hosts()["slow"] == "working", every=0.2)


def test_a_finished_build_waits_out_a_lost_remote_and_a_full_database(cluster, project):
    host, pause = cluster.host("only"), project.pause()
    project.add("one", builds=pause.script + write("one"))
    run = project.start_run()
    pause.reached()
    full = "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$"
    with psycopg.connect(cluster.server.url(), options=f"-c search_path=harness_{cluster.name}", autocommit=True) as db:
        db.execute(f"{full}; CREATE TRIGGER no_room BEFORE INSERT ON events EXECUTE FUNCTION full_disk()")
        pause.release()
        eventually(lambda: "is tried again" in host.process.err)
        host.git("config", "remote.origin.uploadpack", f"touch {project.root}/waiting; false")
        host.git("config", "remote.origin.receivepack", "false")
        db.execute("DROP TRIGGER no_room ON events")
    eventually((project.root / "waiting").exists)
    for setting in ("uploadpack", "receivepack"):
        host.git("config", "--unset", f"remote.origin.{setting}")

    assert run.finish().code == 0 and len(project.calls("one")) == 1


def test_a_host_that_cannot_reach_the_remote_loses_its_work_to_one_that_can_and_stays_drained(project, postgres):
    cluster = Cluster(project, postgres, lease=4)
    bad = cluster.host("bad")
    bad.git("config", "remote.origin.uploadpack", "false")
    cluster.configure(workers=3)
    project.add("one")
    run = project.start_run()
    eventually(lambda: "does not renew" in bad.process.err)
    cluster.host("good")
    project.ok("host", "drain", "bad")

    assert run.finish().code == 0 and project.show("one")["attempts"][1]["host"] == "good"
    bad.git("config", "--unset", "remote.origin.uploadpack")
    assert bad.process.finish().code == 0 and cluster.hosts()["bad"] == "left"


def test_a_review_is_refused_from_a_host_whose_name_another_machine_has_taken(project, postgres):
    cluster, pid = Cluster(project, postgres, lease=4), project.root / "pid"
    project.add("one", reviews=f"{approves()}echo $$ > {pid}; sleep 100")
    old, heir, run = cluster.host("only"), cluster.machine("heir"), project.start_run()
    eventually(pid.exists)
    run.signal(signal.SIGTERM)
    run.finish()
    old.process.signal(signal.SIGSTOP)

    def has_joined():
        process = heir.start("host", "--name", "only")
        eventually(lambda: process.err)
        return "has joined" in process.err

    eventually(has_joined, every=0.5)
    old.process.signal(signal.SIGCONT)

    assert "host.taken" in old.process.finish().err
    assert not project.show("one")["reviews"] and project.events("write.refused")


def test_a_standby_takes_over_and_the_old_controllers_push_fails_though_it_was_under_way(project, postgres):
    cluster = Cluster(project, postgres, lease=4)
    standby, old_push, new_push = cluster.standby(), project.pause(), project.pause()
    hook = Path(cluster.remote, "hooks/pre-receive")
    done = f"{project.root}/old-push"
    hook.write_text(
        f"#!/bin/sh\ngrep -q refs/heads/main || exit 0\n"
        f"if [ {WHERE} = standby ]; then {new_push.script} else echo $PPID > {done}; {old_push.script} fi\n"
    )
    hook.chmod(0o755)
    before = cluster.on_main("rev-parse", "main")
    project.add("one")
    old = project.start_run()
    old_push.reached()
    standby.refused("controller.running", "run")
    new = standby.start("run", "--standby")
    old.signal(signal.SIGSTOP)
    new_push.reached()

    old_push.release()
    eventually(lambda: is_gone(Path(done)))
    assert cluster.on_main("rev-parse", "main") == before
    old.signal(signal.SIGCONT)
    assert "error[controller.deposed]" in old.finish().err
    new_push.release()

    assert new.finish().code == 0 and len(project.events("landing.observed")) == 1
    [verdict] = standby.ok("verify", "--json", f"{before}..origin/main").json["commits"]
    assert verdict["signer"] == project.policy["signers"][1]


def test_a_preview_is_built_on_and_promoted_across_machines(cluster, project):
    cluster.configure(land="branch")
    cluster.host("only")
    project.add("one")
    project.add("two", after=["one"], builds="cp one.txt two.txt")
    project.add("by-hand")
    project.plan()
    desk = cluster.machine("desk")
    desk.ok("submit", "by-hand", "--ref", desk.branch("mine", {"mine": "x"}))

    project.run(code=1)
    assert "+one" in desk.ok("diff", "two").out
    project.ok("promote")

    assert [cluster.on_main("show", f"main:{file}") for file in ("two.txt", "mine")] == ["one", "x"]


def test_a_host_needs_a_shared_ledger_a_remote_and_its_agents(project, postgres):
    project.refused("host.no-ledger", "host", code=2)
    project.configure(ledger="postgresql")
    project.refused("ledger.elsewhere", "run")
    cluster = Cluster(project, postgres)
    project.refused("agent.unknown", "host", "--agent", "biulder", code=2)
    project.refused("agent.missing", "host", "--agent", "codex")
    project.refused("host.invalid", "host", "--name", "two words", code=2)
    project.refused("host.unknown", "host", "drain", "absent", code=2)
    del project.policy["remote"]
    cluster.configure()
    project.refused("host.no-remote", "host")


def test_a_secret_that_a_builder_writes_is_sent_back_and_never_pushed(cluster, project):
    secret, host = "dummy-7c21-deploy", cluster.machine("forge")
    host.env["DEPLOY_TOKEN"] = secret
    cluster.host(host)
    project.add("one", builds=[write("a.txt", f"token = {secret}"), write("a.txt", "token = from the environment")])

    project.run()

    assert "it writes the secret" in project.show("one")["findings"][0]["text"] and len(project.calls("one")) == 2
    assert secret not in cluster.on_main("log", "--all", "--patch") and secret in host.git("log", "--all", "--patch")


def test_a_pass_counts_only_with_the_variables_that_the_host_has(cluster, project):
    cluster.configure(workspace={"pass_env": ["MODE"]}, protected=["one.txt"])
    cluster.configure(check=[{"name": "tests", "run": 'test "$MODE" != strict || ! test -e one.txt'}])
    host = cluster.host("forge")
    project.add("one")
    project.run(code=1)
    project.ok("host", "drain", "forge")
    host.process.finish()
    host.env["MODE"] = "strict"
    cluster.host(host)
    project.ok("approve", "one")

    project.run(code=1)

    assert "one.txt" not in cluster.on_main("ls-tree", "main")


def test_a_host_builds_and_checks_on_a_candidate_that_another_host_made(cluster, board):
    board.git("push", "-q", "origin", "main")
    cluster.host("one", "--label", "one")
    cluster.host("two", "--label", "two")
    review = board.pause()
    overlap.add(board, "a", labels=["one"], reviews=review.script + approves())
    overlap.add(board, "b", labels=["two"])
    run = board.start_run()
    review.reached()
    eventually(lambda: board.state("b") == "queued")
    review.release()

    assert run.finish().code == 0
    assert cluster.on_main("show", "main:list.txt").split() == ["start", "a", "b"]
    assert overlap.count_runs(board) == overlap.count_runs(board, "review") == {"a": 1, "b": 1}
