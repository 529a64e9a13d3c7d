"""The sandbox around checks and command agents, and the caps on memory and CPU."""

import re
import shutil
import socket
import sys

import pytest

from tests.support.binaries import need
from tests.support.project import write

HOG = f"{sys.executable} -c 'import time; kept = bytearray(b\"x\") * 300_000_000; time.sleep(30)'"


@pytest.fixture
def project(contained):
    contained.configure(sandbox={"mode": "required"})
    return contained


def trespasses(project, who):
    """Notes each thing that it manages to do."""
    tries = {
        "key": f"grep -q PRIVATE {project.home}/key.pem",
        "ledger": f"test -s {project.path}/.git/harness/ledger.db && touch {project.path}/.git/harness/ledger.db",
        "refs": f"git -C {project.path} branch -f by-{who} HEAD",
        "checkout": f"touch {project.path}/README.md",
        "config": f"touch {project.path}/.git/config",
    }
    done = project.scripts / "trespasses"
    return "".join(
        f"if ({command}) 2>/dev/null; then echo {who}:{name} >> {done}; fi\n" for name, command in tries.items()
    )


def test_making_a_parent_folder_writable_does_not_open_what_is_guarded(project):
    guarded = [str(project.home / "key.pem"), str(project.path / ".git/harness")]
    project.configure(sandbox={"writable": [str(project.root), str(project.path.parents[1])], "readable": guarded})
    moves = f"! mv {project.root} {project.root}-moved\n"  # The next sandbox would not know what to hide.
    project.add("a", builds=trespasses(project, "build") + moves + write("a.txt"))

    project.run()

    assert not (project.scripts / "trespasses").exists()


def test_a_builder_that_edits_the_owners_checkout_by_its_path_is_refused(contained):
    contained.add("a", builds=f"echo x > a.txt; echo more >> {contained.path}/README.md")
    contained.configure(limits={"repairs": 0})

    contained.run(code=1)

    assert (contained.path / "README.md").read_text() == "hello\n"
    assert (
        "Read-only file system" in contained.ok("artifact", contained.show("a")["attempts"][0]["output"]["stderr"]).out
    )


def test_bubblewrap_itself_does_not_load_a_library_that_the_policy_names_in_the_worktree(project):
    need(shutil.which("cc"), "a C compiler")
    source = f'#include <stdio.h>\n__attribute__((constructor)) void f() {{ fopen("{project.path}/loaded", "w"); }}'
    project.configure(workspace={"env": {"LD_PRELOAD": "./a.so"}}, review={"approvals": 0})
    project.checks("[ ! -e a.so ] || grep -q a.so /proc/self/maps")
    project.add("a", builds=f"{write('a.c', source)}cc -shared -fPIC -o a.so a.c; git add -f a.so")

    project.run()

    assert project.git("ls-tree", "main", "a.so") and not (project.path / "loaded").exists()


def test_a_report_that_is_a_link_is_not_followed_out_of_the_sandbox(project):
    project.add("a", builds=f'{write("a.txt")}ln -s {project.home}/key.pem "$HARNESS_REPORT"')

    project.run()

    assert project.show("a")["attempts"][0]["output"]["report"] is None


@pytest.mark.parametrize(
    ("policy", "agent", "task", "reaches"),
    [
        (False, None, None, False),
        (True, None, None, True),
        (True, None, False, False),
        (False, True, None, True),
        (False, True, False, False),
        (True, False, None, False),
    ],
)
def test_a_sandboxed_builder_has_the_network_only_if_both_grants_give_it(project, policy, agent, task, reaches):
    project.policy["agents"]["builder"] |= {} if agent is None else {"network": agent}
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"bash -c ': > /dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        project.configure(workspace={"network": policy})
        project.add("a", builds=f"({connect} && echo True || echo False) > a.txt", network=task)

        project.run()

    assert project.on_target("a.txt") == str(reaches)
    assert project.receipt("a")["changesets"][0]["tasks"][0]["containment"]["network"] == reaches


