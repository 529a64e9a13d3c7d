"""Has a request in prose drafted into a plan file, and checked by a second agent. Nothing is put on the board."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import tomlkit

from harness.agents.adapters.protocol import Failure
from harness.agents.adapters.registry import find_program
from harness.agents.attempts.briefs import make_bare_brief
from harness.agents.attempts.standalone import ask_agent
from harness.model.base import documents
from harness.model.base.errors import BadInput, Refused
from harness.model.base.ids import POLICY_FILE
from harness.model.base.text import one_line
from harness.model.config.kinds import CAPABILITIES
from harness.model.config.plan import Obligation, Plan
from harness.model.config.policy import Policy
from harness.model.gate import verdicts
from harness.model.records.brief import Brief
from harness.model.records.reports import AuditReport, DraftReport, Report
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.tasks.plans import loading, reading

R = TypeVar("R", bound=Report)


@dataclass(frozen=True)
class Drafted:
    path: str
    drafted_by: str
    audited_by: str | None
    obligations: list[str]
    tasks: list[str]
    contracts: list[str]
    missed: list[str]
    """Obligations that the second agent found."""
    uncovered: list[str]
    unquoted: list[str]
    """Sentences of the request that no obligation quotes any part of."""
    notes: list[str]


def draft_plan(project: Project, request_file: Path, out: Path | None, on_progress: Callable[[str], None]) -> Drafted:
    """Have one agent draft a plan from a request and another look for omissions, then write it as TOML."""
    require_owner("draft a plan")
    request, out = reading.read_request(request_file), out or request_file.with_suffix(".plan.toml")
    if out.suffix.lower() != ".toml" or out.exists() or not out.parent.is_dir():
        why = "already exists" if out.exists() else "is not a .toml file in a folder that exists"
        raise BadInput("plan.cannot-write", f"{out} {why}.", "name another file with --out")
    context = Context(project, project.base(), f"draft-{os.getpid()}")
    (drafter, auditor), notes = _choose_agents(context.policy), []
    with project.ledger.read() as reader:
        taken = [*reader.task_ids(), *reader.obligations()]
    brief = make_bare_brief(context, "plan").but(request=request)
    on_progress(f"{drafter} is drafting the plan")
    plan = _ask_for_plan(
        context, drafter, brief.but(purpose="draft"), DraftReport, partial(_parse_draft, context, request, out, taken)
    )
    first = {each.id for each in plan.obligation}
    try:
        if not auditor:
            raise Refused("plan.no-auditor", "no second agent is installed.")
        on_progress(f"{auditor} is looking for what it missed")
        audit = brief.but(purpose="audit", draft=_as_toml(plan))
        plan = _ask_for_plan(context, auditor, audit, AuditReport, partial(_add_missing, plan, request, taken))
    except Refused as refused:
        auditor, notes = None, [f"The draft was not checked for omissions: {refused.message}"]
    plan = plan.but(request=os.path.relpath(request_file, out.parent))
    ids, covered = [each.id for each in plan.obligation], {id for task in plan.task for id in task.covers}
    result = Drafted(
        path=str(out),
        drafted_by=drafter,
        audited_by=auditor,
        obligations=ids,
        tasks=[task.id for task in plan.task],
        contracts=[contract.id for contract in plan.contract],
        missed=[id for id in ids if id not in first],
        uncovered=[id for id in ids if id not in covered],
        unquoted=_find_unquoted(request, plan),
        notes=notes,
    )
    with out.open("x", encoding="utf-8") as file:
        file.write(_format_preface(result) + _as_toml(plan))
    return result


def _choose_agents(policy: Policy) -> tuple[str, str | None]:
    """Return the agent that drafts, and the one that audits or None.

    The second is of another family where there is one, and otherwise a fresh session.
    """
    roles = policy.roles
    installed = [
        name for name in dict.fromkeys((*roles.plan, *roles.review, *roles.build)) if find_program(policy.agents[name])
    ]
    if not installed:
        raise Refused("plan.no-planner", "no agent is installed to draft a plan.", f"see [roles] in {POLICY_FILE}")
    first, *rest = (verdicts.make_actor(name, policy) for name in installed)
    others = [
        *(each for each in rest if not verdicts.may_share_family(each, first)),
        *rest,
        *([first] if CAPABILITIES[first.kind].starts_fresh else []),
    ]
    return first.name, others[0].name if others else None


def _ask_for_plan(context: Context, name: str, brief: Brief, model: type[R], use: Callable[[R], Plan]) -> Plan:
    if isinstance(plan := ask_agent(context, name, f"a plan's {brief.purpose}", brief, model, use), Failure):
        raise Refused(
            "plan.no-draft", f"{name} gave nothing usable: {plan.detail}", "`harness log` names what it wrote"
        )
    return plan


def _parse_draft(context: Context, request: str, out: Path, taken: list[str], report: DraftReport) -> Plan:
    """Turn an agent's draft into a plan, and raise unless it would load."""
    contracts = [_decode_contract(each) | {"agreed": False} for each in report.contracts]
    obligations = [each.model_dump() for each in report.obligations]
    written = {"obligation": obligations, "task": [_drop_nulls(each) for each in report.tasks], "contract": contracts}
    plan = documents.validate(Plan, written, "the draft", "plan")
    if any(isinstance(each.data_schema, str) for each in plan.contract):
        raise BadInput("contract.bad-schema", "a schema is not an object.", "give the schema itself")
    reading.refuse_misquotes(plan.obligation, request, "the draft")
    _refuse_taken([*(each.id for each in plan.obligation), *(each.id for each in plan.task)], taken)
    plan, landed = reading.validate_plan(plan, out), loading.read_landed_contracts(context.project, plan)
    with context.project.ledger.write_and_roll_back() as tx:
        loading.apply_plan(tx, plan, "the draft", context.policy, landed)
    _as_toml(plan)
    return plan


