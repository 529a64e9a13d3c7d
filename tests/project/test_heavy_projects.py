import signal
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.support.faults import die_after
from tests.support.project import write

GET = f"""{sys.executable} -S -c "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())" """
LOCK = "cat deps/* > deps.lock"


@pytest.fixture
def served(project):
    """A web server that answers with its own pid."""
    start = f"echo $$ | tee -a {project.root}/pids > $TMPDIR/pid; "
    start += f"exec {sys.executable} -S -m http.server -b 127.0.0.1 -d $TMPDIR $HARNESS_PORT"
    env = {"WEB": "http://127.0.0.1:$HARNESS_PORT/pid"}
    project.configure(service=[{"name": "web", "start": start, "ready": f"{GET} $WEB", "env": env}])
    return project


def servers(project):
    return [int(pid) for pid in (project.root / "pids").read_text().split()]


def test_each_attempt_and_check_gets_a_service_of_its_own_which_ends_with_it(served):
    served.checks(f"{GET} $WEB >> {served.root}/checked")
    for id in "ab":
        served.add(id, builds=f"{GET} $WEB > {id}.txt")

    served.run()

    reached = [served.on_target("a.txt"), served.on_target("b.txt"), *(served.root / "checked").read_text().split()]
    assert len(set(reached)) == len(reached) >= 4
    assert not any(map(psutil.pid_exists, servers(served)))


def test_an_adopted_attempt_keeps_its_service_until_it_is_collected(served):
    pause = served.pause()
    served.add("a", builds=f"{pause.script}{GET} $WEB > a.txt; echo $TMPDIR > scratch.txt")
    first = served.start_run()
    pause.reached()
    first.signal(signal.SIGKILL)
    first.finish()
    pause.release()

    served.run()

    assert int(served.on_target("a.txt")) == servers(served)[0]
    assert not Path(served.on_target("scratch.txt")).exists()
    assert not any(map(psutil.pid_exists, servers(served)))


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ("echo no disk; exit 3", "service db exited 3 before it was ready: no disk"),
        ("sleep 60", "service db was not ready in 2s"),
    ],
)
def test_a_service_that_does_not_come_up_spends_no_model_time(project, start, reason):
    project.configure(service=[{"name": "db", "start": start, "ready": "false", "timeout": "2s"}])
    project.add("a")

    project.run(code=1)

    assert (project.task("a")["reason"], project.calls("a")) == (reason, [])
    assert reason in project.harness("doctor").out


def two_new_dependencies(project, run, **extra):
    project.commit({"deps/base": "base\n", "deps.lock": "base\n"})
    project.configure(generated=[{"paths": ["deps.lock"], "run": run}])
    project.checks("cat deps/* | cmp - deps.lock")
    project.queue(
        "rivals", **{id: {f"deps/{id}": id, "deps.lock": f"base\n{id}"} | dict.fromkeys(extra, id) for id in "xy"}
    )


def test_a_conflict_in_a_generated_file_is_settled_with_no_model(project):
    two_new_dependencies(project, f"! grep -q '<<<' deps.lock && {LOCK} && touch stray")

    project.run()

    assert (project.on_target("deps.lock"), project.on_target("stray")) == ("base\nx\ny", None)
    assert (len(project.calls("y")), len(project.calls("y", "review"))) == (1, 1)
    assert project.receipt("y")["caveats"] == ["To settle a conflict, deps.lock was generated again."]


def test_a_generator_that_fails_leaves_the_conflict_to_the_builder(project):
    two_new_dependencies(project, "exit 4")
    project.script("y", builds=LOCK)

    project.run()

    assert "`exit 4` exited 4" in project.prompts("y")[1]


def test_a_generator_is_not_run_while_its_sources_conflict(project):
    two_new_dependencies(project, f"touch {project.root}/ran", shared=True)
    project.script("y", builds=write("shared", "both") + LOCK)

    project.run()

    assert project.briefs("y")[1]["conflicts"] == ["deps.lock", "shared"]
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize("also", [{}, {"notes.txt": "why"}], ids=["alone", "beside another file"])
def test_a_change_that_generating_would_undo_goes_to_repair(project, also):
    project.commit({"deps.lock": "base\n"})
    project.configure(generated=[{"paths": ["deps.lock"], "run": "true"}])
    project.queue(x={"deps.lock": "x"}, y={"deps.lock": "y"} | also)
    project.script("y", builds=write("deps.lock", "x y"))

    project.run()

    assert project.on_target("deps.lock") == "x y"


def test_a_service_left_by_a_controller_that_died_as_its_attempt_ended_is_stopped(served):
    served.add("a")
    served.start_run(first=partial(die_after, "candidate.submitted")).finish()

    served.run()

    assert not any(map(psutil.pid_exists, servers(served)))


def test_a_builder_that_broke_a_service_gets_to_mend_it(project):
    start = "mkdir $TMPDIR/data && ! grep -s broken db.conf && touch $TMPDIR/up && sleep 60"
    project.configure(service=[{"name": "db", "start": start, "ready": "test -f $TMPDIR/up"}])
    project.add("a", builds=[write("db.conf", "broken"), write("db.conf", "mended")])

    project.run()

    assert "service db exited 1" in project.prompts("a")[1]


def test_no_builder_is_blamed_for_a_service_that_was_killed_under_a_check(served):
    ended = f"until [ -n \"$(find {served.home} -path '*jobs/check-*/1/exit.json')\" ]; do sleep 0.05; done"
    served.checks(f"if mkdir {served.root}/once; then kill -9 $(cat $TMPDIR/pid); {ended}; fi; {GET} $WEB")
    served.add("a")

    served.run()

    assert len(served.calls("a")) == 1
