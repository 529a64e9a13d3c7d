import os
import shutil
import socket
import tempfile
from pathlib import Path


def test_a_check_runs_though_a_socket_that_its_sandbox_was_to_hide_has_just_gone(contained):
    contained.checks("true the-check")
    contained.add("one")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/other.sock")
        server.listen()
        shim = Path(folder, "bwrap")
        shim.write_text(
            f'#!/bin/sh\ncase "$*" in *the-check*) rm -f {path};; esac\nexec {shutil.which("bwrap")} "$@"\n'
        )
        shim.chmod(0o755)

        contained.run(env={"PATH": f"{folder}:{os.environ['PATH']}"})

        assert not Path(path).exists()
    assert {event["run"]["outcome"] for event in contained.events("check.ran")} == {"pass"}
