"""How long a package takes to compile as facts pile up, and whether it finds what was planted among them.

    python trials/recall.py [FACTS]

The facts are synthetic: words drawn with a natural language's skew. Each of 20 tasks has 5 planted facts, at random
ages, that share three of its words, none among the 100 commonest.
Beside each are a retired and a stale fact that match it better.
"""

import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import rig

from harness.agents.attempts.briefs import make_assignment, make_bare_brief
from harness.agents.attempts.package import compile_package
from harness.model.config.plan import TaskSpec
from harness.model.memory.authors import Author
from harness.model.memory.facts import NewFact, Source, make_fact
from harness.model.tasks.task import Task
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.tasks import learning

TASKS, PLANTED, FIRM = 20, 5, 30
SYLLABLES = [c + v for c in "bdfgklmnprtvz" for v in "aiou"]


def fill(project, size, dice):
    """Returns each task with its planted facts, then the firm decisions, and the facts that no package may hold."""
    words = ["".join(each) for each in itertools.product(SYLLABLES, repeat=3)]
    words = dice.sample(words, 30_000)
    skew = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def some(count):
        return dice.choices(words, cum_weights=skew, k=count)

    entries = [("noise", some(12)) for _ in range(size - FIRM - TASKS * (PLANTED + 2))]
    entries += [("firm", some(12)) for _ in range(FIRM)]
    tasks = {}
    for number in range(TASKS):
        title, brief = some(7), some(60)
        tasks[number] = TaskSpec(id=f"t{number}", title=" ".join(title), brief=" ".join(brief))
        telling = sorted({*title, *brief} - set(words[:100]))
        entries += [(number, [*dice.sample(telling, 3), *some(9)]) for _ in range(PLANTED)]
        entries += [("retired", [*title, "old"]), ("stale", [*title, "changed"])]
    dice.shuffle(entries)
    ids = {}
    with project.ledger.write() as tx:
        for kind, text in entries:
            author = Author(kind="owner" if kind == "firm" else "agent", name="someone")
            new = NewFact(text=" ".join(text), type="decision" if kind == "firm" else "observation")
            files = {"harness.toml": "0" * 40} if kind == "stale" else {}
            fact = learning.record_fact(tx, make_fact(new, Source(author=author, at=tx.now), files))
            if kind == "retired":
                learning.end_fact(tx, fact, "retired", "planted")
            ids.setdefault(kind, set()).add(fact.id)
    return [(spec, ids[number]) for number, spec in tasks.items()], ids["firm"], ids["retired"] | ids["stale"]


def prepare(folder, size, signer):
    rig.adopt(folder, {"signers": [signer], "check": []})
    project = Project.at(folder)
    return Context(project, project.base(), "trial"), *fill(project, size, random.Random(size))


def compiled(context, spec):
    """The seconds that it took, and the facts that it holds."""
    brief = make_bare_brief(context, "build").but(tasks=(make_assignment(Task(spec=spec, position=0)),))
    began = time.perf_counter()
    memory = compile_package(context.project, context.base, brief, context.folder).brief.memory
    return time.perf_counter() - began, {each.id for each in memory.decisions}, {each.id for each in memory.facts}


def newest(context, count):
    with context.project.ledger.read() as reader:
        return {fact.id for fact in reader.memory.facts_by_number(reader.memory.postings("@all", count)).values()}


def main(largest):
    with tempfile.TemporaryDirectory() as scratch:
        signer = rig.use_home(Path(scratch))
        stores = {size: prepare(Path(scratch, str(size)), size, signer) for size in (largest // 10, largest)}
        times, is_whole, is_clean = {size: [] for size in stores}, True, True
        found, by_age = dict.fromkeys(stores, 0), dict.fromkeys(stores, 0)
        for repeat, number, size in itertools.product(range(4), range(TASKS), stores):
            context, tasks, firm, barred = stores[size]
            seconds, decisions, facts = compiled(context, tasks[number][0])
            is_whole, is_clean = is_whole and decisions == firm, is_clean and not facts & barred
            if repeat:  # The first also builds the models and the templates.
                times[size].append(seconds * 1000)
            else:
                found[size] += len(facts & tasks[number][1])
                by_age[size] += len(newest(context, len(facts)) & tasks[number][1])
    for size, taken in times.items():
        print(f"{size:>7,} facts: median {statistics.median(taken):.0f} ms, slowest {max(taken):.0f} ms.", end=" ")
        print(f"Of {TASKS * PLANTED} planted facts it has {found[size]}; as many of the newest hold {by_age[size]}.")
    small, large = map(statistics.median, times.values())
    print(f"Ten times the facts take {large / small:.2f} times as long.")
    return rig.verdict({"every required fact is present": is_whole, "none is stale or retired": is_clean})


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
