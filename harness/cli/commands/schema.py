import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from harness.archive.backup import Saved
from harness.archive.bundle import Manifest
from harness.archive.forgetting import Forgotten, Removed
from harness.archive.restore import Restored
from harness.attempts.external import Claimed
from harness.attempts.inspection import Inspection
from harness.board.budget import BudgetReport
from harness.board.overview import Overview
from harness.board.roster import Agents
from harness.board.story import TaskStory
from harness.cli import output
from harness.contracts.versions import Difference
from harness.controller.notices import Notice
from harness.controller.rehearsal import Rehearsal
from harness.controller.run import Promotion, RunSummary
from harness.core.brief import Brief
from harness.core.design.pins import Concept
from harness.core.errors import BadInput, did_you_mean
from harness.core.events import Entry
from harness.core.memory.handoffs import Handoff, NewHandoff
from harness.core.plan import Contract, Plan
from harness.core.policy import Policy, Settings
from harness.core.receipt import Envelope, Statement
from harness.core.reports import (
    AnswerReport,
    AuditReport,
    BuildReport,
    ConsolidationReport,
    DesignReport,
    DraftReport,
    NegotiationReport,
    PlanReport,
    ReviewReport,
)
from harness.design.report import Designs
from harness.gate.contract_desk import Contracts
from harness.gate.measuring import ReviewerTrial
from harness.ledger.audit import Audit
from harness.memory.lessons import Lessons
from harness.memory.messages import Messages
from harness.memory.outside import Shared
from harness.memory.rollup import RollUp
from harness.memory.search import Found
from harness.memory.sync import Pulled
from harness.onboarding.doctor import Health
from harness.onboarding.drafting import Drafted
from harness.onboarding.init import Initialised
from harness.plans.issues import Imported
from harness.plans.loading import Loaded
from harness.receipts.verifying import Verification
from harness.trials.report import Report
from harness.trials.sampling import Sampling
from harness.trials.suite import Script, Suite
from harness.web.actions import Action, Moved
from harness.web.views import VIEWS

DOCUMENTS: dict[str, Any] = {
    "policy": Policy,
    "settings": Settings,
    "plan": Plan,
    "brief": Brief,
    "build-report": BuildReport,
    "review-report": ReviewReport,
    "plan-report": PlanReport,
    "negotiation-report": NegotiationReport,
    "draft-report": DraftReport,
    "audit-report": AuditReport,
    "answer-report": AnswerReport,
    "consolidation-report": ConsolidationReport,
    "design-report": DesignReport,
    "concept": Concept,
    "handoff": NewHandoff,
    "shared-memory": Shared,
    "contract": Contract,
    "notice": Notice,
    "event": Entry,
    "receipt": Statement,
    "envelope": Envelope,
    "init-output": Initialised,
    "doctor-output": Health,
    "plan-output": Loaded,
    "plan-issues-output": Imported,
    "draft-output": Drafted,
    "contract-list-output": Contracts,
    "contract-diff-output": Difference,
    "design-output": Designs,
    "trial-reviewers-output": ReviewerTrial,
    "suite": Suite,
    "suite-script": Script,
    "trial-run-output": Report,
    "trial-sample-output": Sampling,
    "run-output": RunSummary,
    "promote-output": Promotion,
    "dry-run-output": Rehearsal,
    "status-output": Overview,
    "agents-output": Agents,
    "budget-output": BudgetReport,
    "show-output": TaskStory,
    "claim-output": Claimed,
    "context-output": Inspection,
    "memory-search-output": Found,
    "memory-pull-output": Pulled,
    "handoff-save-output": Handoff,
    "handoff-output": RollUp,
    "lesson-list-output": Lessons,
    "message-list-output": Messages,
    "verify-output": Verification,
    "ledger-output": Audit,
    "backup-manifest": Manifest,
    "backup-output": Saved,
    "restore-output": Restored,
    "gc-output": Removed,
    "forget-output": Forgotten,
    **{f"api-{view.name}": view.gives for view in VIEWS},
    "api-decision": Action,
    "api-decision-output": Moved,
}


def schema(name: str | None = None, /, *, out: Path | None = None) -> None:
    """
    Parameters
    ----------
    name
        Which one. By default, their names are listed.
    out
        Write every schema into this folder.
    """
    if out:
        out.mkdir(parents=True, exist_ok=True)
        for each in DOCUMENTS:
            (out / f"{each}.schema.json").write_text(_text(each), encoding="utf-8")
    elif name is None:
        output.block("\n".join(DOCUMENTS), indent=0)
    elif name in DOCUMENTS:
        output.raw(_text(name).encode())
    else:
        hint = did_you_mean(name, DOCUMENTS, "`harness schema` lists them")
        raise BadInput("schema.unknown", f'there is no schema "{name}".', hint)


def _text(name: str) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | TypeAdapter(DOCUMENTS[name]).json_schema(), indent=2) + "\n"
