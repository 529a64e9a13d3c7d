"""Finds and ends a tree of processes. A process is known by its pid and start time together."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

Known = dict[int, str]
"""Each pid with its start time. A pid that has been reused has another, and is left alone."""

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent exits becomes our child, so none can slip away by forking twice."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def may_have_orphans() -> bool:
    """Tell whether any descendant may be left.

    On Linux they would be our children, which is far quicker to ask than to list every process.
    """
    try:
        return sys.platform != "linux" or os.waitpid(-1, os.WNOHANG) is not None
    except ChildProcessError:
        return False


def identify(pid: int) -> Known:
    """Return a process's pid with its start time, or nothing if it has ended."""
    listed = _list_from_proc([str(pid)]) if sys.platform == "linux" else _list_from_ps()
    return {each: start for each, _, start in listed if each == pid}


def find_parent(pid: int) -> int:
    """Return a process's parent on Linux, or zero if the process has ended."""
    return next((parent for _, parent, _ in _list_from_proc([str(pid)])), 0)


def find_living(known: Known, under: int | None = None) -> Known:
    """Return the known processes that still run, and everything that descends from them or from `under`."""
    started, children = {}, defaultdict(list)
    for pid, parent, start in _list_from_proc() if sys.platform == "linux" else _list_from_ps():
        started[pid] = start
        children[parent].append(pid)
    pending = [pid for pid, start in known.items() if started.get(pid) == start]
    pending += children[under] if under else []
    found: Known = {}
    while pending:
        if (pid := pending.pop()) not in found:
            found[pid] = started[pid]
            pending += children[pid]
    return found


def find_marked(variable: str) -> Known:
    """Return the processes that were started with this `NAME=value`, on Linux only.

    This finds those too new for a dead runner to have recorded.
    """
    found = {}
    for pid, _, start in _list_from_proc() if sys.platform == "linux" else ():
        with suppress(OSError):
            if variable.encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                found[pid] = start
    return found


def end(known: Known, grace: float, under: int | None = None) -> None:
    """Ask each process to stop, and after `grace` seconds kill whatever is left or has appeared since."""
    asked: set[int] = set()
    deadline = time.monotonic() + grace
    while (known := find_living(known, under)) and (late := time.monotonic() - deadline) < 10:
        for pid in known:
            if late > 0 or pid not in asked:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL if late > 0 else signal.SIGTERM)
        asked.update(known)
        time.sleep(0.02)


def uses_more_than(limit: int, known: Known) -> bool:
    """Tell whether these processes together use more than `limit` bytes of memory.

    Memory that they share counts once on Linux. That is slow to measure, so a rough sum is tried first.
    """
    if sys.platform != "linux":
        sizes = subprocess.run(["/bin/ps", "-o", "rss=", "-p", ",".join(map(str, known))], capture_output=True).stdout
        return 1024 * sum(map(int, sizes.split())) > limit
    return all(
        sum(_read_memory(pid, *source) for pid in known) > limit
        for source in (("status", "VmRSS"), ("smaps_rollup", "Pss"))
    )


def _read_memory(pid: int, file: str, field: str) -> int:
    try:
        found = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(errors="replace"), re.MULTILINE)
    except PermissionError:
        return _read_memory(pid, "status", "VmRSS") if file != "status" else 0
    except OSError:
        return 0
    return 1024 * int(found[1]) if found else 0


def _list_from_proc(only: Sequence[str] = ()) -> Iterator[tuple[int, int, str]]:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    for name in only or (entry.name for entry in os.scandir("/proc") if entry.name.isdigit()):
        with suppress(OSError, IndexError):  # It ended while we looked.
            fields = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()
            if fields[0] != b"Z":
                yield int(name), int(fields[1]), f"{boot}/{int(fields[19])}"


def _list_from_ps() -> Iterator[tuple[int, int, str]]:
    command = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "lstart="]
    env = {"PATH": "/bin:/usr/bin", "LC_ALL": "C", "TZ": "UTC"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as ps:
        for line in ps.communicate()[0].splitlines():
            pid, parent, state, start = line.split(None, 3)
            if not state.startswith("Z") and int(pid) != ps.pid:
                yield int(pid), int(parent), start.strip()
