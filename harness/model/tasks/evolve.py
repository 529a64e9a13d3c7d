"""Applies each event to the tasks that it names. Nothing here validates: by now the event has happened."""

from harness.model.base.ids import Sha
from harness.model.records import events as ev
from harness.model.records.reports import Usage
from harness.model.records.spend import Spend
from harness.model.records.work import Work
from harness.model.tasks.states import FINISHED, IN_GATE, State
from harness.model.tasks.task import Task

Changes = dict[str, object]

_FRESH_BOUNDS: Changes = {
    "repairs": 0,
    "conflict_repairs": 0,
    "failures": 0,
    "outages": 0,
    "retests": 0,
    "rechecks": 0,
    "proposals": 0,
    "questions": 0,
    "spent": Spend(),
}
_UNSTUCK: Changes = {"question": None, "hold": None}
_UNCHECKED: Changes = {"checked": None, "approved": False, "previewed": False, "lookahead": None}
_UNCLAIMED: Changes = {"claim": None, "holds_resources": False}


def evolve(task: Task, event: ev.Event, at: float) -> Task:
    """Return the task after an event, with its version raised if the event affects it."""
    changes = (
        _apply_board_event(task, event, at) or _apply_build_event(task, event) or _apply_attempt_event(task, event)
    )
    changes = (
        changes or _apply_gate_event(event) or _apply_lane_event(task, event, at) or _apply_contract_event(task, event)
    )
    return task.but(**changes, version=task.version + 1) if changes else task


def _apply_board_event(task: Task, event: ev.Event, at: float) -> Changes:
    match event:
        case ev.TaskMoved(standing=new) if new.state is task.state:
            return {"standing": new}
        case ev.TaskMoved(standing=new):
            moved: Changes = {"standing": new, "since": at, "hold": None, "previewed": False, "remark": None}
            lets_go = new.state in FINISHED or new.state is State.PARKED
            return moved | (_UNCLAIMED if lets_go else {}) | ({} if new.state in IN_GATE else _UNCHECKED)
        case ev.TaskEdited(restart=True):
            restart = _FRESH_BOUNDS | _UNSTUCK | _UNCHECKED | _UNCLAIMED
            restart |= {"planned": task.part_of is not None, "advice": None, "parts": ()}
            return restart | {"spec": event.spec, "owes_build": True, "session": None}
        case ev.TaskEdited():
            return {"spec": event.spec}
        case ev.TaskAsked():
            to_a_task = bool(event.question.message and event.question.for_planner)
            return {"question": event.question, "questions": task.questions + to_a_task} | _UNCLAIMED
        case ev.QuestionLapsed():
            return {"question": None}
        case ev.TaskAnswered():
            return {"answers": (*task.answers, event.exchange)} | _UNSTUCK
        case ev.TaskReplanned(decision="escalate"):
            return {"planned": True}
        case ev.TaskReplanned():
            again: Changes = {"planned": True, "advice": event.advice, "repairs": 0, "conflict_repairs": 0}
            split: Changes = {
                "parts": event.parts,
                "work": None,
                "findings": (),
                "spent": task.spent.plus(event.handed_on),
            }
            return again | _UNSTUCK | (split if event.parts else {})
        case ev.TaskHeld(hold=hold) if hold and (task.landing or hold.until in ("move", "remote")):
            return {"hold": hold}  # Nothing is wrong with the work, so it stays in the preview.
        case ev.TaskHeld():
            return (
                {"hold": event.hold, "previewed": False}
                if event.hold
                else {"hold": None, "not_before": 0} | ({"outages": 0} if task.hold else {})
            )
        case ev.TaskRetried():
            notes = (*task.notes, event.why) if event.why else task.notes
            return _FRESH_BOUNDS | _UNSTUCK | _UNCHECKED | {"cancelled": False, "notes": notes}
        case ev.TaskCancelled():
            return {"cancelled": True, "promoted": None} | _UNCLAIMED
        case ev.DecisionWithdrawn():
            before = ("cancelled", "question", "owes_build", "findings", "notes")
            return {name: getattr(event, name) for name in before} | _UNCLAIMED
    return {}


def _apply_build_event(task: Task, event: ev.Event) -> Changes:
    match event:
        case ev.ClaimGranted():
            return {"claim": event.claim, "last_claim": event.claim.id, "holds_resources": True}
        case ev.ClaimReleased():
            return {"claim": None, "holds_resources": event.keeps_resources}
        case ev.WorkSaved(continues=True):
            return _continue_from(task, event.work)
        case ev.CandidateSubmitted(candidate=new):
            work = Work(**{field: getattr(new, field) for field in Work.model_fields if field != "unsettled"})
            built: Changes = {"candidate": new, "owes_build": False, "findings": (), "failures": 0, "outages": 0}
            claim: Changes = {"claim": None, "last_claim": None, "holds_resources": True, "session": None}
            built |= {"previewed_at": None, "promoted": None, "rechecks": 0}
            return _continue_from(task, work) | built | claim | _UNSTUCK | _UNCHECKED
        case ev.WorkLost() if not task.landed:
            return _forget_commit(task, event.commit)
        case ev.FindingsRaised():
            charged: Changes = {event.charge: getattr(task, event.charge) + 1} if event.charge else {}
            sent_back: Changes = {"owes_build": True, "claim": None, "round": task.round + 1, **charged}
            if _is_own_fault(event):
                sent_back |= {
                    "failed_rounds": task.failed_rounds + 1,
                    "failed_by": task.builder.name if task.builder else "",
                }
            if not event.charge:
                asked = (each for each in event.findings if each.source == "pull-request")
                sent_back |= {"requests": tuple(dict.fromkeys((*task.requests, *asked)))}
            return sent_back | {"findings": (*event.findings, *task.findings)} | _UNSTUCK | _UNCHECKED
    return {}


