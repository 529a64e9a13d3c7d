"""The product as it is shipped. These need the package index, as `make test` itself does."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.binaries import need
from tests.support.dashboard import chromium
from tests.support.project import STAND_INS

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def call(*command, **options):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_DIR", "HARNESS_"))}
    env["PATH"] = f"{STAND_INS}{os.pathsep}{env['PATH']}"
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_tells_its_whole_story_and_leaves_a_repository_to_explore(new_repository):
    folder = new_repository.root / "demo"

    result = new_repository.ok("demo", "--folder", folder)

    assert "scripted" in result.err and "OK: " in result.out
    assert not new_repository.home.exists()
    new_repository.path = folder / "shop"
    orders, discount = new_repository.show("orders"), new_repository.show("discount")
    assert [(check["name"], check["outcome"]) for check in orders["checks"][:2]] == [
        ("tests", "pass"),
        ("contract export", "fail"),
    ]
    assert [review["verdict"] for review in discount["reviews"]] == ["reject", "approve"]
    assert orders["landed"] == new_repository.task("report")["landed"]
    assert discount["attempts"][0]["started_at"] < orders["attempts"][0]["ended_at"]
    assert re.search("scones +is built on top of coffee", result.err)
    assert "6 first builds, 2 repairs, 0 conflict repairs" in result.out
    assert new_repository.on_target("shop/store.py").endswith('["coffee"] = 300\nPRICES["scone"] = 275')
    new_repository.ok("verify", "--strict")
    new_repository.refused("demo.not-empty", "demo", "--folder", folder, code=2)


def uv(*arguments):
    return call(sys.executable, "-m", "uv", *arguments)


def read_installed(folder, pattern):
    files = (file for file in folder.glob(pattern) if file.is_file() and file.suffix != ".pyc")
    return {file.relative_to(folder): file.read_bytes() for file in files}


def test_the_demo_works_once_installed_away_from_the_checkout_by_wheel_or_by_git(tmp_path):
    copy, python = tmp_path / "source", tmp_path / "venv/bin/python"
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    uv("build", "--python", sys.executable, "--wheel", "--out-dir", tmp_path / "dist", copy)
    [wheel] = tmp_path.glob("dist/*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    uv("pip", "install", "--python", python, "-c", ROOT / "constraints.txt", wheel)
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgSign=false"]
    for words in (["init"], ["add", "--all"], ["commit", "--no-verify", "-m", "All"]):
        call("git", *identity, *words, cwd=copy)
    uv("pip", "install", "--python", python, "--no-deps", "--target", tmp_path / "by-git", f"git+{copy.as_uri()}")
    shutil.rmtree(copy)

    [site] = tmp_path.glob("venv/lib/*/site-packages")
    for part in ("harness/**/*", "git_harness-*/METADATA", "git_harness-*/entry_points.txt"):
        assert read_installed(site, part) == read_installed(tmp_path / "by-git", part) != {}

    demo = json.loads(call(python.with_name("harness"), "demo", "--json", "--folder", tmp_path / "demo", cwd=tmp_path))
    words = ["trial", "run", "smoke", "--pairs", "1", "--out", tmp_path / "trial", "--json"]
    trial = json.loads(call("env", f"HARNESS_HOME={tmp_path}/home", python.with_name("harness"), *words))

    assert demo["ok"] and {task["state"] for task in demo["run"]["tasks"]} == {"landed"}
    assert [task["completed"] for task in trial["tasks"]] == [[1, 1], [1, 1]]


def test_the_cachetools_upgrade_lands_whole_and_verifies_in_a_fresh_clone(tmp_path):
    printed = call(sys.executable, ROOT / "trials/cachetools_upgrade.py", tmp_path)

    assert printed.count("\nyes ") == 3


def test_two_migrations_and_two_dependencies_reach_the_preview_unasked_and_are_promoted(tmp_path):
    need(shutil.which("initdb") or list(Path("/usr/lib/postgresql").glob("*/bin/initdb")), "PostgreSQL's server")

    printed = call(sys.executable, ROOT / "trials/django_preview.py", tmp_path)

    assert printed.count("\nyes ") == 6


def test_the_lane_finds_culprits_among_32_within_its_count_of_check_runs():
    assert call(sys.executable, ROOT / "trials/lane_search.py", "--quick").count("\nyes ") == 4


def test_the_recall_benchmark_finds_every_required_fact_and_no_stale_one():
    assert call(sys.executable, ROOT / "trials/recall.py", 2000).count("\nyes ") == 2


def test_no_mismatched_pair_lands_though_a_plain_merge_lands_them_all():
    printed = call(sys.executable, ROOT / "trials/mismatched_pairs.py")

    assert "Of 14 mismatched pairs, a plain merge-then-test lands 14 and harness lands 0." in printed
    assert printed.count("\nyes ") == 2


def test_the_sample_web_app_lands_through_a_browser_and_five_broken_variants_do_not():
    chromium()

    assert call(sys.executable, ROOT / "trials/notes_app.py").count("\nyes ") == 6
