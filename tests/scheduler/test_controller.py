import signal

import psutil
import pytest

from tests.support.project import eventually, write


def meeting(project, count):
    """Each script waits until that many are running at once."""
    folder = project.root / "arrived"
    folder.mkdir()
    return f'touch {folder}/$HARNESS_TASK; until [ "$(ls {folder} | wc -l)" -ge {count} ]; do sleep 0.05; done\n'


def test_sixteen_attempts_start_at_once_each_with_its_own_worktree_ports_and_folder(project):
    together = meeting(project, 16)
    for n in range(16):
        project.add(f"t{n}", builds=together + 'echo "$PWD $HARNESS_PORT $TMPDIR" > $HARNESS_TASK.txt')
    config = (project.path / ".git/config").read_bytes()

    project.run("--workers", "16")

    given = [project.on_target(f"t{n}.txt").split() for n in range(16)]
    assert [len(set(column)) for column in zip(*given, strict=True)] == [16, 16, 16]
    assert (project.path / ".git/config").read_bytes() == config
    project.ok("verify", "--strict")
    project.ok("ledger", "check")


def test_no_more_agents_run_than_there_are_workers(project):
    for n in range(5):
        project.add(f"t{n}")

    project.run("--workers", "2")

    running, most = set(), 0
    for event in project.events():
        if event["type"] == "operation.started" and event["operation"]["agent"]:
            running.add(event["operation"]["id"])
        elif event["type"] == "operation.ended":
            running.discard(event["operation"])
        most = max(most, len(running))
    assert most == 2


def test_a_task_starts_on_a_base_that_holds_its_prerequisites(project):
    project.add("schema")
    project.add("api", after=["schema"], builds="cp schema.txt api.txt")

    project.run()

    assert project.on_target("api.txt") == "schema"


def test_an_exclusive_resource_is_held_from_the_claim_until_the_landing(project):
    for id in ("a", "b", "c"):
        project.add(
            id, exclusive=["migrations"], builds="mkdir -p m; echo $HARNESS_TASK > m/$(ls m | wc -l | tr -d ' ')x"
        )

    project.run()

    assert project.git("ls-tree", "--name-only", "main:m").count("\n") == 2
    assert [len(project.calls(id)) for id in "abc"] == [1, 1, 1]


def test_a_parked_task_lets_its_resource_go(project):
    project.add("a", exclusive=["db"], builds="exit 1")
    project.add("b", exclusive=["db"])

    project.run(code=1)

    assert project.states() == {"a": "parked", "b": "landed"}


def test_a_dry_run_says_what_would_start_and_why_the_rest_waits_and_stores_nothing(project):
    project.add("low", priority=-1)
    project.add("a", exclusive=["db"])
    project.add("b", exclusive=["db"])
    project.add("later", after=["a"])
    project.add("other", agent="builder")

    rehearsal = project.run("--dry-run", "--workers", "2", "--json").json

    assert [(each["task"], each["agent"]) for each in rehearsal["start"]] == [("a", "builder"), ("other", "builder")]
    waits = {each["task"]: each["reason"] for each in rehearsal["wait"]}
    assert waits == {"b": "a holds db", "later": "comes after a", "low": "every worker is busy"}
    assert project.states() == {}
    assert "Would start" in project.run("--dry-run").out


def test_of_two_controllers_one_runs_and_the_other_names_it(project):
    pause = project.pause()
    project.add("api", builds=write("api.txt") + pause.script)
    both = [project.start_run(), project.start_run()]

    [loser] = eventually(lambda: [command for command in both if not command.is_running])

    [winner] = [command for command in both if command is not loser]
    result = loser.finish()
    assert result.code == 1 and f"pid {winner.pid}" in result.err
    pause.release()
    assert winner.finish().code == 0
    assert len(project.calls("api")) == 1


def test_an_agent_outlives_a_killed_controller_and_the_next_run_adopts_it(project):
    pause = project.pause()
    project.add("api", builds=pause.script + write("api.txt"))
    first = project.start_run()
    pause.reached()
    first.signal(signal.SIGKILL)
    first.finish()

    project.add("other")
    second = project.start_run()
    eventually(lambda: project.states().get("other") == "landed")
    pause.release()

    assert second.finish().code == 0
    assert len(project.calls("api")) == 1


