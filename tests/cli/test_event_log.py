"""`harness log`, cut to a time or a count, or followed."""

import json
import signal
from datetime import datetime

import pytest

from tests.support.project import eventually


def read_log(project, *options):
    return project.ok("log", "--json", *options).json["events"]


@pytest.mark.both_databases
def test_the_log_is_cut_to_a_time_a_count_and_a_task(project):
    project.ok("add", "One")
    between, earlier = datetime.now().astimezone().isoformat(), read_log(project)
    project.ok("add", "Two")
    later = read_log(project)[len(earlier) :]

    assert read_log(project, "--since", between) == later != []
    assert read_log(project, "-n", 1) == later[-1:] and read_log(project, "-n", 0) == []
    assert read_log(project, "-n", 999, "--since", between) == later
    assert read_log(project, "one", "-n", 1) == earlier[-1:]
    assert "give a duration" in project.refused("usage", "log", "--since", "teatime", code=2).err
    project.refused("usage", "log", "-n", "-1", code=2)


def test_following_lists_each_new_event_once_until_it_is_stopped(project):
    project.ok("add", "One")
    first = read_log(project)[-1]["seq"]
    as_json, as_text = project.start("log", "--follow", "-n", 1, "--json"), project.start("log", "one", "-f")
    eventually(lambda: as_json.out and as_text.out)

    project.ok("add", "Two")
    project.ok("cancel", "one", "--why", "Not now")

    expected = read_log(project)[first - 1 :]
    eventually(lambda: as_json.out.count("\n") == len(expected) and "Not now" in as_text.out)
    for command in (as_json, as_text):
        command.signal(signal.SIGINT)
        assert command.finish().code == 0
    assert [json.loads(line) for line in as_json.out.splitlines()] == expected and "Two" not in as_text.out
    project.refused("attempt.not-owner", "log", "--follow", env={"HARNESS_ATTEMPT": "build-1"})
