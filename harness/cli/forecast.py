"""Renders the expected order of a board, briefly however large that is."""

from itertools import groupby

from harness.cli.board import show_hot_file
from harness.cli.output import Part, columns, heading, say
from harness.model.base.marks import UNPREDICTED, describe_overlap
from harness.model.base.text import count, listing
from harness.model.scheduling.forecast import ExpectedBuild, Forecast, Overlap

_MOST_ROWS, _MOST_OVERLAPS = 30, 10


def show_forecast(forecast: Forecast) -> None:
    if forecast.order:
        heading("Expected order: the tasks of one step can be built side by side")
        _show_order(forecast.order)
    if forecast.parked:
        heading("Parked or paused, or waiting for a task that is")
        say(f"  {listing(forecast.parked)}")
    if overlaps := forecast.overlaps:
        heading("Overlaps")
        columns(map(_format_overlap, overlaps[:_MOST_OVERLAPS]), indent=2)
        if len(overlaps) > _MOST_OVERLAPS:
            say((f"  and {len(overlaps) - _MOST_OVERLAPS} more, which --json lists", "dim"))
    if len(chain := forecast.longest_chain) > 1:
        heading(f"Longest chain: {count(len(chain), 'build')}, one after another")
        say(f"  {listing(chain)}")
    show_hot_file(forecast.hot_file)


def _show_order(order: list[ExpectedBuild]) -> None:
    """Print a row for the builds of each step that have the same reason to be in it."""
    rows: dict[tuple[int, str], list[ExpectedBuild]] = {}
    for build in order:
        rows.setdefault((build.step, _explain(build)), []).append(build)
    shown = list(rows.items())[:_MOST_ROWS]
    columns(
        (
            [str(step or "started"), (listing(("+".join(each.tasks) for each in builds), 4), "bold"), why]
            for (step, why), builds in shown
        ),
        indent=2,
    )
    if left := sum(len(build.tasks) for builds in list(rows.values())[_MOST_ROWS:] for build in builds):
        say((f"  and {count(left, 'more task')} up to step {order[-1].step}, which --json lists", "dim"))


def _explain(build: ExpectedBuild) -> str:
    parts = [f"after {listing(build.after, 4)}"] if build.after else []
    by_path = groupby(build.on_top_of[:4], key=lambda each: each.path or UNPREDICTED)
    parts += [f"on top of {listing(each.task for each in some)}, for {describe_overlap(p)}" for p, some in by_path]
    return "; ".join(parts + [f"and {len(build.on_top_of) - 4} more"] * (len(build.on_top_of) > 4))


def _format_overlap(overlap: Overlap) -> list[Part]:
    how = "ordered" if overlap.is_ordered else "side by side"
    return [overlap.path, how, (f"chance of a conflict {overlap.conflict_rate:.0%}", "dim"), listing(overlap.tasks)]
