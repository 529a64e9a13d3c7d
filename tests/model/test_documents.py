"""Files as people write them. The fuzzing is seeded; FUZZ_EXAMPLES makes it longer."""

import json
import os
import resource
from contextlib import nullcontext, suppress

import psutil
import pytest
import tomlkit
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.lane.receipts.envelope import parse_envelope
from harness.ledger.address import read_address
from harness.memory.handoff_files import read_handoff
from harness.model.base import documents
from harness.model.base.documents.values import check_size_before_parsing
from harness.model.base.errors import BadInput
from harness.model.config.plan import Plan
from harness.model.config.policy import Limits, read_policy
from harness.system.git.history import split_diff

fuzzing = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)), derandomize=True, deadline=None, database=None
)
CLEAN = {
    "task": [
        {"id": "7", "title": "Café", "paths": ["src/**"], "budget": {"time": 5400}},
        {"id": "no", "title": "1.10", "after": ["7"], "brief": "One\nTwo\n"},
    ]
}
WRITTEN = {
    "plan.TOML": '''[[task]]\nid = 7\ntitle = "Café"\npaths = "src/**"\nbudget = { time = "1h30m" }
[[task]]\nid = "no"\ntitle = 1.10\nafter = 7\nbrief = """\nOne\nTwo\n"""\n''',
    "plan.Json": """{"task": [{"id": 7, "title": "Café", "paths": "src/**", "budget": {"time": "90 min"},
"after": null}, {"id": "no", "title": 1.10, "after": [7], "brief": "One\\nTwo\\n"}]}""",
    "plan.YML": """---\ntask:\n  - id: 7\n    title: Café\n    paths: src/**\n    criteria:
    budget: {time: 1 Hour 30 mins}
  - <<: {after: 7, title: inherited}\n    id: no\n    title: 1.10\n    brief: |\n      One\n      Two\n""",
}


def load(project, name, content, *options):
    (file := project.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return project.harness("plan", file, "--json", *options)


@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_plan_means_the_same_however_it_was_typed_and_saved(name, encoding, newline):
    data = WRITTEN[name].replace("\n", newline).encode(encoding)

    assert documents.read(Plan, data, name, "plan").model_dump_json() == Plan.model_validate(CLEAN).model_dump_json()


def test_a_yaml_plan_is_the_plan_that_its_json_twin_loaded(project):
    load(project, "clean.json", json.dumps(CLEAN))

    assert load(project, "plan.YML", WRITTEN["plan.YML"].encode("utf-16")).json["unchanged"] == ["7", "no"]


def test_data_keeps_its_types_where_text_is_not_due():
    text = """contract: [{id: 007, version: 1.10, producer: a, consumers: b, check: true,
        examples: [{n: 1.50, ok: true, s: no}]}]"""

    [contract] = documents.read(Plan, text.encode(), "plan.yaml", "plan").contract

    assert (contract.id, contract.version, contract.check) == ("007", "1.10", "true")
    assert json.loads(contract.model_dump_json())["examples"] == [{"n": 1.5, "ok": True, "s": "no"}]
    assert read_policy(b"check = []\n[agents.a]\nenv = { PORT = 8000 }").agents["a"].env == {"PORT": "8000"}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("10 min", 600),
        ("2 Hours", 7200),
        ("1d 500ms", 86400.5),
        ("10", None),
        ("1 month", None),
    ],
)
def test_durations(text, seconds):
    with pytest.raises(ValueError, match="not a duration") if seconds is None else nullcontext():
        assert Limits(attempt_time=text).attempt_time == seconds


def test_a_checklist_is_a_plan_of_its_unticked_titles(project):
    text = """# Tonight\n\n- [x] Support C\n- [ ] Support C++\n* [ ] Serve `orders`,\n  as JSON
    1. [ ] A nested one\n- A remark\n- [a link](https://example.com)\n
```\n- [ ] In a fence\n```\n<!--\n- [ ] In a comment\n-->\n"""

    added = load(project, "TODO.MD", text.replace("\n", "\r\n").encode("utf-8-sig")).json["added"]

    assert [task["title"] for task in project.status()["tasks"]] == [
        "Support C++",
        "Serve `orders`, as JSON",
        "A nested one",
    ]
    assert load(project, "TODO.MD", text.replace("[x]", "[ ]")).json["unchanged"] == added
    assert "plan --from" in load(project, "README.md", "Only prose.").err


