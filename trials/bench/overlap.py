"""What it costs to land features that overlap, taken from the history of a project that someone else wrote."""

import itertools
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.system.git.repository import Repository
from harness.tools.trials.history.features import Backlog, Feature
from trials.bench import builder
from trials.bench.gated import BUILD, ONE_BY_ONE, Run, make_policy, run_plan
from trials.bench.measuring import Row, write_plan
from trials.rig import adopt, call, write

VARIANTS = ("avoid-files", "avoid-titles", "ignore-files", "ignore-titles")
USAGE = f"""The group `overlap` needs a project's history. It reads these variables:
  BENCH_PROJECT   a git URL, or the path of a clone (required)
  BENCH_REVISION  the last feature's commit (by default HEAD)
  BENCH_FEATURES  how many features to take (by default 24)
  BENCH_VARIANTS  some of {" ".join(VARIANTS)} (by default all)"""


def overlap(folder: Path, signer: str) -> Iterator[Row]:
    """Land one backlog under each `schedule.overlap`, with briefs that name the files and with titles only."""
    project, size = os.environ.get("BENCH_PROJECT"), os.environ.get("BENCH_FEATURES", "24")
    variants = os.environ.get("BENCH_VARIANTS", "").split() or VARIANTS
    if not (project and size.isdecimal() and set(variants) <= set(VARIANTS)):
        sys.exit(USAGE)
    call("git", "clone", "-q", "--bare", "--", project, folder / "project.git", cwd=Path.cwd())
    repository = Repository.at(folder / "project.git")
    backlog = Backlog(repository.git, repository.resolve(os.environ.get("BENCH_REVISION", "HEAD")), size=int(size))
    needs = {id: backlog.find_needed(id) for id in backlog.features}
    if not (pairs := [(one, other) for one, other in itertools.combinations(needs, 2) if one not in needs[other]]):
        sys.exit("No two of these features could be built side by side. Take more of them, or others.")
    conflicts = sum(backlog.has_conflict(needs[one] | needs[other], [one], [other], folder) for one, other in pairs)
    work = f"{len(backlog.features)} features up to {backlog.end[:10]}"
    yield Row(f"{work}: pairs that conflict as text, against all with no `after`", conflicts, len(pairs), None, "pairs")
    command = _install_builder(folder / "builder", backlog)
    for variant in variants:
        mode, briefs = variant.split("-")
        policy = make_policy(signer, command, mode) | {"sandbox": {"readable": [str(folder / "builder")]}}
        shop = _check_out_start(folder / variant, backlog, policy)
        tasks = [_make_task(feature, names_files=briefs == "files") for feature in backlog.features.values()]
        yield from _report(run_plan(shop, write_plan(folder, tasks)), shop, backlog, mode, briefs)


def _install_builder(folder: Path, backlog: Backlog) -> list[str]:
    """Write the builder and each feature's weaves into a folder, and return the builder's command."""
    for feature in backlog.features.values():
        write(folder, {f"{feature.id}.json": json.dumps({path: backlog.weaves[path] for path in feature.paths})})
    return [sys.executable, "-I", str(shutil.copy(builder.__file__, folder)), str(folder), str(BUILD)]


def _check_out_start(shop: Path, backlog: Backlog, policy: dict[str, Any]) -> Path:
    """Make a repository of the files as they were before the first feature, with none of the project's history."""
    shop.mkdir()
    call("git", f"--work-tree={shop}", "read-tree", "--reset", "-u", backlog.start, cwd=backlog.git.git_dir)
    adopt(shop, policy, ignored_too=True)
    return shop


def _make_task(feature: Feature, *, names_files: bool) -> dict[str, Any]:
    task = {"id": feature.id, "title": feature.title, "after": sorted(feature.after)}
    return task | ({"brief": f"It changes {', '.join(feature.paths)}."} if names_files else {})


def _report(run: Run, shop: Path, backlog: Backlog, mode: str, briefs: str) -> Iterator[Row]:
    """Yield one run's rows. Only `avoid` has targets."""
    size, builds = len(backlog.features), sum(each.role == "build" for each in run.attempts)
    most_runs, described = (1.15, "briefs that name files") if briefs == "files" else (1.3, "titles only")

    def make_row(work: str, ours: float, theirs: float, target: float, unit: str) -> Row:
        return Row(f"`{mode}`, {described}: {work}", ours, theirs, target if mode == "avoid" else None, unit)

    yield make_row("features that did not land, against all", size - run.landed, size, 0, "features")
    runs = f"{builds} builds and {len(run.attempts) - builds} reviews, against the fewest"
    yield make_row(runs, len(run.attempts), 2 * size, most_runs, "runs")
    yield make_row("time, against one by one", run.seconds, size * ONE_BY_ONE, 0.6, "s")
    if differing := _find_differences(shop, backlog):
        print(f"These files differ from the project's: {', '.join(differing)}", file=sys.stderr)
    yield make_row("files unlike the project's, against those changed", len(differing), len(backlog.weaves), 0, "files")


def _find_differences(shop: Path, backlog: Backlog) -> list[str]:
    """List the files in which the target differs from the last feature's commit, or changed with no feature's cause."""
    first = call("git", "rev-list", "--max-parents=0", "main", cwd=shop)
    landed, before = _list_files(shop, "main"), _list_files(shop, first)
    wanted = _list_files(backlog.git.git_dir, backlog.end)
    paths = sorted({*landed, *before, *backlog.weaves})
    return [path for path in paths if landed.get(path) != (wanted if path in backlog.weaves else before).get(path)]


def _list_files(repository: Path, commit: str) -> dict[str, str]:
    """Return the mode and object of each file of a commit."""
    entries = call("git", "ls-tree", "-r", "-z", commit, cwd=repository).split("\0")[:-1]
    return {path: version for version, path in (entry.split("\t", 1) for entry in entries)}
