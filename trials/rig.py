"""What the trial scripts share: a throw-away repository, and the `harness` command run in it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import tomlkit

HARNESS = [sys.executable, "-m", "harness"]
APPROVER = {"command": """echo '{"verdict": "approve"}' > "$HARNESS_REPORT" """}


def call(*command: str | Path, cwd: Path, check: bool = True) -> str:
    return subprocess.run(command, cwd=cwd, check=check, stdout=subprocess.PIPE, text=True).stdout.strip()


def ask(*arguments: str | Path, cwd: Path) -> Any:
    """A command's JSON, whether its answer is yes or no."""
    done = subprocess.run([*HARNESS, *arguments, "--json"], cwd=cwd, capture_output=True, text=True)
    if done.returncode > 1 or "error" in (document := json.loads(done.stdout)):
        sys.exit(done.stderr)
    return document


def events(repository: Path, kind: str) -> list[Any]:
    return [entry["event"] for entry in ask("log", cwd=repository)["events"] if entry["event"]["type"] == kind]


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def use_home(folder: Path) -> str:
    """Returns the new key, as `signers` takes it."""
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["HARNESS_HOME"] = str(folder / "home")
    return call(*HARNESS, "key", cwd=folder)


def adopt(repository: Path, policy: dict[str, Any], *, ignored_too: bool = False) -> None:
    """Makes a repository of whatever the folder holds."""
    write(repository, {"harness.toml": tomlkit.dumps({"target": "main"} | policy)})
    call("git", "init", "-q", "-b", "main", cwd=repository)
    for setting in ("user.name Trial", "user.email trial@example.com", "commit.gpgSign false"):
        call("git", "config", *setting.split(), cwd=repository)
    call("git", "add", "--all", *(["--force"] if ignored_too else []), cwd=repository)
    call("git", "commit", "-qm", "Start", cwd=repository)


def verdict(results: dict[str, bool]) -> int:
    for claim, held in results.items():
        print("yes" if held else "NO ", claim)
    return 0 if all(results.values()) else 1
