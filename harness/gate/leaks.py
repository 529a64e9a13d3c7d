"""Finds what a change would publish of the owner's: a known secret, or a line of a copied file."""

import re
from collections.abc import Iterator, Mapping

from harness.model.base.documents import decode_lossily
from harness.model.base.patches import list_changed_lines
from harness.model.records.work import Finding
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Rework
from harness.project.secrets import find_added_secrets, read_small_files
from harness.project.workspace.context import Context
from harness.system.git.command import decode_output
from harness.system.git.history import find_files_holding

_SHORTEST_LINE = 8
_WORD = re.compile(r"\w+")


def check_for_secrets(context: Context, changeset: Changeset) -> Rework | None:
    """Return findings for each candidate that adds a known secret which the target does not hold, or None."""
    _ = context.provided  # Their secrets are learnt as they are listed.
    secrets, findings = context.project.ledger.secrets, {}
    for task, work in changeset.candidates.items():
        if found := find_added_secrets(context.repository, secrets, context.base.trusted, work.commit, work.paths):
            findings[task] = [
                Finding(source="scope", path=path, text=f"it writes the secret {name} into {path}; take that out")
                for path, name in list(found.items())[:50]
            ]
    return Rework(findings=findings) if findings else None


def find_copied_lines(context: Context, patches: Mapping[str, str]) -> dict[str, str]:
    """Return a risk for each file that gains a line of a copied file. Only the owner knows if that line is private."""
    origins = dict(_read_copied_lines(context))
    risks = {}
    for path, patch in patches.items() if origins else ():
        added = "\n".join(list_changed_lines(patch, "+"))
        words = set(_WORD.findall(added))  # So that few lines need be searched for.
        copied = (line for line in origins if words.issuperset(_WORD.findall(line)) and line in added)
        new = (
            line for line in copied if not find_files_holding(context.repository, context.base.trusted, [line.encode()])
        )
        if line := next(new, None):
            risks[f"copied:{path}"] = f"it adds a line of your uncommitted {origins[line]} to {path}"
    return risks


def _read_copied_lines(context: Context) -> Iterator[tuple[str, str]]:
    for name, content in read_small_files(context.provided).items():
        for line in map(str.strip, decode_lossily(content).splitlines()):
            if len(line) >= _SHORTEST_LINE and line.isprintable() and _WORD.search(line):
                yield line, decode_output(name)
