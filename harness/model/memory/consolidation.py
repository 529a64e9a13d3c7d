"""Merges several facts into one. A model chooses the words, and these rules choose all else."""

from collections.abc import Sequence

from harness.model.memory.facts import Fact, Source, identify_fact
from harness.model.memory.terms import extract_terms

_WEAKEST_FIRST = ("assumption", "incident", "finding", "observation", "decision")
_ALIKE = 0.3
LARGEST_CLUSTER = 12


def cluster_facts(facts: Sequence[Fact]) -> list[list[Fact]]:
    """Group the facts of one scope that share enough of their words.

    Each joins the first cluster whose first fact it is like. Clusters of one are dropped.
    """
    found: list[tuple[set[str], list[Fact]]] = []
    for fact in facts:
        own = set(extract_terms(fact.text))
        for words, cluster in found:
            is_near = (cluster[0].task, cluster[0].paths) == (fact.task, fact.paths) and len(cluster) < LARGEST_CLUSTER
            if is_near and len(own & words) >= _ALIKE * len(own | words) > 0:
                cluster.append(fact)
                break
        else:
            found.append((own, [fact]))
    return [cluster for _, cluster in found if len(cluster) > 1]


def explain_bad_citations(cites: Sequence[str], offered: Sequence[Sequence[Fact]]) -> str | None:
    """Return why a merged fact's citations are not acceptable, or None if they are."""
    if len(set(cites)) < 2:
        return "it does not cite two facts"
    if unknown := [id for id in cites if not any(fact.id == id for cluster in offered for fact in cluster)]:
        return f"it cites {unknown[0]:.40}, which it was not given"
    if not any(set(cites) <= {fact.id for fact in cluster} for cluster in offered):
        return "it cites facts from different groups"
    return None


def derive_fact(text: str, inputs: Sequence[Fact], source: Source, *, replaces: bool) -> Fact:
    """Make one fact from several.

    It is as weak as its weakest input, lasts no longer than any, and is never the owner's word. It replaces them only
    if they are of one type, and the owner vouched for none.
    """
    replaces = replaces and len({fact.type for fact in inputs}) == 1 and not any(fact.vouched for fact in inputs)
    ids = tuple(fact.id for fact in inputs)
    fact = Fact(
        id="",
        type=min((fact.type for fact in inputs), key=_WEAKEST_FIRST.index),
        text=text,
        sources=(source,),
        task=inputs[0].task,
        paths=inputs[0].paths,
        files={path: blob for fact in inputs for path, blob in fact.files.items()},
        importance=max(fact.importance for fact in inputs),
        expires_at=min((fact.expires_at for fact in inputs if fact.expires_at), default=None),
        version=1 + max(fact.version for fact in inputs) if replaces else 1,
        replaces=ids if replaces else (),
        cites=ids,
    )
    return identify_fact(fact)
