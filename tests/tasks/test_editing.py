"""`harness edit`, by options and in an editor."""

import re
from pathlib import Path

import pytest

from tests.support.project import eventually, rejects, write


def editor(project, script):
    """Return an environment whose editor runs this script on the file, which is $1."""
    (project.root / "my editor").write_text(script)
    return {"EDITOR": f"sh '{project.root}/my editor'"}


def spec(project, id="api"):
    return project.show(id)["spec"]


def test_options_change_the_fields_that_they_name_and_no_others(project):
    project.add("api", brief="Old", paths=["a/**"], criteria=["One"], budget={"usd": 2.0, "tokens": 500})
    project.plan()
    before = spec(project)

    said = project.ok("edit", "api", "--title", "New", "--message", "Add it", "--clear", "paths", "--clear", "usd").out

    budget = {"usd": None, "tokens": 500, "time": None}
    assert spec(project) == before | {"title": "New", "message": "Add it", "paths": [], "budget": budget}
    assert '"Do api" -> "New"' in said and "api is ready" in said


def test_a_new_message_lands_with_the_work_that_was_already_built(project):
    project.queue(api={"api.txt": "x"})

    project.ok("edit", "api", "--message", "Serve the orders")
    project.run()

    assert project.git("log", "-1", "--format=%s") == "Serve the orders" and len(project.calls("api")) == 1


def test_dropping_a_cancelled_dependency_frees_the_task(project):
    project.add("db")
    project.add("auth")
    project.add("api", after=["db", "auth"])
    project.plan()
    project.ok("cancel", "db")
    assert project.state("api") == "parked"

    project.ok("edit", "api", "--drop-after", "db")
    project.run()

    assert project.state("api") == "landed" and spec(project)["after"] == ["auth"]


def test_a_bad_edit_changes_nothing(project):
    project.add("api")
    project.add("docs", after=["api"])
    project.plan()
    before = project.events()

    for error, words in [
        ("task.unknown", "api nope --pause"),
        ("plan.cycle", "api --after docs"),
        ("plan.unknown-task", "api --after nope"),
        ("plan.invalid", "api --difficulty 9"),
        ("edit.unknown-dependency", "docs --drop-after apii"),
        ("edit.unknown-field", "api --clear title"),
        ("edit.no-editor", "api"),
        ("usage", "api --pause --unpause"),
        ("usage", "api docs --title Same"),
        ("usage", "api docs"),
    ]:
        assert "hint:" in project.refused(error, "edit", *words.split(), code=2).err

    assert project.events() == before


def test_a_landed_task_cannot_be_edited(project):
    project.add("api")
    project.run()

    assert "harness followup api" in project.refused("task.cannot-edit", "edit", "api", "--priority", "1").err


@pytest.mark.parametrize("words", ["edit api --unpause", "edit api", "cancel api --done", "stop", "run api"])
def test_an_agent_cannot_use_the_owners_commands(project, words):
    project.ok("add", "API", "--paused")
    env = editor(project, f"touch {project.root}/opened") | {"HARNESS_ATTEMPT": "build-1"}

    project.refused("attempt.not-owner", *words.split(), env=env)

    assert project.task("api")["paused"] and not (project.root / "opened").exists()


def test_the_editor_changes_only_what_was_typed(project):
    brief = '\nA "quoted" """ path: C:\\new\n\tindented \x7f é\nends in a quote"'
    checks = [{"name": "own", "run": ["test", "-e", "x"], "timeout": "90s"}]
    project.add("api", brief=brief, criteria=["One", "Two"], check=checks, budget={"time": "1h"}, network=False)
    project.plan()
    before = spec(project)

    assert "No field of api was changed" in project.ok("edit", "api", env=editor(project, "true")).out
    assert "No field of api was changed" in project.ok("edit", "api", env=editor(project, ': > "$1"')).out
    meanwhile = """harness edit api --priority 7; echo 'seal = "s"' >> "$1"\n"""
    project.ok(
        "edit", "api", env=editor(project, meanwhile + """sed 's/"Two"/"Three"/' "$1" > "$1~"; mv "$1~" "$1" """)
    )

    assert spec(project) == before | {"criteria": ["One", "Three"], "priority": 7, "seal": "s"}


