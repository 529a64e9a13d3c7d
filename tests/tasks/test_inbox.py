"""What reaches the owner, and how: questions, the planning agent's look, notices and the morning summary."""

import json
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.project import eventually, rejects, reports, write


@pytest.mark.parametrize(
    ("report", "reply"),
    [
        ({"question": "Cents or euros?"}, ["api", "Cents."]),
        ({"blocker": "Cents or euros?"}, ["task:api", "--why", "Cents."]),
        ({"summary": "Half done.\n\n**QUESTION:** Cents or euros?"}, ["api", "Cents."]),
    ],
)
def test_a_question_parks_only_its_task_and_the_answer_resumes_it_with_its_work(project, report, reply):
    project.configure(limits={"repairs": 0})
    answered = f'if grep -q "Cents\\." "$HARNESS_BRIEF"; then {write("rest.txt")}exit; fi\n'
    project.add("api", builds=answered + write("half.txt") + reports(report))
    project.add("other")

    project.run(code=1)

    assert project.states() == {"api": "parked", "other": "landed"}
    [item] = project.status()["inbox"]
    assert (item["reason"], item["next"]) == ("builder asks: Cents or euros?", "harness answer api TEXT")
    project.refused("answer.empty", "answer", "api", code=2)
    project.ok("answer", *reply)
    project.run()

    assert project.on_target("half.txt") and project.on_target("rest.txt")
    for prompt in (project.prompts("api")[-1], project.prompts("api", "review")[-1]):
        assert "> Cents or euros?" in prompt and "The owner answered: Cents." in prompt


def test_only_a_question_can_be_answered_and_only_by_the_owner(project):
    project.add("api", builds=reports({"question": "May I?"}))
    project.add("later", after=["api"])
    project.run(code=1)

    project.refused("task.cannot-answer", "answer", "later", "Yes")
    project.refused("attempt.not-owner", "answer", "api", "Yes", env={"HARNESS_ATTEMPT": "build-1"})


@pytest.mark.parametrize("said", ["Done.\n\nBLOCKED: none. All pass.", "It logs:\n```\nBLOCKED: 1.2.3.4\n```\nDone."])
def test_what_only_looks_like_a_question_parks_nothing(project, said):
    project.add("api", builds=write("api.txt") + reports({"summary": said}))

    project.run()

    assert project.state("api") == "landed"


def test_an_item_carries_its_evidence(project):
    project.configure(limits={"repairs": 0})
    project.checks("if [ -e api.txt ]; then echo 'expected 3, got 4'; exit 1; fi")
    project.add("api")

    result = project.run(code=1)

    assert "expected 3, got 4" in project.status()["inbox"][0]["evidence"]
    assert "| expected 3, got 4" in result.out


@pytest.fixture
def planner(project):
    def hire(report):
        (project.scripts / "plan").write_text(report if isinstance(report, str) else reports(report))
        agent = project.policy["agents"]["reviewer"]
        project.configure(agents={"planner": agent}, roles={"plan": ["planner"]}, limits={"repairs": 0, "retries": 0})

    return hire


def test_a_planning_agent_can_brief_a_task_again_and_the_owner_is_never_asked(project, planner):
    planner({"decision": "rebrief", "advice": "Write GOOD."})
    project.add("api", builds=[write("api.txt", "BAD"), write("api.txt", "GOOD")])

    project.run()

    assert "exited 1" in project.prompts("api", "plan")[0] and "+BAD" in project.prompts("api", "plan")[0]
    assert "> Write GOOD." in project.prompts("api")[1] and "Write GOOD." not in project.prompts("api", "review")[0]
    assert not any(event["standing"]["needs_owner"] for event in project.events("task.moved"))


@pytest.mark.parametrize(
    ("report", "told"),
    [
        ({"decision": "escalate", "advice": "Is BAD allowed?"}, "Is BAD allowed?"),
        ({"decision": "rebrief", "advice": "Try harder."}, "exited 1"),
        ({"decision": "split", "advice": "Into nothing."}, "a split needs parts"),
        ("kill -9 $$", "came to nothing"),
    ],
)
def test_a_planning_agent_gets_one_look_and_then_the_owner_is_asked(project, planner, report, told):
    planner(report)
    project.add("api", builds=write("api.txt", "BAD"))

    project.run(code=1)

    [item] = project.status()["inbox"]
    assert told in item["evidence"] and item["next"] == "harness retry api --why ADVICE"
    project.ok("retry", "api")
    project.run(code=1)
    assert len(project.calls("api", "plan")) == 1


def test_a_split_lands_its_parts_first_within_the_tasks_own_grant(project, planner):
    planner({"decision": "split", "advice": "Then join them.", "parts": [{"title": "One"}, {"title": "Two"}]})
    joins = "cat api-part1.txt api-part2.txt > api.txt"
    project.add(
        "api",
        builds=[write("api.txt", "BAD"), joins],
        paths=["api*"],
        budget={"usd": 9},
        criteria=["Whole"],
        brief="No billing.",
        issue=7,
        message="Add the whole API",
    )

    project.run()

    assert project.on_target("api.txt") == "api-part1\napi-part2"
    assert "> No billing." in project.prompts("api-part1", "review")[0]
    part = project.show("api-part2")["spec"]
    assert (part["paths"], part["after"], part["budget"]["usd"]) == (["api*"], ["api-part1"], 3)
    assert project.show("api")["attempts"][-1]["grant"]["allowance"]["usd"] == 3
    assert project.git("log", "--format=%s", "--grep=Closes #7") == "Add the whole API"
    assert project.git("log", "-3", "--format=%s").splitlines() == ["Add the whole API", "Two", "One"]
    assert project.receipt("api")["changesets"][0]["tasks"][0]["criteria"] == ["Whole"]
    assert project.plan()["unchanged"] == ["api"]


