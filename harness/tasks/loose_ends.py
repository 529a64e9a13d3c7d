"""Collects what agents left for later: what a builder could not do, and the minor findings of an approval."""

from typing import Literal

from harness.ledger.reader import Reader
from harness.ledger.status import find_undone_tasks
from harness.model.base.fields import Model
from harness.model.base.ids import TaskId
from harness.model.base.text import format_place
from harness.model.records.events import CandidateSubmitted, ReviewRecorded
from harness.model.tasks.task import Task


class LooseEnd(Model):
    task: TaskId
    number: int
    """From 1, within its task. `harness followup --item` takes it."""
    source: Literal["builder", "reviewer"]
    text: str
    path: str | None = None
    line: int | None = None
    followup: TaskId | None = None
    """The task that was made of it."""

    @property
    def place(self) -> str:
        """Its file and line, or nothing."""
        return format_place(self.path, self.line)

    @property
    def command(self) -> str:
        """The command that makes a task of it."""
        return f"harness followup {self.task} --item {self.number}"

    @property
    def as_brief(self) -> str:
        """The brief of a task that is made of it. The words are an agent's, so they are quoted."""
        place = f", about {self.place}" if self.place else ""
        quoted = "\n".join(f"> {line}" for line in self.text.splitlines())
        return f"Deal with this, which the {self.source} of {self.task} left{place}:\n\n{quoted}"


def list_loose_ends(reader: Reader, task: Task) -> list[LooseEnd]:
    """Return those of a task's present candidate. A finding about a pair is listed under one side."""
    if not (candidate := task.build.candidate) or task.build.is_needed:
        return []
    reviews = [event for event in reader.events(task.id) if isinstance(event, ReviewRecorded)]
    last = [each for each in reviews if each.review.subject == reviews[-1].review.subject]
    findings = [
        finding
        for event in last
        for finding in (event.review.findings if event.review.verdict == "approve" else ())
        if task.id == (finding.task if finding.task in event.tasks else event.tasks[0])
    ]
    ends = [LooseEnd(task=task.id, number=0, source="builder", text=text) for text in candidate.not_done]
    ends += [
        LooseEnd(task=task.id, number=0, source="reviewer", text=f.text, path=f.path, line=f.line) for f in findings
    ]
    followers = [each for each in map(reader.task, reader.followers(task.id) if ends else ()) if not each.cancelled]
    return [
        end.but(number=number, followup=next((f.id for f in followers if end.as_brief in f.spec.brief), None))
        for number, end in enumerate(dict.fromkeys(ends), start=1)
    ]


def list_loose_ends_since(reader: Reader, seq: int) -> list[LooseEnd]:
    """Return those of the tasks that agents have left something on since an event, unless cancelled or undone."""
    events = reader.events_of(CandidateSubmitted, after=seq), reader.events_of(ReviewRecorded, after=seq)
    ids = [task for each in events[0] if each.candidate.not_done for task in each.tasks]
    ids += [
        task for each in events[1] if each.review.findings and each.review.verdict == "approve" for task in each.tasks
    ]
    undone = find_undone_tasks(reader.sql)
    tasks = (task for task in map(reader.task, dict.fromkeys(ids)) if not (task.cancelled or task.id in undone))
    return [end for task in tasks for end in list_loose_ends(reader, task)]
