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
