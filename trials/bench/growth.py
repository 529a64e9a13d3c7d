"""How costs grow with the ledger's history, the board and the repository."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.model.base.ids import Digest
from harness.model.config.plan import Contract
from harness.model.records import events as ev
from harness.model.records.work import CheckRun
from harness.model.scheduling.decide import decide
from harness.project.project import Project
from harness.scheduler import snapshot
from harness.tasks.writes import write
from trials.bench.measuring import HARNESS, Row, interleaved, plan, repository, seconds
from trials.rig import call

EVENTS_A_TASK = 14
"""About what a landed task leaves."""
_PEAK = """import resource, subprocess as s, sys
s.run(sys.argv[1:], stdout=s.DEVNULL, stderr=s.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def history(folder: Path, signer: str) -> Iterator[Row]:
    """The history is synthetic: cancelled tasks, each with as many events as a landed one. Ten tasks are open."""
    shops = [_with_history(folder / str(events), signer, events) for events in (100_000, 1000)]
    for words in (["status"], ["status", "--json"]):
        sides = (lambda _, shop=shop, words=words: seconds(HARNESS, *words, cwd=shop) for shop in shops)
        yield Row(f"`{' '.join(words)}` after 100,000 events, against 1,000", *interleaved(7, *sides), 1.5)
    turns = (lambda _, project=project: _turn(project) for project in map(Project.at, shops))
    yield Row("a controller's turn, likewise", *interleaved(51, *turns), 1.5, "ms")


def _with_history(folder: Path, signer: str, events: int) -> Path:
    shop, past = repository(folder / "shop", signer), [f"t{number}" for number in range(events // EVENTS_A_TASK)]
    seconds(HARNESS, "plan", plan(folder, {task: [] for task in [*past, *(f"open{n}" for n in range(10))]}), cwd=shop)
    with write(Project.at(shop)) as tx:
        for task in past:
            for _ in range(EVENTS_A_TASK - 2):
                tx.append(ev.TaskHeld(tasks=(task,), hold=None))
            tx.append(ev.TaskCancelled(tasks=(task,), why=None))
    return shop


def memory(folder: Path, signer: str) -> Iterator[Row]:
    """Peak memory of the commands that read the whole history. `gc` goes last, and removes every log."""

    def measure(events: int) -> dict[str, float]:
        shop = _with_history(folder / str(events), signer, events)
        log = _add_logs_and_contracts(Project.at(shop))
        commands = {
            "log": [],
            "log --json": [],
            "contract show": ["c0"],
            "forget": [log[:12]],
            "gc": ["--older-than=1ms"],
        }
        return {name: _cost(HARNESS, *name.split(), *more, cwd=shop).megabytes for name, more in commands.items()}

    long, short = measure(100_000), measure(1000)
    for name in long:
        yield Row(f"memory of `{name}` after 100,000 events, against 1,000", long[name], short[name], 1.25, "MB")


def _add_logs_and_contracts(project: Project) -> Digest:
    """Give each cancelled task four logs and a version of a contract, and two open tasks the contract `c0`."""
    tree, ledger = project.repository.objects.tree(project.tip()), project.ledger
    terms = {"producer": "open0", "consumers": ["open1"], "check": "true", "meaning": "words " * 100}
    failure = {"name": "tests", "command": "true", "tree": tree, "outcome": "fail", "detail": "", "seconds": 0}
    with ledger.write() as tx:
        tx.append(ev.ContractRecorded(contract=Contract.model_validate(terms | {"id": "c0"})))
        for number, task in enumerate(each for each in tx.task_ids() if not each.startswith("open")):
            past = {"id": "past", "version": f"1.{number}.0", "producer": "t0", "consumers": ["t1"]}
            tx.append(ev.ContractRecorded(contract=Contract.model_validate(terms | past)))
            for log in [ledger.artifacts.put(f"{task} {n}".encode()) for n in range(4)]:
                run = CheckRun.model_validate(failure | {"key": log, "log": log})
                tx.append(ev.CheckRan(tasks=(task,), run=run, on="the candidate"))
    return log


def _turn(project: Project) -> float:
    project.repository.objects.warm()
    began, base = time.perf_counter(), project.base()
    with project.ledger.read() as reader:
        decide(snapshot.read_snapshot(reader, base, None))
    return 1000 * (time.perf_counter() - began)


def tasks(folder: Path, signer: str) -> Iterator[Row]:
    def measure(size: int) -> Cost:
        shop = repository(folder / str(size), signer)
        chains = plan(folder, _chains(size))
        costs = [_cost(HARNESS, *words, cwd=shop) for words in (["plan", chains], ["run", "--dry-run"], ["status"])]
        return Cost(sum(each.seconds for each in costs), max(each.megabytes for each in costs))

    yield from _tenfold("load, decide and show 10,000 tasks, against 1,000", measure(10_000), measure(1000))


def backlog(folder: Path, signer: str) -> Iterator[Row]:
    """Every task is built, checked and landed. Each rewrites a file, so that the repository does not grow as well."""

    def measure(size: int) -> Cost:
        rewrite = "n=${HARNESS_TASK#t}; echo $n >> src/$((n % 1000 / 100))/$((n % 1000)).txt; exit"
        shop = repository(folder / str(size), signer, builder=rewrite)
        return _cost(HARNESS, "run", plan(folder, _chains(size)), cwd=shop)

    yield from _tenfold("land 10,000 tasks, against 1,000", measure(10_000), measure(1000), 11)


def _chains(size: int) -> dict[str, list[str]]:
    return {f"t{n}": [f"t{n - 1}"] if n % 10 else [] for n in range(size)}


def files(folder: Path, signer: str) -> Iterator[Row]:
    def measure(size: int) -> Cost:
        shop = repository(folder / str(size), signer, files=size, workers=1)
        return _cost(HARNESS, "run", plan(folder, {f"t{n}": [] for n in range(4)}), cwd=shop)

    yield from _tenfold("land four tasks on 50,000 files, against 5,000", measure(50_000), measure(5000))


def _tenfold(work: str, full: Cost, tenth: Cost, most: float = 10) -> Iterator[Row]:
    yield Row(work, full.seconds, tenth.seconds, most)
    yield Row("its memory", full.megabytes, tenth.megabytes, 10, "MB")


def _cost(*command: str | Path, cwd: Path) -> Cost:
    """The memory is the largest process's peak. A small parent starts it, since a child inherits its parent's peak."""
    began = time.perf_counter()
    peak = int(call(sys.executable, "-S", "-c", _PEAK, *command, cwd=cwd))
    return Cost(time.perf_counter() - began, peak / (2**20 if sys.platform == "darwin" else 2**10))