def _add_missing(plan: Plan, request: str, taken: list[str], report: AuditReport) -> Plan:
    missing = [documents.validate(Obligation, each.model_dump(), "the answer", "plan") for each in report.missing]
    reading.refuse_misquotes(missing, request, "the answer")
    for place, each in enumerate(missing):
        _refuse_taken([each.id], [*taken, *(other.id for other in (*plan.obligation, *missing[:place]))])
    return plan.but(obligation=(*plan.obligation, *missing))


def _refuse_taken(ids: list[str], taken: list[str]) -> None:
    if clashes := [id for id in ids if id in taken]:
        raise BadInput("plan.duplicate-id", f"these ids are in use already: {', '.join(clashes)}.", "choose others")


def _drop_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _decode_contract(contract: dict[str, Any]) -> dict[str, Any]:
    """Parse a drafted contract's schema and examples, which a vendor's structured output can hold only as text."""
    texts = {key: contract[key] for key in ("schema", "examples") if isinstance(contract.get(key), str)}
    return _drop_nulls(contract) | {
        key: documents.parse(text.encode(), f"{key}.json", "plan") for key, text in texts.items()
    }


def _as_toml(plan: Plan) -> str:
    try:
        return tomlkit.dumps(plan.model_dump(mode="json", exclude_defaults=True))
    except ValueError:
        raise BadInput("plan.invalid", "a plan file cannot hold a null.", "leave out examples that have one") from None


def _find_unquoted(request: str, plan: Plan) -> list[str]:
    """Return the sentences of the request that no obligation quotes any part of."""
    passages = (each.strip() for each in re.split(r"(?<=[.!?])\s+|\n\s*\n|\n\s*(?:[-*+]|\d+\.)\s|(?m:^#.*$)", request))
    quotes = [each.quote for each in plan.obligation]
    left = (p for p in passages if p and not any(reading.is_quoted(q, p) or reading.is_quoted(p, q) for q in quotes))
    return [one_line(passage, 160) for passage in left]


def _format_preface(result: Drafted) -> str:
    checked = f", and checked for omissions by {result.audited_by}" if result.audited_by else ""
    lines = [
        f"Drafted by {result.drafted_by}{checked}. Read it before you run it: its commands will be run.",
        *result.notes,
    ]
    lines += [f"No task covers yet: {', '.join(result.uncovered)}"] if result.uncovered else []
    lines += [f"No obligation quotes: {passage}" for passage in result.unquoted]
    return "".join(f"# {one_line(line, 400)}\n" for line in lines) + "\n"
