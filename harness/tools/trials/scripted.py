"""Plays a scripted agent: `scripted.py SCRIPT SEED NAME`. It sees its prompt and worktree, but never its arm."""

import json
import os
import random
import shutil
import sys
import time
from pathlib import Path
from typing import Any


def main(file: str, seed: str, name: str) -> None:
    script, prompt = json.loads(Path(file).read_text(encoding="utf-8")), sys.stdin.buffer.read().decode()
    role, tasks = os.environ["HARNESS_ROLE"], os.environ["HARNESS_TASKS"].split()
    report: dict[str, object] = {
        "usage": {"input_tokens": len(prompt) // 4, "output_tokens": 0, "cost_usd": script["usd"]}
    }
    if role == "review":
        _simulate_work(script["review_time"], seed, role, *tasks)
        added = _read_added_lines(prompt.partition("## Since your last")[0])
        findings = [{"severity": "major", "text": text} for sign, text in script["rejects"].items() if sign in added]
        report |= {"verdict": "reject" if findings else "approve", "findings": findings}
    elif role == "negotiate":
        report |= {"decision": "accept"}
    elif steps := [step for step in script["step"] if step["task"] == tasks[0] and _is_applicable(step, name, prompt)]:
        _simulate_work(steps[-1]["seconds"] or script["build_time"], seed, role, tasks[0], str(len(steps)))
        _edit(steps[-1], Path(file).parent)
        report |= {"question": steps[-1]["question"]}
    Path(os.environ["HARNESS_REPORT"]).write_text(json.dumps(report))


def _read_added_lines(prompt: str) -> str:
    return "\n".join(line for line in prompt.partition("## The change")[2].splitlines() if line.startswith("+"))


def _simulate_work(seconds: float, *seed: str) -> None:
    """Sleep for about `seconds`. The seed makes the same work take the same time in both runs of a pair."""
    time.sleep(seconds * random.Random(" ".join(seed)).lognormvariate(0, 0.25))


def _is_applicable(step: Any, name: str, prompt: str) -> bool:
    sees = all(Path(path).is_file() and text in Path(path).read_text() for path, text in step["sees"].items())
    return sees and all(words in prompt for words in step["told"]) and name in (step["agents"] or [name])


def _edit(step: Any, beside: Path) -> None:
    if step["copy"]:
        shutil.copytree(beside / step["copy"], ".", dirs_exist_ok=True)
    for path, text in step["files"].items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, encoding="utf-8")
    for path in step["remove"]:
        Path(path).unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
