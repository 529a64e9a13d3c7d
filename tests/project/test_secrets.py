"""A known secret reaches no record, receipt, reviewer or commit."""

import json

import pytest

from tests.support.project import approves, rejects, reports, write

TOKEN = "dummy-7c21-deploy"


@pytest.fixture(autouse=True)
def _has_a_token(project):
    project.env["DEPLOY_TOKEN"] = TOKEN


def stored(project):
    files = (path for path in (project.path / ".git/harness").rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in files).decode(errors="replace")


def copies(project, files):
    project.commit({".gitignore": "\n".join(files)})
    project.edit(files)
    project.configure(workspace={"copy": list(files)})


@pytest.mark.parametrize(
    "fields",
    [
        {"check": [{"name": "live", "run": f"test -n {TOKEN}"}]},
        {"check": [{"name": "live", "run": ["test", "-n", TOKEN]}]},
        {"paths": [f"{TOKEN}/**"]},
        {"deliverables": [f"{TOKEN}.md"]},
    ],
)
def test_a_command_or_path_that_holds_a_secret_is_refused_and_stored_nowhere(project, fields):
    project.add("a", **fields)

    refusal = project.refused("plan.secret", "run", project.plan_file, code=2)

    assert "DEPLOY_TOKEN" in refusal.err and TOKEN not in refusal.err + stored(project)
    assert not project.states()


def test_a_contract_a_recheck_or_a_policy_that_holds_a_secret_is_refused(project):
    project.add("a")
    project.add("b")
    project.contracts["c"] = {"id": "c", "producer": "a", "consumers": "b", "check": "true", "meaning": f"Send {TOKEN}"}
    project.refused("plan.secret", "plan", project.plan_file, code=2)
    project.refused("fact.secret", "memory", "add", "It is slow", "--path", f"{TOKEN}/**", code=2)
    project.checks(f"test -n {TOKEN}")

    assert "harness.toml" in project.refused("policy.secret", "run", code=2).err
    assert TOKEN not in stored(project)


def test_text_is_redacted_whatever_its_field_is_called(project):
    (project.root / "request.md").write_text(f"Deploy with {TOKEN}.")
    plan = {"request": "request.md", "obligation": [{"id": "o", "text": "Deploy", "quote": f"Deploy with {TOKEN}"}]}
    (project.root / "quoting.json").write_text(json.dumps(plan))

    project.ok("plan", project.root / "quoting.json")

    assert TOKEN not in stored(project) and "Deploy with [redacted DEPLOY_TOKEN]" in stored(project)


def test_a_checklists_id_is_not_made_from_a_secret(project):
    (project.root / "todo.md").write_text(f"- [ ] Rotate {TOKEN}\n")

    assert project.ok("plan", project.root / "todo.md", "--json").json["added"] == ["rotate-redacted-deploy-token"]


def test_a_secret_that_is_known_only_later_is_kept_out_of_the_receipt_and_the_commit(project):
    project.ok("add", f"Use {TOKEN}", "--id", "a", "--check", f"test -n {TOKEN}", env={"DEPLOY_TOKEN": ""})

    project.ok("run")

    assert TOKEN not in json.dumps(project.receipt("a")) + project.git("log")


@pytest.mark.parametrize(
    "leak",
    [write("a.txt", f"x = '{TOKEN}'"), f"printf '\\0{TOKEN}' > a.txt", write(f"a/{TOKEN}.txt"), f"ln -s /{TOKEN} a"],
)
def test_a_candidate_that_adds_a_secret_goes_back_before_any_check_or_review(project, leak):
    project.add("a", builds=[leak, "rm -rf a\n" + write("a.txt")], reviews=[rejects(), approves()])

    project.run()

    [finding] = project.show("a")["findings"]
    assert "it writes the secret DEPLOY_TOKEN into a" in finding["text"]
    assert len(project.calls("a", "review")) == len(project.show("a")["checks"]) == 1


def test_a_value_that_the_target_holds_already_may_be_added_again(project):
    project.commit({"fixtures.txt": TOKEN})
    project.add("a", builds=write("a.txt", TOKEN))

    project.run()


def test_secrets_are_known_however_a_copied_file_writes_them(project):
    values = ["two words 9", 'say "when" 42', "correcthorse", "hunter2", "yaml-f00d-1", "npm_f00d2222", "json-f00d-3"]
    dotenv = 'A_SECRET=two words 9\nB_SECRET="say \\"when\\" 42"\nDB_PASSWORD=correcthorse # mine\nC_PASS=hunter2\n'
    files = {".env": dotenv + "D_PASSWORD=shopfront\n", "local.yml": "api:\n  token: yaml-f00d-1\n"}
    files |= {".npmrc": "//example.com/:_authToken=npm_f00d2222\n", "local.json": '{"apiKey": "json-f00d-3", "n": 1}'}
    files["more.yaml"] = "password: one two 9\ntoken: >-\n  folded-f00d\ndb: {api_key: flow-f00d-4, a: b}\n"
    files[".env"] += "GITHUB_TOKEN_RW=dummy_f00d5\nAWS_SECRET_REGION=us-east-1\nPARTITION_KEY=customer_account_id\n"
    values += ["one two 9", "folded-f00d", "flow-f00d-4", "dummy_f00d5"]
    plain = "shopfront us-east-1 customer_account_id"
    project.commit({"README.md": "The shopfront"})
    copies(project, files)
    project.add("a", builds=write("a.txt") + reports({"summary": " ".join([*values, plain])}))

    project.run()

    summary = project.show("a")["attempts"][0]["summary"]
    assert summary.count("[redacted ") == len(values) and summary.endswith(f"] {plain}")


def test_a_line_of_a_copied_file_is_not_added_until_the_owner_has_seen_it(project):
    project.commit({"example.ini": "region = eu-west\n"})
    copies(project, {"local.ini": "region = eu-west\ncustomer = Northwind Traders\n"})
    project.add("private", builds="tail -1 local.ini | sed 's/^/export /' > private.txt")
    project.add("public", builds="head -1 local.ini > public.txt")

    project.run(code=1)

    assert project.states() == {"private": "parked", "public": "landed"}
    assert project.task("private")["reason"] == "it adds a line of your uncommitted local.ini to private.txt"
