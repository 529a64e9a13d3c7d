"""Brings the tables up to date with one event, in a live write and in a rebuild alike. It never validates."""

import json
from collections.abc import Iterable

from harness.ledger.database import Sql
from harness.ledger.memory_reader import MemoryReader
from harness.ledger.reader import Reader
from harness.ledger.results import apply_results
from harness.ledger.rows import write_doc
from harness.ledger.task_rows import write_task
from harness.model.design.studies import Design
from harness.model.memory.facts import Fact
from harness.model.memory.handoffs import Save, classify_save
from harness.model.records import events as ev
from harness.model.records.availability import Availability
from harness.model.records.negotiation import Acceptance, Proposal, open_negotiation
from harness.model.records.reports import Usage
from harness.model.records.work import Operation
from harness.model.scheduling.overlap import update_rate
from harness.model.tasks.evolve import evolve
from harness.model.tasks.task import Replan, Task

DERIVED = (
    *("mentions", "settings", "tasks", "links", "contracts", "talks", "obligations"),
    *("operations", "agents", "passes", "reviews", "landings", "pulls", "alerts", "notices", "forgotten"),
    *("facts", "postings", "saves", "rechecks", "lessons", "messages", "designs", "hosts"),
)


def apply(sql: Sql, entry: ev.Entry) -> bool:
    """Apply one event to the tables, and return whether it changed a task."""
    event, has_changed_task = entry.event, False
    _update_plan(sql, entry)
    _update_contracts(sql, event)
    _update_operations(sql, entry)
    _update_agents(sql, entry)
    _update_evidence(sql, entry)
    _update_overlaps(sql, event)
    _update_run(sql, entry)
    _update_designs(sql, event)
    _update_memory(sql, entry)
    for task_id in event.tasks:
        sql.insert("mentions", task=task_id, seq=entry.seq)
        task = Reader(sql).task(task_id)
        if (after := evolve(task, event, entry.at)) is not task:
            _put_task(sql, after)
            if after.stack.beneath != task.stack.beneath:
                sql.rows("DELETE FROM links WHERE kind = 'stacked' AND task = :id", id=task_id)
                _insert_links(sql, "stacked", ((task_id, other) for other in after.stack.beneath))
            has_changed_task = True
    sql.put("settings", id="head", value=entry.hash)  # So that losing the newest events does not go unseen.
    return has_changed_task


def _update_plan(sql: Sql, entry: ev.Entry) -> None:
    event = entry.event
    if isinstance(event, ev.TaskAdded):
        replan = Replan(planned=event.part_of is not None)
        task = Task(spec=event.spec, position=entry.seq, part_of=event.part_of, since=entry.at, replan=replan)
        _put_task(sql, task)
        _insert_links(sql, "part", [(event.part_of, task.id)] if event.part_of else [])
        _insert_links(sql, "undoes", ((task.id, other) for other in event.undoes))
    match event:
        case ev.TargetSet():
            sql.put("settings", id="target", value=event.target)
        case ev.TargetSeen():
            sql.put("settings", id="target-ref", value=event.ref)
            sql.put("settings", id="first-base", value=event.commit)
        case ev.TargetAudited():
            sql.put("settings", id="audited", value=f"{entry.seq} {event.commit}")
        case ev.TaskAdded(spec=spec) | ev.TaskEdited(spec=spec):
            sql.rows(
                "DELETE FROM links WHERE kind IN ('after', 'covers', 'seal', 'follows') AND task = :id", id=spec.id
            )
            _insert_links(sql, "after", ((spec.id, other) for other in spec.after))
            _insert_links(sql, "covers", ((spec.id, other) for other in spec.covers))
            _insert_links(sql, "follows", [(spec.id, spec.follows)] if spec.follows else [])
            _insert_links(sql, "seal", [(spec.id, spec.seal)] if spec.seal else [])
        case ev.ObligationRecorded(obligation=obligation):
            sql.put("obligations", id=obligation.id, text=obligation.text, quote=obligation.quote, deferred=None)
        case ev.ObligationDeferred():
            sql.rows("UPDATE obligations SET deferred = :why WHERE id = :id", id=event.obligation, why=event.why)


