"""What the real Codex and Claude Code leave running. Only the model is scripted."""

import pytest

from tests.support.model import Say, Shell, Tool


@pytest.mark.parametrize(
    ("vendor", "sandbox", "job"), [("codex", True, "sleep 601"), ("claude", False, "nohup sleep 601 > /dev/null &")]
)
def test_its_job_is_named_and_its_mcp_server_is_not(project, hire, vendor, sandbox, job):
    turns = [Tool("remember", {"text": "It is in a.txt"}), Shell("echo first > a.txt"), Shell(job, wait_ms=1000)]
    hire(vendor, "build", *turns, Say("Done."), mcp=True, sandbox=sandbox)
    project.add("a")

    project.run()

    assert "sleep 601" in project.prompts("a", "review")[0]
    assert [caveat["names"] for caveat in project.show("a")["work"][0]["caveats"]] == [["sleep 601"]]
