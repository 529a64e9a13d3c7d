"""Applies each event to the tasks that it names. Nothing here validates: by now the event has happened."""

from dataclasses import replace

from harness.model.base.ids import Sha, TaskId
from harness.model.records import events as ev
from harness.model.records.reports import Usage
from harness.model.records.work import Candidate, Work
from harness.model.tasks.states import FINISHED, IN_GATE, State
from harness.model.tasks.task import (
    BuildState,
    Counters,
    DerivedStatus,
    GateState,
    History,
    Ownership,
    Replan,
    Stacking,
    Task,
)


def evolve(task: Task, event: ev.Event, at: float) -> Task:
    """Return the task after an event, with its version raised if the event affects it."""
    after = (
        _apply_task_event(task, event, at)
        or _apply_decision(task, event)
        or _apply_build_event(task, event)
        or _apply_attempt_event(task, event)
        or _apply_stack_event(task, event)
        or _apply_gate_event(task, event)
        or _apply_queue_event(task, event, at)
        or _apply_landing_event(task, event)
        or _apply_contract_event(task, event)
    )
    return replace(after, version=task.version + 1) if after else task


def _apply_task_event(task: Task, event: ev.Event, at: float) -> Task | None:
    match event:
        case ev.TaskMoved():
            return _move(task, event.standing, at)
        case ev.TaskEdited(restart=True):
            replan = Replan(planned=task.part_of is not None)
            task = _owe_build(_let_go(_start_over(_take_spec(task, event))))
            return replace(
                task, build=replace(task.build, session=None, interrupted=None), replan=replan, counters=Counters()
            )
        case ev.TaskEdited():
            return _take_spec(task, event)
        case ev.TaskAsked(question=question):
            asked = task.counters.questions + bool(question.message and question.for_planner)
            return replace(_let_go(task), question=question, counters=replace(task.counters, questions=asked))
        case ev.QuestionLapsed():
            return replace(task, question=None)
        case ev.TaskReplanned():
            return _replan(task, event)
        case ev.TaskHeld(hold=None):
            counters = replace(task.counters, outages=0) if task.hold else task.counters
            return replace(task, hold=None, delivery=replace(task.delivery, not_before=0), counters=counters)
        case ev.TaskHeld(hold=hold) if hold and (task.delivery.landing or hold.until in ("move", "remote")):
            return replace(task, hold=hold)  # Nothing is wrong with the work, so it stays in the preview.
        case ev.TaskHeld():
            return replace(task, hold=event.hold, gate=replace(task.gate, previewed=False))
    return None


def _take_spec(task: Task, event: ev.TaskEdited) -> Task:
    return replace(task, spec=event.spec, history=replace(task.history, in_plan=event.planned))


def _move(task: Task, status: DerivedStatus, at: float) -> Task:
    if status.is_paused:
        task = replace(_let_go(task), stack=replace(task.stack, placement=None))
    if status.state is task.state:
        return replace(task, status=status)
    if status.state in FINISHED or status.state is State.PARKED:
        place = None if status.state is State.LANDED else task.stack.place
        task = replace(_let_go(task), stack=replace(task.stack, place=place, placement=None))
    gate = replace(task.gate, previewed=False) if status.state in IN_GATE else GateState()
    return replace(task, status=status, since=at, hold=None, gate=gate, delivery=replace(task.delivery, remark=None))


def _replan(task: Task, event: ev.TaskReplanned) -> Task:
    replan = replace(task.replan, planned=True)
    if event.decision == "escalate":
        return replace(task, replan=replan)
    build, counters = task.build, replace(task.counters, repairs=0, conflict_repairs=0)
    if event.parts:
        replan, build = replace(replan, parts=event.parts), replace(build, work=None, findings=())
        counters = replace(counters, spent=counters.spent.plus(event.handed_on))
    return replace(_unblock(task), replan=replace(replan, advice=event.advice), build=build, counters=counters)


