"""Adds facts to memory, and applies the owner's rulings on them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.ledger.ledger import Writer
from harness.memory.callers import OWNER, Caller, accept_input, make_viewer, write_as
from harness.memory.showing import look_up
from harness.model.base.causes import Replaced
from harness.model.base.errors import BadInput, Refused
from harness.model.base.text import sanitize
from harness.model.memory.facts import Fact, NewFact, Source, digest_stance, identify_fact, make_fact, may_replace
from harness.model.memory.recalled import Recalled
from harness.model.records.events import FactRecorded
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git.worktrees.worktree import Worktree
from harness.tasks import learning
from harness.tasks.writes import write


def remember(project: Project, caller: Caller, written: object) -> Recalled:
    """Record a fact, which may replace or contradict another, and return it as the caller sees it."""
    new = accept_input(project, NewFact, written, "the fact", "fact")
    with project.ledger.read() as reader:
        other = reader.memory.fact(named_id) if (named_id := new.replaces or new.contradicts) else None
    if other:  # It is about the same thing, so it has the same scope unless it says otherwise.
        inherited: dict[str, object] = {"task": other.task, "paths": other.paths, "importance": other.importance}
        inherited |= {"files": tuple(other.files)} if new.replaces else {}
        inherited |= {"type": other.type} if new.replaces and other.type != "note" else {}
        new = new.but(**{name: value for name, value in inherited.items() if name not in new.model_fields_set})
    files = _hash_files(project, caller, new.files)
    with write_as(project, caller) as tx:
        if new.task:
            tx.task(new.task)
        fact = make_fact(new, Source(author=caller.author, at=tx.now, evidence=new.source), files)
        if other:
            fact = _replace_or_contradict(tx, caller, fact, tx.memory.fact(other.id), replaces=bool(new.replaces))
        learning.record_fact(tx, fact)
    return look_up(project, caller, fact.id)


def _replace_or_contradict(tx: Writer, caller: Caller, fact: Fact, other: Fact, *, replaces: bool) -> Fact:
    """Make the new fact supersede the other if the caller may do that, and otherwise conflict with it."""
    if other.id == fact.id:
        if replaces:
            return fact
        raise BadInput("fact.same", f"that is what {other.id} says.", "say what is true instead")
    if not other.is_live or not (other.vouched or other.get_visible_sources(make_viewer(tx, caller.brief))):
        why = f"{other.state}: {other.why}" if not other.is_live else "sealed from you"
        raise Refused("fact.ended", f"{other.id} is {why}.", "search for what now stands")
    if not (replaces and may_replace(caller.author, other) and not other.origin):
        return fact.but(subject=other.subject, stance=digest_stance(fact))
    learning.end_fact(tx, other, "superseded", f"replaced by {fact.id}", Replaced(by=fact.id))
    if other.stance not in ("yes", "no"):
        fact = fact.but(subject=other.subject, stance=digest_stance(fact))
    return fact.but(version=other.version + 1, replaces=(other.id,))


def _hash_files(project: Project, caller: Caller, paths: Sequence[str]) -> dict[str, str]:
    """Return the blob of each file that a fact is tied to.

    A builder means a file as it now is in its worktree. For others, the fact holds once that content lands.
    """
    if not paths:
        return {}
    if not caller.worktree:
        where, blobs = project.target, project.repository.objects.blobs([project.tip()], paths)
        found = {path: blob for path, [blob] in blobs.items()}
    else:
        where, worktree = "your worktree", Worktree(project.repository, caller.worktree)
        inside = [p for p in paths if (f := worktree.path / p).is_file() and f.resolve() == worktree.path.resolve() / p]
        found = {path: worktree.git.sha("hash-object", "--", path) for path in inside}
    if missing := [path for path in paths if not found.get(path)]:
        hint = "name it from the top of the repository; for a folder, use `paths`"
        raise BadInput("fact.no-file", f'"{missing[0]}" is not a file in {where}.', hint)
    return {path: str(found[path]) for path in paths}


def accept(project: Project, id: str) -> Recalled:
    """Vouch for a fact as things now are: a decision becomes firm, and a stale fact holds again."""
    require_owner("accept a fact")
    with project.ledger.read() as reader:
        paths = list(reader.memory.fact(id).files)
    files = _hash_files(project, OWNER, paths)
    with _write_as_owner(project, "accept", id) as (tx, fact):
        if fact.state == "superseded":
            raise Refused("fact.ended", f"{id} is superseded: {fact.why}.", "harness memory add TEXT --replaces ID")
        drops_expiry = fact.expires_at is not None and (fact.expires_at <= tx.now or not fact.vouched)
        own = fact.but(state="active", vouched=True, why=None, stored_cause=None, files=files)
        own = own.but(expires_at=None if drops_expiry else fact.expires_at)
        if fact.origin:  # The owner's own copy takes its place, and outlasts its source.
            own = identify_fact(own.but(origin=None, sources=(*fact.sources, Source(author=OWNER.author, at=tx.now))))
            learning.end_fact(tx, fact, "superseded", f"accepted as {own.id}")
            fact = learning.record_fact(tx, own.but(subject=fact.subject, stance=fact.stance))
        else:
            tx.append(FactRecorded(fact=own, change="accepted"))
    return look_up(project, OWNER, fact.id)


def retire(project: Project, id: str, why: str | None) -> Recalled:
    with _write_as_owner(project, "retire", id) as (tx, fact):
        if fact.is_live:
            learning.end_fact(tx, fact, "retired", _format_reason(why, "the owner retired it"))
    return look_up(project, OWNER, id)


def resolve(project: Project, id: str, why: str | None) -> Recalled:
    """Keep this fact, and retire whatever conflicts with it."""
    with _write_as_owner(project, "resolve", id) as (tx, fact):
        if not fact.is_live or not (rivals := tx.memory.conflicting_facts(fact)):
            raise Refused("fact.no-conflict", f"{id} is in no conflict.", "harness memory search --conflicts")
        for rival in rivals:
            learning.end_fact(tx, rival, "retired", _format_reason(why, f"the owner chose {id}"))
    return look_up(project, OWNER, id)


@contextmanager
def _write_as_owner(project: Project, verb: str, id: str) -> Iterator[tuple[Writer, Fact]]:
    require_owner(f"{verb} a fact")
    with write(project) as tx:
        yield tx, tx.memory.fact(id)


def _format_reason(why: str | None, otherwise: str) -> str:
    return f"{otherwise}: {sanitize(why)}" if why else otherwise
