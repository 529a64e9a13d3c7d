from pathlib import Path

from harness.agents import roster
from harness.cli import output
from harness.cli.options import Json
from harness.project.project import Project
from harness.tasks.outages import retry_agent

_STYLES = {"available": "green", "not-installed": "dim", "removed": "dim"}


def agents(*, retry: str | None = None, json: Json = False) -> None:
    """
    Parameters
    ----------
    retry
        An agent to use again at once, though it is down or cooling down.
    """
    project = Project.at(Path.cwd())
    if retry:
        retry_agent(project, retry)
    report = roster.report_agents(project)
    if json:
        output.print_json(report)
        return
    titles = ("agent", "availability", "model", "builds", "reviews", "other", "first pass", "median time", "cost")
    rows: list[list[output.Part]] = [[(title, "dim") for title in titles]]
    for agent in report.agents:
        style = _STYLES.get(agent.availability, "yellow")
        for cells in list(map(_format_record, agent.records)) or [["", "0", "0", "0", "", "", ""]]:
            rows.append([(agent.name, "bold"), (agent.availability, style), *cells])
    rows.append([("total", "bold"), *[""] * (len(titles) - 2), (report.total.say_cost(), "bold")])
    output.columns(rows)
    if hosted := [agent for agent in report.agents if agent.hosts]:
        output.heading("Hosts")
        output.columns(([(agent.name, "bold"), ", ".join(agent.hosts)] for agent in hosted), indent=2)
    for agent in report.agents:
        if agent.reason:
            output.say()
            output.say(
                (agent.name, "bold"), f", until {output.clock(agent.until)}" if agent.until else "", f": {agent.reason}"
            )


def _format_record(record: roster.Record) -> list[str]:
    rate = "" if record.first_pass_rate is None else f"{record.first_pass_rate:.0%}"
    corrected = "" if record.corrected_usd is None else f", since corrected to {output.money(record.corrected_usd)}"
    cost, counts = record.spent.say_cost() + corrected, map(str, (record.builds, record.reviews, record.others))
    return [record.model or "", *counts, rate, output.duration(record.median_seconds), cost]
