"""Describes each event in one line of prose."""

from harness.model.base.ids import PREVIEW_BRANCH
from harness.model.base.marks import describe_overlap
from harness.model.base.text import count, listing, one_line
from harness.model.records import events as ev


def describe_event(event: ev.Event) -> str:
    describers = (
        _describe_plan_event,
        _describe_contract_event,
        _describe_task_event,
        _describe_operation_event,
        _describe_stack_event,
        _describe_gate_event,
        _describe_lane_event,
        _describe_memory_event,
        _describe_design_event,
        _describe_run_event,
    )
    return one_line(next(filter(None, (describe(event) for describe in describers)), event.type), 400)


def is_milestone(event: ev.Event) -> bool:
    """Tell whether someone who follows a run wants to hear of this event."""
    match event:
        case ev.TaskMoved():
            return event.standing.needs_owner
        case ev.OperationStarted():
            return event.operation.agent is not None
        case ev.AlertSet():
            return event.alert is not None
        case ev.NoticeEnded():
            return bool(event.error or event.partial)
        case ev.PullRecorded():
            return event.is_news
        case ev.ForgeSetAside():
            return event.rest is not None
    of_work = (ev.CandidateSubmitted, ev.FindingsRaised, ev.FailureCounted, ev.WriteRefused, ev.TaskReplanned)
    of_lane = (ev.PreviewSet, ev.PromotionRefused, ev.LandingDelayed, ev.LandingAbandoned, ev.LandingObserved)
    of_contracts = (ev.ContractProposed, ev.ContractAccepted, ev.ContractAgreed, ev.ReviewersMeasured)
    of_gate = (ev.TaskClosed, ev.BuildStacked, ev.ChangesetMoved, ev.CheckRan, ev.TestsSampled, ev.ReviewRecorded)
    of_owner = (ev.StopAsked, ev.TaskSteered, ev.TaskTaken)
    return isinstance(
        event, (*of_work, *of_contracts, ev.AgentSetAside, ev.HostRecorded, *of_owner, *of_gate, *of_lane)
    )


def _format_reason(why: str | None) -> str:
    return f": {why}" if why else ""


def _format_host(host: str | None) -> str:
    return f" on {host}" if host else ""


def _describe_plan_event(event: ev.Event) -> str:
    match event:
        case ev.TargetSet():
            return f"the target is {event.target}"
        case ev.TargetSeen():
            return f"{event.ref} is at {event.commit[:10]}"
        case ev.ObligationRecorded():
            return f"obligation {event.obligation.id}: {event.obligation.text}"
        case ev.ObligationDeferred():
            return f"obligation {event.obligation} deferred: {event.why}"
        case ev.TaskAdded():
            return f"added{', paused' if event.spec.paused else ''}: {event.spec.title}"
        case ev.TaskEdited():
            edited = "edited, so it is built again" if event.restart else "edited, without affecting its work"
            return f"{edited}; it is paused" if event.spec.paused else edited
        case ev.TaskImported():
            return f"read from {event.origin.file}"
    return ""


def _describe_contract_event(event: ev.Event) -> str:
    match event:
        case ev.ContractRecorded(contract=c):
            return f"contract {c.id} {c.version} ({c.digest[:10]}), {'agreed' if c.agreed else 'not agreed'}"
        case ev.ContractProposed(proposal=proposal):
            terms = f"{proposal.contract.id} {proposal.contract.version} ({proposal.contract.digest[:10]})"
            return f"{event.by} proposes {terms} for {proposal.task}{_format_reason(proposal.why)}"
        case ev.ContractAccepted(acceptance=given):
            return f"{given.by} accepts {event.contract} ({given.digest[:10]}) for {given.task}"
        case ev.ContractAgreed(contract=c):
            return f"contract {c.id} {c.version} ({c.digest[:10]}) is agreed{_format_reason(event.why)}"
        case ev.ContractRetired():
            return f"contract {event.contract} retired{_format_reason(event.why)}"
    return ""


