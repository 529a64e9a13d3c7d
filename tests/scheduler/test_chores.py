"""What a run does on the side, fetching and sending notices, survives errors and tells of them."""

import json
import signal
from functools import partial

import pytest

from harness.project.project import Project
from harness.scheduler import maintenance, notifications
from tests.support.project import eventually, reports


def fetch_often_and_fail_while(flag):
    fetch = Project.fetch

    def failing(project, remote):
        if flag.exists():
            flag.with_suffix(".met").touch()
            raise OSError(24, "Too many open files")
        return fetch(project, remote)

    maintenance._EVERY, Project.fetch = 0.05, failing


def test_periodic_fetching_goes_on_after_an_unexpected_error(project):
    remote, flag = project.root / "shop.git", project.root / "failing"
    project.git("init", "-q", "--bare", "-b", "main", remote)
    project.git("remote", "add", "origin", remote)
    project.configure(remote="origin")
    project.git("push", "-q", "origin", "main")
    project.add("api")
    run = project.start_run("--watch", first=partial(fetch_often_and_fail_while, flag))
    eventually(lambda: "landed on" in run.err)
    flag.touch()
    eventually(lambda: "Too many open files" in run.err)
    theirs = project.branch("theirs", {"theirs.txt": "x"})
    project.git("fetch", "-q", project.path, "theirs:main", cwd=remote)

    flag.unlink()

    eventually(lambda: project.git("rev-parse", "origin/main") == theirs, timeout=10)
    eventually(lambda: project.status()["inbox"] == [])


def fetch_only_while(flag):
    fetch = maintenance.Maintenance._fetch
    maintenance._EVERY = 0.05
    maintenance.Maintenance._fetch = lambda *arguments: flag.exists() and fetch(*arguments)


def test_a_hold_is_lifted_though_the_outage_fell_between_two_fetches(project):
    remote, flag, pause = project.root / "shop.git", project.root / "fetching", project.pause()
    project.git("init", "-q", "--bare", "-b", "main", remote)
    project.git("remote", "add", "origin", remote)
    project.configure(remote="origin", limits={"retry_delay": "10ms", "outages": 1})
    project.git("push", "-q", "origin", "main")
    project.add("api", builds=pause.script + "touch api.txt")
    project.start_run("--watch", first=partial(fetch_only_while, flag))
    pause.reached()
    away = remote.rename(project.root / "away")
    pause.release()
    eventually(lambda: project.events("task.held"))

    away.rename(remote)
    flag.touch()

    eventually(lambda: project.state("api") == "landed", timeout=20)


def test_the_owner_is_told_when_the_reviewers_cannot_be_measured(project):
    project.configure(review={"measure_every": 1})
    project.add("api")

    assert "the reviewers were not measured: " in project.run().err


def without_pauses():
    notifications._PAUSES = (0, 0)


@pytest.mark.parametrize(
    ("notify", "said"),
    [
        ({"webhook": "$HOOK"}, "was not delivered: the webhook failed"),
        ({"webhook": "$HOOK", "command": "true"}, "was delivered, but the webhook failed"),
        ({"webhook": "$UNSET", "command": "true"}, "was delivered, but $UNSET is not set"),
    ],
)
def test_every_error_in_a_notice_is_told_and_recorded(project, notify, said):
    project.configure(notify=notify)
    env = {"HOOK": "https://127.0.0.1:1/", "SSL_CERT_FILE": str(project.root / "absent.pem")}  # It never connects.
    project.add("api")

    result = project.run(env=env, first=without_pauses)

    assert said in result.err and said in project.ok("log").out


@pytest.mark.parametrize(("kind", "builds"), [("needs-owner", reports({"question": "Why?"})), ("run-ended", "touch x")])
def test_a_notice_that_a_crash_cut_off_is_sent_again_with_its_id(project, kind, builds):
    pause, log, script = project.pause(), project.root / "notices", project.root / "notify"
    script.write_text(f"(cat; echo) >> {log}\n{pause.script}")
    project.configure(notify={"command": f"sh {script}"})
    project.add("api", builds=builds)
    run = project.start_run()
    pause.reached()
    run.signal(signal.SIGKILL)
    run.finish()

    project.harness("run")
    project.harness("run")

    first, *later = map(json.loads, log.read_text().splitlines())
    assert first["kind"] == kind and [each for each in later if each["id"] == first["id"]] == [first]
