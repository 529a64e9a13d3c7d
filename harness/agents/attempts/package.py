"""Fits a brief and memory to a budget, and renders the prompt. The same inputs give the same bytes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.agents.attempts.templates import optional_heading, render_prompt
from harness.memory.recall import Recall, recall
from harness.model.base.errors import Refused
from harness.model.base.ids import POLICY_FILE
from harness.model.base.text import listing
from harness.model.config.policy import Base
from harness.model.gate.findings import cut_to_fit
from harness.model.memory.recalled import Memory
from harness.model.memory.selection import Kind, Manifest, Offer, estimate_tokens, select
from harness.model.records.brief import Brief
from harness.project.project import Project

_OPTIONAL = {"message": "messages", "lesson": "lessons", "handoff": "other_handoffs", "fact": "facts"}
_OPTIONAL |= {"earlier-task": "earlier_tasks"}


@dataclass(frozen=True)
class Package:
    """What an attempt is given: its brief, its prompt, and a manifest of what was included or left out."""

    brief: Brief
    manifest: Manifest
    prompt: str
    """Empty if what is required does not fit."""

    @property
    def data(self) -> bytes:
        return self.brief.model_dump_json(indent=2).encode()

    def require_fit(self) -> None:
        if not (manifest := self.manifest).fits:
            largest = sorted((item for item in manifest.items if item.required), key=lambda item: -item.tokens)[:3]
            sizes = listing(f"{item.kind} {item.id} ({item.tokens:,})" for item in largest)
            message = (
                f"its required context is {manifest.required_tokens:,} tokens, over the budget of {manifest.budget:,}"
            )
            hint = f"shorten them, or raise `budget` under [memory] in {POLICY_FILE}"
            raise Refused("context.over-budget", f"{message}; the largest parts are {sizes}.", hint)


def compile_package(
    project: Project, base: Base, brief: Brief, folder: Path, *, has_tools: bool = True, budget: int | None = None
) -> Package:
    """Add as much memory to a brief as the budget allows, and render its prompt.

    `folder` is where the package's files will be.
    """

    def prompt_of(brief: Brief) -> str:
        return render_prompt(brief, str(folder), has_tools=has_tools)

    brief = _trim_findings(brief, (budget or base.policy.memory.budget) // 4)
    found = Recall([], 0, []) if brief.clusters else recall(project, base, brief)
    offers, rules = [*_offer_brief_parts(brief), *found.offers], base.policy.memory
    required = [offer for offer in offers if offer.required and not offer.barred]
    frame = estimate_tokens(prompt_of(brief.but(memory=_build_memory(required)))) - sum(
        offer.tokens for offer in required
    )
    offers.insert(0, Offer("instructions", brief.form, max(frame, 0), "how to do its work", required=True))
    offers.sort(key=lambda offer: not offer.required)
    manifest = select(offers, budget or rules.budget, rules.optional, estimate_tokens(optional_heading()))
    manifest = manifest.but(other_facts=found.other_facts, notes=tuple(found.notes))
    chosen = (offer for offer, choice in zip(offers, manifest.items, strict=True) if choice.included)
    brief = brief.but(memory=_build_memory(chosen), manifest=manifest)
    return Package(brief, manifest, prompt_of(brief) if manifest.fits else "")


def _trim_findings(brief: Brief, room: int) -> Brief:
    if last := brief.last_verdict:
        brief = brief.but(last_verdict=last.but(findings=cut_to_fit(last.findings, room)))
    return brief.but(findings=cut_to_fit(brief.findings, room))


def _offer_brief_parts(brief: Brief) -> Iterator[Offer]:
    """Yield a required offer for each part of the brief.

    Each counts only its own text. The wording around it counts as instructions.
    """

    def part(kind: Kind, id: str, why: str, *texts: str | None) -> Offer:
        return Offer(kind, id, estimate_tokens("".join(filter(None, texts))), why, required=True)

    for document in brief.context:
        yield part("document", document.path, "policy lists it under `context`", document.text)
    for task in brief.tasks:
        yield part("task", task.id, "the assignment", task.title, task.brief, *task.criteria)
        said = (*task.owner_notes, *(each.question + each.answer for each in task.answers))
        yield from (part("answer", f"{task.id} {n}", "the owner said it", text) for n, text in enumerate(said, start=1))
    for contract in brief.contracts:
        terms = (contract.meaning, contract.transport, contract.failures, str(contract.data_schema or ""))
        yield part("contract", contract.id, "the task is a side of it", *terms)
    for pin in brief.pins:
        yield part(
            "design", pin.label, "it covers the work", pin.concept.idea, pin.concept.voice, pin.concept.interaction
        )
    for number, finding in enumerate(brief.findings, start=1):
        yield part("finding", str(number), f"from the {finding.source}", finding.text, finding.output)
    if brief.change:
        yield part("change", brief.change.full_diff[:12], "the diff to judge", brief.change.diff)


def _build_memory(offers: Iterable[Offer]) -> Memory:
    fields: dict[str, object] = {}
    lists: dict[str, list[object]] = {}
    for offer in (each for each in offers if each.value is not None):
        if offer.kind in _OPTIONAL and not offer.required:
            lists.setdefault(_OPTIONAL[offer.kind], []).append(offer.value)
        elif offer.kind in ("decision", "message"):
            lists.setdefault("decisions" if offer.kind == "decision" else "answers", []).append(offer.value)
        else:
            fields[offer.kind.replace("-", "_")] = offer.value
    return Memory.model_validate(fields | lists)
