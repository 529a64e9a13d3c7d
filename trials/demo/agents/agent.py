"""The demo's stand-in for a model, and a small example of a command agent.

As a builder it copies in the files under TASK/ROUND beside it, and adds one that is named FILE.append to the end of
FILE. As a reviewer it tries one case that the first voucher code forgets, and approves everything else.
"""

import json
import os
import runpy
import time
from pathlib import Path

PAUSE = 0.6  # So that a person can watch.


def build(task: str, round: str) -> dict[str, object]:
    source = Path(__file__).parent / task / round
    given = sorted(path for path in source.rglob("*") if path.is_file())
    files = {str(path.relative_to(source)).removesuffix(".append"): path for path in given}
    for file, path in files.items():
        print(f"writing {file}", flush=True)
        time.sleep(PAUSE)
        with Path(file).open("ab" if path.suffix == ".append" else "wb") as written:
            written.write(path.read_bytes())
    return {"summary": f"Wrote {' and '.join(files)}."}


def review(changed: list[str]) -> dict[str, object]:
    print(f"reading {', '.join(changed)}", flush=True)
    time.sleep(PAUSE)
    if "shop/discount.py" in changed:
        total = runpy.run_path("shop/discount.py")["apply_voucher"](350, 500)
        if total < 0:
            text = f"a voucher of 500 on a total of 350 gives {total}, but a total never goes below zero"
            finding = {"severity": "major", "text": text, "path": "shop/discount.py", "line": 2}
            return {"verdict": "reject", "findings": [finding]}
    return {"verdict": "approve"}


if __name__ == "__main__":
    if os.environ["HARNESS_ROLE"] == "build":
        report = build(os.environ["HARNESS_TASK"], os.environ["HARNESS_ROUND"])
    else:
        report = review(json.loads(Path(os.environ["HARNESS_BRIEF"]).read_bytes())["change"]["paths"])
    Path(os.environ["HARNESS_REPORT"]).write_text(json.dumps(report))