def _forget_commit(task: Task, commit: Sha) -> Changes:
    """Forget a commit that git has lost, so that whatever made it is owed again."""
    changes: Changes = dict(_UNCHECKED) if task.checked and task.checked.commit == commit else {}
    if task.candidate and task.candidate.commit == commit:
        changes |= {"candidate": None, "owes_build": True} | _UNCHECKED
    if task.work and task.work.commit == commit:
        changes |= {"work": None}
    elif task.work and task.work.with_ignored == commit:
        changes |= {"work": task.work.but(with_ignored=None)}
    return changes


def _is_own_fault(event: ev.FindingsRaised) -> bool:
    return event.charge != "conflict_repairs" and event.findings[0].source != "conflict"


def _apply_attempt_event(task: Task, event: ev.Event) -> Changes:
    match event:
        case ev.OperationStarted(operation=operation) if operation.kind == "build":
            return {"first_build": operation.id} if task.round == 1 and not task.candidate else {}
        case ev.FailureCounted():
            return {"claim": None, "failures": task.failures + 1, "last_failure": event.detail}
        case ev.OutageMet():
            return {"claim": None, "outages": task.outages + 1}
        case ev.SessionKept():
            return {"session": event.session}
        case ev.OperationEnded(usage=usage) if usage:
            spent = task.spent.plus(event.charged, 1 / len(event.tasks))
            return _add_cost(task, usage, len(event.tasks)) | {
                "spent": spent,
                "stops": task.stops + 1 if event.ran_out else 0,
            }
        case ev.OutputReread():
            return _add_cost(
                task.but(**_add_cost(task, event.replaces, len(event.tasks), -1)), event.usage, len(event.tasks)
            )
    return {}


def _add_cost(task: Task, usage: Usage, shared_by: int, sign: int = 1) -> Changes:
    """Return the changes that add a task's share of an attempt's cost or, if `sign` is -1, take it away."""
    if usage.cost_usd is None:
        return {"cost_usd": task.cost_usd, "unpriced_attempts": task.unpriced_attempts + sign}
    cost = round((task.cost_usd or 0) + sign * usage.cost_usd / shared_by, 6)
    return {"cost_usd": cost, "unpriced_attempts": task.unpriced_attempts}


def _apply_gate_event(event: ev.Event) -> Changes:
    match event:
        case ev.ChangesetChecked():
            return {"checked": event.checked, "approved": False}
        case ev.ChecksVoided():
            return _UNCHECKED
        case ev.ReviewRecorded(review=review) if review.reviewer.kind != "owner":
            return {"failures": 0, "outages": 0}
        case ev.ReviewRecorded(review=review) if review.verdict == "approve":
            return {"owes_build": False, "findings": ()} | _UNSTUCK | _UNCHECKED
        case ev.ChangesetApproved():
            return {"approved": True}
    return {}


def _apply_lane_event(task: Task, event: ev.Event, at: float) -> Changes:
    match event:
        case ev.OperationStarted(operation=operation) if operation.kind == "lookahead":
            return {"lookahead": operation.id}
        case ev.OperationStarted(operation=operation) if operation.kind == "train" and task.lookahead:
            return {"lookahead": None}
        case ev.PreviewSet() if task.id in event.preview.tasks:
            return {"previewed": True, "previewed_at": task.previewed_at or at, "holds_resources": False}
        case ev.PreviewSet():
            return {"previewed": False}
        case ev.PromotionAsked():
            return {"promoted": event.subject, "remark": None}
        case ev.PromotionRefused():
            return {"promoted": None, "remark": f"it was not promoted: {event.why}"}
        case ev.LandingDelayed():
            return {"not_before": event.until, "outages": task.outages + 1, "remark": event.why}
        case ev.LandingDeferred():
            return {"remark": event.why}
        case ev.PullRecorded(pull=pull) if not task.pull or pull.head.at >= task.pull.head.at:
            return {"pull": pull, "remark": None}
        case ev.LandingOvertaken():
            return {"retests": task.retests + 1}
        case ev.RechecksCounted():
            return {"rechecks": event.count}
        case ev.LandingIntended():
            return {"landing": True}
        case ev.LandingAbandoned():
            return {"landing": False}
        case ev.LandingObserved():
            return {"landing": False, "landed": event.landing.commit, "cancelled": False} | _UNSTUCK
        case ev.LandingLost():
            undone: Changes = {"landed": None, "pull": None, "promoted": None, "previewed_at": None}
            return undone | {"question": event.question, "owes_build": task.candidate is None}
        case ev.LandingRegained():
            return {"landed": event.commit, "vouched": event.by_owner} | _UNSTUCK
    return {}


def _apply_contract_event(task: Task, event: ev.Event) -> Changes:
    settled: Changes = {"question": None} if task.question and task.question.kind == "contract" else {}
    match event:
        case ev.ContractProposed() if task.id == event.proposal.task:
            return {"proposals": task.proposals + 1, "failures": 0, "outages": 0}
        case ev.ContractAccepted() if task.id == event.acceptance.task:
            return {"failures": 0, "outages": 0}
        case ev.ContractAgreed() if task.id in event.outdated:
            return settled | {"owes_build": True, "claim": None} | _UNCHECKED
        case ev.ContractAgreed() | ev.ContractRecorded() | ev.ContractRetired():
            return settled
    return {}


def _continue_from(task: Task, work: Work) -> Changes:
    return {"work": work, "builders": tuple(dict.fromkeys((*task.builders, work.author)))}