def _apply_decision(task: Task, event: ev.Event) -> Task | None:
    history = task.history
    match event:
        case ev.TaskAnswered():
            return replace(_unblock(task), history=replace(history, answers=(*history.answers, event.exchange)))
        case ev.TaskSteered():
            task = _owe_build(task) if event.attempt else _interrupt(task)
            history = replace(history, notes=(*history.notes, event.text), steers=history.steers + 1)
            return replace(task, build=replace(task.build, is_steered=True), history=history)
        case ev.TaskTaken():
            return _interrupt(task)
        case ev.TaskRetried():
            notes = (*history.notes, event.why) if event.why else history.notes
            return replace(
                _start_over(task), cancelled=False, counters=Counters(), history=replace(history, notes=notes)
            )
        case ev.TaskCancelled():
            return replace(_let_go(task), cancelled=True, build=replace(task.build, promoted=None))
        case ev.TaskClosed():
            delivery = replace(task.delivery, landed=event.commit, closed=event.why)
            return replace(_let_go(_unblock(task)), cancelled=False, delivery=delivery)
        case ev.WorkDiscarded():
            # With no last claim, what an attempt that is still being stopped hands in is not built on.
            task, stack = replace(_start_over(task), ownership=Ownership()), Stacking(moves=task.stack.moves)
            return replace(task, build=BuildState(), stack=stack, history=replace(history, submitted=None))
        case ev.DecisionWithdrawn():
            return replace(
                _let_go(task),
                cancelled=event.cancelled,
                question=event.question,
                build=replace(task.build, is_needed=event.owes_build, findings=event.findings),
                history=replace(history, notes=event.notes),
            )
    return None


def _interrupt(task: Task) -> Task:
    """End the builder's claim and require a build, at no cost in repairs. A contract that is in dispute stays so."""
    dispute = task.question if task.question and task.question.kind == "contract" else None
    build = replace(task.build, interrupted=task.ownership.claim_id or task.build.interrupted)
    return replace(_owe_build(_end_claim(_start_over(replace(task, build=build)))), question=dispute)


def _apply_build_event(task: Task, event: ev.Event) -> Task | None:
    match event:
        case ev.ClaimGranted(claim=claim):
            return replace(task, ownership=Ownership(claim, last_claim=claim.id, holds_resources=True))
        case ev.ClaimReleased():
            return replace(task, ownership=replace(task.ownership, claim=None, holds_resources=event.keeps_resources))
        case ev.WorkSaved(continues=True):
            return _continue_from(task, event.work)
        case ev.CandidateSubmitted():
            return _take_candidate(task, event.candidate)
        case ev.WorkLost() if not task.delivery.landed:
            return _forget_commit(task, event.commit)
        case ev.FindingsRaised():
            return _send_back(task, event)
    return None


def _take_candidate(task: Task, candidate: Candidate) -> Task:
    work = Work(**{field: getattr(candidate, field) for field in Work.model_fields if field != "unsettled"})
    task = replace(task, history=replace(task.history, submitted=work)) if candidate.has_commits else task
    return replace(
        _continue_from(_start_over(task), work),
        ownership=Ownership(holds_resources=True),
        build=BuildState(is_needed=False, work=work, candidate=candidate),
        stack=replace(task.stack, placement=None, seen=()),
        counters=replace(task.counters, failures=0, outages=0, rechecks=0),
    )


def _send_back(task: Task, event: ev.FindingsRaised) -> Task:
    history, counters = replace(task.history, round=task.history.round + 1), task.counters
    if event.charge != "conflict_repairs" and event.findings[0].source != "conflict":  # The work's own fault.
        builder = task.builder.name if task.builder else ""
        history = replace(history, failed_rounds=history.failed_rounds + 1, failed_by=builder)
    if event.charge == "repairs":
        counters = replace(counters, repairs=counters.repairs + 1)
    elif event.charge == "conflict_repairs":
        counters = replace(counters, conflict_repairs=counters.conflict_repairs + 1)
    else:
        asked = (each for each in event.findings if each.source == "pull-request")
        history = replace(history, requests=tuple(dict.fromkeys((*history.requests, *asked))))
    build = replace(task.build, is_needed=True, findings=(*event.findings, *task.build.findings))
    return replace(_end_claim(_start_over(task)), build=build, counters=counters, history=history)


def _forget_commit(task: Task, commit: Sha) -> Task | None:
    """Forget a commit that git has lost, so that whatever made it is done again."""
    after, work = task, task.build.work
    if task.gate.checked and task.gate.checked.commit == commit:
        after = replace(after, gate=GateState())
    if task.build.candidate_commit == commit:
        after = replace(after, build=replace(after.build, candidate=None, is_needed=True), gate=GateState())
    if work and commit in (work.commit, work.with_ignored):
        left = None if work.commit == commit else work.but(with_ignored=None)
        after = replace(after, build=replace(after.build, work=left))
    return None if after is task else after


