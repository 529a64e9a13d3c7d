from harness.agents.attempts import task_details
from harness.project.project import Project


def test_an_attempt_that_was_launched_while_its_task_was_being_read_is_shown_without_its_prompt(project, monkeypatch):
    project.add("a")
    project.run()
    monkeypatch.setenv("HARNESS_HOME", str(project.home))
    opened = Project.at(project.path)
    assert task_details.describe_task(opened, "a", None).attempt.manifest
    story = task_details.read_story(opened, "a")
    earlier = story.but(attempts=[each.but(launch=None) for each in story.attempts])
    monkeypatch.setattr(task_details, "read_story", lambda *_: earlier)

    assert task_details.describe_task(opened, "a", None).attempt.manifest is None