def _describe_task_event(event: ev.Event) -> str:
    match event:
        case ev.TaskMoved():
            return f"{event.standing.state}: {event.standing.reason}"
        case ev.TaskAsked():
            return f"asks the owner: {event.question.reason}"
        case ev.QuestionLapsed():
            return f"no longer needs the owner: {event.why}"
        case ev.TaskAnswered():
            return f"the owner answers: {event.exchange.answer}"
        case ev.TaskSteered():
            return f"the owner steers: {event.text}"
        case ev.TaskTaken():
            return "the owner takes it over"
        case ev.TaskReplanned():
            did = {"rebrief": "briefs it again", "split": f"splits off {listing(event.parts)}", "escalate": "escalates"}
            return f"the planning agent {did[event.decision]}: {event.advice}"
        case ev.TaskHeld():
            return f"on hold: {event.hold.reason}" if event.hold else "no longer on hold"
        case ev.TaskRetried():
            return f"retried by the owner{_format_reason(event.why)}"
        case ev.TaskClosed():
            return f"closed with no commit of its own: {event.why}"
        case ev.WorkDiscarded():
            return "starts afresh, without its earlier work"
        case ev.TaskCancelled():
            return f"cancelled by the owner{_format_reason(event.why)}"
        case ev.DecisionWithdrawn():
            return "the owner takes that decision back"
        case ev.ClaimGranted():
            return f"claimed by {event.claim.holder.name}"
        case ev.ClaimReleased():
            return f"claim released{_format_reason(event.why)}"
        case ev.WriteRefused():
            return f"write refused: {event.why}"
        case ev.WorkSaved():
            return f"work saved as {event.work.ref}"
        case ev.WorkLost():
            return f"{event.ref} was dropped, as git has lost its objects"
        case ev.CandidateSubmitted(candidate=candidate):
            changed = listing(candidate.paths, 4) or "nothing, as its builder says that it is done already"
            return f"candidate {candidate.commit[:10]} changes {changed}"
        case ev.FindingsRaised():
            return f"sent back: {'; '.join(finding.text for finding in event.findings)}"
        case ev.FailureCounted() | ev.OutageMet():
            return f"could not go on: {event.detail}"
    return ""


def _describe_operation_event(event: ev.Event) -> str:
    match event:
        case ev.OperationStarted(operation=operation) if operation.agent:
            return f"{operation.agent.name} starts {operation.id}{_format_host(operation.host)}: {operation.reason}"
        case ev.OperationStarted(operation=operation):
            return f"{operation.id} starts{_format_host(operation.host)}: {operation.reason}"
        case ev.AttemptLaunched():
            return f"{event.operation} is given prompt {event.launch.prompt[:12]}"
        case ev.OutputStored(output=output):
            return f"{event.operation} left stdout {output.stdout[:12]} and stderr {output.stderr[:12]}"
        case ev.AgentSetAside():
            return f"{event.agent} {'cools down' if event.until else 'needs the owner'}: {event.reason}"
        case ev.AgentTakenBack():
            return f"{event.agent} may be used again"
        case ev.SessionKept(session=session):
            return f"session {session.id} of {session.agent} can be resumed" if session else "no session to resume"
        case ev.OutputReread():
            return f"the output of {event.operation} was read again by {event.parser}"
        case ev.OperationEnded():
            return f"{event.operation} ended: {event.result}"
    return ""


def _describe_stack_event(event: ev.Event) -> str:
    match event:
        case ev.BuildStacked():
            return f"is built on top of {listing(event.on)}"
        case ev.FootprintSeen():
            return f"has so far changed {listing(event.paths, 4) or 'nothing'}"
        case ev.ChangesetPlaced(placement=None):
            return f"keeps its place, and is repaired on top of {listing(event.beneath) or 'the target'}"
        case ev.ChangesetPlaced():
            return "merges with all that is ahead" + (f", on top of {listing(event.beneath)}" if event.beneath else "")
        case ev.ChangesetMoved():
            return f"moves off {listing(event.off)}: {event.why}"
        case ev.OverlapsNoted():
            waits = (f"{describe_overlap(path)}, behind {task}" for path, task in event.behind.items())
            return f"tasks wait for {'; '.join(waits)}" if event.behind else "no task waits for a file"
    return ""


def _describe_gate_event(event: ev.Event) -> str:
    match event:
        case ev.CheckRan(run=run):
            return f"{run.name}: {run.outcome} on {event.on} ({run.seconds:.1f}s)"
        case ev.TestsSampled():
            rates = listing((f"{test} failed {s.failures} of {s.runs} runs" for test, s in event.samples.items()), 3)
            return f"on {event.on}, {rates}" + (", so it is marked as flaky" if event.flaky else "")
        case ev.ChangesetChecked():
            return f"passed scope and checks on base {event.checked.base[:10]}"
        case ev.ChecksVoided():
            return f"must be checked again: {event.why}"
        case ev.ReviewRecorded(review=review):
            return f"{review.reviewer.name} {review.verdict}s{_format_reason(review.summary)}"
        case ev.ChangesetApproved():
            return f"changeset {event.subject[:10]} has every approval"
        case ev.ReviewersMeasured():
            found = [*(f"{each.reviewer} caught {each.caught}" for each in event.measures), *event.problems]
            return f"a trial of reviewers on {len(event.cases)} cases: {'; '.join(found) or 'too few verdicts'}"
    return ""


