"""Works out each attempt's grant. A task's caps can only narrow the run's, and an attempt's the task's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.model.config.kinds import CAPABILITIES
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Limits, Policy
from harness.model.gate.scope import get_allowed_paths
from harness.model.records.reports import Usage
from harness.model.records.spend import Caps, Grant, Spend
from harness.model.records.work import Role
from harness.model.tasks.task import Task

HOLD_IT = "give it a `price` under [agents.NAME], or put a cap on tokens beside that cap, such as run_tokens"
_DEAR_TOKEN = 10 / 1e6
"""Dollars. It errs high, and is for an agent that has not yet reported any cost."""


@dataclass(frozen=True)
class Exhausted:
    """A budget that has run out."""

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

    def grant(self, tasks: Sequence[Task], role: Role, agent: str, *, subscription: bool) -> Grant | Exhausted | None:
        """Return an attempt's grant, or the budget that has run out.

        None means that running attempts hold all that is left. They may hand some back.
        """
        policy = self.policy
        share = 1 - policy.limits.review_share if role != "review" and policy.review.approvals else 1

        def usable(caps: Caps) -> Caps:
            return caps.but(usd=None) if subscription else caps

        own = usable(get_attempt_caps(policy.limits))
        budgets = [(usable(get_task_caps(task.spec, policy.limits)), task.counters.spent) for task in tasks]
        for task, (caps, spent) in zip(tasks, budgets, strict=True):
            if unit := caps.times(share).reached_by(spent):
                return Exhausted(task, f"it has spent its {_describe_budget(caps, unit, spent)}")
        run = usable(get_run_caps(policy.limits))
        if unit := run.times(share).reached_by(self.spent):
            return Exhausted(None, f"the run has spent its {_describe_budget(run, unit, self.spent)}")
        free = run.times(share).less(self.spent)
        if free.reached_by(held := _sum_allowances(self.held)):
            return None
        # With no cap of its own an attempt gets one worker's part, or the first would hold the whole budget.
        # A reviewer or planner that runs out must start again, so its part is larger, and grows fast.
        growth = 1 if role == "build" else 2 * 4 ** min(max((task.history.stops for task in tasks), default=0), 8)
        part = run.times(growth * share / self.workers).but(**own.given)
        of_tasks = (caps.times(share).less(spent).times(len(tasks)) for caps, spent in budgets)
        grant = Grant(allowance=part.within(free.less(held), *of_tasks), subscription=subscription)
        if role != "build":
            return grant.but(network=policy.agents[agent].capabilities.needs_network)
        spec = tasks[0].spec
        return grant.but(
            paths=get_allowed_paths(spec, policy), network=has_network(policy, agent) and spec.network is not False
        )


def has_network(policy: Policy, name: str) -> bool:
    """Tell whether that agent builds with the network, where its task does not withhold it."""
    if (agent := policy.agents[name]).network is not None:
        return agent.network
    return agent.capabilities.needs_network or policy.workspace.network or keeps_network(policy, name)


def keeps_network(policy: Policy, name: str) -> bool:
    """Tell whether an agent has the network only by default.

    A command agent does where the policy is silent, since it may call a model.
    """
    is_silent = "mode" not in policy.sandbox.model_fields_set and not policy.workspace.network
    agent = policy.agents.get(name)
    return bool(is_silent and agent and agent.kind == "command" and agent.network is None)


def allows_unsandboxed(policy: Policy) -> bool:
    """Tell whether the policy lets any check run with no sandbox. A task's own may do so only then."""
    return policy.sandbox.mode == "off" or any(not check.sandbox for check in policy.check)


def allows_network(policy: Policy) -> bool:
    """Tell whether the policy gives the network to its builders or to any check. A task's own has it only then."""
    return policy.workspace.network or allows_unsandboxed(policy) or any(check.network for check in policy.check)


def get_attempt_caps(limits: Limits) -> Caps:
    return Caps(usd=limits.attempt_usd, tokens=limits.attempt_tokens, seconds=limits.attempt_time)


def get_task_caps(spec: TaskSpec, limits: Limits) -> Caps:
    return _get_requested_caps(spec).within(
        Caps(usd=limits.task_usd, tokens=limits.task_tokens, seconds=limits.task_time)
    )


def get_run_caps(limits: Limits) -> Caps:
    return Caps(usd=limits.run_usd, tokens=limits.run_tokens, seconds=limits.run_time)


def explain_unenforced_cap(name: str, policy: Policy, specs: Iterable[TaskSpec]) -> str | None:
    """Say which cap on money cannot be enforced on this billed agent, or return None.

    That happens when the agent reports no cost, and no cap on tokens stands beside the one on money.
    """
    agent, limits = policy.agents[name], policy.limits
    if agent.capabilities.reports_cost or agent.price:
        return None
    caps = {"run_usd": get_run_caps(limits), "attempt_usd": get_attempt_caps(limits)}
    caps["task_usd"] = Caps(usd=limits.task_usd, tokens=limits.task_tokens)
    caps |= {f'the budget of task "{spec.id}"': get_task_caps(spec, limits) for spec in specs}
    unheld = next((key for key, cap in caps.items() if cap.usd is not None and cap.tokens is None), None)
    return unheld and f"{name} reports no cost, so {unheld} cannot hold it"


def find_excesses(spec: TaskSpec, policy: Policy) -> Iterator[str]:
    """Describe each thing that a task asks for and the policy does not give."""
    if spec.network and not policy.workspace.network:
        yield "the network, which policy does not give"
    if any(check.network for check in spec.check) and not allows_network(policy):
        yield "the network for a check, which policy gives to no builder and no check"
    if any(not check.sandbox for check in spec.check) and not allows_unsandboxed(policy):
        yield "a check with no sandbox, which policy allows to none of its own"
    asked, most = _get_requested_caps(spec), get_task_caps(spec, policy.limits).within(get_run_caps(policy.limits))
    for unit, cap in asked.given.items():
        if cap > most.given[unit]:
            yield f"{asked.say(unit)}, but policy gives at most {most.say(unit)}"


def compute_spend(grant: Grant, usage: Usage, seconds: float) -> Spend:
    """Return what an attempt used. On a subscription, its cost is only an estimate."""
    cost = {"estimate_usd" if grant.subscription else "usd": usage.cost_usd or 0}
    return Spend(tokens=usage.tokens, seconds=seconds, unpriced_attempts=int(usage.cost_usd is None)).but(**cost)


def estimate_cost(seen: Usage, last: Usage, kind: str) -> float:
    """Estimate the cost of an attempt that was cut off before it gave one, from the same agent's last attempt."""
    if kind == "command":
        return last.cost_usd or 0
    if last.cost_usd and last.tokens:
        return seen.tokens * last.cost_usd / last.tokens
    return seen.tokens * _DEAR_TOKEN if CAPABILITIES[kind].reports_cost else 0


def _get_requested_caps(spec: TaskSpec) -> Caps:
    return Caps(usd=spec.budget.usd, tokens=spec.budget.tokens, seconds=spec.budget.time)


def _describe_budget(caps: Caps, unit: str, spent: Spend) -> str:
    if not caps.given[unit]:
        return f"{caps.say(unit)}, which only a higher cap will change"
    rest = "" if caps.less(spent).given[unit] <= 0 else ", but for the share that is kept for reviews"
    return f"{caps.say(unit)}{rest}"


def _sum_allowances(grants: Iterable[Grant]) -> Spend:
    allowances = [grant.allowance for grant in grants]
    return Spend().but(**{unit: sum(each.given.get(unit, 0) for each in allowances) for unit in Caps.model_fields})
