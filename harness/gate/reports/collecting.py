"""Finds the reports that a check wrote, within limits and without following links, and turns them into cases."""

import os
import stat
from pathlib import Path

from harness.gate.reports.entries import Entry, Report, Unreadable
from harness.gate.reports.failures import describe_failure
from harness.gate.reports.files import TreeFiles
from harness.gate.reports.go import is_go_report, parse_go
from harness.gate.reports.junit import parse_junit
from harness.gate.reports.naming import name_cases
from harness.model.config.policy import PROVIDED_REPORT
from harness.model.gate.cases import Case, Cases
from harness.model.records.results import Details
from harness.project.workspace.workspace import Workspace

_MOST_BYTES, _MOST_FILES = 64 * 2**20, 10_000
_MOST_FAILURES, _MOST_SLOW = 200, 20
_SHORT_NAME = 100


def remove_reports(workspace: Workspace, pattern: str) -> None:
    """Remove whatever would be taken for the report, such as a committed file or one in a kept folder."""
    for path in _list_matches(workspace, pattern):
        if path.parent.resolve() == path.parent and (path.is_symlink() or not path.is_dir()):
            path.unlink()


def collect_reports(workspace: Workspace, pattern: str) -> Report:
    """Read all that a run has reported, or raise `Unreadable`."""
    paths, room = _list_matches(workspace, pattern), _MOST_BYTES
    if not paths:
        raise Unreadable(f"it wrote no report at {pattern}")
    if len(paths) > _MOST_FILES:
        raise Unreadable(f"it wrote more than {_MOST_FILES:,} reports")
    entries, printed = list[Entry](), ""
    for path in paths:
        try:
            room -= len(data := _read_plain_file(path, room))
            found, output = parse_go(data) if is_go_report(data) else (parse_junit(data), "")
        except Unreadable as error:
            raise Unreadable(f"its report {path.name} {error}") from None
        entries += (_redact(workspace, entry) for entry in found)
        printed += output
    worktree = workspace.worktree
    files = TreeFiles(workspace.context.repository.paths(worktree.head), str(worktree.path.resolve()))
    return make_report(files, entries, printed)


def _redact(workspace: Workspace, entry: Entry) -> Entry:
    """Redact the texts that may be cut short, after which a secret in them would no longer be known."""
    if not (entry.message or entry.output or len(entry.name) > _SHORT_NAME):
        return entry
    redact = workspace.context.project.ledger.secrets.redact_text
    return entry._replace(name=redact(entry.name), message=redact(entry.message), output=redact(entry.output))


def make_report(files: TreeFiles, entries: list[Entry], printed: str) -> Report:
    """Name the entries, and keep the details of the first failures and of the slowest tests."""
    named: dict[str, tuple[Case, Entry]] = {}
    for case, entry in name_cases(entries, files):
        if case.id not in named or named[case.id][0].outcome != "fail":
            named[case.id] = case, entry
    cases = Cases(case for case, _ in named.values())
    failures = {id: describe_failure(*named[id], files) for id in list(cases.failing)[:_MOST_FAILURES]}
    slowest = sorted(named.values(), key=lambda each: -each[1].seconds)[:_MOST_SLOW]
    seconds = {case.id: round(entry.seconds, 3) for case, entry in slowest if 0 < entry.seconds < 10**9}
    return Report(cases, Details(failures=failures, slowest=seconds), printed)


def _list_matches(workspace: Workspace, pattern: str) -> list[Path]:
    if pattern != PROVIDED_REPORT:
        return sorted(workspace.worktree.path.resolve().glob(pattern))
    path = Path(workspace.variables["HARNESS_JUNIT"])
    return [path] if os.path.lexists(path) else []


def _read_plain_file(path: Path, room: int) -> bytes:
    try:
        if path.resolve() != path:
            raise Unreadable("is a link, or is behind one")
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise Unreadable("is not a plain file")
            data = file.read(room + 1)
    except (OSError, RuntimeError) as error:  # The second is a loop of links.
        raise Unreadable(f"cannot be read ({error})") from None
    if len(data) > room:
        raise Unreadable(f"takes the reports past {_MOST_BYTES >> 20} MiB")
    if not data.strip():
        raise Unreadable("is empty")
    return data