def _apply_attempt_event(task: Task, event: ev.Event) -> Task | None:
    history, counters = task.history, task.counters
    match event:
        case ev.OperationStarted(operation=operation) if operation.kind == "build":
            is_first = history.round == 1 and not task.build.candidate
            return replace(task, history=replace(history, first_build=operation.id)) if is_first else None
        case ev.FailureCounted():
            counters = replace(counters, failures=counters.failures + 1)
            return replace(_end_claim(task), counters=counters, history=replace(history, last_failure=event.detail))
        case ev.OutageMet():
            return replace(_end_claim(task), counters=replace(counters, outages=counters.outages + 1))
        case ev.SessionKept():
            return replace(task, build=replace(task.build, session=event.session))
        case ev.OperationEnded(usage=usage) if usage:
            spent = counters.spent.plus(event.charged, 1 / len(event.tasks))
            history = replace(history, stops=history.stops + 1 if event.ran_out else 0)
            history = _add_cost(history, usage, len(event.tasks))
            return replace(task, counters=replace(counters, spent=spent), history=history)
        case ev.OutputReread():
            history = _add_cost(history, event.replaces, len(event.tasks), sign=-1)
            return replace(task, history=_add_cost(history, event.usage, len(event.tasks)))
    return None


def _add_cost(history: History, usage: Usage, shared_by: int, sign: int = 1) -> History:
    """Add a task's share of an attempt's cost or, if `sign` is -1, take it away."""
    if usage.cost_usd is None:
        return replace(history, unpriced_attempts=history.unpriced_attempts + sign)
    return replace(history, cost_usd=round((history.cost_usd or 0) + sign * usage.cost_usd / shared_by, 6))


def _apply_stack_event(task: Task, event: ev.Event) -> Task | None:
    stack = task.stack
    match event:
        case ev.BuildStacked():
            beneath = tuple(dict.fromkeys((*stack.beneath, *event.on)))
            return replace(task, stack=replace(stack, beneath=beneath, built_on=stack.built_on | event.on))
        case ev.FootprintSeen():
            return replace(task, stack=replace(stack, seen=event.paths))
        case ev.ChangesetPlaced():
            beneath = tuple(dict.fromkeys((*stack.beneath, *event.beneath)))
            return replace(task, stack=replace(stack, place=event.place, beneath=beneath, placement=event.placement))
        case ev.ChangesetMoved():
            return _move_off(task, event.off)
    return None


def _move_off(task: Task, others: tuple[TaskId, ...]) -> Task:
    """Take a task off others. If only a conflict was to be repaired, it is tried again first: that may have gone."""
    build, beneath = task.build, tuple(other for other in task.stack.beneath if other not in others)
    if {finding.source for finding in build.findings} == {"conflict"} and build.work_commit == build.candidate_commit:
        build = replace(build, is_needed=build.is_steered, findings=())
    stack = replace(task.stack, beneath=beneath, placement=None, moves=task.stack.moves + 1)
    return replace(task, build=build, stack=stack, gate=GateState())


def _apply_gate_event(task: Task, event: ev.Event) -> Task | None:
    match event:
        case ev.ChangesetChecked():
            return replace(task, gate=replace(task.gate, checked=event.checked, approved=False))
        case ev.ChecksVoided():
            return replace(task, gate=GateState())
        case ev.ReviewRecorded(review=review) if review.reviewer.kind != "owner":
            return replace(task, counters=replace(task.counters, failures=0, outages=0))
        case ev.ReviewRecorded(review=review) if review.verdict == "approve":
            return replace(_start_over(task), build=replace(task.build, is_needed=task.build.is_steered, findings=()))
        case ev.ChangesetApproved():
            return replace(task, gate=replace(task.gate, approved=True))
    return None