@pytest.mark.parametrize(
    ("mistake", "error", "code"),
    [
        ("echo 'oops = ' >> $1", "plan.syntax", 2),
        ("echo 'oops = 1' >> $1", "plan.unknown-key", 2),
        ("""echo 'follows = "oops"' >> $1""", "plan.unknown-task", 2),
        ("""echo 'id = "oops"' >> $1""", "edit.id", 2),
        ("exit 3", "edit.editor-failed", 1),
    ],
)
def test_text_that_is_refused_is_there_when_the_editor_opens_again(project, mistake, error, code):
    project.ok("add", "API")
    types = f"""printf 'title = "API"\\nbrief = "An hour of thought"\\n' > $1; {mistake}"""

    refusal = project.refused(error, "edit", "api", env=editor(project, types), code=code)

    kept = Path(re.search(r"kept in (\S+),", refusal.err)[1])
    assert "An hour of thought" in kept.read_text() and spec(project)["brief"] == ""
    project.ok("edit", "api", env=editor(project, "grep -v oops $1 > $1~; mv $1~ $1"))
    assert spec(project)["brief"] == "An hour of thought" and not kept.exists()


def test_an_edit_outlasts_loading_the_plan_until_the_plan_changes_that_field(project):
    project.add("api", brief="Planned", budget={"tokens": 500})
    project.plan()
    project.ok("edit", "api", "--brief", "Edited", "--time", "60s")
    before = project.events()

    assert "Edited by you, and kept so: api" in project.ok("plan", project.plan_file).out
    assert project.events() == before

    project.tasks["api"] |= {"title": "Renamed", "budget": {"tokens": 900}}
    assert project.plan()["edits_replaced"] == []
    now = spec(project)
    assert (now["title"], now["brief"], now["budget"]["tokens"], now["budget"]["time"]) == (
        "Renamed",
        "Edited",
        900,
        60,
    )

    project.tasks["api"]["brief"] = "Planned anew"
    assert project.plan()["edits_replaced"] == ["api"] and spec(project)["brief"] == "Planned anew"
    project.ok("edit", "api", "--brief", "Edited again")
    project.run()
    assert project.plan()["unchanged"] == ["api"]
    project.ok("ledger", "check")


def test_a_checklists_item_keeps_its_task_after_an_edit_of_its_title_and_brief(project):
    project.edit({"TODO.md": "- [ ] Serve orders\n  - As JSON\n"})
    project.ok("plan", "TODO.md")
    project.ok("edit", "serve-orders", "--title", "Serve all orders", "--brief", "As CSV")

    loaded = project.ok("plan", "TODO.md", "--json").json

    assert (loaded["added"], loaded["edits_kept"]) == ([], ["serve-orders"])
    assert spec(project, "serve-orders")["brief"] == "As CSV"


@pytest.mark.parametrize(
    ("words", "is_kept"),
    [("edit api --brief Other", True), ("edit api --fresh", False), ("retry api", True), ("retry api --fresh", False)],
)
def test_the_next_build_goes_on_from_the_earlier_work_unless_it_is_to_be_fresh(project, words, is_kept):
    project.configure(limits={"repairs": 0})
    project.add("api", builds=write("old.txt"), reviews=rejects("the old way is wrong"))
    project.run(code=1)
    project.script("api", builds=write("new.txt"), reviews=(project.scripts / "review").read_text())

    project.ok(*words.split())
    project.run()

    assert project.on_target("new.txt") and bool(project.on_target("old.txt")) == is_kept
    assert ("the old way is wrong" in project.prompts("api")[-1]) == is_kept
    assert "x" in project.kept("api", "old.txt")


def test_a_fresh_start_also_leaves_out_what_a_running_builder_had_written(project):
    pause = project.pause()
    project.add("api", builds=f"if [ ! -e {project.root}/again ]; then touch old.txt; fi\n{pause.script}touch new.txt")
    run = project.start_run()
    pause.reached()
    (project.root / "again").touch()

    project.ok("edit", "api", "--fresh")

    eventually(lambda: len(project.calls("api")) == 2)
    assert run.finish().code == 0
    assert project.git("ls-tree", "--name-only", "main", "old.txt", "new.txt") == "new.txt"
