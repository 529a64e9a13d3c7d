import os
from dataclasses import replace
from pathlib import Path

from harness.cli import output
from harness.cli.board import show_board
from harness.project.ledgers import choose_database
from harness.system.git.repository import Repository
from harness.tasks.overview import read_overview


def status(*, since: str | None = None, all: bool = False, json: bool = False) -> None:
    """
    Parameters
    ----------
    since
        Sum up what has happened since then, and leave out what finished earlier: 12h, 22:30, yesterday or a date.
    all
        List every finished task, and not only the last 50. JSON always does.
    json
        Print one JSON document.
    """
    repository = Repository.at(Path.cwd())
    board = read_overview(repository)
    if os.environ.get("HARNESS_ATTEMPT"):
        from harness.memory.seals import find_seals  # The owner's `status` does without these imports.
        from harness.project.project import Project

        board = find_seals(Project.at(Path.cwd())).redact_board(board)
    if since is not None:
        from harness.ledger.ledger import Ledger  # A plain `status` reads no events, and is quicker without these.
        from harness.tasks.summary import summarize_period

        board = replace(board, since=summarize_period(Ledger(choose_database(repository)), since))
    if json:
        output.print_json(board)
    else:
        show_board(board, show_all=all)
