"""Runs a paired trial: its arms take turns, and each run is kept as it finishes, so that the trial can resume."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.model.base.errors import BadInput, Refused
from harness.model.base.ids import digest
from harness.model.config.policy import Policy
from harness.model.records.spend import Caps
from harness.project.home import Home, require_owner
from harness.system.process.files import write_atomically
from harness.system.process.lock import Lock
from harness.tools.trials.arm_run import run_arm
from harness.tools.trials.arms import SCRIPTED, Arm, ArmSetup, make_arm_policy, parse_arms
from harness.tools.trials.measures import Run
from harness.tools.trials.observer import BudgetExhausted, TrialBudget
from harness.tools.trials.protocol import make_protocol, open_journal, save_journal
from harness.tools.trials.report import Report, make_report, write_report
from harness.tools.trials.suite import LoadedSuite
from harness.tools.trials.testbed import trials_folder

DEFAULT_ARM = Arm("harness", "harness")


@dataclass(frozen=True)
class Options:
    live: bool
    seed: int
    caps: Caps
    out: Path | None


def run_trial(
    suite: LoadedSuite,
    arms: list[str],
    pairs: int,
    options: Options,
    repair: tuple[str, float] | None,
    on_run: Callable[[Run], None],
) -> Report:
    """Run the pairs that are not yet done, then write and return the report."""
    require_owner("run a trial")
    home, scripted = Home.from_environment(), is_scripted(suite, options)
    setups = [
        ArmSetup(arm, make_arm_policy(suite, arm, home.settings(), scripted=scripted))
        for arm in parse_arms(arms, suite)
    ]
    test_policy = make_arm_policy(suite, DEFAULT_ARM, home.settings(), scripted=scripted)
    protocol = make_protocol(suite, setups, pairs, options.seed, scripted=scripted)
    require_cap(setups[0].policy, [name for name in protocol.agents if name not in SCRIPTED], options.caps)
    folder = choose_results_folder(
        suite, options, digest([str(suite.folder), protocol.arms, pairs, options.seed, scripted])
    )
    order = [(pair, side) for pair in range(1, pairs + 1) for side in ((0, 1) if pair % 2 else (1, 0))]
    files = {(pair, side): folder / "runs" / f"{pair:03}-{'ab'[side]}.json" for pair, side in order}
    left = [each for each in order if not files[each].exists()]
    journal = open_journal(folder, protocol, repair, left[0][0] if left else pairs + 1)
    with open_budget(folder, options.caps) as budget:
        (folder / "runs").mkdir(exist_ok=True)
        for pair, side in (each for each in left if not budget.is_exhausted):
            journal = save_journal(folder, journal.but(started=journal.started + 1))
            file, seed = files[pair, side], options.seed * 10_000 + pair
            run = run_arm(suite, setups[side], test_policy, pair, seed, budget, file.with_suffix(".log"))
            write_atomically(file, run.model_dump_json().encode(), durable=True)
            on_run(run)
    runs = [Run.model_validate_json(files[each].read_bytes()) for each in order if files[each].exists()]
    report = make_report(suite, journal, setups, runs, budget.spent, folder)
    write_report(report, folder)
    return report


@contextmanager
def open_budget(folder: Path, caps: Caps) -> Iterator[TrialBudget]:
    """Lock a trial's folder and yield its budget. Running out of money ends the block, and is no error."""
    if not (lock := Lock.try_acquire(folder / "lock")):
        raise Refused("trial.running", f"a trial is already running in {folder}.", "wait for it")
    with lock, suppress(BudgetExhausted):
        yield TrialBudget(folder / "spent.json", caps)


def is_scripted(suite: LoadedSuite, options: Options) -> bool:
    """Return whether scripted agents are used. Raise if the suite has none and real ones were not asked for."""
    if not (suite.script or options.live):
        raise BadInput(
            "trial.not-scripted", f"{suite.name} has no scripted agents.", "to pay for real ones, pass --live"
        )
    return not options.live


def choose_results_folder(suite: LoadedSuite, options: Options, name: str) -> Path:
    """Return the folder for a trial's results.

    `name` is a digest of what was asked for, so that the same command finds the same folder whatever has changed since.
    """
    folder = (options.out or trials_folder() / f"{suite.name}-{name[:10]}").resolve()
    if folder.is_relative_to(suite.folder) or folder.is_relative_to(suite.repository):
        raise BadInput("trial.in-the-way", "results inside the suite would change it.", "name another --out")
    return folder


def require_cap(policy: Policy, real: list[str], caps: Caps) -> None:
    """Raise unless the trial has a cap that can hold each of its real agents."""
    if real and not caps.given:
        raise BadInput(
            "trial.no-cap", f"{real[0]} is a real agent, and the trial has no cap.", "pass --max-usd or --max-tokens"
        )
    agents = {name: policy.agents[name] for name in real if name in policy.agents}
    unpriced = [name for name, agent in agents.items() if not (agent.capabilities.reports_cost or agent.price)]
    if unpriced and caps.tokens is None:
        message = f"{unpriced[0]} reports no cost, so no cap on money would hold it."
        raise BadInput("trial.no-cap", message, "pass --max-tokens too, or give it a `price` in your settings")
