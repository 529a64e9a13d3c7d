"""A real workload: take cachetools from release 5.3.3 to 5.5.2 as seven tasks on four workers.

    .venv/bin/python trials/cachetools_upgrade.py [FOLDER]

The two source releases are downloaded with pip, and never committed here. The agents are scripted: each builder
copies its task's files from the second release, and the reviewer approves. The check is the project's own suite.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from rig import APPROVER, HARNESS, adopt, call, events, use_home, verdict

OLD, NEW = "5.3.3", "5.5.2"
# Each changed file belongs to the first task that has a prefix of it.
TASKS = {
    "decorators": (["src/cachetools/_decorators.py"], []),
    "core": (["src/cachetools/__init__.py"], ["decorators"]),
    "keys": (["src/cachetools/keys.py", "tests/test_keys.py"], []),
    "func": (["src/cachetools/func.py"], []),
    "tests": (["tests/"], ["core", "keys", "func"]),
    "docs": (["docs/", "README.rst", "CHANGELOG.rst"], []),
    "packaging": ([""], []),
}


def download(version: str, folder: Path) -> Path:
    options = ["--quiet", "--no-deps", "--no-binary", "cachetools"]
    call(sys.executable, "-m", "pip", "download", *options, f"cachetools=={version}", cwd=folder)
    with tarfile.open(folder / f"cachetools-{version}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Since Python 3.11.4.
        archive.extractall(folder)
    return folder / f"cachetools-{version}"


def files(folder: Path) -> dict[str, tuple[bytes, bool]]:
    """Content and executable bit: all that a git tree records."""
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.relative_to(folder).parts)
    return {str(path.relative_to(folder)): (path.read_bytes(), bool(path.stat().st_mode & 0o100)) for path in paths}


def plan(old: Path, new: Path) -> dict[str, object]:
    before, after = files(old), files(new)
    changed = {path for path in after if before.get(path) != after[path]}
    tasks = []
    for id, (prefixes, earlier) in TASKS.items():
        own = sorted(path for path in changed if path.startswith(tuple(prefixes)))
        changed -= set(own)
        tasks.append({"id": id, "title": f"Update {id} to {NEW}", "after": earlier, "paths": [f"/{p}" for p in own]})
    return {"task": tasks}


def policy(signer: str, new: Path) -> dict[str, object]:
    copy = (
        "import json, os, shutil, sys\n"
        "for path in json.load(open(os.environ['HARNESS_BRIEF']))['tasks'][0]['paths']:\n"
        "    shutil.copy(sys.argv[1] + path, '.' + path)"
    )
    return {
        "signers": [signer],
        "sandbox": {"readable": [str(new), sys.prefix]},
        "roles": {"build": ["copier"], "review": ["approver"]},
        "agents": {
            "copier": {"command": [sys.executable, "-c", copy, str(new)]},
            "approver": APPROVER,
        },
        "check": [{"name": "tests", "run": f"PYTHONPATH=src {shlex.quote(sys.executable)} -m pytest -q"}],
    }


def main(folder: Path) -> int:
    signer = use_home(folder)
    old, new, repository, clone = download(OLD, folder), download(NEW, folder), folder / "repository", folder / "clone"
    shutil.copytree(old, repository)
    adopt(repository, policy(signer, new), ignored_too=True)
    (folder / "plan.json").write_text(json.dumps(plan(old, new)))

    began = time.monotonic()
    run = [*HARNESS, "run", folder / "plan.json", "--workers", "4", "--json"]
    summary = json.loads(subprocess.run(run, cwd=repository, stdout=subprocess.PIPE).stdout)
    seconds = time.monotonic() - began

    call("git", "clone", "-q", repository, clone, cwd=folder)
    landed = {path: file for path, file in files(clone).items() if path != "harness.toml"}
    results = {
        "all seven tasks landed": [task["state"] for task in summary["tasks"]] == ["landed"] * 7,
        f"the tree, less harness.toml, equals release {NEW}": landed == files(new),
        "verify --strict passes in a fresh clone": subprocess.run(
            [*HARNESS, "verify", "--strict"], cwd=clone
        ).returncode
        == 0,
    }
    checks = len(events(repository, "check.ran"))
    print(f"\n{seconds:.1f}s, {len(summary['landings'])} landings, {checks} check runs, in {folder}")
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp(prefix="harness-cachetools-")).resolve()))
