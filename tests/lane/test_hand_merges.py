"""The owner puts the preview, or part of it, on the target by hand."""

import pytest

from tests.support.project import write

NEXT = "harness/next"
WAYS = {
    "fast-forward": [["merge", "--ff-only", NEXT]],
    "merge": [["merge", "--no-ff", "-m", "Merge", NEXT]],
    "squash": [["merge", "--squash", NEXT], ["commit", "-m", "Squash"]],
    "pick": [["commit", "--allow-empty", "-m", "Mine"], ["cherry-pick", f"{NEXT}~1", NEXT]],
}


@pytest.fixture
def previewed(project):
    project.configure(land="branch")
    project.add("a", builds=write("shared.txt", "a"))
    project.add("b", after=["a"], builds=write("shared.txt", "b") + write("b.txt"))
    project.run(code=1)
    return project


@pytest.mark.parametrize(("way", "command"), [*((way, "promote") for way in WAYS), ("squash", "run")])
def test_what_was_merged_by_hand_has_landed_and_no_commit_is_added(previewed, way, command):
    for words in WAYS[way]:
        previewed.git(*words)
    tip = previewed.commit({"shared.txt": "and then the owner's edit"})

    previewed.ok(command)

    assert previewed.tip == tip and previewed.states() == {"a": "landed", "b": "landed"}
    assert previewed.show("b")["receipt"] is None and previewed.status()["inbox"] == []


def test_the_rest_of_a_preview_that_was_merged_in_part_is_promoted_as_usual(previewed):
    previewed.git("merge", "--ff-only", f"{NEXT}~1")
    tip = previewed.tip

    previewed.ok("promote")

    assert previewed.git("log", "--format=%s", f"{tip}..main") == "Do b"
    assert previewed.show("a")["landed"] == tip and previewed.show("b")["receipt"]


@pytest.mark.parametrize("rest", [["merge", "--squash", NEXT], ["checkout", NEXT, "--", "y.txt"]])
def test_a_task_that_was_taken_in_two_commits_has_landed(project, rest):
    project.configure(land="branch")
    project.add("a", builds=write("x.txt", "x") + write("y.txt"))
    project.run(code=1)
    project.commit({"x.txt": "x\n"})
    project.git(*rest)
    project.git("commit", "-m", "The rest")
    tip = project.tip

    project.ok("promote")

    assert project.tip == tip == project.show("a")["landed"] and project.show("a")["receipt"] is None
