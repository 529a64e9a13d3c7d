"""A night's work: harness against `script` and `serial`, on tasks from the history of sqlparse.

    python trials/night.py FOLDER [URL_OR_CLONE]

Every term of the trial is fixed below. It takes about two hours. Given the same folder again, it runs anew each pair
that was not finished. Runs share the machine, and each of harness's serves against both baselines.
"""

import os
import shutil
import sys
import threading
import time
import venv
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import tomlkit
from night_report import summarize
from rig import HARNESS, call, use_home

from harness.model.config.policy import Settings
from harness.model.records.spend import Caps, Spend
from harness.system.process.files import write_atomically
from harness.tools.trials.arm_run import run_arm
from harness.tools.trials.arms import ArmSetup, make_arm_policy, parse_arms
from harness.tools.trials.measures import Run
from harness.tools.trials.observer import TrialBudget
from harness.tools.trials.protocol import make_protocol, open_journal
from harness.tools.trials.report import Report, make_report, write_report
from harness.tools.trials.suite import LoadedSuite, load_suite

PROJECT, RANGE = "https://github.com/andialbrecht/sqlparse", "0.4.2..0.5.1"
TIMES = {"build_time": 20, "longest_build": 60, "review_time": 10, "longest_review": 20}
RATES, CAUGHT = {"wrong": 0.25, "forgotten": 0.10, "removed": 0.05}, 0.5
"""All four are assumptions."""
FAULTS = [{"kind": "outage", "after": 12, "lasts": 60}, {"kind": "kill", "after": 30, "delay": 5}]
OWNER = {"delay": 30, "patience": 10}
SETTINGS = {"stated": (1, 10), "zero": (0, 3), "double": (2, 3)}
"""What the rates are multiplied by, and the number of pairs."""
BASELINES, SEED = ("script", "serial"), 1
GAPS = {"harness": 400, "script": 400, "serial": 300}
"""Seconds between the starts of an arm's runs. The first two meet the same load. The third is long, and light."""


def make_suite(folder: Path, project: str) -> None:
    """Make the suite from history, under the policy that `harness init` writes for such a project."""
    venv.create(folder / "python", with_pip=True)
    constraints = Path(__file__).parents[1] / "constraints.txt"
    call(folder / "python/bin/pip", "install", "--quiet", "-c", constraints, "pytest", cwd=folder)
    pytest = f'{folder}/python/bin/python -m pytest -q --assert=plain --junitxml="$HARNESS_JUNIT"'
    pytest += " --continue-on-collection-errors"
    check = {"name": "tests", "run": pytest, "report": "$HARNESS_JUNIT", "select": f'{pytest} "$@"'}
    policy = {"check": [check], "schedule": {"after": "built"}, "sandbox": {"readable": [str(folder / "python")]}}
    (folder / "policy.toml").write_text(tomlkit.dumps(policy))
    options = ("--repository", project, "--history", RANGE, "--policy", "policy.toml", "--mistakes")
    print(call(*HARNESS, "trial", "new", "suite", *options, cwd=folder))


def write_setting(folder: Path, name: str) -> None:
    """Copy the suite, with this setting's rates and the trial's times, faults and owner."""
    suite = shutil.copytree(folder / "suite", folder / name / "suite", dirs_exist_ok=True)
    (folder / name / "started").touch()
    rates = {kind: rate * SETTINGS[name][0] for kind, rate in RATES.items()} | {"caught": CAUGHT}
    rules = {"fault": FAULTS, "owner": OWNER, "hide": [*load_suite(str(suite)).rules.hide, str(folder / "suite")]}
    changes = {"script.toml": TIMES | {"mistakes": rates}, "suite.toml": rules}
    for file, more in changes.items():
        (suite / file).write_text(tomlkit.dumps(tomlkit.loads((suite / file).read_text()).unwrap() | more))


