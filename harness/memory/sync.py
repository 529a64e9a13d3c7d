"""Shares memory between machines, through a git ref."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from harness.ledger.ledger import Writer
from harness.memory.handoffs import find_scope_tasks
from harness.memory.mirror import mirror
from harness.memory.outside import SharedMemory, collect_shared, parse_shared
from harness.model.base.errors import BadInput
from harness.model.memory.handoffs import Save
from harness.model.records.events import HandoffSaved, LessonRecorded
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.remotes import require_remote
from harness.system.git.exchange import MachineRef
from harness.system.process.files import write_atomically
from harness.system.process.launch import read
from harness.tasks.writes import write

REF = "refs/harness/memory"
_LARGEST = 2**28


@dataclass(frozen=True)
class Pushed:
    remote: str
    machine: str
    changed: bool
    facts: int
    saves: int
    lessons: int


@dataclass
class Pulled:
    remote: str
    machines: list[str] = field(default_factory=list)
    facts: int = 0
    withdrawn: int = 0
    saves: int = 0
    lessons: int = 0
    conflicts: list[str] = field(default_factory=list)
    """The scopes that have more than one current version."""
    problems: list[str] = field(default_factory=list)
    """Machines whose memory could not be read. What was pulled from them earlier stays."""


def push(project: Project, remote: str | None, *, withdraw: bool = False) -> Pushed:
    """Publish this machine's memory on the remote or, with `withdraw`, replace it with nothing."""
    require_owner("push memory")
    remote, machine, shared = require_remote(project, remote), _get_machine_id(project), collect_shared(project)
    shared = shared.but(facts=(), saves=(), lessons=()) if withdraw else shared
    files = {f"{machine}/memory.json": shared.model_dump_json(indent=1, exclude_defaults=True).encode()}
    changed = MachineRef(project.repository, remote, REF).put(files, f"Memory of {machine}")
    return Pushed(remote, machine, changed, len(shared.facts), len(shared.saves), len(shared.lessons))


def pull(project: Project, remote: str | None) -> Pulled:
    """Take in the memory that other machines have pushed."""
    require_owner("pull memory")
    pulled, own, others = Pulled(require_remote(project, remote)), _get_machine_id(project), {}
    ref = MachineRef(project.repository, pulled.remote, REF)
    tip = ref.fetch()
    for path, size in ref.sizes(tip).items() if tip else ():
        if (found := re.fullmatch(r"([0-9a-f]{12})/memory\.json", path)) and found[1] != own:
            try:
                if size > _LARGEST:
                    raise BadInput("memory.too-large", f"{path}: the limit is 256 MiB.")
                data = project.repository.objects.file(str(tip), path) or b""
                others[found[1]] = parse_shared(project, data, path, f"machine:{found[1]}", f"machine {found[1][:6]}")
            except BadInput as error:
                pulled.problems.append(error.message)
    with write(project) as tx:
        for machine, shared in others.items():
            _import_machine(tx, machine, shared, pulled)
        for save in _sort_parents_first(save for shared in others.values() for save in shared.saves):
            if not tx.memory.find_save(save.id):
                tx.append(HandoffSaved(tasks=find_scope_tasks(tx, save.scope), save=save))
                pulled.saves += 1
        heads = {scope: tx.memory.heads(scope) for scope in tx.memory.scopes()}
        pulled.conflicts = [s for s, found in heads.items() if len(found) > 1 or not tx.memory.current(s)]
    return pulled


def _import_machine(tx: Writer, machine: str, shared: SharedMemory, pulled: Pulled) -> None:
    pulled.machines.append(f"{shared.by} ({machine})")
    mirrored = mirror(tx, f"machine:{machine}", shared.facts)
    pulled.facts, pulled.withdrawn = pulled.facts + mirrored.added, pulled.withdrawn + mirrored.removed
    for lesson in (each for each in shared.lessons if not tx.memory.find_lesson(each.id)):
        tx.append(LessonRecorded(lesson=lesson, change=f"is proposed by {lesson.author}"))
        pulled.lessons += 1


def _sort_parents_first(saves: Iterable[Save]) -> Iterator[Save]:
    by_id = {save.id: save for save in sorted(saves, key=lambda save: save.at)}
    try:
        order = list(TopologicalSorter({id: save.parents for id, save in by_id.items()}).static_order())
    except CycleError:
        order = list(by_id)
    return (by_id[id] for id in order if id in by_id)


def _get_machine_id(project: Project) -> str:
    """Return this clone's id, making one if needed.

    It stays with a clone that is moved. A copy or a restored backup gets its own, and so overwrites no one.
    """
    file = project.repository.state / "machine"
    with project.ledger.record():
        id, _, made_at = os.fsdecode(read(file)).partition(" ")
        if not id or (made_at != str(file) and Path(made_at).exists()):
            id = os.urandom(6).hex()
        write_atomically(file, os.fsencode(f"{id} {file}"))
    return id
