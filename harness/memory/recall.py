"""Gathers all in memory that one attempt could be given, best first, with why it is on offer or may not be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.ledger.reader import Reader
from harness.memory import embeddings, neighbours, pages, sources
from harness.memory.callers import make_viewer
from harness.memory.showing import VisibleFact, apply_seals, present_facts
from harness.model.config.policy import Base
from harness.model.memory import evidence, ranking
from harness.model.memory.authors import BY_A_SIBLING, Viewer
from harness.model.memory.facts import Fact
from harness.model.memory.handoffs import STANDING_BRIEF
from harness.model.memory.recalled import Advice, Recalled
from harness.model.memory.selection import Kind, Offer, estimate_tokens
from harness.model.memory.terms import normalise_wording
from harness.model.records.brief import Brief
from harness.model.tasks.task import Task
from harness.project.project import Project

_DEPTH, _GLANCE = 500, 50
"""The newest facts that are read for a word, and for one that is in over 2% of them and so says little. A rare word
reaches back to the first fact, and a common one cannot make a package slow.
"""
_LOOKED_AT = {"matching": 120, "@important": 20, "@all": 20}


@dataclass(frozen=True)
class Recall:
    offers: list[Offer]
    other_facts: int
    notes: list[str]


def recall(project: Project, base: Base, brief: Brief) -> Recall:
    """Return the offers from memory for one brief. Fitting them to the budget is left to the caller."""
    notes, own = sources.refresh(project), brief.tasks if brief.role == "review" else brief.tasks[:1]
    title = " ".join(task.title for task in own) or brief.request or ""
    details = [text for task in own for text in (task.brief, *task.criteria)]
    details += [brief.message.text] if brief.message else [finding.text for finding in brief.findings]
    with project.ledger.read() as reader:
        viewer = make_viewer(reader, brief)
        tasks = [task for id in viewer.tasks if (task := reader.find_task(id))]
        places = list(brief.change.paths if brief.change else ())
        places += (path for task in tasks for path in evidence.make_outline(task).paths)
        offers = list(_offer_standing_brief(reader))
        if tasks and not viewer.reviews:
            offers += [*_offer_own_handoffs(reader, tasks[0]), *_offer_messages(reader, tasks[0], brief)]
            offers += _offer_lessons(reader, tasks[0]) if brief.role == "build" else []
            offers += _offer_other_handoffs(reader, viewer, tasks[0])
        elif viewer.reviews:
            offers += _list_sealed_handoffs(reader, viewer)
            offers += (offer for task in tasks for offer in _offer_messages(reader, task, brief))
        others: list[Offer] = []
        if tasks and brief.role in ("build", "review"):
            offers += neighbours.offer_earlier_tasks(reader, viewer, tasks, brief.stacked_on)
            others += neighbours.offer_other_tasks(reader, viewer, tasks)
        facts, weights, total = _find_facts(reader, viewer, ranking.build_query(title, " ".join(details), places))
        seen = {number: apply_seals(reader, viewer, fact) for number, fact in facts.items()}
    open_to_it = (each.fact for each in seen.values() if not each.seal)
    similarity = embeddings.measure_similarity(
        project, base.policy.embeddings, "\n".join([title, *details]), open_to_it, notes
    )
    matches = ranking.rank_facts(facts, weights, total, similarity)
    matches.sort(key=lambda match: match.fact.task not in viewer.tasks)
    commits = [base.commit, *([brief.earlier_work] if brief.earlier_work else [])]
    shown = present_facts(project, [seen[match.number] for match in matches], commits)
    reach = () if not all(task.paths for task in own) else tuple(path for task in own for path in task.paths)
    judged = [_offer_fact(m, seen[m.number], each, viewer, reach) for m, each in zip(matches, shown, strict=True)]
    return Recall([*offers, *_bar_repeats(judged), *others], total - len(facts), notes)


def _make_offer(kind: Kind, id: str, page: str, why: str, value: object, *, required: bool = False) -> Offer:
    return Offer(kind, id, estimate_tokens(f"{page}\n\n"), why, required, value=value)


def _offer_standing_brief(reader: Reader) -> Iterator[Offer]:
    if save := reader.memory.current(STANDING_BRIEF):
        text = save.sections.stands
        yield _make_offer("standing-brief", save.id, text, "every attempt gets it", text, required=True)


def _offer_own_handoffs(reader: Reader, task: Task) -> Iterator[Offer]:
    for handoff in map(reader.memory.handoff, reader.memory.heads(task.id)):
        is_current, page = handoff.place == "current", pages.handoff(handoff, level=3)
        why = "where its task stands" if is_current else "it conflicts with the current handoff"
        yield _make_offer("handoff", handoff.save.id, page, why, handoff, required=is_current)


def _offer_other_handoffs(reader: Reader, viewer: Viewer, task: Task) -> Iterator[Offer]:
    before = (*task.spec.after, *task.replan.parts, *filter(None, [task.part_of]))
    words = normalise_wording(task.spec.text).replace(",", " ").replace(". ", " ").split()
    for scope in reader.memory.scopes({*before, *viewer.siblings, *words} - {task.id}):
        is_before, is_sibling = scope in before, scope in viewer.siblings
        save = reader.memory.current(scope)
        if not save or scope == STANDING_BRIEF or (reader.find_task(scope) and not (is_before or is_sibling)):
            continue
        handoff, why = reader.memory.handoff(save), f"the task {'follows on from' if is_before else 'mentions'} {scope}"
        offer = _make_offer("handoff", save.id, pages.handoff(handoff, level=3), why, handoff)
        is_bare = save.author.kind == "harness" and not (save.sections.decisions or save.sections.traps)
        barred = BY_A_SIBLING if is_sibling else "it holds no advice" if is_bare else None
        yield replace(offer, barred=barred, tokens=0 if is_sibling else offer.tokens)


def _list_sealed_handoffs(reader: Reader, viewer: Viewer) -> Iterator[Offer]:
    for task in reader.memory.scopes(viewer.tasks):
        yield Offer("handoff", task, 0, "", barred="sealed: a reviewer never sees a builder's reasoning")


def _offer_messages(reader: Reader, task: Task, brief: Brief) -> Iterator[Offer]:
    for message in reader.memory.messages_to(task.id):
        is_answer, is_owners = message.kind == "answer", message.sender.kind == "owner"
        if is_owners or (brief.role != "review" and not brief.message and (message.open or is_answer)):
            why = f"it answers {message.answers}" if is_answer else message.why
            shown = message.but(read=False)  # Or having been given a package would change it.
            yield _make_offer(
                "message", message.id, pages.message(message), why, shown, required=is_answer or is_owners
            )


def _offer_lessons(reader: Reader, task: Task) -> Iterator[Offer]:
    outline, met = evidence.make_outline(task), reader.memory.lessons_offered_to(task.id)
    for lesson in reader.memory.lessons(in_use=True):
        advice, why = Advice(id=lesson.id, text=lesson.text), evidence.explain_match(lesson, outline)
        is_withheld = lesson.state == "trial" and not met.get(lesson.id, not evidence.is_withheld(lesson, task.id))
        offer = _make_offer("lesson", lesson.id, pages.lesson(advice), why or "", advice)
        if not why:
            offer = replace(offer, barred="it is for other work")
        elif is_withheld:
            offer = replace(offer, barred="on trial, and this task is one of those that go without", is_withheld=True)
        yield offer


def _find_facts(
    reader: Reader, viewer: Viewer, query: dict[str, float]
) -> tuple[dict[int, Fact], dict[str, float], int]:
    """Return the facts worth ranking, the weight of each query key, and the total number of facts."""
    memory, total = reader.memory, reader.memory.count()
    postings = {key: memory.postings(key, _GLANCE) for key in query} if total else {}
    is_sparse = (key for key, found in postings.items() if len(found) == _GLANCE and total - found[-1] > 50 * _GLANCE)
    depths = dict.fromkeys(postings, _GLANCE) | dict.fromkeys(is_sparse, _DEPTH)
    postings |= {key: memory.postings(key, _DEPTH) for key, depth in depths.items() if depth == _DEPTH}
    weights = {key: query[key] * rarity for key, rarity in ranking.compute_rarities(postings, depths, total).items()}
    numbers = ranking.rank_postings(postings, weights)[: _LOOKED_AT["matching"]]
    numbers += [number for key in ("@important", "@all") for number in memory.postings(key, _LOOKED_AT[key])]
    numbers += [n for key in ("@firm", *(f"@task:{task}" for task in viewer.tasks)) for n in memory.postings(key)]
    return memory.facts_by_number(set(numbers)), weights, total


def _offer_fact(
    match: ranking.Match, seen: VisibleFact, shown: Recalled, viewer: Viewer, reach: Sequence[str]
) -> Offer:
    fact, is_own = match.fact, bool(seen.fact.deciders.intersection(viewer.tasks))
    binds = fact.is_firm or is_own
    if seen.seal:
        return Offer("fact", fact.id, 0, "", barred=seen.seal)
    barred = {
        "stale": "stale: a file that it is tied to has changed",
        "expired": "expired",
        "proposed": None if is_own else "a decision that is only proposed",
    }.get(shown.standing)
    if not fact.applies_to(viewer.tasks, reach):
        barred = "it is for other work"
    why = "a firm decision in scope" if fact.is_firm else "decided for this task" if is_own else match.why
    why = "it is about this task" if fact.task and not binds else why
    offer = _make_offer("decision" if binds else "fact", fact.id, pages.fact(shown), why, shown, required=binds)
    return replace(offer, barred=barred)


def _bar_repeats(offers: Sequence[Offer]) -> Iterator[Offer]:
    first: dict[str, str] = {}
    for offer in sorted(offers, key=lambda offer: not offer.required):
        if not offer.barred and isinstance(offer.value, Recalled):
            earlier = first.setdefault(normalise_wording(offer.value.text), offer.id)
            offer = offer if earlier == offer.id or offer.required else replace(offer, barred=f"it repeats {earlier}")
        yield offer
