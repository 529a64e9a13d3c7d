"""Copies all that the ledger knows and all the work that it names. It is safe beside a running controller."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

from harness import __version__
from harness.agents.attempts.unsaved import copy_unsaved
from harness.ledger.audit import find_broken_link
from harness.ledger.reader import Reader
from harness.model.base.errors import Broken, Refused
from harness.model.base.ids import Digest, Sha, TaskId, digest_bytes
from harness.model.records.work import Work
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git import exchange
from harness.system.git.remote import get_tracking_ref
from harness.system.process.files import write_atomically
from harness.tasks.lost_work import drop_dead_refs
from harness.tools.archive import bundle


@dataclass(frozen=True)
class Saved:
    path: str
    events: int
    artifacts: int
    refs: int
    has_key: bool
    left_out: list[Digest]
    """Artifacts whose bytes were damaged."""


def save_backup(project: Project, destination: Path | None, *, archive: bool, with_key: bool = False) -> Saved:
    """Write a backup as an archive or a folder, by default in the home.

    Events are copied first: whatever they name was stored before them, so the rest can only be newer.
    """
    require_owner("copy the ledger")
    ledger = project.ledger
    if not ledger.database.exists:
        raise Refused("backup.nothing", "this repository has no ledger yet.", "harness add TITLE")
    drop_dead_refs(project)  # Git can bundle none while one is there.
    path = destination.resolve() if destination else _default_path(project)
    with bundle.open_for_writing(path, archive=archive) as folder:
        with (
            ledger.database.transaction(writes=False) as sql,
            (folder / bundle.EVENTS).open("w", encoding="ascii") as file,
        ):
            if problem := find_broken_link(sql):
                raise Broken("ledger.damaged", f"no copy was made, because {problem}.", "harness ledger check")
            file.writelines(json.dumps(dict(row)) + "\n" for row in sql.each("SELECT * FROM events ORDER BY seq"))
            events, head = Reader(sql).head()
            building = [task for task in Reader(sql).open_tasks() if task.ownership.claim]
        copied, left_out = _copy_artifacts(project, folder / bundle.ARTIFACTS)
        if project.is_shared and (remote := project.remote):
            project.fetch(remote)
            exchange.obtain_all(project.repository, remote)
        target = project.repository.objects.find(project.target_ref)
        copies = copy_unsaved(project)
        unsaved = _find_newer_work(project, building) | copies
        refs = bundle.save_refs(
            project.repository, project.target_ref if target else None, _find_published_tip(project), folder
        )
        # Only the backup names these.
        project.repository.drop_refs(ref for each in copies.values() for ref in each.refs)
        if with_key := with_key and project.home.key.exists():
            write_atomically(folder / bundle.KEY, project.home.key.read_bytes())
        manifest = bundle.Manifest(
            harness=__version__, events=events, head=head, artifacts=copied, refs=refs, target=target, unsaved=unsaved
        )
        (folder / bundle.MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return Saved(str(path), events, len(copied), len(refs), with_key, left_out)


def _find_newer_work(project: Project, building: list[Task]) -> dict[TaskId, Work]:
    """Find the work that these tasks have handed in since the events were copied."""
    with project.ledger.read() as reader:
        now = {task.id: reader.task(task.id).build.work for task in building}
    return {task.id: new for task in building if (new := now[task.id]) and new != task.build.work}


def _default_path(project: Project) -> Path:
    return project.folder / "backups" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.getpid()}.tar.gz"


def _find_published_tip(project: Project) -> Sha | None:
    """Return the remote's tip of the target, or None. Any new clone has that history, so a backup leaves it out."""
    remote = project.remote or project.repository.default_remote()
    return project.repository.objects.find(get_tracking_ref(remote, project.target)) if remote else None


def _copy_artifacts(project: Project, folder: Path) -> tuple[tuple[Digest, ...], list[Digest]]:
    """Copy the artifacts into a folder, and return those that were copied and those that are damaged."""
    folder.mkdir()
    copied, damaged = [], []
    for artifact in sorted(project.ledger.artifacts):
        if (data := project.ledger.artifacts.store.read(artifact)) is None:
            continue  # It has just been collected.
        if digest_bytes(data) == artifact:
            (folder / artifact).write_bytes(data)
            copied.append(artifact)
        else:
            damaged.append(artifact)
    return tuple(copied), damaged