def _update_contracts(sql: Sql, event: ev.Event) -> None:
    reader = Reader(sql)
    match event:
        case ev.ContractRecorded(contract=contract):
            negotiation = open_negotiation(contract, reader.find_negotiation(contract.id))
        case ev.ContractProposed(proposal=proposal) if proposal.task:
            contract = proposal.contract
            negotiation = reader.negotiation(contract.id).asking(event.open_questions)
            own = Acceptance(task=proposal.task, digest=contract.digest, by=event.by)
            negotiation = negotiation.but(proposals=(*negotiation.proposals, proposal), acceptances=(own,))
        case ev.ContractAccepted():
            negotiation = reader.negotiation(event.contract).asking(event.open_questions)
            contract, negotiation = (
                negotiation.latest_terms,
                negotiation.but(acceptances=(*negotiation.acceptances, event.acceptance)),
            )
        case ev.ContractAgreed(contract=contract):
            agreed = {"settled": contract, "proposals": (Proposal(contract=contract),)}
            negotiation = reader.negotiation(contract.id).but(**agreed, acceptances=event.acceptances)
        case ev.ContractRetired():
            sql.rows("DELETE FROM contracts WHERE id = :id", id=event.contract)
            sql.rows("DELETE FROM links WHERE kind = 'party' AND other = :id", id=event.contract)
            return
        case _:
            return
    sql.put("talks", id=contract.id, doc=write_doc(negotiation))
    sql.put("contracts", id=contract.id, doc=write_doc(contract))
    sql.rows("DELETE FROM links WHERE kind = 'party' AND other = :id", id=contract.id)
    _insert_links(sql, "party", ((party, contract.id) for party in contract.parties))


def _update_operations(sql: Sql, entry: ev.Entry) -> None:
    match event := entry.event:
        case ev.OperationStarted(operation=operation):
            sql.insert(
                "operations",
                id=operation.id,
                seq=entry.seq,
                running=_encode_running(operation),
                doc=write_doc(operation),
            )
        case ev.AttemptLaunched():
            _put_operation(sql, Reader(sql).operation(event.operation).but(launch=event.launch))
        case ev.OutputStored():
            _put_operation(sql, Reader(sql).operation(event.operation).but(output=event.output))
        case ev.OperationEnded():
            ended = Reader(sql).operation(event.operation).but(ended_at=event.ended_at or entry.at, result=event.result)
            ended = ended.but(run=event.run, lapsed=event.lapsed)
            _put_operation(sql, ended.but(usage=event.usage or ended.usage, parser=event.parser))
        case ev.OutputReread():
            _put_operation(sql, Reader(sql).operation(event.operation).but(usage=event.usage, parser=event.parser))


def _update_agents(sql: Sql, entry: ev.Entry) -> None:
    def record(name: str) -> Availability:
        return Reader(sql).availability().get(name, Availability())

    match event := entry.event:
        case ev.AgentSetAside(agent=name):
            new = record(name).but(reason=event.reason, until=event.until or 0, down=event.until is None)
            new = new.but(outages=new.outages + 1, failed_at=entry.at)
        case ev.AgentTakenBack(agent=name):
            new = record(name).but(reason=None, until=0, down=False, outages=0)
        case ev.OperationEnded(worked=True) if (attempt := Reader(sql).operation(event.operation)).agent:
            name = attempt.agent.name
            new = record(name).but(outages=0, last_usage=event.usage or Usage())
            new = new.with_build(attempt.started_at, event.ended_at or entry.at) if attempt.kind == "build" else new
        case _:
            return
    sql.put("agents", id=name, down=int(new.down), until=new.until, reason=new.reason, doc=write_doc(new))


