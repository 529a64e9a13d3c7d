"""Reads memory's tables as typed values. The reads that a prompt needs do not grow with the number of facts."""

import json
from collections.abc import Iterable

from harness.ledger.rows import DocReader, read_doc
from harness.model.base.errors import BadInput
from harness.model.base.ids import TaskId
from harness.model.memory.facts import Fact
from harness.model.memory.handoffs import Handoff, Place, Recheck, Save
from harness.model.memory.lessons import Lesson
from harness.model.memory.messages import Message

ALL = 2**31


class MemoryReader(DocReader):
    def count(self) -> int:
        """Return how many facts there are. They are numbered from 1, in the order of their arrival."""
        return int(self.sql.value("SELECT MAX(number) FROM facts") or 0)

    def find_fact(self, id: str) -> Fact | None:
        return self._doc(Fact, "facts", id)

    def fact(self, id: str) -> Fact:
        if found := self.find_fact(id):
            return found
        raise BadInput("fact.unknown", f'there is no fact "{id}".', "`harness memory search WORDS` gives their ids")

    def postings(self, key: str, depth: int = ALL, *, live: bool = True) -> list[int]:
        """Return the numbers of up to `depth` facts under an index key, newest first."""
        query = "SELECT number FROM postings WHERE term = :key AND live = :live ORDER BY number DESC LIMIT :depth"
        return self.sql.column(query, key=key, live=int(live), depth=depth)

    def facts_by_number(self, numbers: Iterable[int]) -> dict[int, Fact]:
        """Return the facts that have these numbers."""
        rows = self.sql.among("SELECT number, doc FROM facts WHERE number IN (...)", numbers)
        return {number: read_doc(Fact, doc, "facts") for number, doc in sorted(map(tuple, rows))}

    def facts_by_key(self, key: str) -> list[Fact]:
        """Return the live facts under an index key, oldest first."""
        return list(self.facts_by_number(self.postings(key)).values())

    def conflicting_facts(self, fact: Fact, limit: int = ALL) -> list[Fact]:
        """Return the live facts that conflict with this one, newest first."""
        where = "subject = :subject AND live = 1 AND stance != :stance ORDER BY number DESC LIMIT :limit"
        return self._docs(Fact, f"facts WHERE {where}", subject=fact.subject, stance=fact.stance, limit=limit)

    def find_disputed(self) -> list[int]:
        """Return the numbers of the live facts that are in a conflict.

        It reads every fact's row, so it is for reports, never for a step.
        """
        subjects = "SELECT subject FROM facts WHERE live = 1 GROUP BY subject HAVING COUNT(DISTINCT stance) > 1"
        return self.sql.column(f"SELECT number FROM facts WHERE live = 1 AND subject IN ({subjects}) ORDER BY 1 DESC")

    def sources(self) -> dict[str, tuple[str, str]]:
        """Return each opted-in folder by name, with the state in which it was last read."""
        rows = self.sql.rows("SELECT id, value FROM settings WHERE id LIKE 'source:%' ORDER BY id")
        return {id.removeprefix("source:"): tuple(json.loads(value)) for id, value in rows}

    def find_save(self, id: str) -> Save | None:
        return self._doc(Save, "saves", id)

    def saves(self, scope: str | None = None) -> list[tuple[Save, Place]]:
        where = "WHERE scope = :scope" if scope else ""
        rows = self.sql.rows(f"SELECT doc, place FROM saves {where} ORDER BY seq", scope=scope)
        return [(read_doc(Save, doc, "saves"), place) for doc, place in rows]

    def current(self, scope: str) -> Save | None:
        """Return the current version of a scope's handoff, or None."""
        return next(iter(self._docs(Save, "saves WHERE scope = :scope AND place = 'current'", scope=scope)), None)

    def heads(self, scope: str) -> list[Save]:
        """Return the current version of a scope's handoff, and then those in conflict with it."""
        where = "scope = :scope AND place IN ('current', 'conflict') ORDER BY place DESC, seq"
        return self._docs(Save, f"saves WHERE {where}", scope=scope)

    def scopes(self, among: Iterable[str] | None = None) -> list[str]:
        """List the scopes that have a handoff: all, with the latest saved first, or those `among` some names."""
        if among is None:
            return self.sql.column("SELECT scope FROM saves GROUP BY scope ORDER BY MAX(seq) DESC")
        return sorted({row[0] for row in self.sql.among("SELECT scope FROM saves WHERE scope IN (...)", among)})

    def handoff(self, save: Save) -> Handoff:
        """Return a version with its place, its conflicts and its latest rechecks."""
        latest = (each[-1] for seen in save.sections.observations if (each := self.rechecks(seen.id)))
        return Handoff(
            save=save,
            place=self.sql.value("SELECT place FROM saves WHERE id = :id", id=save.id),
            conflicts=tuple(other.id for other in self.heads(save.scope) if other.id != save.id),
            rechecks=tuple(latest),
        )

    def rechecks(self, observation: str) -> list[Recheck]:
        return self._docs(Recheck, "rechecks WHERE observation = :id ORDER BY seq", id=observation)

    def find_lesson(self, id: str) -> Lesson | None:
        return self._doc(Lesson, "lessons", id)

    def lesson(self, id: str) -> Lesson:
        if found := self.find_lesson(id):
            return found
        raise BadInput("lesson.unknown", f'there is no lesson "{id}".', "harness lesson list")

    def lessons(self, *, in_use: bool = False) -> list[Lesson]:
        where = "WHERE state IN ('active', 'trial')" if in_use else ""
        return self._docs(Lesson, f"lessons {where} ORDER BY state, id")

    def lessons_offered_to(self, task: TaskId) -> dict[str, bool]:
        """Return each lesson that matched a task's first build, and whether it was given."""
        query = "SELECT other, kind FROM links WHERE kind IN ('given', 'withheld') AND task = :id ORDER BY other"
        return {lesson: kind == "given" for lesson, kind in self.sql.each(query, id=task)}

    def tasks_offered(self, lesson: str) -> dict[TaskId, bool]:
        """Return each task whose first build matched a lesson, and whether it was given the lesson."""
        query = "SELECT task, kind FROM links WHERE kind IN ('given', 'withheld') AND other = :id ORDER BY task"
        return {task: kind == "given" for task, kind in self.sql.each(query, id=lesson)}

    def find_message(self, id: str) -> Message | None:
        return self._doc(Message, "messages", id)

    def message(self, id: str) -> Message:
        if found := self.find_message(id):
            return found
        raise BadInput("message.unknown", f'there is no message "{id}".', "harness message list")

    def messages(self) -> list[Message]:
        return self._docs(Message, "messages ORDER BY seq")

    def messages_to(self, task: TaskId) -> list[Message]:
        return self._docs(Message, "messages WHERE recipient = :id ORDER BY seq", id=task)

    def messages_from(self, task: TaskId) -> list[Message]:
        return self._docs(Message, "messages WHERE sender = :id ORDER BY seq", id=task)
