"""Compares a paired trial's arms, lists what casts doubt on the result, and writes that as JSON, CSV and a page."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, median

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.model.base.fields import Model
from harness.model.base.ids import Digest
from harness.model.base.text import listing
from harness.model.records.spend import Spend
from harness.system.process.files import write_atomically
from harness.tools.trials.arms import ArmSetup
from harness.tools.trials.criteria import Gate, Interval, Verdict, are_terms_fair, estimate_mean, judge_pairs
from harness.tools.trials.measures import Measures, Run, Visit, completion_by_task, landing_times, measure_run
from harness.tools.trials.protocol import Journal, Protocol, Repair
from harness.tools.trials.suite import LoadedSuite

NO_MODEL = "The workers were scripted. This trial tests coordination, and says nothing about any model."
NO_SANDBOX = "There was no sandbox, so an arm could have read the suite."

_LABELS = {
    "seconds": "elapsed seconds",
    "bookkeeping_share": "bookkeeping share",
    "ready_latency": "ready-work latency, s",
    "recovery_seconds": "recovery, s",
    "cost_usd": "cost, $",
    "required_fact_recall": "required-fact recall",
}


class MeasuredRun(Run):
    measures: Measures


class Comparison(Model):
    means: tuple[float | None, float | None]
    difference: Interval
    """The first arm's less the second's, over the pairs in which both have the measure."""


class TaskResult(Model):
    task: str
    completed: tuple[int, int]
    """In how many runs of each arm."""
    landed_at: tuple[float | None, float | None]
    """Medians."""


class Report(Model):
    suite: str
    about: str
    scripted: bool
    verdict: Verdict
    gate: Gate
    arms: tuple[str, ...]
    """The one on trial, and its baseline."""
    pairs: int
    """That were finished."""
    complete: bool
    identical: dict[str, bool]
    """Whether every run had the same briefs, checks, models, tools and concurrency."""
    caveats: tuple[str, ...]
    measures: dict[str, Comparison]
    tasks: tuple[TaskResult, ...]
    spent: Spend
    protocol_hash: Digest
    protocol: Protocol
    repairs: tuple[Repair, ...]
    folder: str
    runs: tuple[MeasuredRun, ...]


def make_report(
    suite: LoadedSuite, journal: Journal, setups: Sequence[ArmSetup], runs: Sequence[Run], spent: Spend, folder: Path
) -> Report:
    protocol, after = journal.protocol, {str(task.id): task.after for task in suite.plan.task}
    harness_arms = {setup.arm.name for setup in setups if setup.arm.kind == "harness"}
    with_repairs = (_with_repairs(run, journal.repairs) if run.arm in harness_arms else run for run in runs)
    measured = [MeasuredRun(**dict(run), measures=measure_run(run, after, suite.rules.fact)) for run in with_repairs]
    by_arm = [{run.pair: run for run in measured if run.arm == arm} for arm in protocol.arms]
    pairs = [(run, by_arm[1][pair]) for pair, run in by_arm[0].items() if pair in by_arm[1]]
    gate = judge_pairs([(one.measures, other.measures) for one, other in pairs])
    identical = _compare_terms(protocol, measured, min(setup.policy.workers for setup in setups))
    idle = [arm for arm, own in zip(protocol.arms, by_arm, strict=True) if not _list_agents_seen(own.values(), "build")]
    is_fair = not idle and are_terms_fair(protocol.terms, identical)
    tasks = tuple(_summarize_task(task, pairs) for task in dict.fromkeys(test.task for test in suite.rules.test))
    return Report(
        suite=suite.name,
        about=suite.rules.about,
        scripted=protocol.scripted,
        verdict="inconclusive" if gate.verdict == "met" and not is_fair else gate.verdict,
        gate=gate,
        arms=protocol.arms,
        pairs=len(pairs),
        complete=len(pairs) == protocol.pairs,
        identical=identical,
        caveats=(*_list_caveats(journal, runs, len(pairs), identical), *_list_anomalies(suite, runs, idle, tasks)),
        measures={name: found for name in Measures.model_fields if (found := _compare(name, pairs))},
        tasks=tasks,
        spent=spent,
        protocol_hash=protocol.hash,
        protocol=protocol,
        repairs=journal.repairs,
        folder=str(folder),
        runs=tuple(measured),
    )


def _with_repairs(run: Run, repairs: Sequence[Repair]) -> Run:
    """Add to a run one avoidable visit for each repair made to harness before its pair."""
    own = (each for each in repairs if each.before_pair == run.pair)
    visits = (
        Visit(asked_at=0, at=0, why=f"harness was repaired: {r.why}", avoidable=True, minutes=r.minutes) for r in own
    )
    return run.but(visits=(*visits, *run.visits))


def _compare_terms(protocol: Protocol, runs: Sequence[MeasuredRun], workers: int) -> dict[str, bool]:
    """Return, for each term, whether all runs shared it.

    Terms are compared by digest and, for briefs, models and concurrency, also by what the probes saw.
    """
    terms = [*protocol.terms, *(run.terms for run in runs)]
    same = {name: len({each[name] for each in terms}) == 1 for name in terms[0]}
    same["briefs"] &= all(span.has_brief for run in runs for span in run.spans if span.role in ("build", "review"))
    same["concurrency"] &= all(run.measures.peak_workers <= workers for run in runs)
    for role in ("build", "review"):
        first, second = (_list_agents_seen([run for run in runs if run.arm == arm], role) for arm in protocol.arms)
        same["models"] &= first == second or not (first and second)
    return same


def _list_agents_seen(runs: Iterable[Run], role: str) -> set[tuple[str | None, str | None]]:
    return {
        (span.agent, span.model) for run in runs for span in run.spans if (span.role, span.outcome) == (role, "done")
    }


def _list_anomalies(
    suite: LoadedSuite, runs: Sequence[Run], idle: Sequence[str], tasks: Sequence[TaskResult]
) -> list[str]:
    """List the signs of a broken suite or arm, which would otherwise pass for a result."""
    never = [each.task for each in tasks if not any(completion_by_task(run)[each.task] for run in runs)]
    without_fault = sum(len(run.faults) < len(suite.rules.fault) for run in runs)
    notes = {
        f"No builder finished under {listing(idle)}, so its terms were not observed. See runs/*.log.": idle,
        f"No run passed the hidden tests of {listing(never)}. If they are broken, runs/*.log shows it.": never,
        f"Runs that ended before a scheduled fault could strike: {without_fault}.": without_fault,
    }
    return [text for text, applies in notes.items() if applies and runs]


def _list_caveats(journal: Journal, runs: Sequence[Run], pairs: int, identical: dict[str, bool]) -> list[str]:
    protocol, differing = journal.protocol, [name for name, same in identical.items() if not same]
    failed, abandoned = sum(run.ending != "done" for run in runs), journal.started - len(runs)
    notes = {
        NO_MODEL: protocol.scripted,
        f"The arms differ in their {' and '.join(differing)}.": differing,
        NO_SANDBOX: not protocol.sandbox,
        f"Only {pairs} of {protocol.pairs} pairs were run.": pairs < protocol.pairs,
        f"Runs that gave up or timed out, and count as they stood: {failed}.": failed,
        f"Runs that were cut short by you or by the cap, and are not counted: {abandoned}.": abandoned,
        f"Repairs to harness, each an intervention against a harness arm: {len(journal.repairs)}.": journal.repairs,
    }
    return [text for text, applies in notes.items() if applies]


def _compare(name: str, pairs: Sequence[tuple[MeasuredRun, MeasuredRun]]) -> Comparison | None:
    values = [(getattr(one.measures, name), getattr(other.measures, name)) for one, other in pairs]
    known = [[pair[side] for pair in values if pair[side] is not None] for side in (0, 1)]
    first, second = (round(fmean(each), 4) if each else None for each in known)
    difference = estimate_mean([one - other for one, other in values if one is not None and other is not None])
    return Comparison(means=(first, second), difference=difference) if any(known) else None


def _summarize_task(task: str, pairs: Sequence[tuple[MeasuredRun, MeasuredRun]]) -> TaskResult:
    def when(side: int) -> float | None:
        times = [at for pair in pairs if (at := landing_times(pair[side]).get(task)) is not None]
        return round(median(times), 2) if times else None

    first, second = (sum(completion_by_task(pair[side])[task] for pair in pairs) for side in (0, 1))
    return TaskResult(task=task, completed=(first, second), landed_at=(when(0), when(1)))


def format_label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " "))


def format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0:.3g}"


def format_interval(found: Interval) -> str:
    value, low, high = map(format_number, (found.value, found.low, found.high))
    return value if found.low is None else f"{value} ({low} to {high})"


def write_report(report: Report, folder: Path) -> None:
    table = io.StringIO()
    rows = csv.writer(table, lineterminator="\n")
    rows.writerow(["suite", "scripted", "pair", "arm", "seed", "ending", *Measures.model_fields])
    for run in report.runs:
        rows.writerow(
            [report.suite, report.scripted, run.pair, run.arm, run.seed, run.ending, *dict(run.measures).values()]
        )
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined, autoescape=True)
    templates.filters.update(label=format_label, number=format_number, interval=format_interval, rows=_list_rows)
    page = templates.get_template("report.html.jinja").render(report=report)
    files = {"report.json": report.model_dump_json(indent=2), "runs.csv": table.getvalue(), "report.html": page}
    for name, text in files.items():
        write_atomically(folder / name, text.encode())


def _list_rows(run: Run) -> list[str]:
    """Return the rows of a run's timeline: one for the lead, one for each task, and one for the checks."""
    tasks = [task for span in run.spans for task in span.tasks]
    return [*dict.fromkeys((*(span.role for span in run.spans if span.agent and not span.tasks), *tasks, "checks"))]
