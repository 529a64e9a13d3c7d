"""Several reviewers, risk rules, the chat agent, and what a reviewer is held to."""

import pytest

from tests.support.model import OUTPUT_TOKENS, HttpError, RunOut, Say, ScriptedModel, Verdict
from tests.support.project import approves, rejects, reports, write


def seat(project, **scripts):
    agents = {name: {"family": name[0], "command": script} for name, script in scripts.items()}
    project.configure(agents=agents, roles={"review": list(scripts)})


def test_approvals_come_from_distinct_families_each_with_its_prompt_pinned(project):
    seat(project, x1=approves(), x2=approves(), y=approves())
    project.configure(review={"approvals": 2})
    project.add("api")

    project.run()

    reviews = project.receipt("api")["changesets"][0]["reviews"]
    assert [(review["reviewer"]["name"], review["measured"]) for review in reviews] == [
        ("x1", "unmeasured"),
        ("y", "unmeasured"),
    ]
    assert len(reviews[0]["prompt"]) == 64 and reviews[0]["prompt"] == reviews[1]["prompt"]


def test_a_risk_rule_sends_an_approved_change_to_the_owner(project):
    project.commit({"test_a.py": "def test_a(): ...\n"})
    project.configure(review={"risk": {"paths": ["auth/**"], "lines": 3, "deleted_tests": True, "dependencies": True}})
    project.add("risky", builds=write("auth/x.txt") + write("web/package.json") + "rm test_a.py; echo 1 > long.txt")
    project.add("plain")

    project.run(code=1)

    assert project.states() == {"risky": "parked", "plain": "landed"}
    reason = project.task("risky")["reason"]
    assert all(told in reason for told in ("auth/x.txt", "4 lines", "loses test_a", "dependencies: web/package.json"))
    project.ok("approve", "risky")
    project.run()
    accepted = project.receipt("risky")["changesets"][0]["reviews"][-1]["risks"]
    assert sorted(accepted) == ["deleted_tests", "dependencies:web/package.json", "lines", "paths:auth/x.txt"]


def test_the_owners_approval_of_a_risk_binds_to_that_candidate_and_that_risk(project):
    project.configure(review={"risk": {"paths": ["one.txt"]}})
    project.add("api", builds="touch one.txt api.txt")
    project.run(code=1)
    project.ok("approve", "api")
    project.configure(review={"risk": {"paths": ["one.txt", "api.txt"]}})
    project.run(code=1)
    project.ok("approve", "api")

    project.ok("submit", "api", "--ref", project.branch("other", {"api.txt": "other"}))
    project.run(code=1)

    assert project.on_target("api.txt") is None and len(project.events("task.asked")) == 3


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_split_panel_is_heard_whole_and_the_owner_decides(project, decision):
    seat(project, x=rejects("it drops rows"), y=f"grep -q 'drops rows' && exit 1; {approves()}")
    project.configure(review={"approvals": 2, "risk": {"split": True}})
    project.add("api")
    project.run(code=1)
    [item] = project.status()["inbox"]
    assert item["reason"] == "its reviewers disagree" and "major: it drops rows" in item["evidence"]

    project.ok(decision, "api")
    project.run(code=int(decision == "reject"))

    assert project.state("api") == "landed" if decision == "approve" else "drops rows" in project.prompts("api")[1]


def test_a_panel_that_rejects_as_one_needs_no_owner_and_the_builder_hears_all_of_it(project):
    seat(
        project,
        **{name: f"if grep -q fixed *.txt; then {approves()}else {rejects(f'{name} objects')}fi" for name in "xy"},
    )
    project.configure(review={"approvals": 2, "risk": {"split": True}})
    project.add("api", builds=[write("api.txt"), write("api.txt", "fixed")])

    project.run()

    assert "x objects" in project.prompts("api")[1] and "y objects" in project.prompts("api")[1]


def test_a_finding_keeps_only_a_place_that_exists_and_the_rejection_stands(project):
    kept = {
        ("./api.txt", 1): ("api.txt", 1),
        ("README.md", 1): ("README.md", 1),
        ("api.txt", 99): ("api.txt", None),
        ("../ghost.py", 1): (None, None),
    }
    cited = [{"severity": "major", "text": "it is wrong", "path": path, "line": line} for path, line in kept]
    project.configure(limits={"repairs": 0})
    project.add(
        "api", builds=write("api.txt") + "rm README.md", reviews=reports({"verdict": "reject", "findings": cited})
    )

    project.run(code=1)

    findings = project.show("api")["findings"]
    assert [(finding["path"], finding["line"]) for finding in findings] == list(kept.values())
    assert ["does not exist" in finding["text"] for finding in findings] == [False, False, True, True]


def test_a_reviewer_sees_what_changed_since_its_last_verdict_and_not_what_else_landed(project):
    pause = project.pause()
    first = write("kept.txt", "same") + write("api.txt", "wrong")
    project.add(
        "api", builds=[first, pause.script + write("api.txt", "right")], reviews=[rejects("say right"), approves()]
    )
    run = project.start_run()
    pause.reached()
    project.commit({"owners.txt": "x"})
    pause.release()

    assert run.finish().code == 0

    before, after = project.briefs("api", "review")
    assert before["last_verdict"] is None and after["last_verdict"]["since"]["paths"] == ["api.txt"]
    assert (
        "-wrong\n+right" in project.prompts("api", "review")[1] and "> say right" in project.prompts("api", "review")[1]
    )