def set_up_arms(suite: LoadedSuite, baseline: str) -> list[ArmSetup]:
    arms = parse_arms(["harness", baseline], suite)
    return [ArmSetup(arm, make_arm_policy(suite, arm, Settings(), scripted=True)) for arm in arms]


def name_result(setting: Path, arm: str, pair: int) -> Path:
    return setting / "runs" / f"{pair:03}-{arm}.json"


def run_once(setting: Path, arm: str, pair: int) -> None:
    suite, file = load_suite(str(setting / "suite")), name_result(setting, arm, pair)
    file.parent.mkdir(exist_ok=True)
    with (setting / "started").open("a") as started:
        print(arm, file=started)
    ours, theirs = set_up_arms(suite, arm if arm in BASELINES else BASELINES[0])
    budget, seed = TrialBudget(file.with_suffix(".spent"), Caps()), SEED * 10_000 + pair
    run = run_arm(
        suite, theirs if arm in BASELINES else ours, ours.policy, pair, seed, budget, file.with_suffix(".log")
    )
    write_atomically(file, run.model_dump_json().encode())
    print(f"{setting.name} {pair} {arm}: {run.ending} in {run.seconds:.0f} s", flush=True)


def run_all(folder: Path) -> None:
    """Run each pair that lacks a result, and note the load average every ten seconds."""
    is_over = threading.Event()

    def note_load() -> None:
        while not is_over.wait(10):
            with (folder / "load").open("a") as file:
                print(os.getloadavg()[0], file=file)

    threading.Thread(target=note_load, daemon=True).start()
    pairs = [(folder / name, pair) for name, (_, count) in SETTINGS.items() for pair in range(1, count + 1)]
    left = [(setting, pair) for setting, pair in pairs if not all(name_result(setting, a, pair).exists() for a in GAPS)]
    starts = [
        (time.monotonic() + place * gap, setting, arm, pair)
        for place, (setting, pair) in enumerate(left)
        for arm, gap in GAPS.items()
    ]
    for _, *run in starts:  # A run that is kept would have met another load than the rest of its pair.
        name_result(*run).unlink(missing_ok=True)
    with ProcessPoolExecutor(len(starts) + 1, max_tasks_per_child=1) as pool:
        runs = []
        for at, *run in sorted(starts):
            time.sleep(max(at - time.monotonic(), 0))
            runs.append(pool.submit(run_once, *run))
        for run in runs:
            run.result()
    is_over.set()


def report_on(setting: Path, baseline: str) -> Report:
    """Write and return the report on harness against one baseline. Raise if its terms have changed since it began."""
    suite, out = load_suite(str(setting / "suite")), setting / baseline
    setups = set_up_arms(suite, baseline)
    journal = open_journal(out, make_protocol(suite, setups, SETTINGS[setting.name][1], SEED, scripted=True), None, 1)
    files = sorted(file for arm in ("harness", baseline) for file in setting.glob(f"runs/*-{arm}.json"))
    runs = [Run.model_validate_json(file.read_bytes()) for file in files]
    started = sum(arm in ("harness", baseline) for arm in (setting / "started").read_text().split())
    write_report(report := make_report(suite, journal.but(started=started), setups, runs, Spend(), out), out)
    return report


def main(name: str, project: str = PROJECT) -> None:
    use_home(folder := Path(name).resolve())
    if not (folder / "suite").exists():
        make_suite(folder, str(Path(project).resolve()) if Path(project).is_dir() else project)
    for setting in SETTINGS:
        write_setting(folder, setting)
        for baseline in BASELINES:
            report_on(folder / setting, baseline)
    run_all(folder)
    summarize({name: [report_on(folder / name, each) for each in BASELINES] for name in SETTINGS}, folder)
    loads = list(map(float, (folder / "load").read_text().split()))
    print(f"Load average on {os.cpu_count()} cores: {fmean(loads):.1f} in the mean, and at most {max(loads):.1f}.")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) and not sys.argv[1].startswith("-") else __doc__)
