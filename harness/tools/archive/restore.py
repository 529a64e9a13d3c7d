"""Puts a backup or an export in place. All of it is checked first, and whatever it replaces is kept.

A backup is older than the target, so what has landed since is recorded, and not built or landed again.
"""

import json
import logging
import sqlite3
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from harness.lane.destinations.preview import update_preview_branch
from harness.lane.receipts.keys import load_listed_key
from harness.lane.receipts.verifying import verify
from harness.ledger.audit import find_broken_link, replay
from harness.ledger.database import Database
from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.ledger.sqlite import Sqlite
from harness.model.base.errors import BadInput, HarnessError, Refused
from harness.model.base.ids import POLICY_FILE, Sha, TaskId, digest_bytes
from harness.model.base.text import listing
from harness.model.records import events as ev
from harness.model.records.events import WorkSaved
from harness.model.records.work import Landing
from harness.model.tasks.states import FINISHED
from harness.model.tasks.status import derive_status
from harness.project.controller_lock import hold_controller_lock
from harness.project.home import Home, require_owner
from harness.project.ledgers import choose_database, holds_work, remember_database
from harness.project.project import Project
from harness.system.git import exchange, history
from harness.system.git.repository import Repository
from harness.system.process.files import write_atomically
from harness.tasks.operations import record_interruption
from harness.tasks.rework import park
from harness.tasks.writes import write
from harness.tools.archive import bundle

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Restored:
    events: int
    artifacts: int
    refs: int
    replaced: str | None
    """Where the ledger that was here has been put."""
    notes: list[str]
    next: str


def restore(repository: Repository, source: Path, *, replace: bool) -> Restored:
    """Restore a backup into whichever database `HARNESS_LEDGER` names, which this clone then uses."""
    require_owner("restore the ledger")
    project = Project(repository, Home.from_environment(), choose_database(repository, moving=True))
    state = repository.state
    state.mkdir(mode=0o700, exist_ok=True)
    with (
        hold_controller_lock(project, "stop it first"),
        bundle.open_for_reading(source, state) as folder,
        tempfile.TemporaryDirectory(dir=state, prefix=".restoring-") as scratch,
    ):
        manifest = _read_manifest(folder, source)
        draft = _build_draft(folder, manifest, Path(scratch), source)
        if not replace and (loss := _explain_loss(project.ledger.database, draft)):
            raise Refused("restore.not-empty", f"the ledger here {loss}.", f"harness ledger restore {source} --replace")
        _refuse_if_hosts_live(project)
        for artifact in manifest.artifacts:
            file = folder / bundle.ARTIFACTS / artifact
            if not file.is_file() or digest_bytes(file.read_bytes()) != artifact:
                raise bundle.damaged_error(source, f"artifact {artifact[:12]} is missing or changed")
        bundle.restore_refs(project.repository, folder, manifest, source)
        draft.close()
        replaced = project.ledger.database.replace_with(draft.path, time.strftime("replaced-%Y-%m-%d-%H%M%S"))
        remember_database(repository, project.ledger.database)
        for artifact in manifest.artifacts:
            project.ledger.artifacts.put_exactly((folder / bundle.ARTIFACTS / artifact).read_bytes())
        if (folder / bundle.KEY).is_file() and not project.home.key.exists():
            project.home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(project.home.key, (folder / bundle.KEY).read_bytes(), durable=True)
        with write(project) as tx:
            for task, files in manifest.unsaved.items():
                if found := tx.find_task(task):
                    tx.append(WorkSaved(tasks=(task,), work=files, continues=found.build.is_needed))
        with project.ledger.read() as reader:
            running = reader.running()
        for operation in running:
            if not (project.jobs / operation.id).exists():  # One that is still here is the next run's to collect.
                record_interruption(project, operation)
        caught_up = record_later_landings(project, manifest.target)
        if project.is_shared and (remote := project.remote) and any("/tasks/" in ref for ref in manifest.refs):
            exchange.share(repository, remote, *exchange.KEPT)
        with suppress(HarnessError):
            if project.base().policy.landing.has_preview:
                update_preview_branch(project.repository, project.build_base())
    notes, next = _advise_next_step(project, manifest)
    notes = [*caught_up, *notes]
    return Restored(manifest.events, len(manifest.artifacts), len(manifest.refs), replaced, notes, next)


def _refuse_if_hosts_live(project: Project) -> None:
    if project.is_shared:
        with project.ledger.read() as reader:
            if live := [host.name for host in reader.hosts() if host.is_there]:
                message = f"hosts are working from this ledger: {listing(live)}."
                raise Refused("restore.hosts", message, f"harness host drain {live[0]}")


def _read_manifest(folder: Path, source: Path) -> bundle.Manifest:
    try:
        written = json.loads((folder / bundle.MANIFEST).read_bytes())
        if written["format"] > bundle.FORMAT:
            raise BadInput("backup.too-new", f"{source} was made by a newer harness.", "upgrade harness")
        return bundle.Manifest.model_validate(written)
    except (OSError, ValueError, LookupError, TypeError):
        raise bundle.damaged_error(source, f"it has no readable {bundle.MANIFEST}") from None