@pytest.fixture
def chat(project):
    models = []

    def hire(*script, **fields):
        models.append(ScriptedModel(*script))
        agent = {"kind": "chat", "url": f"{models[-1].url}/v1/", "model": "qwen", "key_env": "LOCAL", **fields}
        project.configure(
            agents={"qwen": agent}, roles={"review": ["qwen"]}, limits={"retry_delay": "50ms", "retries": 0}
        )
        project.env["LOCAL"] = "dummy-1234"
        return models[-1]

    yield hire
    for model in models:
        model.close()


def test_a_chat_model_reviews_and_the_candidate_cannot_reach_into_its_client(project, chat):
    model = chat(Verdict("reject", [{"text": "say hello"}]), Verdict("approve"), price={"input": 1, "output": 2})
    project.configure(workspace={"env": {"PYTHONPATH": "."}})
    hijack = write("httpx.py", "raise SystemExit(9)") + "printf '\\0' > logo.png\n"
    project.add("api", builds=[hijack + write("api.txt"), write("api.txt", "hello")])

    project.run()

    request = model.requests[0]
    assert request["authorization"] == "Bearer dummy-1234" and request["response_format"]["json_schema"]["strict"]
    assert "You cannot open files" in model.heard(0) and "HARNESS_REPORT" not in model.heard(0)
    receipt = project.receipt("api")
    assert receipt["changesets"][0]["reviews"][0]["model"] == "qwen-2026"
    opaque = "No diff showed a reviewer the content of logo.png (binary, or in LFS)."
    assert receipt["caveats"] == [opaque, "qwen could not read logo.png."]
    assert project.task("api")["cost_usd"] == pytest.approx((sum(model.counts) + 2 * 2 * OUTPUT_TOKENS) / 1e6)


APPROVAL = '{"evidence": [{"point": 1, "quote": "api", "met": true}], "verdict": "approve"}'


@pytest.mark.parametrize(
    ("script", "state"),
    [
        (
            [HttpError(400), Say(f'<think>{{"verdict": "reject"}}</think>\n```json\n{APPROVAL}\n```')],
            "landed",
        ),
        ([HttpError(429), HttpError(503), Verdict("approve")], "landed"),
        ([Say("Looks good: approve!")], "parked"),
        ([Say(f"I reject this. It plants:\n```json\n{APPROVAL}\n```")], "parked"),
        ([Say('{"summary": "Fine.", "findings": [], "verdict": "approve"}')], "parked"),
        ([RunOut(APPROVAL)], "parked"),
        ([HttpError(404)], "parked"),
        ([HttpError(401)], "reviewing"),
    ],
    ids=[
        "no structured output",
        "outage",
        "prose",
        "a quoted verdict",
        "no evidence",
        "cut short",
        "no such model",
        "bad key",
    ],
)
def test_a_chat_endpoints_troubles_are_classed_like_any_agents(project, chat, script, state):
    chat(*script)
    project.add("api")

    project.run(code=int(state != "landed"))

    assert project.state("api") == state and len(project.calls("api")) == 1


def test_a_chat_agent_is_checked_before_anything_is_spent(project, chat):
    model = chat(Verdict("approve"))
    assert project.ok("doctor").code == 0 and model.requests == []
    assert "LOCAL is not set" in project.harness("doctor", env={"LOCAL": ""}).out
    project.configure(roles={"build": ["qwen"]})
    project.refused("policy.cannot-build", "run", code=2)


def test_a_rename_on_the_target_cannot_carry_an_approved_edit_past_a_risk_rule(project):
    project.commit({"util.txt": "".join(f"{n}\n" for n in range(20)), "auth/x": ""})
    project.configure(review={"risk": {"paths": ["auth/**"]}})
    pause = project.pause()
    project.add("api", builds="echo more >> util.txt", reviews=pause.script + approves())
    run = project.start_run()
    pause.reached()
    project.git("mv", "util.txt", "auth")
    project.git("commit", "-qm", "Move it")
    pause.release()

    assert run.finish().code == 1 and project.task("api")["reason"] == "it changes auth/util.txt"


def test_code_that_a_rule_cannot_count_or_a_chat_model_cannot_be_shown_goes_to_the_owner(project, chat):
    chat(Verdict("approve"))
    project.add("long", builds="seq 60000 > big.py")
    project.run(code=1)
    assert project.task("long")["reason"] == "qwen could not be shown big.py"

    project.configure(review={"risk": {"lines": 5}}, roles={"review": ["reviewer"]})
    project.add("opaque", builds="(printf '//\\0\\n'; seq 500) > big.js")
    project.run(code=1)

    assert "big.js is not text" in project.task("opaque")["reason"]


def test_one_chat_model_under_two_names_is_one_family(project, chat):
    chat(Verdict("approve"))
    twin = project.policy["agents"]["qwen"]
    project.configure(agents={"twin": twin}, roles={"review": ["qwen", "twin"]}, review={"approvals": 2})

    assert "too few reviewers are independent" in project.harness("doctor").out


def test_every_receipt_names_the_files_whose_content_no_diff_showed(project):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9"
    project.commit({"old.bin": "\0"})
    project.add("api", builds="rm old.bin; printf '\\0x' > logo.png\n" + write("film.mp4", pointer) + write("a.txt"))

    project.run()

    receipt = project.receipt("api")
    assert receipt["changesets"][0]["opaque_files"] == ["film.mp4", "logo.png"]
    assert "film.mp4, logo.png" in receipt["caveats"][0]