def _apply_queue_event(task: Task, event: ev.Event, at: float) -> Task | None:
    build, gate, delivery, counters = task.build, task.gate, task.delivery, task.counters
    match event:
        case ev.OperationStarted(operation=operation) if operation.kind == "lookahead":
            return replace(task, gate=replace(gate, lookahead=operation.id))
        case ev.OperationStarted(operation=operation) if operation.kind == "train" and gate.lookahead:
            return replace(task, gate=replace(gate, lookahead=None))
        case ev.PreviewSet() if task.id in event.preview.tasks:
            ownership = replace(task.ownership, holds_resources=False)
            build = replace(build, previewed_at=build.previewed_at or at)
            return replace(task, ownership=ownership, build=build, gate=replace(gate, previewed=True))
        case ev.PreviewSet():
            return replace(task, gate=replace(gate, previewed=False))
        case ev.PromotionAsked():
            return replace(task, build=replace(build, promoted=event.subject), delivery=replace(delivery, remark=None))
        case ev.PromotionRefused():
            delivery = replace(delivery, remark=f"it was not promoted: {event.why}")
            return replace(task, build=replace(build, promoted=None), delivery=delivery)
        case ev.LandingDelayed():
            delivery = replace(delivery, not_before=event.until, remark=event.why)
            return replace(task, delivery=delivery, counters=replace(counters, outages=counters.outages + 1))
        case ev.LandingDeferred():
            return replace(task, delivery=replace(delivery, remark=event.why))
        case ev.PullRecorded(pull=pull) if not delivery.pull or pull.head.at >= delivery.pull.head.at:
            return replace(task, delivery=replace(delivery, pull=pull, remark=None))
        case ev.LandingOvertaken():
            return replace(task, counters=replace(counters, retests=counters.retests + 1))
        case ev.RechecksCounted():
            return replace(task, counters=replace(counters, rechecks=event.count))
    return None


def _apply_landing_event(task: Task, event: ev.Event) -> Task | None:
    delivery = task.delivery
    match event:
        case ev.LandingIntended():
            return replace(task, delivery=replace(delivery, landing=True))
        case ev.LandingAbandoned():
            return replace(task, delivery=replace(delivery, landing=False))
        case ev.LandingObserved():
            delivery = replace(
                delivery, landing=False, landed=event.landing.commit, own_commit=event.landing.own_commits.get(task.id)
            )
            return replace(_unblock(task), cancelled=False, delivery=delivery)
        case ev.LandingReissued() if delivery.landed:
            own = event.landing.own_commits.get(task.id)
            return replace(task, delivery=replace(delivery, landed=event.landing.commit, own_commit=own))
        case ev.LandingLost():
            build = replace(task.build, is_needed=not task.build.candidate, promoted=None, previewed_at=None)
            delivery = replace(delivery, landed=None, pull=None)
            return replace(task, question=event.question, build=build, delivery=delivery)
        case ev.LandingRegained():
            return replace(_unblock(task), delivery=replace(delivery, landed=event.commit, vouched=event.by_owner))
    return None


def _apply_contract_event(task: Task, event: ev.Event) -> Task | None:
    counters, is_asking = task.counters, task.question and task.question.kind == "contract"
    match event:
        case ev.ContractProposed() if task.id == event.proposal.task:
            return replace(task, counters=replace(counters, proposals=counters.proposals + 1, failures=0, outages=0))
        case ev.ContractAccepted() if task.id == event.acceptance.task:
            return replace(task, counters=replace(counters, failures=0, outages=0))
        case ev.ContractAgreed() if task.id in event.outdated:
            question = None if is_asking else task.question
            return replace(_owe_build(_end_claim(task)), question=question, gate=GateState())
        case ev.ContractAgreed() | ev.ContractRecorded() | ev.ContractRetired() if is_asking:
            return replace(task, question=None)
    return None


def _continue_from(task: Task, work: Work) -> Task:
    builders = tuple(dict.fromkeys((*task.history.builders, work.author)))
    return replace(task, build=replace(task.build, work=work), history=replace(task.history, builders=builders))


def _end_claim(task: Task) -> Task:
    return replace(task, ownership=replace(task.ownership, claim=None))


def _let_go(task: Task) -> Task:
    """End the claim, and free the exclusive resources too."""
    return replace(task, ownership=Ownership(last_claim=task.ownership.last_claim))


def _owe_build(task: Task) -> Task:
    """Require a build for the task's own sake. That meets any conflict with a stack, so it is no longer a finding."""
    findings = (each for each in task.build.findings if not (task.stack.place and each.source == "conflict"))
    return replace(task, build=replace(task.build, is_needed=True, findings=tuple(findings)))


def _unblock(task: Task) -> Task:
    return replace(task, question=None, hold=None)


def _start_over(task: Task) -> Task:
    """Unblock the task, and void its checks and approval."""
    return replace(_unblock(task), gate=GateState())
