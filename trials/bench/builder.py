"""A scripted builder: `builder.py FOLDER SECONDS` builds the task of `$HARNESS_BRIEF` from the weaves in FOLDER."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from harness.tools.trials.history.weave import Weave, write_version


def _build(folder: Path, seconds: float) -> None:
    """Half-way through its time, write the task's files for its own feature and those that its base holds.

    A repair does the same, which replaces the earlier work and any conflict markers.
    """
    began, task = time.monotonic(), os.environ["HARNESS_TASK"]
    base = json.loads(Path(os.environ["HARNESS_BRIEF"]).read_bytes())["base"]
    log = ["git", "log", "--format=%(trailers:key=Harness-Task,valueonly)", base]
    features = {task, *subprocess.check_output(log, text=True).split()}
    time.sleep(seconds / 2)
    for path, weave in json.loads((folder / f"{task}.json").read_bytes()).items():
        write_version(Path(path), Weave(*weave).read(features))
    time.sleep(max(began + seconds - time.monotonic(), 0))


if __name__ == "__main__":
    _build(Path(sys.argv[1]), float(sys.argv[2]))
