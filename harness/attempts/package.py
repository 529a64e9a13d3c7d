"""Compiles what an attempt is given: the brief, and the prompt that is rendered from it."""

import json
import re
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.bundled import bundled
from harness.core import documents, text
from harness.core.brief import Assignment, Brief, Change, CheckSummary, Document
from harness.core.errors import BadInput
from harness.core.ids import POLICY_FILE, Sha
from harness.core.policy import Base
from harness.core.records import Checked
from harness.core.task import Changeset, Task
from harness.git.command import decoded
from harness.git.repository import Repository
from harness.workspace.context import Context

DIFF_BUDGET = 200_000
"""Characters of diff in a reviewer's prompt: roughly a quarter of a 200,000-token context."""


def build_brief(context: Context, task: Task, changeset: Changeset, base: Sha, conflicts: tuple[str, ...]) -> Brief:
    return Brief(
        role="build",
        round=task.round,
        base=base,
        tasks=(_assignment(task),),
        contracts=tuple(contract for contract in changeset.contracts if task.id in contract.parties),
        context=context_documents(context.repository, context.base),
        checks=tuple(CheckSummary(name=check.name, command=check.run) for check in context.policy.check),
        paths=context.policy.paths,
        protected=(POLICY_FILE, *context.policy.protected),
        earlier_work=task.work.commit if task.work else None,
        conflicts=conflicts,
        findings=task.findings,
    )


def review_brief(context: Context, changeset: Changeset, checked: Checked) -> Brief:
    """Nothing in it names a builder, or repeats what a builder or another reviewer said."""
    return Brief(
        role="review",
        round=max(task.round for task in changeset.tasks),
        base=checked.base,
        tasks=tuple(map(_assignment, changeset.tasks)),
        contracts=changeset.contracts,
        context=context_documents(context.repository, context.base),
        checks=tuple(CheckSummary(name=run.name, command=run.command) for run in checked.runs),
        conflicts=tuple(path for candidate in changeset.candidates.values() for path in candidate.conflicts),
        change=_change(context, checked.base, checked.commit),
    )


def context_documents(repository: Repository, base: Base) -> tuple[Document, ...]:
    """As committed on the target, so a candidate cannot rewrite its own reviewer's instructions."""
    found = []
    for path in base.policy.context:
        if (content := repository.objects.file(base.commit, path)) is None:
            message = f'{POLICY_FILE}: context: "{path}" is not a file on {base.target}.'
            raise BadInput("policy.missing-context", message, "commit it, or take it out of `context`")
        found.append(Document(path=path, text=documents.decode(content, path, "policy")))
    return tuple(found)


def render(brief: Brief, full_diff: str) -> str:
    return _templates().get_template(f"{brief.role}.md").render(brief=brief, full_diff=full_diff) + "\n"


def _assignment(task: Task) -> Assignment:
    spec = task.spec
    return Assignment(
        id=spec.id, title=spec.title, brief=spec.brief, criteria=spec.criteria, paths=spec.paths, owner_notes=task.notes
    )


def _change(context: Context, old: Sha, new: Sha) -> Change:
    """Binary files are left out, then whole files from the largest down, until the rest fits. None is cut short."""
    whole = context.repository.diff(old, new, "--patch")
    patches = [decoded(patch) for patch in re.split(rb"(?m)^(?=diff --git )", whole) if patch]
    room, shown = DIFF_BUDGET, set()
    for patch in sorted((patch for patch in patches if "\nBinary files " not in patch), key=len):
        if (room := room - len(patch)) >= 0:
            shown.add(patch)
    return Change(
        paths=tuple(context.repository.changed(old, new)),
        diff="".join(patch for patch in patches if patch in shown),
        left_out=tuple(_path_of(patch) for patch in patches if patch not in shown),
        full_diff=context.project.ledger.artifacts.put(whole),
    )


def _path_of(patch: str) -> str:
    header = patch.partition("\n")[0]
    return re.split(r' "?b/', header)[-1].removesuffix('"')


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(bundled("agents")), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(
        quoted=text.quoted,
        fenced=text.fenced,
        one_line=text.one_line,
        shell=text.shell,
        json=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    )
    return templates