def test_an_item_keeps_its_task_whatever_is_put_above_it_or_taken_away(project):
    def titles(*places):
        items = (f"- [ ] Add a flag to the command line parser for verbose output in {place}\n" for place in places)
        assert load(project, "TODO.md", "".join(items)).json["changed"] == []
        return {task["id"]: task["title"] for task in project.status()["tasks"]}

    before, after = titles("build", "test"), titles("lint", "build", "test")

    assert before.items() < after.items() and len(after) == 3 and titles("test") == after


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("plan.yaml", "task:\n  - id: a\n    title: Fix: it\n", "in quotes"),
        ("plan.yaml", "task:\n  - id: a\n    paths: *.py\n", "in quotes"),
        ("plan.yaml", "task:\n\t- id: a\n", "indent with spaces"),
        ("plan.yaml", "- id: a\n  title: A\n", "under a key"),
        (
            "TODO.md",
            "- [ ] A\n  - [ ] Write tests\n- [ ] B\n  - [ ] Write tests\n",
            'TODO.md:4: not valid Markdown: the item "Write tests"',
        ),
    ],
)
def test_a_common_slip_is_told_its_remedy(project, name, text, said):
    assert said in load(project, name, text).err


TWO = {
    "task": [{"id": "api", "title": "A", "brief": "[[task]]\nid = 1\n"}, {"id": "ui", "title": "B", "priority": 777}]
}
DUMPS = {"toml": tomlkit.dumps, "json": lambda plan: json.dumps(plan, indent=1), "yaml": yaml.safe_dump}


@pytest.mark.parametrize("language", DUMPS)
@pytest.mark.parametrize(
    ("change", "error", "marker", "hint"),
    [
        ({"after": "apii"}, "unknown-task", "apii", 'did you mean "api"'),
        ({"critera": "x"}, "unknown-key", "critera", 'did you mean "criteria"'),
        ({"after": "ui"}, "cycle", "after", "remove one"),
        ({"id": "api"}, "duplicate-id", "api", "rename it, or the one at"),
        ({"difficulty": 9}, "invalid", "difficulty", "correct it"),
    ],
)
def test_a_refusal_names_the_line_and_nothing_is_stored(new_repository, language, change, error, marker, hint):
    text = DUMPS[language]({"task": [TWO["task"][0], TWO["task"][1] | change]})
    line = max(number for number, each in enumerate(text.splitlines(), start=1) if marker in each)

    refusal = load(new_repository, f"plan.{language}", text).json["error"]

    assert refusal["code"] == f"plan.{error}" and f"plan.{language}:{line}: " in refusal["message"], text
    assert hint in refusal["hint"] and not new_repository.states()


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("p.toml", '[[task]]\nid = "a"\nid = "b"\n', 3),
        ("p.json", '{"task": [\n{"id": "a"},\n{"id": "a",\n"id": "b"}]}', 4),
        ("p.yaml", "task:\n- id: a\n  title: x\n  id: b\n", 4),
    ],
)
def test_a_repeated_key_is_refused_with_its_line(name, text, line):
    with pytest.raises(BadInput, match=rf"{name}:{line}: .*appears twice"):
        documents.parse(text.encode(), name, "plan")


def test_a_policys_error_names_its_line():
    with pytest.raises(BadInput, match=r'harness.toml:4: check "t": unknown key "timout"'):
        read_policy(b'[[check]]\nname = "t"\nrun = "true"\ntimout = 5\n')


def doubling(first, each):
    return first + "".join(each.format(n, n + 1) for n in range(40))


def with_schema(schema):
    contract = {"id": "c", "producer": "a", "consumers": "b", "check": "true", "schema": schema, "examples": [1]}
    return json.dumps({"contract": [contract]})


