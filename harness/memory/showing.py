"""Shows a fact as one reader may see it, at one commit."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from harness.ledger.reader import Reader
from harness.memory.callers import Caller, make_viewer
from harness.model.base.errors import Refused
from harness.model.base.ids import Sha
from harness.model.base.text import one_line
from harness.model.memory.authors import Viewer
from harness.model.memory.facts import Fact, Source
from harness.model.memory.recalled import Recalled, Rival
from harness.project.project import Project

_RIVALS = 3


@dataclass(frozen=True)
class VisibleFact:
    """A fact as one reader may have it. Nothing in it still needs the ledger."""

    fact: Fact
    seal: str | None
    rivals: tuple["VisibleFact", ...] = ()

    def recalled(self, now: float, blobs: Mapping[str, Iterable[str | None]]) -> Recalled:
        """Return the fact as it is shown, with its status at this time and with these files."""
        fact = self.fact
        standing = (rival.fact for rival in self.rivals if rival.fact.get_status(now, blobs) in ("active", "proposed"))
        rivals = (
            Rival(id=f.id, text=one_line(f.text, 300), by=_list_authors(f)[0], standing=f.state)
            for f in standing
            if fact.is_live
        )
        sources = sorted(fact.sources, key=lambda source: source.author.kind != "owner")

        def evidence(source: Source) -> str | None:
            is_added = source.evidence and fact.vouched and source.author.kind != "owner"
            return f"by {source.author}: {source.evidence}" if is_added else source.evidence

        return Recalled(
            id=fact.id,
            type=fact.type,
            text=fact.text,
            task=fact.task,
            paths=fact.paths,
            cites=fact.cites,
            version=fact.version,
            why=fact.why,
            standing=fact.get_status(now, blobs),
            firm=fact.is_firm,
            by=_list_authors(fact),
            at=max((source.at for source in fact.sources), default=0),
            evidence=tuple(dict.fromkeys(filter(None, map(evidence, sources)))),
            files=tuple(fact.files),
            expires_at=fact.expires_at,
            conflicts_with=tuple(islice(rivals, _RIVALS)),
        )


def _list_authors(fact: Fact) -> tuple[str, ...]:
    names = [*(["the owner"] if fact.vouched else []), *(str(source.author) for source in fact.sources)]
    return tuple(dict.fromkeys(names))


def apply_seals(reader: Reader, viewer: Viewer, fact: Fact, *, with_rivals: bool = True) -> VisibleFact:
    """Return a fact with only the sources and conflicting facts that this viewer may see."""
    shown = fact.get_visible_sources(viewer)
    seal = None if shown or fact.vouched else viewer.explain_seal(fact.sources[0].author)
    rivals = reader.memory.conflicting_facts(fact, 4 * _RIVALS) if with_rivals and not seal else []
    rivals = [r for r in rivals if r.state != "proposed" or not viewer.at_work or r.deciders.intersection(viewer.tasks)]
    visible = (apply_seals(reader, viewer, rival, with_rivals=False) for rival in rivals)
    return VisibleFact(fact.but(sources=shown), seal, tuple(each for each in visible if not each.seal))


def present_facts(project: Project, seen: Sequence[VisibleFact], commits: Sequence[Sha]) -> list[Recalled]:
    """Return the facts as they are shown, each with its status now and at these commits."""
    paths = (path for each in seen for fact in (each, *each.rivals) for path in fact.fact.files)
    blobs, now = project.repository.objects.blobs(commits, paths), time.time()
    return [each.recalled(now, blobs) for each in seen]


def list_reader_commits(project: Project, caller: Caller) -> list[Sha]:
    """Return the commits whose files say whether a fact is stale for this caller."""
    tip = project.repository.objects.find(project.target_ref) or Sha("HEAD")
    return [tip, *([caller.brief.earlier_work] if caller.brief and caller.brief.earlier_work else [])]


def look_up(project: Project, caller: Caller, id: str) -> Recalled:
    """Return one fact as the caller sees it, or refuse if it is sealed."""
    with project.ledger.read() as reader:
        seen = apply_seals(reader, make_viewer(reader, caller.brief), reader.memory.fact(id))
    if seen.seal:
        raise Refused("fact.sealed", f"{id} is {seen.seal}.")
    return present_facts(project, [seen], list_reader_commits(project, caller))[0]


def list_versions(project: Project, caller: Caller, id: str) -> list[Recalled]:
    """Return that fact, and then those that it replaced, however indirectly."""
    ids = [id]
    with project.ledger.read() as reader:
        for each in ids:
            ids += [older for older in reader.memory.fact(each).replaces if older not in ids]
    found = [look_up(project, caller, id)]
    for older in ids[1:]:
        with suppress(Refused):
            found.append(look_up(project, caller, older))
    return found
