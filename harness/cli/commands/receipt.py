from pathlib import Path
from typing import Literal

from harness.cli import output
from harness.cli.options import Json
from harness.cli.receipts import show_receipt
from harness.lane.receipts.markdown import as_markdown
from harness.lane.receipts.verifying import find_receipt
from harness.project.project import Project


def receipt(
    rev: str = "HEAD", /, *, format: Literal["text", "markdown", "envelope"] = "text", json: Json = False
) -> int:
    """
    Parameters
    ----------
    rev
        A landed commit, or the id of a task that has landed or has a pull request. By default, HEAD.
    format
        `markdown` prints a pull request's comment, and `envelope` the signed DSSE envelope, for other tools.
    """
    verdict, found = find_receipt(Project.at(Path.cwd()), rev)
    if format == "envelope":
        output.print_bytes(found.envelope + b"\n")
    elif format == "markdown":
        output.print_bytes(as_markdown(found.statement, verdict.commit, verdict.reason).encode() + b"\n")
    elif json:
        output.print_json(found.statement)
    else:
        show_receipt(verdict, found.statement)
    if verdict.reason:
        output.warn(f"this does not verify: {verdict.reason}.")
    return 0 if verdict.result == "verified" else 1
