"""The part of `apply` that keeps memory's tables."""

import json

from harness.ledger.database import Sql
from harness.ledger.memory_reader import MemoryReader
from harness.ledger.rows import doc_of
from harness.model.memory.facts import Fact
from harness.model.memory.handoffs import Save, place_of
from harness.model.records import events as ev


def to_memory(sql: Sql, entry: ev.Entry) -> None:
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
            sql.insert("rechecks", observation=recheck.observation, seq=entry.seq, doc=doc_of(recheck))
        case ev.LessonRecorded(lesson=lesson):
            sql.put("lessons", id=lesson.id, state=lesson.state, doc=doc_of(lesson))
        case ev.LessonsMet():
            for kind, lessons in (("given", event.given), ("withheld", event.withheld)):
                sql.insert_all("links", [{"kind": kind, "task": event.tasks[0], "other": each} for each in lessons])
        case ev.MessageRecorded(message=message):
            seq = sql.value("SELECT seq FROM messages WHERE id = :id", id=message.id) or entry.seq
            ends = {"sender": message.sender.task, "recipient": message.to}
            sql.put("messages", id=message.id, seq=seq, **ends, doc=doc_of(message))


def _put_fact(sql: Sql, fact: Fact) -> None:
    reader, live = MemoryReader(sql), int(fact.is_live)
    number = sql.value("SELECT number FROM facts WHERE id = :id", id=fact.id) or reader.count() + 1
    if old := reader.find_fact(fact.id):
        forget = "DELETE FROM postings WHERE term IN (...) AND live = :live AND number = :number"
        list(sql.among(forget, old.index_keys, live=int(old.is_live), number=number))
    sql.put("facts", id=fact.id, number=number, live=live, subject=fact.subject, stance=fact.stance, doc=doc_of(fact))
    sql.insert_all("postings", [{"term": key, "live": live, "number": number} for key in fact.index_keys])


def _put_save(sql: Sql, save: Save, seq: int) -> None:
    current = MemoryReader(sql).current(save.scope)
    place = place_of(save, current.id if current else None)
    superseded = [parent for parent in save.parents if place == "current" or not current or parent != current.id]
    query = "UPDATE saves SET place = 'superseded' WHERE scope = :scope AND id IN (...)"
    list(sql.among(query, superseded, scope=save.scope))
    sql.insert("saves", id=save.id, seq=seq, scope=save.scope, place=place, doc=doc_of(save))
