"""Runs the demo: a small project and scripted agents, driven by the same code as any run."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.bundled import bundled
from harness.lane.receipts.keys import format_signer, load_key
from harness.lane.receipts.verifying import Verification, verify
from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE
from harness.project.home import Home
from harness.project.project import Project
from harness.scheduler.loop import Running
from harness.scheduler.run import RunSummary, require_fit_to_run, run
from harness.system.git.command import Git
from harness.tasks.plans.loading import load_plan
from harness.tasks.plans.reading import read_plan


@dataclass(frozen=True)
class Demo:
    ok: bool
    scripted: bool
    repository: str
    home: str
    run: RunSummary
    verification: Verification


def set_up_demo(folder: Path | None) -> Project:
    """Create the demo's repository and load its plan. It has its own home, so nothing is left outside its folder."""
    folder = (folder or Path(tempfile.mkdtemp(prefix="harness-demo-"))).resolve()
    if folder.exists() and any(folder.iterdir()):
        raise BadInput("demo.not-empty", f"{folder} is not empty.", "name a new folder")
    checkout, agents, home = folder / "shop", folder / "agents", Home(folder / "home")
    for name, destination in (("shop", checkout), ("agents", agents)):
        shutil.copytree(bundled("trials/demo") / name, destination, ignore=shutil.ignore_patterns("__pycache__"))
    placeholders = {
        "SIGNER": format_signer(load_key(home)),
        "AGENT": str(agents / "agent.py"),
        "PYTHON": sys.executable,
        "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.defpath)),
    }
    policy = (checkout / POLICY_FILE).read_text(encoding="utf-8")
    for placeholder, value in placeholders.items():
        policy = policy.replace(f'"<{placeholder}>"', json.dumps(value, ensure_ascii=False))
    (checkout / POLICY_FILE).write_text(policy, encoding="utf-8")
    (checkout / ".gitignore").write_text("__pycache__/\n")
    (checkout / ".git").mkdir()
    git = Git(checkout / ".git", checkout)
    git.run("init", "--quiet", "--initial-branch=main")
    for key, value in (("user.name", "Demo"), ("user.email", "demo@example.com"), ("commit.gpgSign", "false")):
        git.run("config", key, value)
    git.run("add", "--all", "--force")
    git.run("commit", "--quiet", "--message=Start the shop")
    project = Project.standalone(checkout, home)
    require_fit_to_run(project)
    load_plan(project, read_plan(checkout / "plan.toml"), "plan.toml")
    return project


def run_demo(project: Project, follow: Callable[[Running], None]) -> Demo:
    """Run the demo's board, and verify its receipts."""
    summary = run(project, None, follow)
    verification = verify(project, None, (), strict=True, fetch=False)
    checkout, home = str(project.repository.main_checkout), str(project.home.path)
    return Demo(summary.done and verification.ok, True, checkout, home, summary, verification)
