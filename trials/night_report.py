"""Prints the tables of a night's trial, and draws its plot."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from harness.tools.trials.criteria import estimate_median
from harness.tools.trials.history.replay import MISTAKES, draw_mistakes
from harness.tools.trials.measures import completion_by_task, landing_times
from harness.tools.trials.report import MeasuredRun, Report, format_interval, format_number
from harness.tools.trials.suite import load_suite

_COMPARED = ("seconds", "agent_runs")
_MEASURES = (*_COMPARED, "checks_run", "avoidable_interventions", "completed", "defects_escaped", "duplicate_actions")
_COLOURS = {"harness": "#0072b2", "script": "#d55e00", "serial": "#666666"}
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 340, 44, 700, 34, 296


def summarize(reports: Mapping[str, Sequence[Report]], folder: Path) -> None:
    """`reports` has those of each setting of the rates, one for each baseline. The first setting is plotted."""
    runs = {name: _group_by_arm(own) for name, own in reports.items()}
    print(next(iter(reports.values()))[0].about)
    for name, by_arm in runs.items():
        figures = [[_list_figures(run) for run in own] for own in by_arm.values()]
        means = ([key, *(format_number(fmean(run[key] for run in own)) for own in figures)] for key in figures[0][0])
        _print_table([f"{name}: mean for a run", *by_arm], means)
        times = (
            [str(pair[0].pair), *(format_number(r.seconds) for r in pair)]
            for pair in zip(*by_arm.values(), strict=True)
        )
        _print_table([f"{name}: seconds in pair", *by_arm], times)
    ratios = (
        [name, baseline, *(_compare(by_arm["harness"], by_arm[baseline], key) for key in _COMPARED)]
        for name, by_arm in runs.items()
        for baseline in by_arm
        if baseline != "harness"
    )
    _print_table(["mistakes", "against", *_COMPARED], ratios)
    escapes = (row for name, by_arm in runs.items() for row in _count_escapes(folder / name, by_arm))
    _print_table(["mistakes", "arm", *(f"{kind}: escaped of made" for kind in MISTAKES), "other tasks"], escapes)
    for name, report in ((name, report) for name, own in reports.items() for report in own):
        print(f"\n{name}, against {report.arms[1]}: {report.verdict}", *report.caveats, sep="\n  ")
        for _, each in report.gate:
            print(f"  {each.verdict}: {each.claim}: {format_interval(each)}; {each.note or each.measure}")
    (folder / "night.svg").write_text(draw_landings(next(iter(runs.values()))))


def _group_by_arm(reports: Iterable[Report]) -> dict[str, list[MeasuredRun]]:
    return {arm: [run for run in report.runs if run.arm == arm] for report in reports for arm in report.arms}


def _list_figures(run: MeasuredRun) -> dict[str, float]:
    """Return a run's measures, and the further figures that explain how the arms differ."""
    agents = [span for span in run.spans if span.agent and span.outcome != "outage"]
    return {key: getattr(run.measures, key) for key in _MEASURES} | {
        "agents at work": sum(span.end - span.start for span in agents) / run.seconds,
        "agents cut off": sum(span.outcome == "cut-off" for span in agents),
        "repairs": sum(span.is_repair for span in agents),
        "seconds a check": fmean(span.end - span.start for span in run.spans if span.role == "check"),
    }


def _compare(ours: Sequence[MeasuredRun], theirs: Sequence[MeasuredRun], key: str) -> str:
    ratios = [
        getattr(one.measures, key) / getattr(other.measures, key) for one, other in zip(ours, theirs, strict=True)
    ]
    return format_interval(estimate_median(ratios))


def _count_escapes(setting: Path, by_arm: Mapping[str, Sequence[MeasuredRun]]) -> Iterable[list[str]]:
    """Yield, for each arm, how many landed tasks fail their hidden tests, by the mistake that their builder made."""
    suite = load_suite(str(setting / "suite"))
    tasks = json.loads((suite.folder / suite.script.replay).read_bytes())["tasks"]
    for arm, runs in by_arm.items():
        made, escaped = Counter[str](), Counter[str | None]()
        for run in runs:
            drawn = draw_mistakes(tasks, dict(suite.script.mistakes), str(run.seed))
            made.update(drawn.values())
            escaped.update(drawn.get(task) for task in landing_times(run) if not completion_by_task(run)[task])
        yield [setting.name, arm, *(f"{escaped[kind]} of {made[kind]}" for kind in MISTAKES), str(escaped[None])]


def _print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("", *(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows)), sep="\n")


def draw_landings(by_arm: Mapping[str, Sequence[MeasuredRun]]) -> str:
    """Return an SVG of the tasks that have landed over time, with a line for each run."""
    runs = [run for own in by_arm.values() for run in own]
    minutes, tasks = 5 * math.ceil(max(run.seconds for run in runs) / 300), len(completion_by_task(runs[0]))

    def x(minute: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * minute / minutes)

    def y(count: float) -> int:
        return round(_BOTTOM - (_BOTTOM - _TOP) * count / tasks)

    parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>', '<text x="8" y="18">tasks landed</text>']
    for count in range(0, tasks + 1, 5):
        parts.append(f'<path d="M{_LEFT} {y(count)}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y(count) + 4}" text-anchor="end">{count}</text>')
    parts += (f'<text x="{x(n)}" y="{_BOTTOM + 18}" text-anchor="middle">{n}</text>' for n in range(0, minutes + 1, 5))
    parts.append(f'<text x="{x(minutes / 2)}" y="{_HEIGHT - 6}" text-anchor="middle">minutes</text>')
    for arm, own in by_arm.items():
        for run in own:
            times = sorted(landing_times(run).values())
            steps = "".join(f"H{x(at / 60)}V{y(count)}" for count, at in enumerate(times, start=1))
            parts.append(f'<path d="M{x(0)} {y(0)}{steps}" fill="none" stroke="{_COLOURS[arm]}" opacity=".55"/>')
        middle = x(fmean(run.seconds for run in own) / 60)
        parts.append(f'<text x="{middle}" y="{_TOP - 10}" text-anchor="middle" fill="{_COLOURS[arm]}">{arm}</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" style="font: 13px sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])
