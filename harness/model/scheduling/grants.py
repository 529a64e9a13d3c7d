"""Works out each attempt's grant. A task's can only narrow the run's, and an attempt's the task's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.model.config.kinds import CAPABILITIES
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Limits, Policy
from harness.model.gate.scope import paths_of
from harness.model.records.reports import Usage
from harness.model.records.spend import Caps, Grant, Spend
from harness.model.records.work import Role
from harness.model.tasks.task import Task

HOLD_IT = "give it a `price` under [agents.NAME], or put a cap on tokens beside that cap, such as run_tokens"
_DEAR_TOKEN = 10 / 1e6


@dataclass(frozen=True)
class Spent:
    task: Task | None
    """None if it is the run's budget."""
    reason: str


@dataclass(frozen=True)
class BudgetPool:
    """The run's budget at one moment."""

    policy: Policy
    workers: int
    spent: Spend
    held: tuple[Grant, ...]
    """By the attempts that are running."""

    def grant(self, tasks: Sequence[Task], role: Role, agent: str, *, subscription: bool) -> Grant | Spent | None:
        """None if running attempts hold all that is left. They may hand some back."""
        policy = self.policy
        share = 1 - policy.limits.review_share if role != "review" and policy.review.approvals else 1

        def usable(caps: Caps) -> Caps:
            return caps.but(usd=None) if subscription else caps

        own = usable(attempt_caps(policy.limits))
        budgets = [(usable(task_caps(task.spec, policy.limits)), task.spent) for task in tasks]
        for task, (caps, spent) in zip(tasks, budgets, strict=True):
            if unit := caps.times(share).reached_by(spent):
                return Spent(task, f"it has spent its {_budget(caps, unit, spent)}")
        run = usable(run_caps(policy.limits))
        if unit := run.times(share).reached_by(self.spent):
            return Spent(None, f"the run has spent its {_budget(run, unit, self.spent)}")
        free = run.times(share).less(self.spent)
        if free.reached_by(held := _total(self.held)):
            return None
        # With no cap of its own an attempt gets one worker's part, or the first would hold the whole budget.
        # A reviewer or planner that runs out must start again, so its part is larger, and grows fast.
        growth = 1 if role == "build" else 2 * 4 ** min(max((task.stops for task in tasks), default=0), 8)
        part = run.times(growth * share / self.workers).but(**own.given)
        of_tasks = (caps.times(share).less(spent).times(len(tasks)) for caps, spent in budgets)
        grant = Grant(allowance=part.within(free.less(held), *of_tasks), subscription=subscription)
        if role != "build":
            return grant
        spec = tasks[0].spec
        return grant.but(paths=paths_of(spec, policy), network=has_network(policy, agent) and spec.network is not False)


def has_network(policy: Policy, name: str) -> bool:
    """Tell whether that agent builds with the network, where its task does not withhold it."""
    if (agent := policy.agents[name]).network is not None:
        return agent.network
    return policy.workspace.network or keeps_network(policy, name)


def keeps_network(policy: Policy, name: str) -> bool:
    """Tell whether it has the network only since it is a command, which may call a model, and the policy is silent."""
    is_silent = "mode" not in policy.sandbox.model_fields_set and not policy.workspace.network
    agent = policy.agents.get(name)
    return bool(is_silent and agent and agent.capabilities.needs_sandbox and agent.network is None)


def gives_way_out(policy: Policy) -> bool:
    """Tell whether the policy lets any check run with no sandbox. A task's own may do so only then."""
    return policy.sandbox.mode == "off" or any(not check.sandbox for check in policy.check)


def gives_network(policy: Policy) -> bool:
    """Tell whether the policy gives the network to its builders or to any check. A task's own has it only then."""
    return policy.workspace.network or gives_way_out(policy) or any(check.network for check in policy.check)


def attempt_caps(limits: Limits) -> Caps:
    return Caps(usd=limits.attempt_usd, tokens=limits.attempt_tokens, seconds=limits.attempt_time)


def task_caps(spec: TaskSpec, limits: Limits) -> Caps:
    return _asked(spec).within(Caps(usd=limits.task_usd, tokens=limits.task_tokens, seconds=limits.task_time))


def run_caps(limits: Limits) -> Caps:
    return Caps(usd=limits.run_usd, tokens=limits.run_tokens, seconds=limits.run_time)


def explain_unheld_cap(name: str, policy: Policy, specs: Iterable[TaskSpec]) -> str | None:
    """Name a cap on money that cannot hold this billed agent: it gives no cost, and no cap on tokens is beside."""
    agent, limits = policy.agents[name], policy.limits
    if agent.capabilities.reports_cost or agent.price:
        return None
    caps = {"run_usd": run_caps(limits), "attempt_usd": attempt_caps(limits)}
    caps["task_usd"] = Caps(usd=limits.task_usd, tokens=limits.task_tokens)
    caps |= {f'the budget of task "{spec.id}"': task_caps(spec, limits) for spec in specs}
    unheld = next((key for key, cap in caps.items() if cap.usd is not None and cap.tokens is None), None)
    return unheld and f"{name} reports no cost, so {unheld} cannot hold it"


def excesses(spec: TaskSpec, policy: Policy) -> Iterator[str]:
    """What a task asks for that the policy does not give."""
    if spec.network and not policy.workspace.network:
        yield "the network, which policy does not give"
    if any(check.network for check in spec.check) and not gives_network(policy):
        yield "the network for a check, which policy gives to no builder and no check"
    if any(not check.sandbox for check in spec.check) and not gives_way_out(policy):
        yield "a check with no sandbox, which policy allows to none of its own"
    asked, most = _asked(spec), task_caps(spec, policy.limits).within(run_caps(policy.limits))
    for unit, cap in asked.given.items():
        if cap > most.given[unit]:
            yield f"{asked.say(unit)}, but policy gives at most {most.say(unit)}"


def spend_of(grant: Grant, usage: Usage, seconds: float) -> Spend:
    cost = {"estimate_usd" if grant.subscription else "usd": usage.cost_usd or 0}
    return Spend(tokens=usage.tokens, seconds=seconds, unpriced_attempts=int(usage.cost_usd is None)).but(**cost)


def assumed_cost(seen: Usage, last: Usage, kind: str) -> float:
    """Of an attempt that was cut off before it gave one, going by the same agent's last attempt."""
    if kind == "command":
        return last.cost_usd or 0
    if last.cost_usd and last.tokens:
        return seen.tokens * last.cost_usd / last.tokens
    return seen.tokens * _DEAR_TOKEN if CAPABILITIES[kind].reports_cost else 0


def _asked(spec: TaskSpec) -> Caps:
    return Caps(usd=spec.budget.usd, tokens=spec.budget.tokens, seconds=spec.budget.time)


def _budget(caps: Caps, unit: str, spent: Spend) -> str:
    if not caps.given[unit]:
        return f"{caps.say(unit)}, which only a higher cap will change"
    rest = "" if caps.less(spent).given[unit] <= 0 else ", but for the share that is kept for reviews"
    return f"{caps.say(unit)}{rest}"


def _total(grants: Iterable[Grant]) -> Spend:
    allowances = [grant.allowance for grant in grants]
    return Spend().but(**{unit: sum(each.given.get(unit, 0) for each in allowances) for unit in Caps.model_fields})