def _describe_lane_event(event: ev.Event) -> str:
    match event:
        case ev.PreviewSet(preview=preview):
            return f"{PREVIEW_BRANCH} is {preview.commit[:10]}, with {listing(preview.tasks) or 'no task'}"
        case ev.PromotionAsked():
            return f"promoted by the owner{_format_reason(event.why)}"
        case ev.PromotionRefused():
            return f"not promoted: {event.why}"
        case ev.LandingDelayed():
            return f"the lane will try again: {event.why}"
        case ev.LandingOvertaken():
            return "the target moved before it could land"
        case ev.RechecksCounted() if event.count:
            return f"the target has moved under it {count(event.count, 'time')} in a row"
        case ev.RechecksCounted():
            return "it has caught up with the target"
        case ev.LandingIntended(landing=landing):
            return f"about to move {landing.target} from {landing.base[:10]} to {landing.commit[:10]}"
        case ev.LandingAbandoned():
            return f"did not land: {event.why}"
        case ev.LandingLost():
            return "the target no longer holds its change"
        case ev.LandingRegained():
            return "the owner says that the target holds its change" if event.by_owner else "its change is back"
        case ev.TargetAudited():
            return f"the landings were compared with the target at {event.commit[:10]}"
        case ev.LandingObserved(landing=landing):
            return f"landed on {landing.target} as {landing.commit[:10]}, receipt {landing.receipt or 'none':.10}"
        case ev.LandingReissued(landing=landing):
            return f"checked again after a rebase, as {landing.commit[:10]}, receipt {landing.receipt or 'none':.10}"
        case ev.LandingDeferred():
            return event.why
        case ev.PullRecorded(pull=pull):
            return f"{pull.name} {event.change}"
        case ev.ForgeSetAside(rest=rest):
            return (
                f"the forge {'is left alone for now' if rest.until else 'needs the owner'}: {rest.reason}"
                if rest
                else "the forge may be asked again"
            )
    return ""


def _describe_memory_event(event: ev.Event) -> str:
    match event:
        case ev.FactRecorded(fact=fact):
            return f"{fact.type} {fact.id} {event.change}: {fact.why or fact.text}"
        case ev.SourceSet():
            return f"the source {event.name} is {f'read from {event.folder}' if event.folder else 'removed'}"
        case ev.HandoffSaved(save=save):
            return f"{save.author} saves handoff {save.id} of {save.scope}: {save.journal}"
        case ev.ObservationRechecked(recheck=recheck):
            return f"observation {recheck.observation[:8]} is rechecked: {recheck.outcome}"
        case ev.LessonRecorded():
            return f"lesson {event.lesson.id} {event.change}"
        case ev.LessonsMet():
            return f"lessons given: {listing(event.given) or 'none'}; withheld: {listing(event.withheld) or 'none'}"
        case ev.MessageRecorded(message=message) if message.read and (message.open or message.kind == "answer"):
            return f"{message.kind} {message.id} has reached {message.to or 'the owner'}"
        case ev.MessageRecorded(message=message) if message.open or message.kind == "answer":
            return f"{message.kind} {message.id} from {message.sender} to {message.to or 'the owner'}: {message.text}"
        case ev.MessageRecorded(message=message):
            return f"{message.kind} {message.id} is closed"
    return ""


def _describe_design_event(event: ev.Event) -> str:
    match event:
        case ev.ReferenceRecorded(reference=reference):
            return f"reference {reference.id} for {event.design}, from {reference.source}: {reference.why}"
        case ev.ReferenceDropped():
            return f"reference {event.reference} is dropped from {event.design}"
        case ev.ConceptsOffered():
            return f"{event.by} offers {' and '.join(each.title for each in event.concepts)} for {event.design}"
        case ev.DesignPinned(pin=pin):
            return f"{pin.concept.title} is pinned as {pin.label}{_format_reason(pin.why)}"
    return ""


def _describe_run_event(event: ev.Event) -> str:
    match event:
        case ev.NoticeIntended():
            return f"notice {event.id[:8]}: {event.text}"
        case ev.NoticeEnded() if event.partial:
            return f"notice {event.id[:8]} was delivered, but {event.partial}"
        case ev.NoticeEnded():
            return f"notice {event.id[:8]} was {f'not delivered: {event.error}' if event.error else 'delivered'}"
        case ev.ArtifactsForgotten():
            return f"forgot {listing((digest[:12] for digest in event.artifacts), 3)}: {event.why}"
        case ev.StopAsked():
            return f"the owner asks the run to end {'now' if event.when == 'now' else 'after what it has started'}"
        case ev.BudgetRenewed():
            return f"the budget is renewed{_format_reason(event.why)}"
        case ev.AlertSet():
            return event.alert.reason if event.alert else f"the {event.id} no longer needs the owner"
        case ev.HostRecorded(host=host) if host.state == "working":
            return (
                f"the host {host.name} joins, with {count(host.slots, 'slot')} for {listing(host.agents) or 'checks'}"
            )
        case ev.HostRecorded(host=host):
            now = {"draining": "is draining", "left": "has left"}.get(host.state, "is lost: its lease has run out")
            return f"the host {host.name} {now}"
        case ev.HostRemoved():
            return f"the host {event.host} is removed"
        case ev.ControllerStarted():
            return f"the controller is now {event.where}"
    return ""
