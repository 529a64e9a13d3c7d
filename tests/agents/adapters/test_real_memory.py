"""The real Codex and Claude Code on the harness's MCP server. Only the model is scripted."""

import os
import subprocess
import tomllib
from pathlib import Path

from tests.support import binaries
from tests.support.model import HttpError, Say, ScriptedModel, Shell, Silence, Tool, Verdict
from tests.support.project import eventually

SAVE = {
    "stands": "The parser is written, and the writer is not.",
    "decisions": ["Do not cache totals: refunds change them"],
    "traps": ["The csv module drops the last row without a newline"],
}


def test_claude_saves_a_handoff_and_is_killed_and_codex_goes_on_from_it(project, hire):
    before = [Shell("echo parser > parser.txt"), Tool("handoff", {"save": SAVE}), Silence(), HttpError(529)]
    claude = hire("claude", "build", *before, mcp=True)
    after = [Tool("remember", {"text": "The writer needs a BOM"}), Shell("echo writer > writer.txt"), Say("Done.")]
    codex = hire("codex", "build", *after, mcp=True)
    project.configure(roles={"build": ["claude", "codex"]})
    project.add("export")

    run = project.start_run()
    eventually(lambda: len(claude.requests) == 3)
    [agent] = run.descendants(lambda each: each.name() == "claude")
    agent.kill()

    assert run.finish().code == 0
    assert "Saved " in claude.heard(2)
    assert SAVE["decisions"][0] in codex.heard(0) and SAVE["traps"][0] in codex.heard(0)
    assert (project.on_target("parser.txt"), project.on_target("writer.txt")) == ("parser", "writer")
    [fact] = project.ok("memory", "search", "BOM", "--json").json["facts"]
    assert fact["by"] == ["codex on export"]
    assert "refunds" not in project.prompts("export", "review")[0]


def test_a_claude_reviewer_can_search_but_not_find_what_the_builder_thought(project, hire):
    project.remember("Totals are in cents")
    note = '{"facts": ["Totals skip refunds, which I hope nobody notices"]}'
    project.add("sum", builds=f"echo 1 > sum.txt; echo '{note}' > $HARNESS_REPORT")
    model = hire("claude", "review", Tool("search", {"query": "totals"}), Verdict("approve"), mcp=True)

    project.run()

    offered = {tool["name"] for tool in model.requests[0]["tools"] if tool["name"].startswith("mcp__")}
    assert offered == {"mcp__harness__search", "mcp__harness__context", "mcp__harness__contract"}
    assert "in cents" in str(model.requests[1]["messages"][-1]) and "nobody notices" not in model.heard(1)


def test_one_command_adds_the_server_and_skill_to_both_chats_and_no_launched_agent_inherits_it(project, hire):
    model = hire("codex", "build", Tool("dispatch"), Shell("echo x > x.txt"), Say("Done."))
    chat = ScriptedModel(Tool("plan", {"task": [{"id": "x", "title": "Write x"}]}), Say("Planned."))
    claude, folder = binaries.claude(chat, project.root / "claude-home"), project.root / "bin"
    folder.mkdir()
    for name, agent in (("claude", claude), ("codex", project.policy["agents"]["codex"])):
        (folder / name).symlink_to(agent["command"])
    codex_home = project.root / "codex-home"
    env = claude["env"] | {"CODEX_HOME": str(codex_home), "PATH": f"{folder}{os.pathsep}{project.env['PATH']}"}

    project.ok("mcp", "install", "codex", env=env)
    chats = project.ok("mcp", "install", "--json", env=env).json["chats"]

    assert [Path(each["skill"]).read_text() for each in chats] == [project.ok("mcp", "skill").out] * 2
    assert tomllib.loads((codex_home / "config.toml").read_text())["mcp_servers"]["harness"]["args"][-1] == "codex"
    argv = ["claude", "-p", "--allowedTools", "mcp__harness", "--tools", "Skill"]
    subprocess.run(argv, input=b"Plan it.", env=project.env | env, cwd=project.path, check=True, capture_output=True)
    chat.close()
    assert "pick up or hand off work" in chat.heard(0)
    project.ok("run")
    assert project.on_target("x.txt") == "x"
    assert "not a function" in model.heard(1)
