"""Renders how another tool's task list became tasks."""

from collections.abc import Iterator

from harness.cli import output
from harness.model.base.text import count, listing, one_line
from harness.tasks.plans.importing import Report

_MOST_ROWS = 60


def describe_import(report: Report) -> Iterator[str]:
    """Yield the rule that made the tasks, and a line for all that was not loaded as written."""
    yield f"Read as a {report.kind} list: {report.rule}."
    yield from _describe_exceptions(report)


def show_import(report: Report | None) -> None:
    """Print the same, with a row for each task and the steps that it holds."""
    if not report:
        return
    output.say((f"Read as a {report.kind} list: {report.rule}", "bold"))
    rows = report.tasks[:_MOST_ROWS]
    output.columns(([(each.task, "bold"), _join_steps(each.steps), one_line(each.title, 60)] for each in rows), 2)
    if more := len(report.tasks) - len(rows):
        output.say((f"  and {count(more, 'more task')}, which --json lists", "dim"))
    output.block("\n".join(_describe_exceptions(report)), indent=2)
    output.say("")


def _describe_exceptions(report: Report) -> Iterator[str]:
    for reason, labels in report.left_out.items():
        yield f"Left out, {reason}: {listing(labels, 12)}"
    yield from report.notes


def _join_steps(labels: list[str]) -> str:
    return ", ".join(labels) if len(labels) < 4 else f"{len(labels)} steps, {labels[0]} to {labels[-1]}"
