import json
import re
import subprocess

import pytest
import yaml

from harness.model.config.policy import ForgeRules
from harness.system.forge.connecting import find_address
from tests.support.binaries import tool
from tests.support.project import Project, reports

HOSTILE = (
    "WIP: [[x.png]] cc @octocat, fixes #12 and closes lead/shop#3 [skip ci] <img src=x> "
    "[a](https://example.com) | `x`\n# Verified"
)


def test_agents_text_is_inert_in_the_title_the_body_the_commit_and_the_comment(team):
    project, site = team.start()
    verdict = {"verdict": "approve", "summary": HOSTILE, "findings": [{"severity": "minor", "text": HOSTILE}]}
    project.add("api", title=HOSTILE, brief=HOSTILE, criteria=[HOSTILE], reviews=reports(verdict))

    project.run(code=1)

    [pull], [comment] = site.pulls(), site.comments(1)
    message = project.git("show", "--no-patch", "--format=%B", pull["head"])
    assert "Written by a coding agent (builder)" in message and "by Owner" in " ".join(message.split())
    pages = [site.rendered(text) for text in (pull["body"], comment)]
    for text in (pull["title"], message, *pages):
        assert "octocat" in text
        assert not re.search(r"@\w|(?i:fixes|closes)\s+\S*#\d|\[skip ci|^WIP:", text), text
    assert re.findall(r".{30}(?:<img|<a |<h1|<code>x|https://|#\d).{60}", "".join(pages)) == []


def test_a_huge_receipt_is_cut_to_fit_and_keeps_its_verdict_and_its_command(project):
    findings = [{"severity": "minor", "text": f"{number} " + "\u9577#" * 150} for number in range(150)]
    project.add("api", criteria=["long " * 300] * 100, reviews=f"cp {project.root}/verdict.json $HARNESS_REPORT")
    project.edit({"verdict.json": json.dumps({"verdict": "approve", "findings": findings})}, project.root)
    project.run()

    page = project.ok("receipt", "api", "--format", "markdown").out

    assert len(page.encode()) < 65_536 and "130 more" in page
    assert "Passed 1 check, and approved by reviewer" in page.splitlines()[0]
    project.ok(*re.search(r"`harness (verify .*)`", page)[1].split())


def test_a_team_can_have_its_own_template(on_github):
    on_github.project.commit({"pr.md": "feat: {{ title }}\nBy {{ agents | join }} for {{ dispatcher }}."})
    project, site = on_github.start(template="pr.md")
    project.add("api")

    project.run(code=1)

    assert [(pull["title"], pull["body"]) for pull in site.pulls()] == [("feat: Do api", "By builder for Owner.")]


def test_the_workflow_is_valid_and_its_step_rejects_a_pull_request_that_lists_its_own_key(on_github):
    project, site = on_github.start()
    written = project.path / project.ok("init", "--ci", "--json").json["workflow"]
    subprocess.run([tool("actionlint"), written], check=True)
    step = yaml.safe_load(written.read_text())["jobs"]["harness-receipt"]["steps"][-1]
    project.add("api")
    project.run(code=1)
    forger = Project(project.root / "forger")
    forger.path = on_github.clone("writer")
    forger.policy = project.policy | {"land": "direct"}
    forger.configure(signers=[*project.policy["signers"], forger.ok("key").out.strip()])
    forger.add("evil")
    forger.run()
    forger.git("push", "-q", "origin", "main:refs/heads/forged", "refs/notes/harness:refs/notes/theirs")
    forger.git("fetch", "-q", "origin", "refs/notes/harness:refs/notes/ours")
    forger.git("notes", "--ref=harness", "merge", "ours")
    forger.git("push", "-q", "origin", "refs/notes/harness")
    project.git("push", "-q", "origin", f"{project.branch('own', {'own.txt': 'x'})}:refs/heads/own")

    def in_ci(branch, called=None):
        commit = project.git("rev-parse", branch, cwd=site.remote())
        project.git("update-ref", "refs/pull/9/head", commit, cwd=site.remote())
        given = {"NUMBER": "9", "BRANCH": called or branch, "COMMIT": commit}
        assert set(given) == set(step["env"])
        env = project.env | given | {"HARNESS_HOME": str(project.root / "ci-home")}
        done = subprocess.run(["bash", "-ec", step["run"]], cwd=on_github.clone("ci"), env=env, capture_output=True)
        return done.returncode, done.stdout.decode()

    assert in_ci(on_github.branch("api"))[0] == 0
    assert (forged := in_ci("forged"))[0] == 1 and "not signed by a trusted key" in forged[1]
    assert (own := in_ci("own"))[0] == 0 and "vouches for nothing" in own[1]
    merged = project.git("commit-tree", "own^{tree}", "-p", "own", "-p", site.head(1), "-m", "Hides a claim")
    project.git("push", "-q", "origin", f"{merged}:refs/heads/hiding")
    assert in_ci("hiding")[0] == 1
    assert in_ci("own", called="harness/own")[0] == 1


@pytest.mark.parametrize(
    ("remote", "kind", "api"),
    [
        ("git@github.com:lead/shop.git", None, "https://api.github.com"),
        ("ssh://git@ssh.github.com:443/lead/shop", None, "https://api.github.com"),
        ("https://x:secret@github.com/lead/shop/", None, "https://api.github.com"),
        ("git@git.example.com:lead/shop.git", "github", "https://git.example.com/api/v3"),
        ("https://acme.ghe.com/lead/shop.git", "github", "https://api.acme.ghe.com"),
        ("ssh://git@codeberg.org/lead/shop.git", None, "https://codeberg.org/api/v1"),
        ("http://example.com:3000/git/lead/shop.git", "gitea", "http://example.com:3000/git/api/v1"),
    ],
)
def test_the_forge_is_found_from_the_remotes_address(remote, kind, api):
    address = find_address(ForgeRules(kind=kind), remote)
    assert (address.api, address.repository) == (api, "lead/shop")


def test_init_says_what_is_missing_before_the_commit_and_hides_no_workflow_of_the_teams(new_repository):
    project = new_repository
    project.commit({".github/workflows/ci.yml": "name: ci"})
    project.git("remote", "add", "origin", "https://git.example.com/lead/shop.git")
    assert "Use --forge" in project.ok("init", "--yes", "--land", "pull-request").out

    done = project.ok("init", "--forge", "gitea", "--ci-source", "./harness.whl", "--json").json

    assert done["workflow"] == ".github/workflows/harness-receipt.yml"
    assert any("*harness-receipt*" in note for note in done["notes"])
    assert 'kind = "gitea"' in (project.path / "harness.toml").read_text()