def _build_draft(folder: Path, manifest: bundle.Manifest, scratch: Path, source: Path) -> Sqlite:
    """Build a scratch ledger from the backup's events, and raise unless their chain is whole."""
    draft = Sqlite(scratch)
    with draft.transaction(writes=True) as sql:
        try:
            with (folder / bundle.EVENTS).open("rb") as lines:
                for row in map(json.loads, lines):
                    sql.insert("events", seq=row["seq"], at_ms=row["at_ms"], body=row["body"], hash=row["hash"])
        except (OSError, ValueError, LookupError, TypeError, sqlite3.Error):
            raise bundle.damaged_error(source, f"its {bundle.EVENTS} cannot be read") from None
        if problem := find_broken_link(sql):
            raise bundle.damaged_error(source, problem)
        if Reader(sql).head() != (manifest.events, manifest.head):
            raise bundle.damaged_error(source, "its newest events are missing")
        replay(sql)
    return draft


def _explain_loss(current: Database, draft: Database) -> str | None:
    """Return why replacing the current ledger would lose something, or None.

    A ledger that knows only its target has nothing to lose.
    """
    try:
        if not current.exists:
            return None
        with current.transaction(writes=False) as sql:
            (seq, head), has_work = Reader(sql).head(), holds_work(sql)
    except HarnessError:
        if isinstance(current, Sqlite) and not current.path.exists():
            return None
        return "cannot be read, and may hold more than the backup"
    with draft.transaction(writes=False) as sql:
        is_earlier = sql.value("SELECT hash FROM events WHERE seq = :seq", seq=seq) == head
    return "has events that the backup lacks" if has_work and not is_earlier else None


def _advise_next_step(project: Project, manifest: bundle.Manifest) -> tuple[list[str], str]:
    """Return notes for the owner, and the command to run next."""
    tip = project.repository.branch(project.target)
    if manifest.target and not (tip and project.repository.contains(tip, manifest.target)):
        lacks = f"{project.target} here lacks commits that it had at the backup. They have been restored, on no branch."
        return [lacks], f"git switch {project.target} && git merge {manifest.target[:12]}"
    try:
        load_listed_key(project.home, project.base())
    except Refused:
        unlisted = f"This machine's key is not among the signers. `harness init` adds it to {POLICY_FILE}."
        return [unlisted], "harness init"
    except HarnessError as error:
        return [error.message], error.hint or "harness doctor"
    return [], "harness status"


def record_later_landings(project: Project, since: Sha | None) -> list[str]:
    """Record what has landed since the backup, and return notes for the owner.

    A receipt that verifies completes its tasks. A commit that only names a task parks it.
    """
    if not since or not (tip := project.repository.objects.find(project.target_ref)):
        return []
    commits = {commit.sha: commit for commit in history.log(project.repository, f"{since}..{tip}")}
    if not any(commit.tasks for commit in commits.values()):
        return []
    landings, landed, doubtful = _find_verified_landings(project, f"{since}..{tip}", commits), [], []
    with write(project) as tx:
        for landing in landings:
            landed += _mark_landed(tx, landing)
        for commit in commits.values():
            for task in filter(None, map(tx.find_task, commit.tasks)):
                if task.state not in FINISHED and not task.delivery.landing:
                    park(tx, [task.id], f"{commit.sha[:10]} may be its landing, but has no receipt that verifies")
                    doubtful.append(task.id)
    notes = [f"Landed since the backup, as their receipts show: {listing(landed)}."] if landed else []
    return notes + ([f"Parked, as they may have landed since the backup: {listing(doubtful)}."] if doubtful else [])


def _find_verified_landings(project: Project, span: str, commits: dict[Sha, history.Commit]) -> list[Landing]:
    try:
        verdicts = verify(project, span, (), strict=False, fetch=True).commits
    except HarnessError as error:
        _LOG.info("the landings since the backup could not be verified: %s", error.message)
        return []
    landings = []
    for receipt, group in groupby((each for each in verdicts if each.result == "verified"), lambda each: each.receipt):
        train = list(group)
        first, last, tasks = commits[Sha(train[0].commit)], commits[Sha(train[-1].commit)], train[0].tasks
        assert first.parent and receipt
        where = {"target": project.target, "base": first.parent, "commit": last.sha, "tree": last.tree}
        landings.append(Landing.model_validate(where | {"receipt": receipt, "tasks": tasks}))
    return landings


def _mark_landed(tx: Writer, landing: Landing) -> list[TaskId]:
    """Move a landing's tasks straight to `landed`, and return them.

    Only this skips states: the events in between were lost with the newer ledger.
    """
    tasks = [task.id for task in map(tx.find_task, landing.tasks) if task and not task.delivery.landed]
    tx.append(ev.LandingObserved(tasks=tuple(tasks), landing=landing))
    for task in map(tx.task, tasks):
        tx.append(ev.TaskMoved(tasks=(task.id,), standing=derive_status(task, tx.changeset(task.id), ())))
        tx.touched.update(dict.fromkeys(tx.dependants(task.id)))
    return tasks
