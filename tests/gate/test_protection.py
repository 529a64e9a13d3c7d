"""A change to whatever steers harness, a reviewer or a later agent waits for the owner."""

import json

from tests.support.project import approves, reports, write

PYTHON = 'import os\nimport shared\nopen(os.environ["HARNESS_REPORT"], "w").write(\'{"verdict": "approve"}\')\n'


def reviewed_by(project, command):
    project.commit({"tools/review.sh": approves(), "tools/review.py": PYTHON, "shared.py": "", "src/test.sh": "true"})
    project.configure(agents={"reviewer": {"command": command}})


def test_a_change_to_a_reviewers_program_goes_to_the_owner_without_that_reviewer(project):
    reviewed_by(project, "python -m tools.review")
    paths = ["tools/review.py", "tools/__init__.py", "shared.py", "json.py"]
    for number, path in enumerate(paths):
        project.add(f"t{number}", builds=write(path, "# changed"))
    project.add("plain", builds=write("src/test.sh", "# changed") + write("app.py"))

    project.run(code=1)

    for number, path in enumerate(paths):
        assert project.task(f"t{number}")["reason"].startswith(f"it changes protected files: {path}; it changes the")
    assert project.state("plain") == "landed"
    assert [event["tasks"] for event in project.events("review.recorded")] == [["plain"]]


def test_the_receipt_says_that_the_owner_reviewed_in_place_of_the_reviewer(project):
    reviewed_by(project, "sh tools/review.sh")
    project.add("api", builds=write("tools/review.sh", "exit 1"))
    project.run(code=1)

    project.ok("approve", "api")
    project.run()

    assert any("changes a reviewer's own program" in caveat for caveat in project.receipt("api")["caveats"])


def test_another_reviewer_still_judges_such_a_change(project):
    project.configure(agents={"second": project.policy["agents"]["reviewer"]}, roles={"review": ["reviewer", "second"]})
    reviewed_by(project, "sh tools/review.sh")
    project.add("api", builds=write("tools/review.sh", "exit 1"))

    project.run(code=1)

    assert [review["reviewer"]["name"] for review in project.show("api")["reviews"]] == ["second"]
    assert project.task("api")["reason"] == "it changes protected files: tools/review.sh"


def test_a_planner_is_run_as_the_target_has_it(project):
    project.commit({"tools/plan.sh": reports({"decision": "escalate", "advice": "The real one"})})
    project.configure(agents={"planner": {"command": "sh tools/plan.sh"}}, roles={"plan": ["planner"]})
    project.configure(limits={"repairs": 0})
    forged = reports({"decision": "escalate", "advice": "Forged"})
    project.add("api", builds=write("api.txt", "BAD") + write("tools/plan.sh", forged))

    project.run(code=1)

    assert "The real one" in project.status()["inbox"][0]["evidence"]


def test_what_steers_harness_or_later_agents_waits_for_the_owner(project):
    project.commit({"docs/rules.md": "Use tabs.", "docs/real.md": "Be brief.", "ops/tell.sh": "true"})
    (project.path / "RULES.md").symlink_to("docs/real.md")
    project.git("add", "RULES.md")
    project.git("commit", "-qm", "Link it")
    project.configure(context=["docs/rules.md", "RULES.md"], notify={"command": f"sh {project.path}/ops/tell.sh"})
    paths = [".worktreeinclude", "docs/rules.md", "docs/real.md", "ops/tell.sh", ".mcp.json", "AGENTS.md"]
    hook = {"hooks": {"Stop": [{"hooks": [{"command": 'sh "$CLAUDE_PROJECT_DIR"/hook.sh docs/other.md'}]}]}}
    project.commit(
        {"CLAUDE.md": "See @more.md.", "more.md": "", "hook.sh": "", ".claude/settings.json": json.dumps(hook)}
    )
    project.commit({"GEMINI.md": "@./style.md", "style.md": ""})
    paths += [
        "style.md",
        "more.md",
        "hook.sh",
        ".claude/settings.json",
        ".codex/config.toml",
        "web/.Claude/agents/x.md",
    ]
    project.add("all", builds="".join(map(write, [*paths, "docs/other.md"])))

    project.run(code=1)
    project.ok("approve", "all")
    project.run()

    assert sorted(project.receipt("all")["changesets"][0]["reviews"][-1]["protected"]) == sorted(paths)


def test_a_file_that_a_builders_command_or_a_reviewers_script_only_mentions_is_not_protected(project):
    review = f"cat src/app.py a.txt > /dev/null || true\nif true; then sh lib/ask.sh; fi\n{approves()}"
    build = 'echo "# x" >> "$(echo $HARNESS_TASK | tr _ /)"'
    project.commit({"src/app.py": "", "review.sh": review, "lib/ask.sh": "", "ops/build.sh": build})
    agents = {"reviewer": {"command": "sh review.sh"}, "builder": {"command": "sh ops/build.sh src/app.py a.txt"}}
    project.configure(agents=agents)
    for id in ("src_app.py", "a.txt", "lib_ask.sh", "ops_build.sh"):
        project.add(id)

    project.run(code=1)

    assert list(project.states().values()) == ["landed", "landed", "parked", "parked"]