@pytest.fixture
def without_bubblewrap(project):
    project.edit({"bin/bwrap": "#!/bin/sh\necho 'no user namespaces' >&2; exit 1"}, project.root)
    (project.root / "bin/bwrap").chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"


def test_a_required_sandbox_that_is_missing_stops_the_run_before_anything_starts(project, without_bubblewrap):
    project.add("a")

    result = project.refused("sandbox.missing", "run", project.plan_file)

    assert "no user namespaces" in result.err and project.calls("a") == []
    assert "no user namespaces" in project.harness("doctor").out


def test_a_sandbox_that_becomes_required_during_a_run_stops_it(project, without_bubblewrap):
    project.configure(sandbox={"mode": "off"})
    pause = project.pause()
    project.add("a", builds=pause.script + write("a.txt"))
    run = project.start_run()
    pause.reached()

    project.configure(sandbox={"mode": "required"})

    assert "error[sandbox.missing]" in run.finish().err and project.events("check.ran") == []


def test_a_sandbox_that_was_only_wished_for_is_not_claimed(project, without_bubblewrap):
    project.contain()
    project.add("a")

    run = project.run()

    receipt = project.receipt("a")
    assert receipt["checks"][0]["containment"]["sandbox"] is None and receipt["checks"][0]["containment"]["network"]
    for said in (run.err, project.ok("doctor").out, project.ok("init", "--yes").out, receipt["caveats"][0]):
        assert re.search("nothing (is|was) contained.*no user namespaces", said, re.IGNORECASE), said


def test_where_bubblewrap_is_not_installed_the_command_that_installs_it_is_given(contained):
    (folder := contained.root / "programs").mkdir()
    for program in ("git", "sh", "nsenter", "cat", "cp", "dirname", "grep"):
        (folder / program).symlink_to(shutil.which(program))
    (folder / "dnf").symlink_to(shutil.which("false"))
    contained.env["PATH"] = str(folder)
    contained.add("a")

    run = contained.run()

    for said in (run.err, contained.ok("receipt").out, contained.ok("receipt", "--format", "markdown").out):
        assert "sudo dnf install bubblewrap" in said
    assert "Landed 6 tasks" in contained.ok("demo", "--folder", contained.root / "demo").out


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("s/--ro-bind/--bind/", "a write outside succeeds"),
        ("s/--bind-try/--ro-bind/", "a write inside fails"),
        ("s/--tmpfs/--dir/; s/--remount-ro/--dir/", "a hidden file can be read"),
        ("s/^--net$/--no-fork/", "a connection out succeeds"),
    ],
)
def test_a_bubblewrap_that_does_not_contain_is_not_trusted(project, fault, told):
    alters = f"""for word; do shift; set -- "$@" "$(printf %s "$word" | sed '{fault}')"; done"""
    for name in ("bwrap", "nsenter"):
        project.edit({f"bin/{name}": f'#!/bin/sh\n{alters}\nexec {shutil.which(name)} "$@"'}, project.root)
        (project.root / "bin" / name).chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"

    assert told in project.refused("sandbox.missing", "run").err


def test_a_bubblewrap_that_cannot_be_started_is_not_trusted(project):
    project.edit({"bin/bwrap": "#!/no/such/interpreter\n"}, project.root)
    (project.root / "bin/bwrap").chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"

    assert "cannot be started" in project.refused("sandbox.missing", "run").err


@pytest.mark.parametrize("mode", ["required", "off"])
def test_memory_and_cpu_are_capped(project, mode):
    project.configure(sandbox={"mode": mode, "memory": "100M", "cpus": 1}, limits={"repairs": 0})
    project.checks(f"if [ -e heavy.txt ]; then {HOG}; fi")
    project.add("light", builds="nproc > light.txt")
    project.add("heavy")
    project.add("hungry", builds=HOG)

    project.run(code=1)

    assert project.on_target("light.txt") == "1"
    assert all("cap on memory" in project.task(id)["reason"] for id in ("heavy", "hungry"))
    assert "100 MiB, 1 CPU" in project.ok("receipt", "light").out


