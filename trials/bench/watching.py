"""What it costs to watch an attempt that prints 500 MB."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from trials.bench.measuring import HARNESS, Row, interleaved, plan, repository
from trials.rig import ask

_LINE = 1000


def watching(folder: Path, signer: str, megabytes: int = 500) -> Iterator[Row]:
    """Compare a watcher's memory with that for 1 MB, and the agent's time with that when nobody watches."""
    small, _ = _watch(folder / "small", signer, 1, is_read=True)
    large, _ = _watch(folder / "large", signer, megabytes, is_read=True)
    stalled, alone = interleaved(
        5,
        lambda round: _watch(folder / f"stalled-{round}", signer, megabytes, is_read=False)[1],
        lambda round: _run_alone(folder / f"alone-{round}", signer, megabytes),
    )
    yield Row(f"peak memory of `watch` on {megabytes} MB, against 1 MB", large, small, 1.25, "MB")
    yield Row("the agent's time with a stalled watcher, against none", stalled, alone, None)


def _run_alone(folder: Path, signer: str, megabytes: int) -> float:
    shop, run = _start(folder, signer, megabytes)
    (folder / "go").touch()
    assert run.wait() == 0
    return _read_seconds(shop)


def _start(folder: Path, signer: str, megabytes: int) -> tuple[Path, subprocess.Popen[bytes]]:
    """Start a run whose builder waits for the file `go`, and then prints. It keeps its own time in `took`."""
    flood = f"yes {'x' * (_LINE - 1)} | head -n {megabytes * 10**6 // _LINE}"
    clock = f'python3 -c "import time; print(time.time())" >> {folder}/took'
    builder = f"touch {folder}/ready; until [ -e {folder}/go ]; do sleep 0.02; done; {clock}; {flood}; {clock}"
    shop = repository(folder / "shop", signer, files=1, builder=builder, sandbox={"mode": "off"})
    quiet = subprocess.DEVNULL
    run = subprocess.Popen([HARNESS, "run", plan(folder, {"loud": []})], cwd=shop, stdout=quiet, stderr=quiet)
    while not (folder / "ready").exists():
        assert run.poll() is None
        time.sleep(0.02)
    return shop, run


def _watch(folder: Path, signer: str, megabytes: int, *, is_read: bool) -> tuple[float, float]:
    """Return the watcher's peak memory in MB, and the seconds that the agent took to print."""
    shop, run = _start(folder, signer, megabytes)
    with subprocess.Popen([HARNESS, "watch", "loud", "--json"], cwd=shop, stdout=subprocess.PIPE) as watch:
        assert watch.stdout and json.loads(watch.stdout.readline())["kind"] == "started"
        process, peak = psutil.Process(watch.pid), 0
        (folder / "go").touch()
        if not is_read:
            run.wait()
        while watch.stdout.read(2**16):
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
    assert watch.returncode == run.wait() == 0 and ask("show", "loud", cwd=shop)["state"] == "landed"
    return peak / 10**6, _read_seconds(shop)


def _read_seconds(shop: Path) -> float:
    began, ended = map(float, (shop.parent / "took").read_text().split())
    return ended - began
