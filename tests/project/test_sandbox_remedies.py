"""When the sandbox is why something fails, the owner is told the line to add, and that line cures it."""

import re
import socket
import sys
import tomllib

import pytest

from harness.model.gate import refusals
from tests.support.project import write

DOCKER = "Cannot connect to the Docker daemon at unix:///var/run/docker.sock"


@pytest.fixture
def project(contained):
    contained.edit({".tool/settings": "", ".aws/config": "dummy"}, contained.root / "home")
    contained.configure(review={"approvals": 0})
    with socket.create_server(("127.0.0.1", 0), backlog=100) as server:
        contained.connects = f"bash -c ': > /dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        yield contained


def line_in(text):
    return tomllib.loads(re.search(r"add `(\w+ = [^`]+)`", text)[1])


def add_line(project, line):
    if line.keys() & {"network", "sandbox"}:
        project.configure(check=[project.policy["check"][0] | line])
    else:
        project.configure(sandbox={key: [*project.policy["sandbox"].get(key, ()), *line[key]] for key in line})


@pytest.mark.parametrize(
    ("check", "line"),
    [
        ("{connects}", {"network": True}),
        ("mkdir -p ~/.tool/cache/v1", {"writable": ["~/.tool"]}),
        ("cat ~/.aws/config", {"readable": ["~/.aws/config"]}),
        (f"test -e {{key}} || {{{{ echo {DOCKER}; false; }}}}", {"sandbox": False}),
    ],
)
def test_a_hold_names_the_line_that_cures_the_check_and_nothing_runs_outside_before_that(project, check, line):
    key, escaped = project.home / "key.pem", project.root / "escaped"
    project.checks(f"touch {escaped} 2>/dev/null; " + check.format(connects=project.connects, key=key))
    project.add("a")

    project.run(code=1)

    assert line_in(project.task("a")["reason"]) == line and not escaped.exists()
    add_line(project, line)
    project.run()
    assert len(project.calls("a")) == 1


@pytest.mark.parametrize("place", ["home/.tool/s", "s"], ids=["masked", "hidden"])
def test_a_refused_unix_socket_is_cured_by_readable(project, place):
    path = project.root / place
    connects = f"import socket, sys; sys.exit(socket.socket(socket.AF_UNIX).connect_ex('{path}'))"
    project.checks(f'{sys.executable} -c "{connects}" || {{ echo Could not connect to Redis at {path}: no; false; }}')
    project.add("a")

    with socket.create_server(str(path), family=socket.AF_UNIX, backlog=100):
        project.run(code=1)

        line = line_in(project.task("a")["reason"])
        assert line == {"readable": ["~/.tool/s" if place.startswith("home") else str(path)]}
        add_line(project, line)
        project.run()


def test_a_failure_that_shows_no_cause_lists_the_lines_and_doctor_finds_which(project):
    project.checks(f"{project.connects} 2>/dev/null")
    project.add("a")

    project.run(code=1)

    reason = project.task("a")["reason"]
    assert all(word in reason for word in ("network = true", "writable", "readable", "sandbox = false", "doctor"))
    assert line_in(project.harness("doctor").out) == {"network": True}
    project.checks("touch ~/.tool/x")
    said = project.harness("doctor").out
    assert "passes outside the sandbox" in said and line_in(said) == {"writable": ["~/.tool"]}
    project.checks("echo connection refused; false")
    assert "add `" not in project.harness("doctor").out


def test_a_set_up_that_the_sandbox_stops_is_explained(project):
    project.configure(workspace={"setup": "touch ~/.tool/lock"})
    project.add("a")

    project.run(code=1)

    assert line_in(project.task("a")["reason"]) == line_in(project.harness("doctor").out) == {"writable": ["~/.tool"]}


def test_the_key_is_never_suggested_and_a_candidate_cannot_have_a_place_suggested(project):
    project.configure(limits={"repairs": 0})
    project.checks(f"if [ -e a.txt ]; then cat ~/.aws/config; {project.connects}; fi")
    project.add("a")
    project.add("b", builds="cat ~/.aws/config")

    project.run(code=1)

    assert "no network" in project.task("a")["reason"] and "readable" not in str(project.status())
    project.checks(f"cat {project.home}/key.pem")
    assert "readable = " not in project.harness("doctor").out


def test_a_command_agent_that_cannot_reach_its_model_is_told_the_line(project):
    project.configure(sandbox={"mode": "auto"}, limits={"repairs": 0})
    project.add("a", builds=f"{project.connects}\n{write('a.txt')}")

    project.run(code=1)

    assert "add `network = true` under [agents.builder]" in project.task("a")["reason"]


@pytest.mark.parametrize(
    "output",
    [
        "npm error code EAI_AGAIN",
        "dial tcp: lookup example.com on [::1]:53: read udp",
        "[6] Could not resolve hostname",
        "[ERROR] Could not transfer artifact a:b:pom:1 from/to central",
        "socket.gaierror: [Errno -3] Temporary failure in name resolution",
        "java.net.UnknownHostException: example.com",
    ],
)
def test_each_languages_words_for_a_missing_network_are_known(output):
    assert refusals.needs_network(output) and not refusals.needs_network("AssertionError: 1 != 2")


@pytest.mark.parametrize(
    ("output", "path"),
    [
        ("OSError: [Errno 30] Read-only file system: '/a/b c/d'", "/a/b c/d"),
        ("/bin/sh: 1: cannot create /a/b: Read-only file system", "/a/b"),
        ("Error: EROFS: read-only file system, mkdir '/a/b'", "/a/b"),
        ("go: open /a/b: read-only file system", "/a/b"),
        ("java.io.FileNotFoundException: /a/b (Read-only file system)", "/a/b"),
    ],
)
def test_the_path_of_a_refused_write_is_found(output, path):
    assert [(each.path, each.is_write) for each in refusals.find_mentions(output)] == [(path, True)]


@pytest.mark.parametrize(
    ("output", "is_so"),
    [
        (DOCKER, True),
        ('sudo: The "no new privileges" flag is set, which prevents sudo from running as root.', True),
        ("su: cannot set groups: Operation not permitted", True),
        ("kill: (1): Operation not permitted", False),
    ],
)
def test_a_need_for_more_rights_is_known(output, is_so):
    assert refusals.needs_more_rights(output) == is_so


def test_a_file_that_is_named_as_writable_is_not_made_as_a_folder(project):
    (folder := project.root / "home/.config").mkdir(exist_ok=True)
    project.checks("echo x > ~/.config/a.json")
    project.add("a")
    project.run(code=1)
    reason = project.task("a")["reason"]
    assert 'create "~/.config/a.json", and add' in reason

    add_line(project, line_in(reason))
    project.run(code=1)
    assert not (folder / "a.json").exists()
    (folder / "a.json").touch()

    assert "passes on main" in project.ok("doctor").out and (folder / "a.json").read_text() == "x\n"


def test_a_command_agent_that_imports_from_the_checkout_is_told_the_line(project):
    project.commit({"tools/agent.py": "import sibling", "tools/sibling.py": "open('a.txt', 'w').write('x')"})
    builder = {"command": [sys.executable, "-B", str(project.path / "tools/agent.py")]}
    project.configure(agents={"builder": builder}, limits={"repairs": 0})
    project.add("a")
    project.run(code=1)

    add_line(project, line_in(project.task("a")["reason"]))
    project.ok("retry", "a")

    project.run()
