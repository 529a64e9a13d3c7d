import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from tests.support.binaries import need
from tests.support.project import eventually, write

# What a process finds on waking: the clocks that count sleep have jumped, and the monotonic one has not.
# libfaketime 0.9.10 cannot stand in for this, since it breaks Python's `time.sleep`.
_WAKING = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = syscall(SYS_clock_gettime, clock, now);
    if ((clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME) && access(AWAKE, F_OK) == 0) now->tv_sec += 8 * 3600;
    return failed;
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the clock is moved through LD_PRELOAD")
def test_eight_hours_of_sleep_cost_no_agent_its_claim_and_no_check_its_time(project):
    awake, library = project.root / "awake", project.root / "waking.so"
    build = [need(shutil.which("cc"), "a C compiler"), "-shared", "-fPIC", f'-DAWAKE="{awake}"', "-o", library]
    subprocess.run([*build, "-xc", "-"], input=_WAKING, text=True, check=True)
    building, checking = project.pause(), project.pause()
    project.checks(checking.script)
    its_runner_sleeps_too = f"grep -q {library} /proc/$PPID/maps\n"
    project.add("slow", builds=its_runner_sleeps_too + building.script + write("slow.txt"))
    project.add("quick")
    project.add("by-hand")
    project.plan()
    claim = project.ok("claim", "by-hand", "--as", "me", "--json").json
    env = project.env | {"LD_PRELOAD": str(library), "PYTHONPATH": str(Path(harness.__file__).parents[1])}

    with subprocess.Popen([sys.executable, "-m", "harness", "run", "--workers", "2"], cwd=project.path, env=env) as run:
        try:
            building.reached()
            checking.reached()
            awake.touch()
            project.ok("add", "Wake the controller")
            checking.release()
            eventually(lambda: project.state("quick") == "landed")
            building.release()
            run.wait(60)
        finally:
            run.terminate()

    assert (project.state("slow"), len(project.calls("slow")), len(project.calls("quick"))) == ("landed", 1, 1)
    assert {event["run"]["outcome"] for event in project.events("check.ran")} == {"pass"}
    project.edit({"by-hand.txt": "x"}, claim["worktree"])
    project.ok("submit", "by-hand", "--claim", claim["claim"])
    times = [entry["at"] for entry in project.ok("log", "--json").json["events"]]
    assert max(times) - min(times) > 8 * 3600