def test_a_check_that_a_killed_controller_left_is_ended_and_run_again(project):
    pause = project.pause()
    project.checks(f"echo $$ >> {project.root}/pids; {pause.script}")
    project.add("api")
    first = project.start_run()
    pause.reached()
    orphan = psutil.Process(int((project.root / "pids").read_text()))
    first.signal(signal.SIGKILL)
    first.finish()

    project.run()

    assert not orphan.is_running()


def test_a_controller_killed_as_the_target_moves_lands_the_task_once(project):
    pause = project.pause()
    project.commit({".gitattributes": "api.txt filter=slow\n"})
    project.queue(api={"api.txt": "1"})
    before = project.tip
    project.git("config", "filter.slow.smudge", f'if [ "$(pwd -P)" = "{project.path}" ]; then {pause.script} fi; cat')
    first = project.start_run()
    pause.reached()
    first.signal(signal.SIGKILL)
    first.finish()
    project.refused("task.landing", "cancel", "api")
    pause.release()

    project.run()

    assert project.git("rev-list", "--count", f"{before}..main") == "1"
    assert project.task("api")["landed"] == project.tip
    assert project.git("status", "--porcelain") == ""


def test_a_cost_that_no_agent_reported_is_null(project):
    project.add("api")

    project.run()

    assert project.task("api")["cost_usd"] is None


def test_with_no_builder_installed_the_task_says_so(project):
    project.configure(roles={"build": ["absent"]}, agents={"absent": {"command": ["no-such-program"]}})
    project.add("api")

    assert "no builder is installed" in project.run(code=1).out


def test_a_policy_broken_during_a_run_lets_running_work_finish_and_then_stops(project):
    pause = project.pause()
    project.add("api", builds=write("api.txt") + pause.script)
    run = project.start_run()
    pause.reached()
    project.commit({"harness.toml": "not toml"})
    pause.release()

    result = run.finish()

    assert result.code == 2 and "policy.syntax" in result.err
    assert project.task("api")["candidate"]


def test_personal_settings_choose_who_works(project):
    mine = 'workers = 1\n[roles]\nbuild = ["mine"]\n[agents.mine]\ncommand = "echo mine > by.txt"\n'
    project.edit({"settings.toml": mine}, project.home)
    project.add("api")

    project.run()

    assert project.on_target("by.txt") == "mine"


def test_cancel_stops_an_agent_that_has_outlived_its_controller(project):
    pause = project.pause()
    project.add("api", builds=f"echo $$ > {project.root}/pid\n" + write("api.txt") + pause.script)
    run = project.start_run()
    pause.reached()
    agent = psutil.Process(int((project.root / "pid").read_text()))
    run.signal(signal.SIGKILL)
    run.finish()

    project.ok("cancel", "api")

    eventually(lambda: not agent.is_running())
    project.run()
    assert project.kept("api", "api.txt") == ["x"]


def test_a_watching_run_goes_on_as_tasks_arrive_and_keeps_the_machine_awake_only_while_working(project):
    pause, log = project.pause(), project.root / "awake"
    project.script("late", builds=write("late.txt") + pause.script)
    run = project.start("run", "--watch", env={"AWAKE_LOG": str(log)})
    eventually((project.path / ".git/harness/controller.lock").exists)

    project.ok("add", "Late")

    pause.reached()
    holder = psutil.Process(int(eventually(lambda: log.exists() and log.read_text()).split()[-1]))
    pause.release()
    eventually(lambda: project.state("late") == "landed" and not holder.is_running())
    assert run.is_running
    run.signal(signal.SIGTERM)
    assert run.finish().code == 0


@pytest.mark.parametrize("victim", ["$$", "$PPID"], ids=["agent", "runner"])
def test_a_killed_builder_goes_on_from_its_files_with_no_repair_spent(project, victim):
    project.configure(limits={"repairs": 0})
    project.add(
        "api", builds=f"echo line >> api.txt; if mkdir {project.root}/once; then kill -9 {victim}; sleep 60; fi"
    )

    project.run()

    assert project.on_target("api.txt") == "line\nline"


