from pathlib import Path
from typing import Literal

from harness.cli import output
from harness.cli.evidence import show_receipt
from harness.cli.options import Json
from harness.project.project import Project
from harness.receipts.verifying import find_receipt


def receipt(rev: str = "HEAD", /, *, format: Literal["text", "envelope"] = "text", json: Json = False) -> int:
    """
    Parameters
    ----------
    rev
        A landed commit, or the id of a landed task. By default, HEAD.
    format
        `envelope` prints the signed DSSE envelope, for other tools to verify.
    """
    verdict, found = find_receipt(Project.at(Path.cwd()), rev)
    if format == "envelope":
        output.raw(found.envelope + b"\n")
    elif json:
        output.document(found.statement)
    else:
        show_receipt(verdict, found.statement)
    if verdict.reason:
        output.tell(("warning: ", "yellow"), f"this does not verify: {verdict.reason}.")
    return 0 if verdict.result == "verified" else 1
