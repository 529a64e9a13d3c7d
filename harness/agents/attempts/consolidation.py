"""Asks a model to merge near-duplicate facts and to summarize them. Only the owner starts this, never a run."""

from dataclasses import dataclass, field
from functools import partial

from harness.agents.adapters.protocol import Failure
from harness.agents.attempts.briefs import make_bare_brief
from harness.agents.attempts.results import parse_answer
from harness.agents.attempts.standalone import choose_agent, run_standalone_attempt
from harness.agents.attempts.workspaces import review_workspace
from harness.ledger.reader import Reader
from harness.memory.callers import OWNER, accept_input
from harness.memory.showing import apply_seals, look_up, present_facts
from harness.model.base.errors import BadInput, Refused
from harness.model.base.text import one_line, sanitize
from harness.model.memory.authors import Author, Viewer
from harness.model.memory.consolidation import cluster_facts, derive_fact, explain_bad_citations
from harness.model.memory.facts import Fact, NewFact, Source
from harness.model.memory.recalled import Recalled
from harness.model.records.events import FactRecorded
from harness.model.records.reports import ConsolidationReport, Merge
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.tasks import learning
from harness.tasks.writes import write

_LOOKED_AT = 2000
_MOST_TEXT = 100_000


@dataclass
class Consolidated:
    agent: str
    groups: int
    facts: list[Recalled] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def consolidate(project: Project, name: str | None) -> Consolidated:
    require_owner("consolidate memory")
    with Context.temporary(project, project.base(), "consolidate") as context:
        groups, shown = _group_facts(context)
        done = Consolidated(choose_agent(context.policy, name), len(groups))
        if not groups:
            return done
        offered = tuple(tuple(shown[fact.id] for fact in group) for group in groups)
        brief = make_bare_brief(context, "plan").but(purpose="consolidate", context=(), clusters=offered)
        open_workspace = partial(review_workspace, commit=context.base.commit)
        reading = run_standalone_attempt(context, done.agent, "consolidating memory", brief, open_workspace)
        report = parse_answer(reading, ConsolidationReport)
    if isinstance(report, Failure):
        raise Refused("memory.no-answer", f"{done.agent} gave nothing usable: {report.detail}", "try again")
    for merge in report.facts:
        try:
            done.facts.append(look_up(project, OWNER, _record_merge(project, done.agent, merge, groups)))
        except (BadInput, Refused) as error:
            done.refused.append(f'"{one_line(sanitize(merge.text), 60)}": {error.message}')
    return done


def _group_facts(context: Context) -> tuple[list[list[Fact]], dict[str, Recalled]]:
    """Return the groups of similar facts that fit in one prompt, and each fact as it is shown, by id."""
    with context.project.ledger.read() as reader:
        newest = reader.memory.facts_by_number(reader.memory.postings("@all", _LOOKED_AT)).values()
        facts = [fact for fact in newest if _can_consolidate(reader, fact)]
        seen = [apply_seals(reader, Viewer(), fact) for fact in facts]
    recalled = present_facts(context.project, seen, [context.base.commit])
    shown = {each.id: each for each in recalled if each.standing == "active" and not each.conflicts_with}
    groups, room = [], _MOST_TEXT
    for group in reversed(cluster_facts([fact for fact in facts if fact.id in shown])):
        if (room := room - sum(len(fact.text) + 200 for fact in group)) >= 0:
            groups.append(group)
    return groups, shown


def _can_consolidate(reader: Reader, fact: Fact) -> bool:
    """Return whether a fact may be merged or summarized.

    One that may be sealed from someone is left alone, since its new wording would not be sealed.
    """
    tasks = (reader.find_task(source.author.task) if source.author.task else None for source in fact.sources)
    is_open_to_all = fact.vouched or any(not task or task.delivery.landed for task in tasks)
    return is_open_to_all and not fact.origin and not reader.memory.postings(f"@cites:{fact.id}", 1) and not fact.cites


def _record_merge(project: Project, agent: str, merge: Merge, groups: list[list[Fact]]) -> str:
    text = accept_input(project, NewFact, {"text": merge.text}, "its text", "fact").text.strip()
    if why := explain_bad_citations(merge.cites, groups):
        raise Refused("memory.uncited", f"{why}.")
    with write(project) as tx:
        inputs = [tx.memory.fact(id) for id in dict.fromkeys(merge.cites)]
        if gone := [fact.id for fact in inputs if not fact.is_live]:
            raise Refused("fact.ended", f"{gone[0]} no longer stands.")
        fact = derive_fact(
            text, inputs, Source(author=Author(kind="agent", name=agent), at=tx.now), replaces=merge.replaces
        )
        if fact.id not in fact.replaces and tx.memory.find_fact(fact.id):
            raise Refused("fact.known", f"that is {fact.id} already.")
        if fact.id not in fact.replaces:
            learning.record_fact(tx, fact)
        for old in (each for each in inputs if each.id in fact.replaces and each.id != fact.id):
            tx.append(FactRecorded(fact=_with_sources(tx.memory.fact(fact.id), old), change="restated"))
            learning.end_fact(tx, old, "superseded", f"merged into {fact.id}")
    return fact.id


def _with_sources(fact: Fact, old: Fact) -> Fact:
    return fact.but(sources=(*fact.sources, *old.sources)[:50])
