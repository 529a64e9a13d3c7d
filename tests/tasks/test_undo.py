"""Undoing a landed task."""

from tests.support.project import write


def test_an_undo_takes_one_task_out_of_a_train_through_the_gate_and_reopens_its_obligation(project):
    project.obligations["o"] = {"id": "o", "text": "Have a"}
    project.queue(a={"a.txt": "a", "README.md": "changed"}, b={"b.txt": "b"})
    project.tasks["a"]["covers"] = ["o"]
    project.run()
    before = project.commit({"later.txt": "x"})

    assert project.ok("undo", "a", "--why", "It was a mistake.", "--json").json["state"] == "checking"
    assert project.tip == before
    project.run(code=1)

    assert project.git("diff", "--name-status", before, "main").split() == ["M", "README.md", "D", "a.txt"]
    assert project.calls("undo-a") == [] and "It was a mistake." in project.prompts("undo-a", "review")[0]
    assert "undone by undo-a" in project.task("a")["reason"]
    assert project.status()["obligations"][0]["state"] == "uncovered"
    project.ok("verify", f"{before}..main", "--strict")
    project.refused("task.exists", "undo", "a")

    project.ok("undo", "undo-a")
    project.run()
    assert project.on_target("a.txt") == "a"


def test_an_undo_that_conflicts_or_breaks_a_check_goes_to_a_builder(project):
    project.add("a", builds=write("README.md", "from a"))
    project.run()
    project.commit({"README.md": "from a, and then some\n"})
    project.script("undo-a", builds=write("README.md", "hello, and then some"))

    project.ok("undo", "a")
    project.run()

    assert project.briefs("undo-a")[0]["conflicts"] == ["README.md"]
    assert project.on_target("README.md") == "hello, and then some"


def test_a_pair_is_undone_whole_with_its_contract(project):
    project.add("api")
    project.add("ui")
    project.contracts["k"] = {"id": "k", "producer": "api", "consumers": ["ui"], "check": "cat api.txt", "agreed": True}
    project.plan()
    project.refused("undo.not-landed", "undo", "ui")
    project.run()

    project.ok("undo", "ui")
    project.ok("run")

    assert project.on_target("api.txt") is project.on_target("ui.txt") is project.on_target(".harness") is None


def test_what_an_open_task_comes_after_is_not_undone(project):
    project.add("a")
    project.run()
    project.ok("add", "b", "--after", "a")

    project.refused("undo.dependant", "undo", "a")


def test_an_undo_names_the_landed_tasks_that_were_built_on_it_before_anything_is_spent(project):
    project.add("a", builds=write("README.md", "from a"))
    project.add("b", after=["a"])
    project.add("c", after=["b"])
    project.run()
    project.add("d", builds="echo more >> README.md")
    project.add("apart")
    project.run()

    found = project.ok("undo", "a", "--dry-run", "--json").json["built_on_it"]

    assert found == {"b": "it comes after a", "c": "it comes after b", "d": "it changed README.md too"}
    assert len(project.status()["tasks"]) == 5
    assert "d has landed since, and may depend on a" in project.ok("undo", "a").err


def test_an_undo_reverts_all_of_a_persons_commits_with_gits_usual_message(project):
    project.ok("add", "Mine", "--id", "mine")
    project.git("switch", "-qc", "mine")
    project.commit({"one.txt": "1"})
    project.commit({"two.txt": "2"})
    project.git("switch", "-q", "main")
    project.ok("submit", "mine", "--ref", "mine")
    project.ok("run")
    commits = project.git("rev-list", "-2", "main^2").split()

    project.ok("undo", "mine", "--why", "Between you and me, it was rubbish.")
    project.ok("run")

    assert project.on_target("one.txt") is project.on_target("two.txt") is None
    message = project.git("log", "-1", "--format=%B")
    assert message.startswith('Revert "Mine"\n\n' + "".join(f"This reverts commit {each}.\n" for each in commits))
    assert "rubbish" not in message


def test_show_finds_the_tasks_of_a_commit(project):
    before = project.tip
    project.queue(a={"a.txt": "a"}, b={"b.txt": "b"})
    project.run()

    assert project.ok("show", "main^2", "--json").json["id"] == "b"
    shown = project.ok("show", "main", "--json")
    assert shown.json["id"] == "a" and "also landed b" in shown.err
    project.refused("task.unknown", "show", before, code=2)
    project.refused("task.unknown", "show", "nothing", code=2)
