"""Compares several sealed attempts at each task by one agent with one attempt each by different families."""

from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path

from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.fields import Model
from harness.model.base.ids import digest
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Policy
from harness.model.gate import measures
from harness.project.home import Home, require_owner
from harness.system.git.command import Git
from harness.system.process.files import write_atomically
from harness.tools.trials import acceptance, paired
from harness.tools.trials.arms import SCRIPTED, make_arm_policy
from harness.tools.trials.measures import total_cost
from harness.tools.trials.observer import Observer, TrialBudget
from harness.tools.trials.protocol import describe_agent_version
from harness.tools.trials.report import NO_MODEL, NO_SANDBOX
from harness.tools.trials.suite import LoadedSuite
from harness.tools.trials.testbed import has_sandbox, open_testbed
from harness.tools.trials.workers import Workers


class Sample(Model):
    task: str
    agent: str
    checked: bool
    """It passed the checks that it could see."""
    correct: bool
    """And the hidden tests."""
    tokens: int
    cost_usd: float | None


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
    sandbox: bool
    complete: bool
    agents: dict[str, str]
    same: Group
    mixed: Group
    folder: str

    @property
    def caveats(self) -> list[str]:
        notes = {NO_MODEL: self.scripted, NO_SANDBOX: not self.sandbox, "The cap stopped it.": not self.complete}
        return [text for text, applies in notes.items() if applies]


def run_sampling(
    suite: LoadedSuite, names: Sequence[str], k: int, options: paired.Options, on_sample: Callable[[Sample], None]
) -> Sampling:
    """Run and score the attempts, each in a repository of its own. Only tasks that need no other are tried."""
    require_owner("run a trial")
    scripted = paired.is_scripted(suite, options)
    policy = make_arm_policy(suite, paired.DEFAULT_ARM, Home.from_environment().settings(), scripted=scripted)
    agents = _choose_agents(policy, names or (SCRIPTED if scripted else (*policy.roles.build, *policy.agents)))
    paired.require_cap(policy, [name for name in agents if name not in SCRIPTED], options.caps)
    in_contracts = {party for contract in suite.plan.contract for party in contract.parties}
    tasks = [task for task in suite.plan.task if not task.after and task.id not in in_contracts]
    groups = {"same": [agents[0]] * k, "mixed": [agents[place % len(agents)] for place in range(k)]}
    versions = {name: describe_agent_version(policy, name) for name in agents}
    folder = paired.choose_results_folder(suite, options, digest([str(suite.folder), groups, options.seed, scripted]))
    terms = digest([suite.digest, groups, options.seed, versions])

    def sample(budget: TrialBudget, spec: TaskSpec, place: int, agent: str) -> Sample:
        if not (file := folder / f"{spec.id}-{place}-{terms[:10]}.json").exists():
            made = _run_sample(suite, policy, spec, agent, options.seed * 100 + place, budget, file.with_suffix(".log"))
            write_atomically(file, made.model_dump_json().encode())
            on_sample(made)
        return Sample.model_validate_json(file.read_bytes())

    found: list[list[Sample]] = []
    with paired.open_budget(folder, options.caps) as budget:
        for spec in tasks:  # In turn, so that none can read another.
            found.append([sample(budget, spec, *each) for each in enumerate([*groups["same"], *groups["mixed"]])])
    result = Sampling(
        suite=suite.name,
        scripted=scripted,
        sandbox=has_sandbox(),
        complete=len(found) == len(tasks),
        agents=versions,
        same=_score_group(groups["same"], [each[:k] for each in found]),
        mixed=_score_group(groups["mixed"], [each[k:] for each in found]),
        folder=str(folder),
    )
    write_atomically(folder / "sampling.json", result.model_dump_json(indent=2).encode())
    return result


def _choose_agents(policy: Policy, names: Sequence[str]) -> list[str]:
    """Return one agent of each family, and raise if there are fewer than two."""
    for name in (name for name in names if name not in policy.agents):
        hint = did_you_mean(name, policy.agents, "harness agents")
        raise BadInput("agent.unknown", f'no agent "{name}" is installed.', hint)
    eligible = [name for name in names if policy.agents[name].capabilities.has_tools]
    families = {policy.agents[name].family: name for name in reversed(eligible)}
    if len(families) < 2:
        raise BadInput("trial.one-family", "sampling needs agents of two families.", "name them with --agent")
    return [name for name in dict.fromkeys(eligible) if name in families.values()]


def _commit_files(git: Git) -> None:
    git.run("read-tree", "main")
    git.run("add", "--all")
    identity = ("-c", "user.name=Trial", "-c", "user.email=trial@example.com", "-c", "commit.gpgSign=false")
    git.run(*identity, "commit", "--quiet", "--allow-empty", "--message=An attempt")


def _run_sample(
    suite: LoadedSuite, policy: Policy, spec: TaskSpec, agent: str, seed: int, budget: TrialBudget, log: Path
) -> Sample:
    with open_testbed(suite, policy, seed, log.parent) as testbed, log.open("ab") as file:
        observer, workers = Observer(testbed, suite.rules.but(fault=()), budget), Workers(testbed, lambda asked: asked)
        spec = next(each for each in testbed.plan.task if each.id == spec.id)
        git = acceptance.copy_main(testbed)  # Its builder could write the settings of the testbed's own repository.
        with observer.listening(workers.call):
            is_built = workers.build(spec, testbed.repository, "", workers.closed.is_set, agent)[0] == 0
            _commit_files(Git(git.git_dir, testbed.repository))
            checked = is_built and workers.check(testbed.repository, [spec], workers.closed.is_set)[0] == 0
        observer.stop_if_over_budget()
        own = [test for test in suite.rules.test if test.task == spec.id and checked]
        tested = acceptance.run_hidden_tests(suite, policy, testbed, git, own, file)
        correct = checked and all(each.passed for each in tested)
    span = next((each for each in observer.spans if each.agent), None)
    usage = {"tokens": span.tokens if span else 0, "cost_usd": span.cost_usd if span else None}
    return Sample.model_validate({"task": spec.id, "agent": agent, "checked": checked, "correct": correct} | usage)


def _score_group(agents: Sequence[str], tasks: Sequence[Sequence[Sample]]) -> Group:
    samples = [sample for task in tasks for sample in task]
    failing = [sum(not each.correct for each in attempts) / len(tasks) for attempts in zip(*tasks, strict=True)]
    by_chance = [one * other for one, other in combinations(failing, 2)]
    return Group(
        agents=tuple(agents),
        solved=measures.compute_rate([any(each.correct for each in task) for task in tasks]),
        chosen_correctly=measures.compute_rate(
            [next((each.correct for each in task if each.checked), False) for task in tasks]
        ),
        failed_together=measures.compute_rate(
            [not (a.correct or b.correct) for task in tasks for a, b in combinations(task, 2)]
        ),
        if_independent=round(sum(by_chance) / len(by_chance), 4) if by_chance else None,
        tokens=sum(sample.tokens for sample in samples),
        cost_usd=total_cost([sample.cost_usd for sample in samples]),
        samples=tuple(samples),
    )
