import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from harness.agents.adapters.transcripts.events import TranscriptEvent
from harness.agents.attempts.external import Claimed
from harness.agents.attempts.inspection import Inspection
from harness.agents.roster import Agents
from harness.cli import output
from harness.cli.web.adding import NewTask
from harness.cli.web.api import VIEWS
from harness.cli.web.deciding import Action, Moved
from harness.gate.contract_actions import Contracts
from harness.gate.results.overview import TargetTests
from harness.gate.reviewer_trial import ReviewerTrial
from harness.lane.receipts.verifying import Verification
from harness.ledger.audit import Audit
from harness.memory.lessons import Lessons
from harness.memory.messages import Messages
from harness.memory.outside import SharedMemory
from harness.memory.rollup import RollUp
from harness.memory.search import Found
from harness.memory.sync import Pulled
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.config.plan import Contract, Plan
from harness.model.config.policy import Policy, Settings
from harness.model.design.pins import Concept
from harness.model.memory.handoffs import Handoff, NewHandoff
from harness.model.records.brief import Brief
from harness.model.records.events import Entry
from harness.model.records.receipt import Envelope, Statement
from harness.model.records.reports import (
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
from harness.scheduler.dry_run import DryRun
from harness.scheduler.notifications import Notice
from harness.scheduler.plan_dry_run import PlanDryRun
from harness.scheduler.run import Promotion, RunSummary
from harness.scheduler.stopping import StopResult
from harness.scheduler.taking import Taken
from harness.tasks import report
from harness.tasks.budget import BudgetReport
from harness.tasks.contracts.versions import Difference
from harness.tasks.history import TaskStory
from harness.tasks.overview import Overview
from harness.tasks.plans.issues import Imported
from harness.tasks.plans.loading import Loaded
from harness.tools.archive.artifacts import Removed
from harness.tools.archive.backup import Saved
from harness.tools.archive.bundle import Manifest
from harness.tools.archive.forgetting import Forgotten
from harness.tools.archive.restore import Restored
from harness.tools.design.report import Designs
from harness.tools.onboarding.doctor import Health
from harness.tools.onboarding.drafting import Drafted
from harness.tools.onboarding.init import Initialised
from harness.tools.trials.report import Report
from harness.tools.trials.sampling import Sampling
from harness.tools.trials.suite import Script, Suite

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
    "shared-memory": SharedMemory,
    "contract": Contract,
    "notice": Notice,
    "event": Entry,
    "watch-output": TranscriptEvent,
    "receipt": Statement,
    "envelope": Envelope,
    "init-output": Initialised,
    "doctor-output": Health,
    "plan-output": Loaded,
    "plan-dry-run-output": PlanDryRun,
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
    "dry-run-output": DryRun,
    "stop-output": StopResult,
    "status-output": Overview,
    "report-output": report.Report,
    "tests-output": TargetTests,
    "agents-output": Agents,
    "budget-output": BudgetReport,
    "show-output": TaskStory,
    "claim-output": Claimed,
    "api-new-task": NewTask,
    "take-output": Taken,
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
    **{f"api-{view.name}": view.returns for view in VIEWS},
    "api-decision": Action,
    "api-decision-output": Moved,
}


def schema(name: str | None = None, /, *, out: Path | None = None) -> None:
    """
    Parameters
    ----------
    name
        The schema to print. By default, the names are listed.
    out
        Write every schema into this folder.
    """
    if out:
        out.mkdir(parents=True, exist_ok=True)
        for each in DOCUMENTS:
            (out / f"{each}.schema.json").write_text(_format_schema(each), encoding="utf-8")
    elif name is None:
        output.block("\n".join(DOCUMENTS), indent=0)
    elif name in DOCUMENTS:
        output.print_bytes(_format_schema(name).encode())
    else:
        hint = did_you_mean(name, DOCUMENTS, "`harness schema` lists them")
        raise BadInput("schema.unknown", f'there is no schema "{name}".', hint)


def _format_schema(name: str) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | TypeAdapter(DOCUMENTS[name]).json_schema(), indent=2) + "\n"
