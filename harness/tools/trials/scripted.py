"""Plays a scripted agent, given `SCRIPT SEED NAME`. It sees its prompt and worktree, but never its arm."""

import json
import os
import random
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from harness.tools.trials.history.replay import Replay


def main() -> None:
    file, seed, name = sys.argv[1:]
    script, prompt = json.loads(Path(file).read_text(encoding="utf-8")), sys.stdin.buffer.read().decode()
    role, tasks = os.environ["HARNESS_ROLE"], os.environ["HARNESS_TASKS"].split()
    replay = Replay(Path(file).parent / script["replay"], script["mistakes"], seed) if script["replay"] else None
    report: dict[str, object] = {
        "usage": {"input_tokens": len(prompt) // 4, "output_tokens": 0, "cost_usd": script["usd"]}
    }
    if role == "review":
        time.sleep(_draw_time(script["review_time"], script["longest_review"], seed, role, *tasks))
        added = _read_added_lines(prompt.partition("## Since your last")[0])
        found = [text for sign, text in script["rejects"].items() if sign in added]
        found += replay.review(tasks[0]) if replay else []
        removals = json.loads(Path(os.environ["HARNESS_BRIEF"]).read_bytes()).get("removals", ())
        report["findings"] = [{"severity": "major", "text": text} for text in found]
        report |= {
            "verdict": "reject" if found else "approve",
            "accepted_removals": [each["name"] for each in removals],
        }
    elif role == "negotiate":
        report |= {"decision": "accept"}
    elif steps := [step for step in script["step"] if step["task"] == tasks[0] and _is_applicable(step, name, prompt)]:
        times = (
            (steps[-1]["seconds"], None) if steps[-1]["seconds"] else (script["build_time"], script["longest_build"])
        )
        time.sleep(_draw_time(*times, seed, role, tasks[0], str(len(steps))))
        _edit(steps[-1], Path(file).parent)
        report |= {"question": steps[-1]["question"]}
    elif replay:
        time.sleep(half := _draw_time(script["build_time"], script["longest_build"], seed, role, tasks[0]) / 2)
        report |= replay.build(tasks[0], prompt.partition("\n## What must be fixed\n")[2].partition("\n## ")[0])
        time.sleep(half)
    Path(os.environ["HARNESS_REPORT"]).write_text(json.dumps(report))


def _read_added_lines(prompt: str) -> str:
    return "\n".join(line for line in prompt.partition("## The change")[2].splitlines() if line.startswith("+"))


def _draw_time(seconds: float, longest: float | None, *seed: str) -> float:
    """Return about `seconds`, or from that to `longest`. By the seed, work takes as long in both runs of a pair."""
    chance = random.Random(" ".join(seed))
    return chance.uniform(seconds, longest) if longest else seconds * chance.lognormvariate(0, 0.25)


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
