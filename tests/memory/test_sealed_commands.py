"""What is sealed from an attempt is shown to it by no command."""

from tests.support.project import approves, reports, write

WORDS = "the-rivals-idea"


def attempt_of(project, task, role):
    return {"HARNESS_ATTEMPT": project.calls(task, role)[-1].rpartition(".")[2]}


def shown_to(project, env, task):
    """All that the commands print of the task."""
    attempts = project.show(task)["attempts"]
    stored = [each["output"][name] for each in attempts if each["output"] for name in ("stdout", "report")]
    commands = [["show", task], ["log", task], ["log"], ["status"], ["run", "--dry-run"]]
    results = [project.harness(*words, *json, env=env) for words in commands for json in ([], ["--json"])]
    results += [project.harness("artifact", digest, env=env) for digest in filter(None, stored)]
    return "".join(result.out + result.err for result in results)


def test_a_builder_is_shown_nothing_of_a_rival_until_that_has_landed(project):
    asks = reports({"question": f"Is {WORDS} right?"})
    project.add("rival", seal="race", builds=write("rival.txt", WORDS) + f"echo {WORDS}\n" + asks)
    project.add("own", seal="race", builds=write("own.txt") + reports({"question": "My own question?"}))
    project.add("other")
    project.run(code=1)
    env = attempt_of(project, "own", "build")

    assert WORDS not in shown_to(project, env, "rival") and WORDS in shown_to(project, {}, "rival")
    project.refused("task.sealed", "diff", "rival", env=env)
    for words in (["show", "own"], ["log"], ["log", "own"], ["status"]):
        assert "My own question?" in project.ok(*words, env=env).out
    project.ok("artifact", project.show("own")["attempts"][0]["launch"]["prompt"], env=env)
    project.ok("diff", "other", env=env)

    project.script("rival", builds="touch done")
    project.ok("answer", "rival", "Yes")
    project.run(code=1)
    assert WORDS in project.ok("diff", "rival", env=env).out


def test_a_reviewer_is_shown_the_change_and_its_checks_but_not_what_the_builder_said(project):
    pause = project.pause()
    builds = write("api.txt", "the change") + f"echo {WORDS}\n" + reports({"summary": WORDS})
    project.add("api", builds=builds, reviews=pause.script + approves())
    run = project.start_run()
    pause.reached()
    env = attempt_of(project, "api", "review")

    assert WORDS not in shown_to(project, env, "api")
    assert "the change" in project.ok("diff", "api", env=env).out
    project.ok("artifact", project.show("api")["checks"][0]["log"], env=env)
    pause.release()
    assert run.finish().code == 0