def test_a_builder_that_is_always_killed_is_parked(project):
    project.add("api", builds="kill -9 $$")

    project.run(code=1)

    assert (project.state("api"), len(project.calls("api"))) == ("parked", 3)


@pytest.mark.parametrize("when", ["candidate", "lane"])
def test_no_builder_is_blamed_for_a_checks_dead_runner(project, when):
    project.checks(f"if mkdir {project.root}/once; then kill -9 $PPID; sleep 60; fi", when=when)
    project.add("api")

    project.run()

    assert len(project.calls("api")) == 1


def test_a_git_that_outlives_its_controller_keeps_its_worktree_to_itself(project):
    pause = project.pause()
    project.commit({".gitattributes": "README.md filter=slow\n"})
    project.git("config", "filter.slow.smudge", f"{pause.script} cat")
    project.add("api", builds='basename "$PWD" > api.txt')
    first = project.start_run()
    pause.reached()
    first.signal(signal.SIGKILL)
    first.finish()

    project.run()

    assert project.on_target("api.txt") == "build-2"


def test_a_large_board_starts_work_in_order_and_finds_the_one_task_that_is_not_held_up(project):
    project.configure(workers=2, review={"approvals": 0})
    pause, log = project.pause(), project.root / "started"
    (project.scripts / "build").write_text(f'echo $HARNESS_TASK >> {log}; echo x > "$HARNESS_TASK.txt"')
    project.add("holder", builds=pause.script, exclusive=["database"], priority=9)
    for number in range(120):
        project.add(f"blocked{number}", exclusive=["database"], priority=5)
    project.add("last")
    project.add("first", priority=2)
    project.add("second", after=["first"], priority=1)
    project.plan()
    run = project.start_run()
    eventually(lambda: project.state("last") == "landed")
    project.ok("add", "late")
    eventually(lambda: project.state("late") == "landed")
    run.signal(signal.SIGTERM)
    run.finish()

    assert sorted(log.read_text().split()) == ["first", "last", "late", "second"]


def test_a_large_board_starts_the_ready_task_of_highest_priority_on_every_turn(project):
    project.configure(workers=1, review={"approvals": 0})
    pause, log = project.pause(), project.root / "started"
    (project.scripts / "build").write_text(f'echo $HARNESS_TASK >> {log}; echo x > "$HARNESS_TASK.txt"')
    for number in range(110):
        project.add(f"low{number}", builds=pause.script if number == 0 else None)
    for id, priority in {"c": 1, "a": 3, "b": 2}.items():
        project.add(id, priority=priority)
    project.add("urgent", after=["a"], priority=9)
    run = project.start_run()
    pause.reached()
    eventually(lambda: project.state("a") == "landed")
    pause.release()
    eventually(lambda: "low1" in log.read_text())
    run.signal(signal.SIGTERM)
    run.finish()

    started = log.read_text().split()
    assert [id for id in started if id in "abc"] == ["a", "b", "c"] and started.index("urgent") < started.index("low1")


def test_on_a_large_board_a_repair_of_low_priority_does_not_pass_tasks_behind_some_that_are_held_up(project):
    project.configure(workers=1, review={"approvals": 0})
    log = project.root / "started"
    (project.scripts / "build").write_text(f'echo $HARNESS_TASK >> {log}; echo x > "$HARNESS_TASK.txt"')
    for id in ("holder", "blocked1", "blocked2"):
        project.add(id, exclusive=["database"], priority=9)
    project.add("low", priority=-5)
    for number in range(105):
        project.add(f"t{number}")
    project.plan()
    project.ok("claim", "holder", "--as", "me")
    project.ok("submit", "low", "--ref", project.branch("low", {"low.txt": "x"}))
    project.ok("reject", "low", "--why", "Again")
    run = project.start_run()
    eventually(lambda: log.exists() and len(log.read_text().split()) > 2)
    run.signal(signal.SIGTERM)
    run.finish()

    assert log.read_text().split()[:3] == ["t0", "t1", "t2"]
