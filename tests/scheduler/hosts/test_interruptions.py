"""The owner steers, takes and tries a task that another machine builds."""

import signal
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.project import eventually, write


def test_a_build_on_a_host_is_steered_and_taken_with_its_files_and_tried_from_a_third_machine(project, postgres):
    cluster, first, second = Cluster(project, postgres), project.pause(), project.pause()
    cluster.configure(protected=["one.txt"])
    laptop, desk = cluster.machine("laptop"), cluster.machine("desk")
    cluster.host("forge")
    steered = write("two.txt") + second.script
    project.add("api", builds=f"if [ -e one.txt ]; then\n{steered}else\n{write('one.txt')}{first.script}fi")
    run = project.start_run("--watch")
    first.reached()

    laptop.ok("steer", "api", "Write another")
    second.reached()
    assert "Write another" in project.prompts("api")[1]

    worktree = Path(laptop.ok("take", "api", "--json").json["worktree"])
    assert (worktree / "one.txt").exists() and (worktree / "two.txt").exists()
    laptop.edit({"mine.txt": "mine\n"}, worktree)
    laptop.ok("submit", "api", cwd=worktree)
    eventually(lambda: project.state("api") == "parked")

    project.commit({"later.txt": "later\n"})
    project.git("push", "-q", "origin", "main")
    shown = desk.ok("try", "api", "--", "cat", "one.txt", "two.txt", "mine.txt", "later.txt").out
    assert shown == "x\nx\nmine\nlater\n" and len(project.calls("api")) == 2
    laptop.ok("approve", "api")
    eventually(lambda: project.state("api") == "landed" or not run.is_running)
    assert cluster.on_main("show", "main:mine.txt") == "mine"


def test_the_owner_is_told_of_files_that_stay_on_a_lost_host_or_in_a_claim_on_another_machine(project, postgres):
    cluster, pause = Cluster(project, postgres, lease=4), project.pause()
    laptop, host = cluster.machine("laptop"), cluster.host("forge")
    project.commit({"later.txt": "later\n"})
    project.git("push", "-q", "origin", "main")
    project.add("api", builds=write("one.txt") + pause.script)
    run = project.start_run()
    pause.reached()
    for process in (run, host.process):
        process.signal(signal.SIGKILL)
        process.finish()

    taken = laptop.ok("take", "api", "--json").json

    assert "handed in no files (the lease of its host, forge, ran out)" in taken["warning"]
    assert Path(taken["worktree"], "later.txt").exists()
    laptop.edit({"mine.txt": "mine"}, taken["worktree"])
    assert "its files were not saved" in project.ok("release", "api").err
    laptop.refused("claim.stale", "submit", "api", cwd=taken["worktree"])
    assert "mine" in laptop.kept("api", "mine.txt")


def test_a_contract_is_tried_from_a_machine_that_built_neither_side(pair, postgres):
    cluster = Cluster(pair, postgres)
    cluster.configure(protected=["api.sh"])
    desk = cluster.machine("desk")
    pair.run(code=1)

    desk.ok("contract", "check", "orders")
