"""Several sealed attempts at each task: all by one agent, against one each by different families."""

from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path

from pydantic import TypeAdapter

from harness.core import measures
from harness.core.errors import BadInput, did_you_mean
from harness.core.ids import digest
from harness.core.model import Model
from harness.core.plan import TaskSpec
from harness.core.policy import Policy
from harness.git.command import Git
from harness.process.files import write_atomically
from harness.project.home import Home, require_owner
from harness.trials import acceptance
from harness.trials.arms import SCRIPTED, policy_for
from harness.trials.observer import Observer
from harness.trials.paired import PLAIN, Options, is_scripted, require_a_cap, results_folder
from harness.trials.purse import Purse
from harness.trials.stage import staged
from harness.trials.suite import LoadedSuite
from harness.trials.workers import Workers


class Sample(Model):
    task: str
    agent: str
    checked: bool
    """It passed the checks that it could see."""
    correct: bool
    """And the hidden tests."""
    tokens: int
    cost_usd: float | None


_SAMPLES = TypeAdapter(list[Sample])


class Group(Model):
    agents: tuple[str, ...]
    solved: measures.Rate
    """Tasks for which some attempt was correct."""
    chosen_correctly: measures.Rate
    """Those for which the first attempt to pass the checks was, as one would have to choose."""
    failed_together: measures.Rate
    """Pairs of attempts at one task that both failed."""
    if_independent: float | None
    """That rate, had the attempts failed as often but by chance."""
    tokens: int
    cost_usd: float | None
    samples: tuple[Sample, ...]


class Sampling(Model):
    suite: str
    scripted: bool
    complete: bool
    same: Group
    mixed: Group
    folder: str


def run_sampling(
    suite: LoadedSuite, names: Sequence[str], k: int, options: Options, tell: Callable[[Sample], None]
) -> Sampling:
    """Each attempt has a repository of its own. Only tasks that need no other are tried."""
    require_owner("run a trial")
    scripted = is_scripted(suite, options)
    policy = policy_for(suite, PLAIN, Home.of_this_user().settings(), scripted=scripted)
    agents = _agents(policy, names or (SCRIPTED if scripted else (*policy.roles.build, *policy.agents)))
    require_a_cap(policy, [name for name in agents if name not in SCRIPTED], options.caps)
    bound = {party for contract in suite.plan.contract for party in contract.parties}
    tasks = [task for task in suite.plan.task if not task.after and task.id not in bound]
    groups = {"same": [agents[0]] * k, "mixed": [agents[place % len(agents)] for place in range(k)]}
    folder = results_folder(suite, options, digest([suite.digest, groups, options.seed, scripted]))
    purse = Purse(folder / "spent.json", options.caps)
    found: dict[str, list[list[Sample]]] = {name: [] for name in groups}
    for spec in (each for each in tasks if not purse.is_empty):
        file = folder / f"{spec.id}-{digest([suite.digest, groups, options.seed, scripted])[:10]}.json"
        if not file.exists():
            samples = []
            for place, agent in enumerate([*groups["same"], *groups["mixed"]]):  # In turn, so none can read another.
                samples.append(_sample(suite, policy, spec, agent, options.seed * 100 + place, purse, folder))
                tell(samples[-1])
            if purse.is_empty:
                break
            write_atomically(file, _SAMPLES.dump_json(samples))
        samples = _SAMPLES.validate_json(file.read_bytes())
        found["same"].append(samples[:k])
        found["mixed"].append(samples[k:])
    same, mixed = (_group(groups[name], found[name]) for name in groups)
    return Sampling(
        suite=suite.name,
        scripted=scripted,
        complete=len(found["same"]) == len(tasks),
        same=same,
        mixed=mixed,
        folder=str(folder),
    )


def _agents(policy: Policy, names: Sequence[str]) -> list[str]:
    """One of each family."""
    for name in (name for name in names if name not in policy.agents):
        raise BadInput(
            "agent.unknown", f'no agent "{name}" is installed.', did_you_mean(name, policy.agents, "harness agents")
        )
    able = [name for name in names if policy.agents[name].kind != "chat"]
    families = {policy.agents[name].family: name for name in reversed(able)}
    if len(families) < 2:
        raise BadInput("trial.one-family", "sampling needs agents of two families.", "name them with --agent")
    return [name for name in dict.fromkeys(able) if name in families.values()]


def _sample(
    suite: LoadedSuite, policy: Policy, spec: TaskSpec, agent: str, seed: int, purse: Purse, out: Path
) -> Sample:
    with staged(suite, policy, seed, out) as stage:
        observer, workers = Observer(stage, suite.rules.but(fault=()), purse), Workers(stage, str)
        spec, git = (
            next(each for each in stage.plan.task if each.id == spec.id),
            Git(stage.repository / ".git", stage.repository),
        )
        with observer.listening(workers.call):
            is_built = workers.build(spec, stage.repository, "", bool, agent)[0] == 0
            git.run("add", "--all")
            git.run("commit", "--quiet", "--allow-empty", "--message=An attempt")
            checked = is_built and workers.check(stage.repository, [spec], bool)[0] == 0
        own = [test for test in suite.rules.test if test.task == spec.id and checked]
        correct = checked and all(t.passed for t in acceptance.accept(suite, policy, git, stage.root / "accept", own))
    span = next((each for each in observer.spans if each.agent), None)
    usage = {"tokens": span.tokens if span else 0, "cost_usd": span.cost_usd if span else None}
    return Sample.model_validate({"task": spec.id, "agent": agent, "checked": checked, "correct": correct} | usage)


def _group(agents: Sequence[str], tasks: Sequence[Sequence[Sample]]) -> Group:
    samples = [sample for task in tasks for sample in task]
    costs = [sample.cost_usd for sample in samples]
    failing = (
        [sum(not task[place].correct for task in tasks) / len(tasks) for place in range(len(agents))] if tasks else []
    )
    by_chance = [one * other for one, other in combinations(failing, 2)]
    return Group(
        agents=tuple(agents),
        solved=measures.rate([any(each.correct for each in task) for task in tasks]),
        chosen_correctly=measures.rate(
            [next((each.correct for each in task if each.checked), False) for task in tasks]
        ),
        failed_together=measures.rate(
            [not (a.correct or b.correct) for task in tasks for a, b in combinations(task, 2)]
        ),
        if_independent=round(sum(by_chance) / len(by_chance), 4) if by_chance else None,
        tokens=sum(sample.tokens for sample in samples),
        cost_usd=None if None in costs or not costs else round(sum(filter(None, costs)), 6),
        samples=tuple(samples),
    )
