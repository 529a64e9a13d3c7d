"""What a person wrote in a checklist or in YAML is kept, or its line is named. It is never dropped silently."""

import pytest

from harness.model.base import documents
from harness.model.base.errors import BadInput
from tests.model.test_documents import load


def read_tasks(text, name="TODO.md"):
    return documents.parse(text.encode(), name, "plan")["task"]


def test_what_is_indented_under_an_item_is_its_builders_brief(project):
    text = """# Tonight

- [ ] Serve orders
  - as JSON
  - [ ] Page them
    by fifty

    Newest first.
  - with totals

  Keep the old route.
  <!-- not for agents -->
  ```
  - [  ] an example
  ```
- [x] Done
  - long ago

A closing remark.
"""
    load(project, "TODO.md", text)
    project.ok("run")

    briefs = {task["title"]: project.briefs(task["id"])[0]["tasks"][0]["brief"] for task in project.status()["tasks"]}
    assert briefs == {
        "Serve orders": "- as JSON\n- with totals\n\nKeep the old route.\n```\n- [  ] an example\n```",
        "Page them by fifty": "Newest first.",
    }
    assert len(load(project, "TODO.md", text.replace("Newest first.", "Went well.")).json["unchanged"]) == 2


@pytest.mark.parametrize(
    "text",
    [
        "- [ ] One\n - a\n - b\n",
        "- [ ] One\n      - a\n      - b\n",
        "- [ ] One\n\t- a\n\t- b\n",
        "1. [ ] One\n  - a\n  - b\n- A remark\n",
        "- [ ] One\n\u00a0\u00a0\u2022 a\n\u00a0\u00a0\u2022 b\n",
        "> - [ ] One\n>   - a\n>   - b\n",
        "- [ ] One\n\n      - a\n      - b\n\n## Later\n\n  Not about it.\n",
    ],
)
def test_sub_bullets_are_the_brief_however_they_are_indented(text):
    assert read_tasks(text) == [{"id": "one", "title": "One", "brief": "- a\n- b"}]


ITEMS = ["- [  ] Two", "- [\u00a0] Two", "-\u00a0[ ] Two", "\u00a0- [ ]\u00a0Two", "-[ ] Two", "- [ ]Two", "[ ] Two"]
ITEMS += ["-      [ ] Two", "\u2022 [ ] Two", "\u2013 [\t] Two", "\u2610 Two", "- \\[ \\] Two", "-\u200b [ ] Two"]


def test_an_item_that_is_typed_loosely_is_a_task(project):
    text = "".join(f"- [ ] One {n}\n{item} {n}\n- [ x ] Done {n}\n" for n, item in enumerate(ITEMS))

    load(project, "TODO.md", text)

    titles = [f"{word} {n}" for n in range(len(ITEMS)) for word in ("One", "Two")]
    assert [task["title"] for task in project.status()["tasks"]] == titles


@pytest.mark.parametrize("line", ["- [~] Two", "        - [ ] Two", "## [ ] Two", "- **[ ] Two**", "- - [ ] Two"])
def test_a_box_that_is_no_item_is_named_by_its_line(line):
    with pytest.raises(BadInput, match=r"TODO.md:2: .* has a box"):
        read_tasks(f"- [ ] One\n{line}\n")


@pytest.mark.parametrize("opening", ["```", "<!--", "<details>"])
def test_a_block_that_is_left_open_does_not_swallow_items(opening):
    with pytest.raises(BadInput, match=r"TODO.md:3: .* has a box"):
        read_tasks(f"- [ ] One\n{opening}\n- [ ] Two")


def test_what_follows_a_comment_on_its_line_is_kept():
    text = "- [ ] One\n  <!-- note --> keep the v1 API\n<!-- later --> - [ ] Two\n  - a\n"
    text += "<!-- a\nb --> <!-- c -->[ ] Three"

    assert read_tasks(text) == [
        {"id": "one", "title": "One", "brief": "keep the v1 API"},
        {"id": "two", "title": "Two", "brief": "- a"},
        {"id": "three", "title": "Three"},
    ]


def test_links_and_tags_are_not_boxes():
    text = "- [ ] [UI] One\n- [x](https://example.com)\n- [1] A source\n\n[x]: https://example.com\n"

    assert [task["title"] for task in read_tasks(text)] == ["[UI] One"]


def test_a_hash_that_would_cut_a_yaml_value_short_is_refused_with_the_cure(project):
    result = load(project, "plan.yaml", "task:\n  - id: a\n    title: Fix issue #12 in the parser\n")

    assert result.code == 2 and "plan.yaml:3" in result.err and "#12 in the parser" in result.err
    assert "in quotes" in result.err


@pytest.mark.parametrize(
    "text",
    [
        "title: Treat # as a comment",
        "title: 404 #2",
        "brief: #12 is the cause",
        "brief: See the\n      report in #general",
        "brief: It began with\n      #12 and spread",
        "brief: Use colour\n      #fff for it",
        "brief: Use colour\n\n      #fff for it",
        "criteria:\n      - closes  #12",
        "criteria:\n      - #12 is closed",
        "check: [{name: a,\n      run: grep #include\n      }]",
    ],
)
def test_a_hash_is_refused_in_any_unquoted_text(text):
    with pytest.raises(BadInput, match="dropped as a comment"):
        read_tasks(f"task:\n  - id: a\n    {text}\n", "plan.yaml")


def test_real_comments_and_quoted_hashes_are_left_alone():
    text = """task: # all of them
  - id: a # the first
    title: Café in C#  # a comment
    priority: 3 #high
    #after: b
    after: # none yet
    brief: |  # kept whole
      See #12
    criteria:
      - "closes #12" #quoted
      - it works
  #2 is to come
"""
    fields = {"title": "Café in C#", "priority": 3, "after": None, "brief": "See #12\n"}

    assert read_tasks(text, "plan.yaml") == [{"id": "a", **fields, "criteria": ["closes #12", "it works"]}]
