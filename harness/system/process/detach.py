"""Starts one of our own small programs in its own session, where the launcher's death cannot reach it."""

import json
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from harness.system.process.environment import strip_forge_tokens

_IMPORT_ROOT = str(Path(__file__).parents[3])


def make_module_argv(module: str) -> list[str]:
    """Return the command that calls `module.main()`. It may start in a candidate's tree, and imports nothing there."""
    return [sys.executable, "-E", "-P", "-c", _make_main_call(module)]


def make_stdlib_argv(module: str) -> list[str]:
    """Return the command for a module that needs only the standard library, and so starts sooner."""
    return [sys.executable, "-I", "-S", "-c", _make_main_call(module)]


def _make_main_call(module: str) -> str:
    return f"import sys; sys.path.append({_IMPORT_ROOT!r}); import {module} as m; m.main()"


def detach(module: str, request: object, descriptors: Iterable[int], log: IO[bytes]) -> subprocess.Popen[bytes]:
    """Call `module.main(request)` in a new, detached process.

    It holds `descriptors`, such as locks, from its first instant to its last.
    """
    start = f"import json, sys; sys.path.append({_IMPORT_ROOT!r}); import {module} as m; m.main(json.load(sys.stdin))"
    program = subprocess.Popen(
        [sys.executable, "-I", "-S", "-X", "utf8", "-c", start],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        cwd="/",
        env=strip_forge_tokens(),
        pass_fds=list(descriptors),
        start_new_session=True,
    )
    assert program.stdin
    with suppress(BrokenPipeError), program.stdin as pipe:  # If it died at once, its log says why.
        pipe.write(json.dumps(request).encode())
    return program
