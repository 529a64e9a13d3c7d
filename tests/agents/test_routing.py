import signal
from functools import partial

import pytest

from tests.support.faults import with_parser_named
from tests.support.project import eventually, reports, write

OUTAGE = "exit 75"


@pytest.fixture
def staff(project):
    """Builders that run the task's script with their own name in $WHO."""

    def staff(**agents):
        base = project.policy["agents"]["builder"]
        hired = {name: base | {"env": {"WHO": name}} | fields for name, fields in agents.items()}
        project.configure(agents=hired, roles={"build": list(agents)})

    return staff


def builders(project, id):
    return [attempt["agent"]["name"] for attempt in project.show(id)["attempts"] if attempt["kind"] == "build"]


def price(dollars):
    return {"input": dollars, "output": dollars}


def test_the_cheapest_agent_that_qualifies_is_chosen_and_the_choice_says_why(project, staff):
    staff(unpriced={"skills": ["rust"]}, dear={"price": price(10), "level": 5}, cheap={"price": price(1), "level": 2})
    project.add("easy")
    project.add("hard", difficulty=4)
    project.add("rust", needs=["rust"])
    project.add("impossible", needs=["rust"], difficulty=5)

    project.run(code=1)

    assert [builders(project, id) for id in project.tasks] == [["cheap"], ["dear"], ["unpriced"], []]
    assert "cheapest that qualifies" in project.show("easy")["attempts"][0]["reason"]
    assert project.task("impossible")["reason"] == "no installed builder has level 5 and the skills rust"


def test_a_failed_repair_escalates_and_agents_shows_how_each_did(project, staff):
    staff(small={"level": 1, "model": "s-1"}, large={"level": 4})
    cost = reports({"usage": {"cost_usd": 0.5}})
    project.add("easy", builds=write("easy.txt") + cost)
    project.add("hard", builds="[ $WHO = large ] && echo good > a.txt || echo BAD $HARNESS_ROUND > a.txt\n" + cost)

    project.run()

    assert builders(project, "hard") == ["small", "small", "large"]
    assert "escalates to level 4" in project.show("hard")["attempts"][2]["reason"]
    records = {agent["name"]: agent["records"][0] for agent in project.ok("agents", "--json").json["agents"]}
    assert [records["small"][key] for key in ("model", "builds", "first_pass_rate", "cost_usd")] == ["s-1", 3, 0.5, 1.5]
    assert (records["large"]["first_pass_rate"], records["reviewer"]["cost_usd"]) == (None, None)
    assert "50%" in project.ok("agents").out


def test_an_agent_at_its_concurrency_limit_is_passed_over(project, staff):
    staff(first={"concurrency": 1}, second={"concurrency": 1})
    for id in "abc":
        project.add(id)

    rehearsal = project.run("--dry-run", "--json").json

    assert [each["agent"] for each in rehearsal["start"]] == ["first", "second"]
    assert "second is at its limit of 1" in rehearsal["wait"][0]["reason"]


def test_during_an_outage_another_agent_takes_over_and_the_cool_down_outlasts_the_run(project, staff):
    staff(first={}, second={})
    project.configure(limits={"repairs": 0, "retry_delay": "1h"})
    project.add("a", builds=f"[ $WHO = second ] || {OUTAGE}\n" + write("a.txt"))
    project.run()
    project.add("b")

    project.run()

    assert (builders(project, "a"), builders(project, "b")) == (["first", "second"], ["second"])
    assert "first is cooling down" in project.show("b")["attempts"][0]["reason"]
    assert "Cooling down" in project.ok("status").out
    project.ok("agents", "--retry", "first")
    project.add("c")
    project.run()
    assert builders(project, "c") == ["first"]


def test_outages_are_bounded_across_restarts_and_then_the_owner_is_asked_once(project):
    pause = project.pause()
    project.configure(limits={"outages": 2, "retry_delay": "50ms"})
    project.add("a", builds=f"mkdir {project.root}/once 2>/dev/null || {{ {pause.script} }}\n{OUTAGE}")
    first = project.start_run()
    pause.reached()
    first.signal(signal.SIGKILL)
    first.finish()
    pause.release()

    project.run(code=1)

    assert len(project.calls("a")) == 3 and project.state("a") == "ready"
    [item] = project.status()["inbox"]
    assert project.task("a")["reason"] == "can start; builder is down"
    assert "3 outages in a row" in item["reason"]
    project.script("a", builds=write("a.txt"))
    project.run()


