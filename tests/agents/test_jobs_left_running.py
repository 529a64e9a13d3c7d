"""A builder that exits while a job of its own is still running."""

import sys

import pytest

from tests.support.binaries import need_ps
from tests.support.project import approves, rejects, write

_STARTS_A_SERVER = """
import subprocess, sys
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
"""


@pytest.mark.parametrize("mode", ["off", "auto"])
def test_the_builder_is_told_beforehand_and_a_job_that_was_cut_short_is_named(project, mode):
    project.configure(sandbox={"mode": mode, "writable": [str(project.scripts)]})
    jobs = "(sleep 601; echo second >> a.txt) &\nsetsid nohup sleep 602 > /dev/null 2>&1 &\nsleep 603 | cat | cat &\n"
    project.add("a", builds=[write("a.txt", "first") + jobs, write("b.txt")], reviews=[rejects(), approves()])

    project.run()

    first, second = project.prompts("a")
    assert "Leave no background job running" in first
    receipt = " ".join(project.receipt("a")["caveats"])
    for told in (*project.prompts("a", "review"), second, project.ok("show", "a").out, receipt):
        assert all(f"sleep {seconds}" in told for seconds in (601, 602, 603)) and "scripts/agent" not in told


def test_an_agents_own_helpers_and_build_daemons_do_not_count(project):
    project.edit({"start.py": _STARTS_A_SERVER}, project.root)
    for name in ("github-mcp-server", "java", "sccache", "pytest"):
        project.edit({name: "#!/bin/sh\nsleep 600; true"}, project.root)
        (project.root / name).chmod(0o755)
    helpers = ("github-mcp-server", "java org.gradle.launcher.daemon.bootstrap.GradleDaemon 8.5", "sccache")
    started = "".join(f"{project.root}/{helper} &\n" for helper in helpers)
    project.add("helped", builds=write("a.txt") + started + f"{sys.executable} {project.root}/start.py")
    project.add("testing", builds=write("b.txt") + f"{project.root}/pytest tests/test_mcp.py &")

    project.run()

    assert project.show("helped")["work"][0]["caveats"] == []
    assert "pytest tests/test_mcp.py" in project.ok("show", "testing").out


def test_a_job_that_only_mentions_a_server_is_named(project):
    need_ps()
    jobs = ("npm run build:mcp", "npm run mcp-server", "npm install @modelcontextprotocol/sdk", "npx lsp-docs")
    jobs += ("python gen_mcp_docs.py a.txt", "python build.py harness mcp", "build-mcp-server", "yarn lsp")
    helpers = ("npm exec @playwright/mcp@latest", "npx -y @modelcontextprotocol/server-git", "uvx mcp-server-git")
    helpers += ("node bin/typescript-language-server --stdio", "python -m harness mcp")
    # Each takes its command as its title, as npm does.
    started = "".join(f"""bash -c 'exec -a "{title}" cat' <> "$TMPDIR/idle" &\n""" for title in (*jobs, *helpers))
    settled = 'for pid in $(jobs -p); do until ps -o comm= -p "$pid" | grep -q cat; do sleep 0.05; done; done\n'
    project.edit({"start.sh": f'mkfifo "$TMPDIR/idle"\n{started}{settled}'}, project.root)
    project.add("a", builds=write("a.txt") + f"bash {project.root}/start.sh")

    project.run()

    (caveat,) = project.show("a")["work"][0]["caveats"]
    assert {name.strip("'") for name in caveat["names"]} == set(jobs)


def test_a_secret_in_the_command_is_not_stored(project):
    project.configure(workspace={"pass_env": ["DEPLOY_TOKEN"]})
    project.add("a", builds=write("a.txt") + f'{sys.executable} -c "import time; time.sleep(600)" "$DEPLOY_TOKEN" &')

    project.run(env={"DEPLOY_TOKEN": "abcd1234efgh5678"})

    told = project.ok("log", "--json").out
    assert "time.sleep(600)" in told and "abcd1234efgh5678" not in told
