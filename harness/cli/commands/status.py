from pathlib import Path

from harness.cli import output
from harness.cli.board import show_board
from harness.cli.options import Json
from harness.git.repository import Repository
from harness.ledger import status as view
from harness.ledger.database import Database


def status(*, json: Json = False) -> None:
    board = view.status(Database(Repository.at(Path.cwd()).state))
    if json:
        output.document(board)
    else:
        show_board(board)
