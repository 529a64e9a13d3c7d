"""Compiles what an attempt is given: the brief, and the prompt that is rendered from it."""

import json
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.bundled import bundled
from harness.core import documents, text
from harness.core.brief import Assignment, Brief, Change, CheckSummary, Document
from harness.core.errors import BadInput
from harness.core.ids import POLICY_FILE, Sha
from harness.core.policy import Base
from harness.core.records import Checked, Finding
from harness.core.task import Changeset, Task
from harness.git.patches import by_file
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
        advice=task.advice,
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
        change=_change(context, checked.base, checked.commit).but(weakened=checked.weakened),
    )


def plan_brief(context: Context, task: Task, changeset: Changeset, findings: Sequence[Finding]) -> Brief:
    """What its builder was told, with the findings of every round and the work so far."""
    brief = build_brief(context, task, changeset, task.work.base if task.work else context.base.commit, ())
    change = _change(context, task.work.base, task.work.commit) if task.work else None
    return brief.but(role="plan", findings=tuple(findings), change=change)


def context_documents(repository: Repository, base: Base) -> tuple[Document, ...]:
    """As committed on the target, so a candidate cannot rewrite its own reviewer's instructions."""
    found = []
    for path in base.policy.context:
        if (content := repository.objects.file(base.trusted, path)) is None:
            message = f'{POLICY_FILE}: context: "{path}" is not a file on {base.target}.'
            raise BadInput("policy.missing-context", message, "commit it, or take it out of `context`")
        found.append(Document(path=path, text=documents.decode(content, path, "policy")))
    return tuple(found)


def render(brief: Brief, full_diff: str) -> str:
    return _templates().get_template(f"{brief.role}.md").render(brief=brief, full_diff=full_diff) + "\n"


def _assignment(task: Task) -> Assignment:
    spec = task.spec
    written = spec.model_dump(include={"id", "title", "brief", "criteria", "paths"})
    return Assignment(**written, owner_notes=task.notes, answers=task.answers)


def _change(context: Context, old: Sha, new: Sha) -> Change:
    """Binary files are left out, then whole files from the largest down, until the rest fits. None is cut short."""
    whole = context.repository.diff(old, new, "--patch")
    patches = by_file(whole)
    room, shown = DIFF_BUDGET, set()
    for path, patch in sorted(patches.items(), key=lambda item: len(item[1])):
        if "\nBinary files " not in patch and (room := room - len(patch)) >= 0:
            shown.add(path)
    return Change(
        paths=tuple(context.repository.changed(old, new)),
        diff="".join(patch for path, patch in patches.items() if path in shown),
        left_out=tuple(path for path in patches if path not in shown),
        full_diff=context.project.ledger.artifacts.put(whole),
    )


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