def _update_evidence(sql: Sql, entry: ev.Entry) -> None:
    match event := entry.event:
        case ev.CheckRan(run=run) if run.outcome == "pass":
            sql.put("passes", id=run.key, doc=write_doc(run))
        case ev.CheckRan() | ev.TestsSampled():
            apply_results(sql, event)
        case ev.ReviewRecorded(review=review):
            sql.insert("reviews", subject=review.subject, seq=entry.seq, doc=write_doc(review))
        case ev.DecisionWithdrawn():
            sql.rows("DELETE FROM reviews WHERE seq = :seq", seq=event.decision)
        case ev.LandingIntended() | ev.LandingAbandoned() | ev.LandingObserved():
            state = event.type.removeprefix("landing.")
            sql.put("landings", id=event.landing.commit, seq=entry.seq, state=state, doc=write_doc(event.landing))
        case ev.LandingReissued():
            sql.put("landings", id=event.landing.commit, seq=entry.seq, state="observed", doc=write_doc(event.landing))
            for commit in event.replaces:  # One that a task still names stays, so that its absence is still noticed.
                if set(event.tasks).issuperset(sql.column("SELECT id FROM tasks WHERE landed = :id", id=commit)):
                    sql.rows("UPDATE landings SET state = 'replaced' WHERE id = :id", id=commit)
        case ev.PullRecorded(pull=pull):
            seq = sql.value("SELECT seq FROM pulls WHERE id = :id", id=pull.branch) or entry.seq
            sql.put("pulls", id=pull.branch, seq=seq, live=int(pull.state != "done"), doc=write_doc(pull))


def _update_overlaps(sql: Sql, event: ev.Event) -> None:
    match event:
        case ev.ChangesetPlaced(observed=observed) if observed:
            rates = Reader(sql).conflict_rates(observed)
            for path, has_conflicted in observed.items():
                sql.put("settings", id=f"conflicts:{path}", value=str(update_rate(rates, path, has_conflicted)))
        case ev.OverlapsNoted():
            sql.put("settings", id="overlaps", value=json.dumps(event.behind))
            for path, tasks in event.waiting.items():
                list(sql.among("DELETE FROM links WHERE kind = 'waits' AND task IN (...)", tasks))
                sql.insert_all("links", [{"kind": "waits", "task": task, "other": path} for task in tasks if path])


def _update_run(sql: Sql, entry: ev.Entry) -> None:
    match event := entry.event:
        case ev.OperationEnded() if event.usage:
            sql.put("settings", id="spent", value=Reader(sql).spent().plus(event.charged).model_dump_json())
        case ev.BudgetRenewed():
            sql.rows("DELETE FROM settings WHERE id = 'spent'")
            sql.put("settings", id="renewed", value=str(entry.at))
        case ev.ReviewersMeasured():
            sql.put("settings", id="measured-at", value=str(entry.seq))
            for measure in event.measures:
                sql.put("settings", id=f"measure:{measure.reviewer}", value=measure.model_dump_json())
        case ev.HostRecorded(host=host):
            sql.put("hosts", id=host.name, doc=host.model_dump_json())
        case ev.HostRemoved():
            sql.rows("DELETE FROM hosts WHERE id = :id", id=event.host)
        case ev.ControllerStarted():
            sql.put("settings", id="controller", value=event.where)
        case ev.StopAsked():
            sql.put("settings", id="stop", value=f"{event.when} {event.run}")
        case ev.ForgeSetAside():
            sql.put("settings", id="forge", value=event.rest.model_dump_json() if event.rest else "")
        case ev.PreviewSet():
            sql.put("settings", id="preview", value=write_doc(event.preview))
        case ev.ArtifactsForgotten():
            for artifact in event.artifacts:
                sql.put("forgotten", id=artifact, why=event.why)
        case ev.NoticeIntended():
            sql.put("notices", id=event.id, state="intended")
        case ev.NoticeEnded():
            sql.put("notices", id=event.id, state="failed" if event.error else "delivered")
        case ev.AlertSet(alert=alert) if alert:
            sql.put("alerts", id=event.id, since=entry.at, doc=write_doc(alert))
        case ev.AlertSet():
            sql.rows("DELETE FROM alerts WHERE id = :id", id=event.id)


def _update_designs(sql: Sql, event: ev.Event) -> None:
    def known(id: str) -> Design:
        return Reader(sql).find_design(id) or Design(id=id)

    match event:
        case ev.ReferenceRecorded(reference=new):
            design = known(event.design)
            design = design.but(references=(*(each for each in design.references if each.id != new.id), new))
        case ev.ReferenceDropped():
            design = known(event.design)
            design = design.but(references=tuple(each for each in design.references if each.id != event.reference))
        case ev.ConceptsOffered():
            design = known(event.design).but(concepts=event.concepts)
        case ev.DesignPinned(pin=pin):
            design = known(pin.design)
            design = design.but(pins=(*design.pins, pin))
        case _:
            return
    sql.put("designs", id=design.id, doc=write_doc(design))


