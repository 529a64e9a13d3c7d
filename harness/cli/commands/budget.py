from pathlib import Path

from harness.cli import output
from harness.cli.options import Json, Why
from harness.project.project import Project
from harness.tasks import budget as run_budget


def budget(*, renew: bool = False, why: Why = None, json: Json = False) -> None:
    """
    Parameters
    ----------
    renew
        Start counting from zero again.
    """
    project = Project.at(Path.cwd())
    if renew:
        run_budget.renew(project, why)
    report = run_budget.report_budget(project)
    if json:
        output.print_json(report)
        return
    spent, caps = report.spent, report.caps

    def format_cap(unit: str) -> output.Part:
        return f"of {caps.say(unit)}" if unit in caps.given else ("no cap", "dim")

    output.say((f"Spent since {output.clock(report.renewed_at) if report.renewed_at else 'the first run'}", "bold"))
    rows: list[list[output.Part]] = [
        ["billed", spent.say_billed(), format_cap("usd")],
        ["tokens", f"{spent.tokens:,}", format_cap("tokens")],
        ["agents' time", output.duration(spent.seconds), format_cap("seconds")],
    ]
    if spent.estimate_usd:
        rows.insert(1, ["subscriptions", output.money(spent.estimate_usd), ("an estimate, and not capped", "dim")])
    output.columns(rows, indent=2)
    if unknown := spent.explain_unknown():
        output.say(unknown)
    if report.stopped:
        output.say((report.stopped, "yellow"))