def test_attempts_that_meet_one_outage_together_count_it_once(project):
    arrived = project.root / "arrived"
    arrived.mkdir()
    all_here = f"until [ $(ls {arrived} | wc -l) = 3 ]; do sleep 0.02; done"
    together = f"if mkdir {arrived}/$HARNESS_TASK; then {all_here}; {OUTAGE}; fi\n"
    project.configure(limits={"outages": 1, "retry_delay": "50ms"})
    for id in "abc":
        project.add(id, builds=together + write(f"{id}.txt"))

    project.run()

    assert len(project.events("agent.set-aside")) == 1


def test_a_watching_run_uses_an_agent_again_when_the_owner_says_so(project):
    project.configure(limits={"outages": 0})
    project.add("a", reviews=OUTAGE)
    run = project.start_run("--watch")
    [item] = eventually(lambda: project.status()["inbox"])
    project.script("a", reviews=reports({"verdict": "approve"}))

    project.ok(*item["next"].split()[1:])

    eventually(lambda: project.state("a") == "landed")
    run.signal(signal.SIGINT)
    assert run.finish().code == 0


def test_stored_output_is_read_again_without_rewriting_history(project):
    project.add("a", builds=write("a.txt") + reports({"usage": {"input_tokens": 1_000_000, "output_tokens": 0}}))
    project.run(first=partial(with_parser_named, "command", "command/0"))
    history = project.events()

    assert len(project.ok("ledger", "reread", "--json").json["attempts"]) == 2
    assert project.ok("ledger", "reread", "--json").json["attempts"] == []
    project.configure(agents={"builder": project.policy["agents"]["builder"] | {"price": price(300)}})
    project.ok("ledger", "reread")
    project.configure(agents={"builder": project.policy["agents"]["builder"] | {"price": price(3)}})
    project.ok("ledger", "reread")

    assert (project.task("a")["cost_usd"], project.task("a")["unpriced_attempts"]) == (3, 1)
    assert project.events()[: len(history)] == history
    project.ok("ledger", "check")


def test_a_task_that_always_meets_an_outage_does_not_starve_the_others(project):
    project.configure(limits={"outages": 2, "retry_delay": "50ms"})
    project.add("poison", builds=OUTAGE, priority=1)
    project.add("healthy")

    project.run("--workers", "1", code=1)

    assert project.state("healthy") == "landed"


def test_a_task_that_met_an_outage_has_its_place_back_once_the_agent_answers(project):
    project.configure(limits={"retry_delay": "50ms"})
    project.add("urgent", builds=f"mkdir {project.root}/once && exit 75\n{write('urgent.txt')}", priority=1)
    for name in "abc":
        project.add(name)

    project.run("--workers", "1")

    built = [each["tasks"][0] for each in project.events("attempt.launched") if each["operation"].startswith("build")]
    assert built == ["urgent", "a", "urgent", "b", "c"]


def test_escalation_starts_from_the_level_that_failed(project, staff):
    staff(small={"level": 1}, middle={"level": 3}, large={"level": 5})
    project.configure(limits={"retry_delay": "1h"})
    project.add("a", builds="case $WHO in small) exit 75;; middle) exit 1;; esac\n" + write("a.txt"))

    project.run()

    assert builders(project, "a") == ["small", "middle", "middle", "large"]


def test_a_watching_run_notices_an_agent_being_installed(project):
    program = project.root / "late-agent"
    project.configure(roles={"build": ["late"]}, agents={"late": {"command": [str(program)]}})
    project.add("a")
    project.start_run("--watch")
    eventually(lambda: project.status()["inbox"])

    program.write_text("#!/bin/sh\ntouch a.txt\n")
    program.chmod(0o755)

    eventually(lambda: project.state("a") == "landed")