REFS = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"} for _ in "ab"]} for n in range(40)} | {"d40": {}}
EXCESSES = {
    "huge.toml": (lambda: "#" * (16 * 2**20 + 1), "over the limit"),
    "aliases.yaml": (lambda: doubling("a0: &a0 [x]\n", "a{1}: &a{1} [*a{0}, *a{0}]\n"), "aliases written out"),
    "merges.yaml": (
        lambda: doubling("a0: &a0 {x: y}\n", "a{1}: &a{1} {{<<: [*a{0}, *a{0}]}}\n"),
        "aliases written out",
    ),
    "itself.yaml": (lambda: "a: &a [*a]", "names no anchor"),
    "tagged.yaml": (lambda: "task: !!python/name:os.getcwd ''", "tag"),
    "deep.yaml": (lambda: "[" * 10**6, "nested over 64"),
    "deep.json": (lambda: "[" * 70 + "]" * 70, "nested over 64"),
    "deep.toml": (lambda: "a = " + "[" * 10**6, "nested over 64"),
    "dotted.toml": (lambda: "a." * 10**6 + "a = 1", "nested over 64"),
    "many.json": (lambda: "[" + "0," * 10**6 + "0]", "over 1,000,000 values"),
    "lists.json": (lambda: "[" + "[]," * 5 * 10**6 + "0]", "over 1,000,000 values"),
    "zeros.toml": (lambda: "a = [" + "0," * 8 * 10**6 + "0]", "over 1,000,000 values"),
    "refs.json": (lambda: with_schema({"$ref": "#/$defs/d0", "$defs": REFS}), "over 1,000,000 parts"),
    "circle.json": (lambda: with_schema({"$ref": "#"}), "leads nowhere"),
}


def capped():
    most = psutil.Process().memory_info().vms + 256 * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


@pytest.mark.parametrize("name", EXCESSES)
def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory_and_time(new_repository, name):
    content, words = EXCESSES[name]
    (file := new_repository.root / name).write_text(content())

    result = new_repository.harness("plan", file, first=capped)

    assert result.code == 2 and words in result.err, result


@pytest.mark.parametrize("quoted", ['"\\"{}"', "'{}'", '"""\n"" {}"""', "'''\n'{}'''", "1 # {}"])
def test_punctuation_in_a_string_or_a_comment_is_not_counted_as_values(quoted):
    text = "a = " + quoted.format("," * (10**6 + 1)) + "\n"

    check_size_before_parsing(text)
    with pytest.raises(ValueError, match="over 1,000,000 values"):
        check_size_before_parsing(text + "b = [" + "0," * (10**6 + 1) + "]")


@pytest.mark.parametrize(("text", "hint"), [("```toml\na = 1\n```", "code fence"), ("\na =\xa01", "no-break space")])
def test_what_comes_of_pasting_is_named(text, hint):
    with pytest.raises(BadInput) as refusal:
        documents.parse(text.encode(), "p.toml", "plan")

    assert hint in refusal.value.hint


SEEDS = [*WRITTEN.items(), ("p.md", "- [ ] One\n  - [x] Two\n```\n- [ ] Three\n```\n")]
PIECES = st.sampled_from(
    [*"[]{}:,\"'\\#&*!|>-=.\n\t \0é", "<<: ", "&a ", "*a", "1e999", "null", "\\ud800", "---\n", "nan"]
)


@fuzzing
@given(st.sampled_from(SEEDS), st.lists(st.tuples(st.integers(0, 250), st.integers(0, 6), PIECES), max_size=5))
def test_a_damaged_plan_is_read_or_refused_and_never_crashes(seed, edits):
    name, text = seed
    for place, length, piece in edits:
        text = text[:place] + piece + text[place + length :]
    try:
        plan = documents.read(Plan, text.encode(), name, "plan")
    except BadInput as error:
        assert error.message.startswith(name) and error.hint
    else:
        assert Plan.model_validate_json(plan.model_dump_json()) == plan


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("abc: #-'\né"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc ", min_size=1), inner, max_size=3),
    max_leaves=12,
)


@fuzzing
@given(VALUES)
def test_yaml_reads_back_what_another_library_wrote(value):
    assert documents.parse(yaml.safe_dump({"v": [value, value]}).encode(), "v.yaml", "plan") == {"v": [value, value]}


@fuzzing
@given(
    st.lists(PIECES | st.sampled_from(["postgresql://", "@", "/", "?", "## Next\n", "diff --git a/x b/", "payload"]))
)
def test_the_other_parsers_never_crash(pieces):
    data = "".join(pieces).encode()

    assert parse_envelope(data) is None
    assert "".join(split_diff(data).values()).count("\n") == data.count(b"\n")
    for parser in (
        lambda: read_address(data.decode()),
        lambda: read_handoff(data, "handoff.md"),
        lambda: read_policy(data),
    ):
        with suppress(BadInput):
            assert parser()


def test_a_top_level_key_that_was_added_below_a_table_is_told_where_it_goes():
    with pytest.raises(BadInput, match=r'harness.toml:4: limits: unknown key "remote"') as refused:
        read_policy(b'check = []\n[limits]\nrepairs = 1\nremote = "origin"\n')

    assert refused.value.hint == "move it to the top of the file, before any [table]"
