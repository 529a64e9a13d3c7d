"""Reports the board together with what git says has happened to the target.

It imports little, so that `status` starts quickly.
"""

import json
import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field, replace

from harness.ledger.database import Database
from harness.ledger.status import Status, find_lost_tasks, read_status
from harness.model.base.errors import HarnessError
from harness.project.active_run import ActiveRun, find_active_run
from harness.project.ledgers import choose_database
from harness.system.git import history, notes
from harness.system.git.repository import Repository
from harness.tasks.progress import add_progress

_RECENT = 200
"""Commits and landings looked at, so that a long history costs nothing more."""
_REVERT = re.compile(r"(?i)\b(revert|back(ed)? ?out|roll(ed)? ?back|undo)")
"""A run looks for reverts in every commit. `status` must be quick, so it goes by their subjects."""


@dataclass(frozen=True)
class Move:
    commit: str
    subject: str


@dataclass(frozen=True)
class Period:
    """What happened since some time."""

    start: float
    landed: list[str]
    previewed: list[str]
    attempts: int
    repairs: int
    outages: int
    billed_usd: float
    estimate_usd: float
    unpriced_attempts: int
    tokens: int


@dataclass(frozen=True)
class LiveStatus(Status):
    run: ActiveRun | None = field(default=None, kw_only=True)
    """The run that is alive, if one is."""


@dataclass(frozen=True)
class Overview(LiveStatus):
    without_receipt: list[Move]
    """The target's commits since the first run that no lane landed, newest first. Most are the owner's own."""
    rewritten: list[str]
    """Tasks whose landing's commit the target no longer holds. They are parked unless it holds their change."""
    since: Period | None = None


def read_live_status(repository: Repository, database: Database) -> LiveStatus:
    """Return the board with the run that is alive, and with each task's phase and time."""
    board, run = read_status(database), find_active_run(repository, database)
    add_progress(database, board.tasks, has_run=bool(run))
    return LiveStatus(**vars(board), run=run)


def read_overview(repository: Repository, *, audit: bool = True) -> Overview:
    """Return the board as `status` shows it. If the target may have lost or regained a landing, record that first."""
    database = choose_database(repository)
    board = read_live_status(repository, database)
    if not database.exists:
        return Overview(**vars(board), without_receipt=[], rewritten=[])
    with database.transaction(writes=False) as sql:
        settings = dict(map(tuple, sql.rows("SELECT id, value FROM settings")))
        recent = f"SELECT state, doc FROM landings WHERE state != 'abandoned' ORDER BY seq DESC LIMIT {_RECENT}"
        landings = [json.loads(doc) | {"state": state} for state, doc in sql.rows(recent)]
        lost = find_lost_tasks(sql)
    if not (ref := settings.get("target-ref")):
        return Overview(**vars(board), without_receipt=[], rewritten=[])
    window = ("--first-parent", "--ignore-missing", ref, f"^{settings['first-base']}", "--")
    commits = history.list_latest(repository, _RECENT, *window)
    seen = {commit.sha for commit in commits}
    ours = [each for each in landings if each["state"] == "observed" and each["target"] == board.target]
    absent = history.find_missing_from(repository, ref, [each["commit"] for each in ours if each["commit"] not in seen])
    is_in_doubt = absent or lost or any(_REVERT.search(each.subject) for each in commits if not each.tasks)
    if audit and is_in_doubt and repository.objects.find(ref) != settings.get("audited", "").partition(" ")[2]:
        _audit(repository)
        return read_overview(repository, audit=False)
    gone = f"but {board.target} has been rewritten and no longer holds that commit"
    tasks = [replace(t, reason=f"landed as {t.landed:.10}, {gone}") if t.landed in absent else t for t in board.tasks]
    bases = {each["commit"]: each["base"] for each in landings if each["receipt"]}
    return Overview(
        **vars(replace(board, tasks=tasks)),
        without_receipt=_find_without_receipt(repository, commits, bases),
        rewritten=[task.id for task in tasks if task.landed in absent or task.id in lost],
    )


def _audit(repository: Repository) -> None:
    from harness.project.home import Home
    from harness.project.project import Project
    from harness.tasks.rewrites import audit_if_local  # A plain `status` does without these imports.

    with suppress(HarnessError, OSError):  # Whoever may only read the ledger still sees the board.
        audit_if_local(Project(repository, Home.from_environment()))


def _find_without_receipt(repository: Repository, commits: list[history.Commit], bases: dict[str, str]) -> list[Move]:
    """Return the commits that belong to no landing with a receipt.

    Another machine's landing is known by its git note. Whether to believe the note is for `verify`.
    """
    if others := [commit.sha for commit in commits if commit.receipts and commit.sha not in bases]:
        for commit, lines in notes.read(repository, others).items():
            with suppress(ValueError, LookupError, TypeError):
                bases[commit] = json.loads(b64decode(json.loads(lines[0])["payload"]))["predicate"]["base"]
    moves, down_to = [], None
    for each in commits:
        if each.sha in bases or each.sha == down_to:
            down_to = bases.get(each.sha)
        if down_to is None:
            moves.append(Move(each.sha, each.subject))
    return moves
