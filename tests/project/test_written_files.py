"""The files other than plans that people and agents write, through the commands that read them."""

import json

import pytest
import tomlkit

from harness.memory.handoff_files import read_handoff
from harness.model.base.errors import BadInput
from harness.model.config.overrides import apply_settings
from harness.model.config.policy import read_policy, read_settings
from harness.tasks.contracts.schemas import find_mismatch
from harness.tasks.plans.reading import read_plan, read_request
from harness.tools.trials.suite import load_suite
from tests.support.project import write
from tests.support.suites import Suite

ENDLESS, TRAP = "^(a+)+$", "a" * 64 + "!"


def line_of(marker, text):
    return next(number for number, line in enumerate(text.splitlines(), start=1) if marker in line)


@pytest.mark.parametrize(
    ("change", "error", "marker", "hint"),
    [
        ({"roles": {"build": "builder", "review": ["reviwer"]}}, "policy.unknown-agent", "reviwer", '"reviewer"'),
        ({"context": ["READNE.md"]}, "policy.missing-context", "READNE", '"README.md"'),
        ({"remote": "orign"}, "git.no-remote", "orign", "git remote add"),
    ],
)
def test_an_unknown_reference_in_the_policy_is_refused_with_its_line(project, change, error, marker, hint):
    project.configure(**change)

    refusal = project.refused(error, "run", code=2).err

    assert f"harness.toml:{line_of(marker, tomlkit.dumps(project.policy))}: " in refusal and hint in refusal


@pytest.mark.parametrize(
    ("policy", "settings", "refusal"),
    [
        ("", '\n[roles]\nplan = "x"', 'settings.toml:3: roles.plan: no agent is named "x"'),
        ('[roles]\nplan = "x"', "[roles]\nbuild = []", 'harness.toml:3: roles.plan: no agent is named "x"'),
        ("", "[agents.x]\nlevel = 1", 'settings.toml:1: agent "x" has no command'),
        ('[agents.x]\nkind = "chat"', "", 'harness.toml:2: agent "x" needs a `url`'),
    ],
)
def test_a_refusal_names_whichever_of_the_policy_and_the_settings_is_at_fault(policy, settings, refusal):
    personal = read_settings(settings.encode("utf-16"), "settings.toml")
    personal = personal.but(roles=personal.roles.but(build=(), review=()))

    with pytest.raises(BadInput, match=refusal):
        apply_settings(read_policy(f"check = []\n{policy}".encode()), personal, {})


@pytest.mark.parametrize(("kind", "keys"), [("check", "run = 'a'"), ("service", "start = 'a'\nready = 'b'")])
def test_a_repeated_name_in_the_policy_is_refused_with_its_line(kind, keys):
    one = f"[[{kind}]]\nname = 't'\n{keys}\n"
    text = ("" if kind == "check" else "check = []\n") + one * 2

    with pytest.raises(BadInput, match=f"harness.toml:{text.count(chr(10), 0, text.rindex('name')) + 1}: two {kind}s"):
        read_policy(text.encode())


@pytest.mark.parametrize(
    ("file", "change", "marker", "hint"),
    [
        ("suite", {"abuot": "x"}, "abuot", '"about"'),
        ("suite", {"fact": [{"text": "x", "stale_for": "aa"}]}, '"aa"', '"a"'),
        ("suite", {"test": [{"task": "a", "run": "true", "hidden": "hiden"}]}, "hiden", '"hidden"'),
        ("script", {"step": [{"task": "a"}, {"task": "aa"}]}, '"aa"', '"a"'),
        ("plan", {"task": [{"id": "a", "title": "A", "after": "aa"}]}, '"aa"', '"a"'),
    ],
)
def test_a_suites_fault_is_refused_with_its_line(new_repository, file, change, marker, hint):
    suite = Suite(new_repository)
    (written := {"suite": suite.rules, "script": suite.script, "plan": suite.plan}[file]).update(change)

    with pytest.raises(BadInput, match=f"{file}.toml:{line_of(marker, tomlkit.dumps(written))}: ") as refusal:
        load_suite(str(suite.write()))

    assert refusal.value.hint == f"did you mean {hint}?"


def test_a_handoff_means_the_same_in_each_language_and_a_misspelt_key_has_its_line():
    clean = {"stands": "Begun", "next": ["Refunds"]}

    assert read_handoff("stands: Begun\r\nnext: [Refunds]\r\n".encode("utf-16"), "h.YML")[0] == clean
    assert read_handoff(b"## Where things stand \rBegun \r## Next steps \r- Refunds \r", "h.md")[0] == clean
    with pytest.raises(BadInput, match=r'h.toml:2: unknown key "nxet"'):
        read_handoff(b'stands = "Begun"\nnxet = "Refunds"', "h.toml")


def test_a_request_is_the_same_however_it_was_saved_and_has_a_limit(tmp_path):
    (file := tmp_path / "request.md").write_bytes("# Cafe\u0301\rBe quick.\r\n".encode("utf-16"))
    assert read_request(file) == "# Café\nBe quick.\n"

    with file.open("wb") as huge:
        huge.truncate(2**30)
    with pytest.raises(BadInput, match="over the limit of 16 MiB"):
        read_request(file)


def test_a_report_and_a_copied_env_file_may_be_utf_16_and_an_unreadable_report_is_logged(project):
    (project.path / ".env").write_text("API_TOKEN=abcd1234efgh5678\r\n", encoding="utf-16")
    (project.root / "report").write_text(json.dumps({"question": "Is abcd1234efgh5678 it?"}), encoding="utf-16")
    project.configure(workspace={"copy": ".env"}, review={"approvals": 0})
    project.add("asks", builds=f'cp {project.root}/report "$HARNESS_REPORT"')
    project.add("garbles", builds=write("a.txt") + 'echo "{" > "$HARNESS_REPORT"')

    project.run(code=1)

    assert project.task("asks")["reason"].endswith("Is [redacted API_TOKEN] it?")
    assert "report cannot be read" in project.task("garbles")["reason"]


def test_init_reads_a_package_json_that_has_a_bom(new_repository):
    new_repository.commit({"package.json": '\ufeff{"scripts": {"test": "node t.js"}}'})

    assert new_repository.ok("init", "--yes", "--json").json["check"] == "npm test"


def plan_with(folder, **terms):
    contract = {"id": "c", "producer": "a", "consumers": "b", "check": "true", **terms}
    (file := folder / "plan.json").write_text(json.dumps({"contract": [contract]}))
    return file


def test_an_empty_schema_file_is_not_taken_to_allow_everything(tmp_path):
    (tmp_path / "schema.yaml").touch()

    with pytest.raises(BadInput, match="an object with keys"):
        read_plan(plan_with(tmp_path, schema="schema.yaml"))


def test_a_regular_expression_that_never_ends_is_refused_and_rules_out_no_counterexample(new_repository):
    schema = {"patternProperties": {ENDLESS: {}}, "additionalProperties": False}
    plan = plan_with(new_repository.root, schema=schema, counterexamples=[{TRAP: 1}])

    refusal = new_repository.refused("contract.bad-schema", "plan", plan, code=2).err

    assert "took over 2 s" in refusal


def test_a_pattern_still_judges_and_a_document_that_cannot_be_judged_does_not_pass(tmp_path):
    terms = {"schema": {"pattern": "^(?!x)é+$"}, "examples": ["é", "ée"], "counterexamples": ["x"]}

    with pytest.raises(BadInput, match=r"example 2 breaks the schema: .* does not match"):
        read_plan(plan_with(tmp_path, **terms))
    assert "could not be applied" in find_mismatch({"pattern": "("}, "a")