def _put_task(sql: Sql, task: Task) -> None:
    sql.put(
        "tasks",
        id=task.id,
        position=task.position,
        title=task.spec.title,
        state=task.state.value,
        reason=task.status.reason,
        next=task.status.next,
        needs_owner=int(task.status.needs_owner),
        evidence=task.status.evidence,
        since=task.since,
        agent=task.builder.name if task.builder else None,
        candidate=task.build.candidate_commit,
        landed=task.delivery.landed,
        pull_request=task.delivery.pull.url if task.delivery.pull else None,
        cost_usd=task.history.cost_usd,
        unpriced_attempts=task.history.unpriced_attempts,
        doc=write_task(task),
    )


def _put_operation(sql: Sql, operation: Operation) -> None:
    sql.rows(
        "UPDATE operations SET running = :running, doc = :doc WHERE id = :id",
        id=operation.id,
        running=_encode_running(operation),
        doc=write_doc(operation),
    )


def _encode_running(operation: Operation) -> int:
    """Return the `running` column: 0 once ended, 1 while running, and 2 while running for no task.

    A controller leaves the last kind to the command that started it.
    """
    return 0 if operation.ended_at else 1 if operation.tasks else 2


def _insert_links(sql: Sql, kind: str, pairs: Iterable[tuple[str, str]]) -> None:
    for task, other in sorted(set(pairs)):
        sql.insert("links", kind=kind, task=task, other=other)


def _update_memory(sql: Sql, entry: ev.Entry) -> None:
    match event := entry.event:
        case ev.FactRecorded():
            _put_fact(sql, event.fact)
        case ev.SourceSet(folder=None):
            sql.rows("DELETE FROM settings WHERE id = :id", id=f"source:{event.name}")
        case ev.SourceSet():
            sql.put("settings", id=f"source:{event.name}", value=json.dumps([event.folder, event.seen]))
        case ev.HandoffSaved():
            _put_save(sql, event.save, entry.seq)
        case ev.ObservationRechecked(recheck=recheck):
            sql.insert("rechecks", observation=recheck.observation, seq=entry.seq, doc=write_doc(recheck))
        case ev.LessonRecorded(lesson=lesson):
            sql.put("lessons", id=lesson.id, state=lesson.state, doc=write_doc(lesson))
        case ev.LessonsMet():
            for kind, lessons in (("given", event.given), ("withheld", event.withheld)):
                sql.insert_all("links", [{"kind": kind, "task": event.tasks[0], "other": each} for each in lessons])
        case ev.MessageRecorded(message=message):
            seq = sql.value("SELECT seq FROM messages WHERE id = :id", id=message.id) or entry.seq
            ends = {"sender": message.sender.task, "recipient": message.to}
            sql.put("messages", id=message.id, seq=seq, **ends, doc=write_doc(message))


def _put_fact(sql: Sql, fact: Fact) -> None:
    reader, live = MemoryReader(sql), int(fact.is_live)
    number = sql.value("SELECT number FROM facts WHERE id = :id", id=fact.id) or reader.count() + 1
    if old := reader.find_fact(fact.id):
        forget = "DELETE FROM postings WHERE term IN (...) AND live = :live AND number = :number"
        list(sql.among(forget, old.index_keys, live=int(old.is_live), number=number))
    sql.put(
        "facts", id=fact.id, number=number, live=live, subject=fact.subject, stance=fact.stance, doc=write_doc(fact)
    )
    sql.insert_all("postings", [{"term": key, "live": live, "number": number} for key in fact.index_keys])


def _put_save(sql: Sql, save: Save, seq: int) -> None:
    current = MemoryReader(sql).current(save.scope)
    place = classify_save(save, current.id if current else None)
    superseded = [parent for parent in save.parents if place == "current" or not current or parent != current.id]
    query = "UPDATE saves SET place = 'superseded' WHERE scope = :scope AND id IN (...)"
    list(sql.among(query, superseded, scope=save.scope))
    sql.insert("saves", id=save.id, seq=seq, scope=save.scope, place=place, doc=write_doc(save))