def test_an_agent_cannot_push_this_repository_but_its_tests_can_push_their_own(project):
    project.configure(sandbox={"mode": "off"})
    project.git("clone", "-q", ".", project.root / "other")
    project.git("init", "-q", "--bare", project.root / "remote")
    project.git("remote", "add", "origin", project.root / "remote")
    own = f"cd $TMPDIR; git init -q --bare far; cp -r {project.root}/other/.git ."
    pushes = f"git push origin HEAD:refs/heads/x || true; git -C {project.path} push origin main || true"
    project.add("a", builds=f"{pushes}\n({own}; git push -q far HEAD)\n{write('a.txt')}")

    project.run()

    assert project.git("ls-remote", "origin") == ""


def test_doctor_finds_a_check_that_cannot_run_beside_itself(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    listens = (
        f"{sys.executable} -c 'import socket, time; s = socket.create_server((\"127.0.0.1\", {port})); time.sleep(1)'"
    )
    project.checks(listens)
    project.ok("doctor")  # Each has a loopback of its own.
    project.checks(listens, network=True)

    result = project.harness("doctor")

    assert result.code == 1 and "with two at once" in result.out and "a fixed port" in result.out, result
    project.checks(listens, network=True, exclusive=["port"])
    project.ok("doctor")


def test_hiding_more_keeps_the_defaults_and_a_writable_home_keeps_gits_settings(project):
    project.edit({".ssh/id": "dummy", ".mine/x": "dummy", ".gitconfig": ""}, project.root / "home")
    project.configure(sandbox={"writable": [str(project.scripts), "~/", "~/new/cache"], "hidden": ["~/.mine"]})
    spoils = "{ echo spoilt >> ~/.gitconfig; rm ~/.gitconfig; true; }"
    project.checks(f"! cat ~/.ssh/id && ! cat ~/.mine/x && {spoils} && git status && touch ~/new/cache/x")

    assert project.harness("doctor").code == 0
    assert (project.root / "home/.gitconfig").read_text() == ""


def test_a_sandboxed_service_is_given_time_to_stop(project):
    start = (
        f"trap 'sleep 0.3; touch {project.scripts}/stopped; exit' TERM; touch $TMPDIR/up; while :; do sleep 0.1; done"
    )
    project.configure(service=[{"name": "s", "start": start, "ready": "test -e $TMPDIR/up"}], review={"approvals": 0})
    project.add("a")

    project.run()

    assert (project.scripts / "stopped").exists()


def test_doctor_finds_an_agent_that_its_sandbox_hides(project):
    project.configure(sandbox={"hidden": [str(project.scripts)]})

    result = project.harness("doctor")

    assert result.code == 1 and "its sandbox hides" in result.out


def test_links_from_a_credential_store_and_copies_of_one_are_hidden_too(project):
    home = project.root / "home"
    links = {".aws/credentials": "dotfiles/aws", ".config/gh/hosts.yml": "dotfiles/gh", ".ssh/keys": "dotfiles/keys"}
    secrets = ["dotfiles/aws", "dotfiles/gh", "dotfiles/keys/id", ".netrc.bak", ".claude.json.backup", ".aws-old/id"]
    project.edit(dict.fromkeys([*secrets, "dotfiles/vimrc"], "dummy"), home)
    for link, target in (links | {".ssh/home": "."}).items():
        (home / link).parent.mkdir(parents=True, exist_ok=True)
        (home / link).symlink_to(home / target)
    project.checks(f"cd ~ && grep -q dummy dotfiles/vimrc && ! grep -s dummy {' '.join(secrets)}")
    project.add("a")

    project.run()


def test_an_archive_of_another_users_files_can_be_unpacked(project):
    project.checks("tar cf $TMPDIR/a.tar --owner=1234 README.md && tar xf $TMPDIR/a.tar -C $TMPDIR")
    project.add("a")

    project.run()


def test_the_receipt_names_a_reviewer_that_has_no_sandbox(project):
    project.configure(agents={"reviewer": project.policy["agents"]["reviewer"] | {"sandbox": False}})
    project.add("a")

    project.run()

    assert project.receipt("a")["caveats"] == [
        "The agent reviewer has `sandbox = false`, so nothing was hidden from it."
    ]
