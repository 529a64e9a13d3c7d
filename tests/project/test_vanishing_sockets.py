import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest


@pytest.mark.parametrize("command", ["the-check", "the-service"])
def test_a_check_passes_though_a_socket_that_a_sandbox_was_to_hide_has_just_gone(contained, command):
    contained.checks("true the-check")
    contained.configure(
        service=[{"name": "db", "start": "touch $TMPDIR/up; sleep 600 # the-service", "ready": "test -e $TMPDIR/up"}]
    )
    contained.add("one")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/other.sock")
        server.listen()
        shim = Path(folder, "bwrap")
        shim.write_text(
            f'#!/bin/sh\ncase "$*" in *{command}*) rm -f {path};; esac\nexec {shutil.which("bwrap")} "$@"\n'
        )
        shim.chmod(0o755)

        contained.run(env={"PATH": f"{folder}:{os.environ['PATH']}"})

        assert not Path(path).exists()
    assert {event["run"]["outcome"] for event in contained.events("check.ran")} == {"pass"}
    assert len(contained.calls("one")) == 1
