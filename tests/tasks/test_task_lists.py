"""Other tools' task lists load as they are, and load again as they change."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

from harness.model.base.errors import BadInput
from harness.tasks.plans.reading import read_plan
from tests.support.project import rejects, reports, write

SPEC_KIT, KIRO = "specs/001-shop/tasks.md", ".kiro/specs/cart/tasks.md"
TASK_MASTER, BEADS = ".taskmaster/tasks/tasks.json", ".beads/issues.jsonl"
PHASES = """---
description: "Task list for the shop"
---

# Tasks: Shop

## Format: `[ID] [P?] [Story] Description`

- [P] tasks = different files

<!-- - [ ] T000 A sample -->

## Phase 1: Setup (Shared Infrastructure)

- [X] T001 Make the folders
- [ ] T002 [P] Configure the linter in ruff.toml, per plan.md

---

## Phase 2: User Story 1 - List orders (Priority: P1) \U0001f3af MVP

**Goal**: Orders can be seen

**Independent Test**: Open the page and see two orders

### Implementation for User Story 1

- [ ] T003 [P] [US1] Create the Order model in `shop/order.py`
- [ ] T004 [US1] Serve the list from app/[id]/page.tsx with Next.js (depends on T003)
  - Newest first

## Phase 3: User Story 2 - Show stock (Priority: P2)

- [ ] T005 [US2] Count what is left in shop/stock.py

## Phase 4: User Story 3 - Refund an order (Priority: P3)

- [ ] T006 [US3] Pay the money back in shop/refund.py

## Phase 5: Polish

- [ ] T007 Describe it all in docs/shop.md

## Dependencies & Execution Order

- **User Story 2 (P2)**: Can start after Setup (Phase 1) - May integrate with US1, and can run in parallel with US3
- **User Story 3 (P3)**: Depends on US1 (needs orders), not on US2

```bash
- [ ] T099 An example
```
"""
SPEC = """# Shop

### User Story 1 - List orders (Priority: P1)

A clerk wants to see what was sold.

**Acceptance Scenarios**:

1. **Given** no order, **When** the page opens,
   **Then** it says so

### Edge Cases

1. Not a scenario
"""
ITEMS = r"""# Implementation Plan

- [x] 1. Set up the project
  - _Requirements: 1.1_

- [-] 2. Implement the cart



- [x] 2.1 Define its types
- [ ] 2.2 Add a line
  - Write `src/cart.ts`
  - _Requirements: 1.2, 2.1_
  - [ ]\* 2.3 Write a property test

- [ ] 3. Checkpoint - Ensure all tests pass

- [ ] 4. Total the prices
  - Round to cents in src/total.ts
- [ ]* 5. Measure it
- [ ] 6. Print a receipt
"""
REQUIREMENTS = """### Requirement 1

#### Acceptance Criteria

