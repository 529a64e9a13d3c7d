"""Renders the report for the terminal and as Markdown."""

import time
from collections.abc import Iterator

from harness.cli import board, output
from harness.cli.output import Part, columns, heading, say
from harness.model.base.markup import code, prose
from harness.model.base.text import count, fenced, listing, sanitize
from harness.model.records.spend import Spend
from harness.model.tasks.costs import ReworkCause
from harness.model.tasks.status import PROMOTE
from harness.tasks.report import LandedTask, Report

_NOTHING_NEEDED = "Nothing needs you"
_MOST_NAMED = 30


def show_report(report: Report) -> None:
    say((_format_title(report), "bold"))
    heading("Landed" if report.landed else "Nothing landed")
    columns((row for task in report.landed for row in _list_landed_rows(task)), indent=2)
    inbox = report.inbox
    heading("Needs you" if inbox.items or inbox.previewed else _NOTHING_NEEDED)
    if inbox.previewed:
        say("  ", (listing(inbox.previewed), "bold yellow"), ": in the preview, for you to look at")
        say("    ", (PROMOTE, "cyan"))
    board.show_inbox_items(inbox.items)
    if report.unfinished:
        heading("Not finished")
        columns(([board.styled_state(u.state), listing(u.tasks, _MOST_NAMED)] for u in report.unfinished), indent=2)
    board.show_loose_ends(report.loose_ends)
    if report.left_out:
        heading("Noticed in the builders' files")
        columns(([(each.task, "bold"), each.text] for each in report.left_out), indent=2)
    _show_costs(report)


def _show_costs(report: Report) -> None:
    if not report.agents:
        heading("Nothing was spent")
        return
    heading("Cost")
    titles, *rows = _list_cost_rows(report)
    columns([[(cell, "dim") for cell in titles], *rows[:-1], [(cell, "bold") for cell in rows[-1]]], indent=2)
    say()
    for line in _list_cost_notes(report):
        say("  ", line)
    if rework := report.costs.rework:
        heading("Rework, with its largest cause first")
        columns(([*_format_cause(each), (_format_key(each), "cyan")] for each in rework), indent=2)


def format_markdown(report: Report) -> str:
    """Return the report as Markdown, in which whatever an agent wrote renders as plain text."""
    return "\n\n".join(filter(None, (*_list_blocks(report), *_list_cost_blocks(report))))


def _list_blocks(report: Report) -> Iterator[str]:
    yield f"# {_format_title(report)}"
    yield "## Landed" if report.landed else "## Nothing landed"
    rows = [
        [code(t.id), prose(t.title + (f" ({t.note})" if t.note else "")), (t.commit or "")[:10], t.spent.say_cost()]
        for t in report.landed
    ]
    header = ["task", "title", "commit", "cost"]
    if any(task.tests for task in report.landed):
        header.append("tests")
        for row, task in zip(rows, report.landed, strict=True):
            row.append(prose(". ".join(_list_test_lines(task)), 1000))
    yield _format_table([header, *rows]) if rows else ""
    inbox = report.inbox
    yield "## Needs you" if inbox.items or inbox.previewed else f"## {_NOTHING_NEEDED}"
    if inbox.previewed:
        yield f"In the preview, for you to look at: {listing(map(code, inbox.previewed))}. Next: {code(PROMOTE)}"
    for item in inbox.items:
        yield f"### {code(item.task or item.id)} {prose(item.title or '')}"
        yield fenced(sanitize("\n\n".join(filter(None, (item.reason, item.evidence)))), "text")
        yield f"Next: {code(item.next)}"
    if report.unfinished:
        yield "## Not finished"
        yield "\n".join(f"- {u.state}: {listing(map(code, u.tasks), _MOST_NAMED)}" for u in report.unfinished)
    if report.loose_ends:
        yield "## Left for later"
    for end in report.loose_ends:
        place = f", at {code(end.place)}" if end.place else ""
        way_on = f"Followed up by {code(end.followup)}" if end.followup else f"Next: {code(end.command)}"
        yield f"- {code(end.task)}, from its {end.source}{place}: {prose(end.text)}\\\n  {way_on}"
    if report.left_out:
        yield "## Noticed in the builders' files"
        yield "\n".join(f"- {code(each.task)}: {prose(each.text)}" for each in report.left_out)


def _list_cost_blocks(report: Report) -> Iterator[str]:
    if not report.agents:
        yield "## Nothing was spent"
        return
    yield from ("## Cost", _format_table(_list_cost_rows(report)), *map(prose, _list_cost_notes(report)))
    if rework := report.costs.rework:
        yield "## Rework, with its largest cause first"
        rows = [[*map(prose, _format_cause(each)), code(each.key) if each.key else "no key"] for each in rework]
        yield _format_table([["cause", "cost", "attempts", "governed by"], *rows])


def _format_table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def _format_title(report: Report) -> str:
    if report.since is None:
        return "Report since the first run"
    return f"Report since {time.strftime('%a %Y-%m-%d %H:%M', time.localtime(report.since))}"


def _list_landed_rows(task: LandedTask) -> list[list[Part]]:
    title = task.title + (f" ({task.note})" if task.note else "")
    first: list[Part] = [(task.id, "bold"), (task.commit or "")[:10], task.spent.say_cost(), title]
    others: list[list[Part]] = [["", "", "", (line, "dim")] for line in _list_test_lines(task)]
    return [first, *others]


def _list_test_lines(task: LandedTask) -> list[str]:
    return [f"{check}: {line}" for check, line in task.tests.items()]


def _list_cost_rows(report: Report) -> list[list[str]]:
    """Return the table of costs: its titles, a row for each use, and the total."""
    total = report.costs.total

    def format_row(label: str, spent: Spend) -> list[str]:
        estimate = [output.money(spent.estimate_usd)] if total.estimate_usd else []
        return [label, spent.say_billed(), *estimate, f"{spent.tokens:,}", output.duration(spent.seconds)]

    titles = ["spent on", "billed", *(["subscriptions"] if total.estimate_usd else []), "tokens", "agents' time"]
    return [titles, *(format_row(each.label, each.spent) for each in report.costs.shown), format_row("total", total)]


def _list_cost_notes(report: Report) -> Iterator[str]:
    yield f"By agent: {'; '.join(f'{each.name} {each.spent.say_cost()}' for each in report.agents)}."
    if runs := report.agent_runs.describe():
        yield runs
    if unknown := report.costs.total.explain_unknown():
        yield unknown


def _format_cause(each: ReworkCause) -> list[str]:
    return [each.label, each.spent.say_cost(), f"{count(each.attempts, 'attempt')} for {listing(each.tasks, 3)}"]


def _format_key(each: ReworkCause) -> str:
    return f"governed by {each.key}" if each.key else ""
