from pathlib import Path
from typing import Literal

from harness.cli import output, reports
from harness.cli.options import Json
from harness.project.project import Project
from harness.tasks.report import read_report
from harness.tasks.rewrites import audit_if_local


def report(*, since: str | None = None, format: Literal["text", "markdown"] = "text", json: Json = False) -> None:
    """
    Parameters
    ----------
    since
        When the period begins: 12h, 22:30, yesterday or a date. By default, when the budget was last renewed.
    format
        Markdown is safe to paste into an issue or a pull request.
    """
    audit_if_local(project := Project.at(Path.cwd()))
    found = read_report(project, since)
    if json:
        output.print_json(found)
    elif format == "markdown":
        output.print_markdown(reports.format_markdown(found))
    else:
        reports.show_report(found)
