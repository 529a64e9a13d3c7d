"""Writes a paired trial's report as JSON, as CSV and as one page."""

import csv
import io
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.system.process.files import write_atomically
from harness.tools.trials.criteria import Interval
from harness.tools.trials.measures import Measures
from harness.tools.trials.records import Run
from harness.tools.trials.report import Report

_LABELS = {
    "seconds": "elapsed seconds",
    "bookkeeping_share": "bookkeeping share",
    "ready_latency": "ready-work latency, s",
    "recovery_seconds": "recovery, s",
    "cost_usd": "cost, $",
    "required_fact_recall": "required-fact recall",
}


def label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " "))


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0:.3g}"


def interval(found: Interval) -> str:
    return figure(found.value) + ("" if found.low is None else f" ({figure(found.low)} to {figure(found.high)})")


def write_report(report: Report, folder: Path) -> None:
    table = io.StringIO()
    rows = csv.writer(table, lineterminator="\n")
    rows.writerow(["suite", "scripted", "pair", "arm", "seed", "ending", *Measures.model_fields])
    for run in report.runs:
        rows.writerow(
            [report.suite, report.scripted, run.pair, run.arm, run.seed, run.ending, *dict(run.measures).values()]
        )
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined, autoescape=True)
    templates.filters.update(label=label, figure=figure, interval=interval, lanes=_lanes)
    page = templates.get_template("report.html.jinja").render(report=report)
    files = {"report.json": report.model_dump_json(indent=2), "runs.csv": table.getvalue(), "report.html": page}
    for name, text in files.items():
        write_atomically(folder / name, text.encode())


def _lanes(run: Run) -> list[str]:
    """Return the rows of a run's timeline: one for the lead, one for each task, and one for the checks."""
    tasks = [task for span in run.spans for task in span.tasks]
    return [*dict.fromkeys((*(span.role for span in run.spans if span.agent and not span.tasks), *tasks, "checks"))]