def test_a_steer_reaches_the_parts_of_a_task(project, planner):
    planner({"decision": "split", "advice": "x", "parts": [{"title": "One"}]})
    project.add("api", builds=write("api.txt", "BAD"))
    project.script("api-part1", builds=write("part.txt", "BAD"))
    project.run(code=1)

    project.ok("steer", "api", "Use the parser")

    project.run(code=1)
    assert "Use the parser" in project.prompts("api-part1")[-1]


@pytest.mark.parametrize("how", ["cancelled", "edited"])
def test_parts_are_not_split_again_or_pruned_and_end_with_the_assignment_they_came_from(project, planner, how):
    planner({"decision": "split", "advice": "x", "parts": [{"title": "One"}]})
    project.add("api", builds=write("api.txt", "BAD"))
    project.script("api-part1", builds=write("part.txt", "BAD"))

    project.run(code=1)

    assert project.plan("--prune")["pruned"] == []
    assert project.states() == {"api": "waiting", "api-part1": "parked"}
    project.ok("cancel", "api") if how == "cancelled" else project.ok("add", "Other", "--id", "api")
    assert project.states() == {"api": "cancelled" if how == "cancelled" else "ready", "api-part1": "cancelled"}


@pytest.fixture
def notices(project):
    log = project.root / "notices"
    log.touch()
    project.configure(notify={"command": f"(cat; echo) >> {log}"}, limits={"repairs": 0})
    return lambda: [json.loads(line) for line in log.read_text().split("\n")[:-1]]


def test_each_item_is_announced_once_and_so_is_the_end_of_each_run(project, notices):
    project.add("bad", reviews=rejects("no tests"))
    project.add("good")

    project.run(code=1)
    project.run(code=1)

    item, first, second = notices()
    assert (item["kind"], item["items"][0]["task"]) == ("needs-owner", "bad")
    assert "no tests" in item["text"] and item["text"].endswith("harness retry bad --why ADVICE")
    assert (first["kind"], first["landed"], second["landed"]) == ("run-ended", ["good"], [])
    project.ok("retry", "bad")
    project.run(code=1)
    assert [notice["kind"] for notice in notices()[3:]] == ["needs-owner", "run-ended"]


def test_a_watching_run_announces_an_item_at_once_and_says_when_it_comes_to_rest(project, notices):
    pause = project.pause()
    project.add("asks", builds=reports({"question": "Why?"}))
    project.add("slow", builds=pause.script + write("slow.txt"))
    run = project.start_run("--watch")

    assert "Why?" in eventually(notices)[0]["text"]
    pause.release()
    assert eventually(lambda: notices()[1:])[0]["landed"] == ["slow"]
    run.signal(signal.SIGTERM)
    run.finish()
    assert len(notices()) == 2


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(self.server.replies.pop(0) if self.server.replies else 204)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_a_webhook_that_fails_is_tried_again_and_its_url_is_never_stored(project):
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.bodies, server.replies = [], [500] * 3
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        env = {"HOOK": f"http://127.0.0.1:{server.server_port}/s3cr3t-path"}
        project.configure(notify={"webhook": "$HOOK"})
        project.add("asks", builds=reports({"question": "Why?"}))

        first = project.run(code=1, env=env)
        project.run(code=1, env=env)
        project.run(code=1, env=env)
        server.shutdown()

    assert "the webhook answered 500" in first.err
    kinds = [body["kind"] for body in server.bodies]
    assert kinds == ["needs-owner"] * 3 + ["run-ended", "needs-owner", "run-ended", "run-ended"]
    assert "s3cr3t" not in json.dumps(project.events())


def test_status_since_sums_up_the_night_and_leaves_out_what_finished_before(project):
    project.add("old")
    project.run()
    bedtime = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(at := int(time.time()) + 1))
    eventually(lambda: time.time() > at)
    project.add("new", builds=[write("new.txt", "BAD"), write("new.txt") + reports({"usage": {"cost_usd": 2}})])
    project.add("asks", builds=reports({"question": "Why?"}))
    project.run(code=1)

    since = project.ok("status", "--since", bedtime, "--json").json["since"]

    assert (since["landed"], since["attempts"], since["repairs"], since["billed_usd"]) == (["new"], 4, 1, 2)
    shown = project.ok("status", "--since", bedtime).out
    assert "1 landed" in shown and "Why?" in shown and "Do old" not in shown
    for when in ("12h", "2 d", "yesterday", "2020-01-01"):
        assert project.ok("status", "--since", when, "--json").json["since"]["landed"] == ["old", "new"]
    for when in ("soon", "25:00", "2020-13-01", ""):
        project.refused("usage", "status", "--since", when, code=2)


@pytest.mark.parametrize("history", ["merge", "linear"])
def test_status_lists_the_targets_moves_that_have_no_receipt_and_raises_no_alarm(project, history):
    project.configure(history=history)
    project.queue(a={"a.txt": "a"}, b={"b.txt": "b"})
    project.run()
    mine = project.commit({"mine.txt": "x"})
    forged = project.commit({"sly.txt": "x"}, f"Sly\n\nHarness-Receipt: {'0' * 64}")

    status = project.status()

    assert [move["commit"] for move in status["without_receipt"]] == [forged, mine]
    assert (status["inbox"], status["done"]) == ([], True) and "without a receipt" in project.ok("status").out