1. THE cart SHALL start empty
2. WHEN a product is chosen THEN the cart SHALL hold it
"""
TASKS = [
    {"id": 1, "title": "Make the store", "status": "done", "dependencies": [], "subtasks": []},
    {
        "id": 2,
        "title": "Serve orders",
        "description": "Over HTTP.",
        "details": "In api/orders.py",
        "testStrategy": "Ask for one",
        "status": "in-progress",
        "priority": "high",
        "dependencies": [1],
        "subtasks": [
            {"id": 1, "title": "Choose the route", "status": "done"},
            {"id": 2, "title": "Page the results", "details": "Fifty each", "testStrategy": None, "dependencies": [1]},
        ],
    },
    {"id": "3", "title": "Export invoices", "status": "pending", "dependencies": ["2"]},
    {"id": 4, "title": "Translate the pages", "status": "deferred", "dependencies": []},
    {"id": 5, "title": "Proofread", "status": "pending", "dependencies": [4]},
    {"id": 6, "title": "Tidy up", "status": "pending", "dependencies": [99]},
]


def issue(id, title, parent=None, blocked_by=(), **fields):
    links = [*((each, "blocks") for each in blocked_by), *([(parent, "parent-child")] if parent else ())]
    links = [{"issue_id": id, "depends_on_id": other, "type": kind} for other, kind in links]
    written = {"id": id, "title": title, "status": "open", "priority": 2, "issue_type": "task", "dependencies": links}
    return json.dumps(written | fields) + "\n"


ISSUES = "".join(
    [
        issue("shop-a", "Make the store", priority=0, acceptance_criteria="- [ ] It opens\n- [ ] It closes\n  again"),
        issue("shop-b", "Checkout", blocked_by=["shop-a"], issue_type="epic", description="Take people's money."),
        issue("shop-b.1", "Take cards", "shop-b", design="Use pay/cards.py"),
        issue("shop-b.2", "Take cash", "shop-b", status="closed"),
        issue("shop-c", "Announce it", blocked_by=["shop-b", "shop-d"]),
        issue("shop-d", "A mistake", status="tombstone"),
        issue("shop-e", "Later", defer_until="2999-01-01T00:00:00.123456789-05:00"),
        issue("shop-f", "Hello", issue_type="message"),
        '{"_type": "memory", "key": "a", "value": "b"}\n',
    ]
)
LISTS = {SPEC_KIT: PHASES, KIRO: ITEMS, TASK_MASTER: json.dumps({"master": {"tasks": TASKS}}, indent=2), BEADS: ISSUES}


def load(project, file, text=None, *options):
    project.edit({file: LISTS[file] if text is None else text})
    return project.ok("plan", file, "--json", *options).json


def specs(project):
    events = (event for event in project.events() if event["type"] in ("task.added", "task.edited"))
    return {event["spec"]["id"]: event["spec"] for event in events}


def order(project):
    return {id: spec.get("after", []) for id, spec in specs(project).items()}


def read(tmp_path, name, text):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_plan(path).task


def renumber(text):
    return re.sub(r"T00(\d)", r"T1\g<1>0", text)


def test_a_spec_kit_list_is_built_phase_by_phase_with_its_spec(project):
    project.commit({SPEC_KIT: PHASES, "specs/001-shop/spec.md": SPEC, "specs/001-shop/plan.md": "Use Python."})

    project.ok("run", SPEC_KIT)

    assert order(project) == {
        "001-shop-setup": [],
        "001-shop-us1": ["001-shop-setup"],
        "001-shop-us2": ["001-shop-setup"],
        "001-shop-us3": ["001-shop-us1"],
        "001-shop-polish": ["001-shop-us2", "001-shop-us3"],
    }
    setup, story = specs(project)["001-shop-setup"], specs(project)["001-shop-us1"]
    assert (setup["criteria"], setup["touches"]) == (["Configure the linter in ruff.toml, per plan.md"], ["ruff.toml"])
    assert (story["title"], story["touches"]) == ("List orders", ["shop/order.py", r"app/\[id\]/page.tsx"])
    assert story["criteria"][2:] == [
        "Open the page and see two orders",
        "Given no order, When the page opens, Then it says so",
    ]
    for role in ("build", "review"):
        prompt = project.prompts("001-shop-us1", role)[0]
        assert all(each in prompt for each in ("A clerk wants", "Newest first", "`specs/001-shop/plan.md`"))
    assert set(project.states().values()) == {"landed"}
    assert (project.path / SPEC_KIT).read_text() == PHASES and not project.git("status", "--short")


def test_a_dry_run_shows_how_steps_become_tasks_and_the_spec_is_no_overlap(project):
    cited = PHASES.replace(".py\n", ".py, per plan.md and contracts/api.md\n")
    project.commit({SPEC_KIT: cited, "specs/001-shop/plan.md": "Use Python.", "specs/001-shop/contracts/api.md": ""})
    project.edit({"specs/001-shop/spec.md": SPEC})

    for command in ("plan", "run"):
        shown = " ".join(project.ok(command, SPEC_KIT, "--dry-run").out.split())
        assert "Read as a Spec Kit list: each phase is a task" in shown
        assert "001-shop-us1 T003, T004 List orders" in shown and "Left out, as done: T001" in shown
        assert "until you commit them to the target: specs/001-shop/spec.md" in shown

    forecast = project.ok("plan", SPEC_KIT, "--dry-run", "--json").json
    schema = Path(__file__).parents[2] / "contracts/plan-dry-run-output.schema.json"
    jsonschema.Draft202012Validator(json.loads(schema.read_text())).validate(forecast)
    assert (forecast["overlaps"], project.states()) == ([], {})


def test_a_builder_that_ticks_the_list_is_sent_back(project):
    project.commit({BEADS: issue("shop-a", "Make the store")})
    project.script("shop-a", [write("a.txt") + write(BEADS, "closed"), f"git checkout main -- {BEADS}\n"])

    project.ok("run", BEADS)

    assert f"it changes {BEADS}, the owner's task list" in project.prompts("shop-a")[1]
    assert "Make the store" in project.on_target(BEADS) and project.on_target("a.txt")


def test_a_kiro_list_is_a_chain_of_its_top_level_items(project):
    project.commit({".kiro/specs/cart/requirements.md": REQUIREMENTS})

    loaded = load(project, KIRO)

    assert order(project) == {
        "cart-cart": [],
        "cart-total-the-prices": ["cart-cart"],
        "cart-print-a-receipt": ["cart-total-the-prices"],
    }
    cart = specs(project)["cart-cart"]
    assert (cart["criteria"], cart["touches"]) == (["Add a line"], ["src/cart.ts"])
    assert "1.2: WHEN a product is chosen" in cart["brief"] and "start empty" not in cart["brief"]
    assert list(loaded["imported"]["left_out"].values()) == [["1", "2.1"], ["2.3", "5"], ["3"]]


def test_kiros_waves_let_items_be_built_side_by_side(tmp_path):
    graph = '\n```json\n{"waves": [{"tasks": ["2.2"]}, {"tasks": ["4", "6"]}]}\n```\n'

    assert [task.after for task in read(tmp_path, KIRO, ITEMS + graph)] == [(), ("cart-cart",), ("cart-cart",)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            SPEC_KIT,
            "## Phase 3.1: Tests First (TDD)\n- [ ] T001 Test it\n## Phase 3.2: Core\n- [ ] T002 Fix it\n"
            "## Phase 3.3: Polish\n- [ ] T003 Describe it\n",
        ),
        (KIRO, "- [ ] 1. Test it\n  - It MUST FAIL on unfixed code\n- [ ] 2. Fix it\n- [ ] 3. Describe it\n"),
    ],
)
def test_tests_that_are_meant_to_fail_land_with_the_code_that_passes_them(tmp_path, name, text):
    first, second = read(tmp_path, name, text)

    assert (first.criteria, first.after, second.after) == (("Test it", "Fix it"), (), (first.id,))


def test_a_story_may_need_one_that_stands_below_it(tmp_path):
    tasks = read(tmp_path, SPEC_KIT, PHASES + "\n- **Stock (US2)**: Requires User Story 3\n")

    assert {task.id: task.after for task in tasks}["001-shop-us2"] == ("001-shop-us3",)


def test_task_master_gives_the_same_board_before_and_after_it_has_tags(project):
    loaded = load(project, "tasks/tasks.json", json.dumps({"meta": {}, "tasks": TASKS}))

    assert order(project) == {"master-2": [], "master-3": ["master-2"]}
    task = specs(project)["master-2"]
    assert (task["criteria"], task["touches"]) == (["Page the results", "Ask for one"], ["api/orders.py"])
    assert task["priority"] == 1 and "Fifty each" in task["brief"]
    assert loaded["imported"]["left_out"] == {
        "as done": ["1", "2.1"],
        "as deferred": ["4"],
        "as they wait for 4": ["5"],
        "as they wait for 99, which is not in the list": ["6"],
    }
    (project.path / "tasks/tasks.json").unlink()
    assert load(project, TASK_MASTER)["added"] == []


def test_task_masters_current_tag_is_the_one_that_loads(project):
    tags = json.dumps({"master": {"tasks": TASKS}, "web": {"tasks": [{"id": 2, "title": "Draw the page"}]}})
    project.commit({".taskmaster/docs/prd.txt": "A shop."})
    assert "use-tag`: web" in load(project, TASK_MASTER, tags)["imported"]["notes"][0]
    project.edit({".taskmaster/state.json": '{"currentTag": "web"}'})

    assert load(project, TASK_MASTER, tags)["added"] == ["web-2"]
    assert [".taskmaster/docs/prd.txt" in spec["brief"] for spec in specs(project).values()] == [True, True, False]


def test_beads_issues_keep_their_ids_and_an_epic_passes_on_its_dependencies(project):
    loaded = load(project, BEADS)

    assert order(project) == {"shop-a": [], "shop-b.1": ["shop-a"], "shop-c": ["shop-b.1"]}
    store, cards, _ = specs(project).values()
    assert (store["criteria"], store["priority"]) == (["It opens", "It closes again"], 2)
    assert "Take people's money." in cards["brief"] and cards["touches"] == ["pay/cards.py"]
    assert list(loaded["imported"]["left_out"].values()) == [["shop-b"], ["shop-b.2"], ["shop-e"], ["shop-f"]]


@pytest.mark.parametrize("file", LISTS)
def test_loading_twice_writes_nothing(project, file):
    added, before = load(project, file)["added"], project.events()

    assert (load(project, file)["unchanged"], project.events()) == (added, before)


@pytest.mark.parametrize("file", LISTS)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub(r'("id": \d+),', r"\1.0,", text),
        lambda text: "\n" + text.replace("\n", "  \n"),
        lambda text: text.replace("\n- [", "\n* [").rstrip(),
    ],
)
def test_it_is_the_same_list_however_it_was_saved(tmp_path, file, save):
    assert read(tmp_path, file, LISTS[file]) == read(tmp_path, file, save(LISTS[file])) != ()


def test_landed_steps_are_never_built_again_and_new_ones_get_a_task_of_their_own(project):
    project.commit({SPEC_KIT: PHASES})
    project.ok("run", SPEC_KIT)
    changed = (
        renumber(PHASES)
        .replace("- [ ] T130", "- [ ] T125 [US1] Sort by date\n- [x] T130")
        .replace("Count what is left", "Count what is still left")
        .replace("Phase 5: Polish", "Phase 9: Finishing touches")
        .replace("- [ ] T120 [P] Configure the linter in ruff.toml, per plan.md", "")
    )

    loaded = load(project, SPEC_KIT, changed)
    project.ok("run", SPEC_KIT)

    assert (loaded["added"], loaded["changed"]) == (["001-shop-us1-2"], [])
    assert specs(project)["001-shop-us1-2"]["criteria"] == ["Sort by date", "Open the page and see two orders"]
    assert [note.rpartition(": ")[2] for note in loaded["imported"]["notes"]] == ["T140, T160, T170", "T150"]
    assert {id: len(project.calls(id)) for id in project.states()} == dict.fromkeys(specs(project), 1)


def test_ticking_and_renumbering_do_not_disturb_a_task_that_has_started(project):
    project.commit({SPEC_KIT: PHASES})
    with project.blocked_lane():
        project.configure(schedule={"after": "built"})
        project.harness("run", SPEC_KIT)
    assert set(project.states().values()) == {"queued"}

    loaded = load(project, SPEC_KIT, re.sub(r"\[ \] (T1[35]0)", r"[x] \1", renumber(PHASES)))

    assert (loaded["added"], loaded["changed"], set(project.states().values())) == ([], [], {"queued"})
    assert loaded["imported"]["notes"] == [
        "No longer wanted by the list, but started, so kept (`harness cancel` drops one): 001-shop-us2"
    ]


def test_a_step_that_is_added_to_a_started_task_sends_it_back_to_its_builder(project):
    project.commit({KIRO: ITEMS})
    project.script("cart-cart", reviews=rejects())
    project.harness("run", KIRO)

    loaded = load(project, KIRO, ITEMS.replace("- [ ] 2.2", "- [ ] 2.2 Empty it\n- [ ] 2.4"))

    assert (loaded["changed"], project.state("cart-cart")) == (["cart-cart"], "ready")
    assert specs(project)["cart-cart"]["criteria"] == ["Empty it", "Add a line"]


def test_items_keep_their_tasks_when_one_is_put_between_them_and_one_is_removed(project):
    load(project, KIRO)
    changed = ITEMS.replace("- [ ] 4. Total", "- [ ] 4. Apply coupons\n- [ ] 6. Total").replace(
        "- [ ] 6. Print a receipt", ""
    )

    loaded = load(project, KIRO, changed, "--prune")

    assert (loaded["added"], loaded["pruned"]) == (["cart-apply-coupons"], ["cart-print-a-receipt"])
    assert order(project)["cart-total-the-prices"] == ["cart-apply-coupons"]


def test_a_task_that_is_ticked_before_it_starts_is_closed_and_the_order_holds(project):
    load(project, KIRO)

    load(project, KIRO, ITEMS.replace("[ ] 4.", "[x] 4."))

    assert list(project.states().values()) == ["ready", "landed", "waiting"]
    assert "cart-cart" in order(project)["cart-print-a-receipt"]


def test_an_issue_that_is_deferred_is_taken_off_the_board_with_what_waits_for_it(project):
    first, second = issue("a-1", "One"), issue("a-2", "Two", blocked_by=["a-1"])
    load(project, BEADS, first + second)

    load(project, BEADS, first.replace('"open"', '"deferred"') + second)

    assert project.states() == {"a-1": "cancelled", "a-2": "cancelled"}


def test_your_own_edit_lasts_until_the_list_changes_that_field(project):
    load(project, BEADS, issue("a-1", "One", description="Theirs"))
    project.ok("add", "One", "--id", "a-1", "--brief", "Mine")

    load(project, BEADS, issue("a-1", "Uno", description="Theirs"))
    assert [specs(project)["a-1"][key] for key in ("title", "brief")] == ["Uno", "Mine"]
    load(project, BEADS, issue("a-1", "Uno", description="Theirs, corrected"))
    assert specs(project)["a-1"]["brief"].startswith("Theirs, corrected")


def test_a_landed_task_that_is_moved_or_broken_into_subtasks_is_not_built_again(project):
    def tagged(*tasks):
        return json.dumps({"master": {"tasks": tasks}})

    project.commit({TASK_MASTER: tagged({"id": 1, "title": "Serve orders"})})
    project.ok("run", TASK_MASTER)
    moved = {"id": 2, "title": "Serve orders", "subtasks": [{"id": 1, "title": "Choose the route"}]}

    loaded = load(project, TASK_MASTER, tagged({"id": 1, "title": "Serve invoices", "dependencies": [2]}, moved))

    assert (loaded["unchanged"], order(project)) == (["master-1"], {"master-1": [], "master-1-2": ["master-1"]})


def test_a_renamed_spec_keeps_its_tasks_and_another_of_the_same_name_gets_its_own(project):
    load(project, KIRO)
    other = load(project, f"web/{KIRO}", "- [ ] 1. Print a receipt\n")
    (project.path / KIRO).unlink()

    assert other["added"] == ["cart-print-a-receipt-2"]
    assert load(project, ".kiro/specs/basket/tasks.md", ITEMS)["added"] == []


def test_steps_that_were_loaded_as_a_plain_checklist_keep_those_tasks(project):
    (step,) = load(project, "todo.md", "- [ ] T005 [US2] Count what is left in shop/stock.py\n")["added"]

    assert "001-shop-us2" not in load(project, SPEC_KIT)["added"]
    assert order(project)["001-shop-polish"] == [step, "001-shop-us3"]


@pytest.mark.parametrize(
    ("name", "text", "code", "words"),
    [
        (SPEC_KIT, "## Phase 1: A\n- [ ] T001 One\n- [?] T002 Two\n", "plan.syntax", "tasks.md:3: "),
        (KIRO, '- [ ] 1. One\n\n```json\n{"waves": [1]}\n```\n', "plan.syntax", "tasks.md:3: the dependency graph"),
        (TASK_MASTER, '{"a": {"tasks": [\n{"id": 1}]}}', "plan.missing-key", 'tasks.json:2: tasks "1": title'),
        (TASK_MASTER, json.dumps({"tasks": TASKS[:1] * 2}), "plan.duplicate-id", 'the id "1"'),
        (TASK_MASTER, '{"a": {"tasks": []}, "b": {"tasks": []}}', "plan.unknown-tag", "but a, b"),
        ("plan.json", '{"tasks": [{"id": "a", "title": "A"}]}', "plan.unknown-key", '"tasks"'),
        (BEADS, issue("a", "A") + "<<<<<<< HEAD\n", "plan.syntax", "issues.jsonl:2: "),
        (BEADS, '{"id": "a"}', "plan.missing-key", "issues.jsonl:1: title"),
        (BEADS, "\n", "plan.empty", "empty"),
    ],
)
def test_a_list_that_cannot_be_read_is_refused_with_its_line(tmp_path, name, text, code, words):
    with pytest.raises(BadInput) as raised:
        read(tmp_path, name, text)

    assert raised.value.code == code and words in raised.value.message and raised.value.hint


def test_a_cycle_is_refused_and_nothing_is_loaded(project):
    project.edit({BEADS: issue("a", "A", blocked_by=["b"]) + issue("b", "B", blocked_by=["a"])})

    project.refused("plan.cycle", "plan", BEADS, code=2)

    assert project.states() == {}


def test_pruning_a_list_spares_tasks_that_are_not_its_own(project):
    project.ok("add", "Mine")

    loaded = load(project, KIRO, None, "--prune")

    assert (loaded["pruned"], loaded["missing"], project.state("mine")) == ([], [], "ready")


def test_only_work_that_landed_whole_and_stays_is_offered_to_be_ticked(project):
    load(project, KIRO)
    project.script("cart-cart", builds="touch cart")
    project.script("cart-total-the-prices", builds="touch total\n" + reports({"not_done": ["It does not round."]}))
    project.script("cart-print-a-receipt", builds="touch receipt")
    project.ok("run")
    project.ok("undo", "cart-print-a-receipt")
    project.ok("run")

    notes = dict(note.rpartition(": ")[::-2] for note in load(project, KIRO)["imported"]["notes"])

    assert "mark them as done" in notes["2.2"] and "left undone" in notes["4"] and "then undone" in notes["6"]
