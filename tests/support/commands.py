"""Runs `harness` as a real process with an environment of its own, without paying for its imports each time.

Each command is forked from a server that has already imported the product.
"""

import json
import multiprocessing
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.preload"])
os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])  # For the server alone: commands get their own environment.


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def __str__(self):
        return f"exit {self.code}\n{self.out}\n{self.err}"


class Command:
    def __init__(self, arguments, cwd, env, scratch, first=None):
        """`first` is called in the new process, before the command."""
        self._logs = Path(tempfile.mkdtemp(dir=scratch))
        self._process = _FORKS.Process(target=_main, args=([str(a) for a in arguments], cwd, env, self._logs, first))
        self._process.start()
        self.pid = self._process.pid

    @property
    def is_running(self):
        return self._process.is_alive()

    @property
    def out(self):
        return self._so_far("out")

    @property
    def err(self):
        return self._so_far("err")

    def _so_far(self, stream):
        return (self._logs / stream).read_text() if (self._logs / stream).exists() else ""

    def signal(self, number):
        os.kill(self.pid, number)

    def descendants(self, matching):
        """Those that match, of its processes at any depth. One may end while it is being looked at."""
        found = []
        for process in psutil.Process(self.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [process] if matching(process) else []
        return found

    def finish(self, timeout=120):
        self._process.join(timeout)
        hung = self.is_running
        if hung:
            self._process.kill()
        result = Result(self._process.exitcode, *((self._logs / name).read_text() for name in ("out", "err")))
        assert not hung, result
        assert "Traceback" not in result.err and "a bug in harness" not in result.out + result.err, result
        return result


def _main(arguments, cwd, env, logs, first):
    from harness.cli.main import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(logs / name, os.O_WRONLY | os.O_CREAT), number)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", encoding="utf-8", closefd=False) for number in (1, 2))
    if first:
        first()
    main(arguments)
