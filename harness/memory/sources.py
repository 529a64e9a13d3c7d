"""Reads facts from the folders of Markdown or text that the owner has opted in. It never writes to them."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.ledger.reader import Reader
from harness.memory.mirror import mirror
from harness.memory.outside import parse_shared
from harness.model.base import documents
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.fields import Name, Written
from harness.model.base.ids import digest
from harness.model.base.text import listing, one_line, sanitize, slug
from harness.model.memory.authors import Author
from harness.model.memory.facts import Fact, Source, identify_fact
from harness.model.memory.passages import split_passages
from harness.model.records.events import SourceSet
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.writes import write

EXPORTED_FACTS = ".harness-facts.json"
"""In an export, beside the Markdown, which does not say enough to carry a fact whole."""
_SUFFIXES = (".md", ".markdown", ".txt")
_MOST_FILES, _LARGEST_FILE = 5000, 2**25


class _Named(Written):
    name: Name


@dataclass(frozen=True)
class Folder:
    name: str
    path: str
    facts: int


@dataclass(frozen=True)
class Folders:
    sources: list[Folder]
    notes: list[str]


def add(project: Project, folder: Path, name: str | None) -> Folders:
    require_owner("opt a folder in")
    if not (folder := folder.expanduser().resolve()).is_dir():
        raise BadInput("source.no-folder", f"{folder} is not a folder.", "check the path")
    name = documents.validate(_Named, {"name": name or slug(folder.name)}, "--name", "source").name
    with project.ledger.read() as reader:
        if (taken := reader.memory.sources().get(name)) and taken[0] != str(folder) and Path(taken[0]).exists():
            raise BadInput("source.name-taken", f'the source "{name}" is {taken[0]}.', "choose another with --name")
    return list_sources(project, _import_folder(project, name, folder, _list_files(folder)))


def remove(project: Project, name: str) -> Folders:
    require_owner("remove a source")
    with write(project) as tx:
        require_known(tx, name)
        mirror(tx, name, ())
        tx.append(SourceSet(name=name, folder=None))
    return list_sources(project)


def require_known(reader: Reader, name: str) -> None:
    if name not in (known := reader.memory.sources()):
        hint = did_you_mean(name, known, "harness memory source list")
        raise BadInput("source.unknown", f'there is no source "{name}".', hint)


def list_sources(project: Project, notes: list[str] | None = None) -> Folders:
    notes = [*(notes or ()), *refresh(project)]
    with project.ledger.read() as reader:
        known = reader.memory.sources().items()
        return Folders([Folder(n, path, len(reader.memory.postings(f"@origin:{n}"))) for n, (path, _) in known], notes)


def refresh(project: Project) -> list[str]:
    """Read again the folders in which a file has changed. Return notes on what could not be read."""
    with project.ledger.read() as reader:
        known = reader.memory.sources()
    notes = []
    for name, (path, seen) in known.items():
        try:
            files = _list_files(Path(path))
            notes += _import_folder(project, name, Path(path), files) if digest(files) != seen else []
        except BadInput as error:
            notes.append(f"the source {name} is as it was last read: {error.message}")
    return notes


def _list_files(folder: Path) -> dict[str, tuple[int, int]]:
    """Return each note's size and time. Links and hidden names are skipped: they could lead outside the opt-in."""
    if not os.access(folder, os.R_OK | os.X_OK):
        raise BadInput("source.no-folder", f"{folder} cannot be read.")
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        for file in (Path(parent, n) for n in sorted(names) if n.lower().endswith(_SUFFIXES) and n[0] != "."):
            with suppress(OSError):
                if file.is_file() and not file.is_symlink():
                    found[str(file.relative_to(folder))] = file.stat().st_size, file.stat().st_mtime_ns
        if len(found) > _MOST_FILES:
            raise BadInput("source.too-large", f"{folder} has over {_MOST_FILES:,} notes.", "opt a smaller folder in")
    return found


def _import_folder(project: Project, name: str, folder: Path, files: dict[str, tuple[int, int]]) -> list[str]:
    project.learn_secrets()
    is_export, unread = (folder / EXPORTED_FACTS).is_file(), []
    facts = _read_exported_facts(project, name, folder / EXPORTED_FACTS) if is_export else []
    author = Author(kind="outside", name=name)
    for path, (size, changed) in files.items():
        if is_export and (path.startswith("facts/") or path in ("README.md", "journal.md")):
            continue
        try:
            if size > _LARGEST_FILE:
                raise BadInput("source.too-large", path)
            text = documents.decode((folder / path).read_bytes(), path, "source")
        except (OSError, BadInput):
            unread.append(one_line(path))
            continue
        text = project.ledger.secrets.redact(sanitize(text).encode()).decode()
        source = Source(author=author, at=max(changed, 0) / 1e9, evidence=one_line(path, 300))
        for passage in split_passages(re.sub(r"(?m)^> ?", "", text) if is_export else text):
            facts.append(identify_fact(Fact(id="", type="note", text=passage, sources=(source,), origin=name)))
    with write(project) as tx:
        mirror(tx, name, facts)
        tx.append(SourceSet(name=name, folder=str(folder), seen=digest(files)))
    return [f"{name}: left out {listing(unread)}, as unreadable, not UTF-8 or over 32 MiB"] if unread else []


def _read_exported_facts(project: Project, name: str, file: Path) -> list[Fact]:
    """Read an export's facts, with their types, scopes and expiry.

    They lose the files that they were tied to, which are another repository's.
    """
    return [fact.but(files={}) for fact in parse_shared(project, file.read_bytes(), str(file), name, name).facts]
