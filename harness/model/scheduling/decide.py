"""Chooses the next steps for the whole board, as a pure function of a snapshot. No model is consulted."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from harness.model.base.ids import PREVIEW_BRANCH, ClaimId, TaskId
from harness.model.config.policy import Check
from harness.model.gate import scope
from harness.model.records import hosts
from harness.model.records.work import Claim, Operation, Stack
from harness.model.scheduling import grants, needs, routing, trains
from harness.model.scheduling.priority import sort_by_priority
from harness.model.scheduling.speculation import SLOW, SpeculativeQueue
from harness.model.scheduling.stacks import Stacks
from harness.model.scheduling.steps import (
    Attempt,
    Decision,
    Defer,
    LookAhead,
    MoveOff,
    RunChecks,
    RunTrain,
    Snapshot,
    Step,
    VoidChecks,
    Wait,
    WithdrawQuestion,
)
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.resources import explain_claim_conflict, explain_landing_conflict
from harness.model.tasks.states import IN_GATE, State
from harness.model.tasks.task import Alert, Ownership, Task

RENEW = "harness budget --renew"
_LOOK_AGAIN = 5
"""Seconds, for a wait whose end nothing will announce."""


def decide(snapshot: Snapshot) -> Decision:
    """Return what to start and stop now, and why each other task waits."""
    is_in_outage = any(each.outages and not each.down for each in snapshot.availability.values())
    in_order = sort_by_priority(snapshot.changesets, snapshot.now, snapshot.chains, is_in_outage=is_in_outage)
    allocator = _allocate(snapshot, in_order, stuck=set())
    started = (task.id for changeset in in_order if changeset.candidates for task in changeset.tasks)
    if stuck := {task for task in started if task in allocator.waits and allocator.waits[task].is_stuck}:
        allocator = _allocate(snapshot, in_order, stuck)  # Now that they are known, nothing need wait behind them.
    speculation = SpeculativeQueue(snapshot)
    allocator.form_train(speculation)
    current = {task.id: changeset for changeset in snapshot.changesets for task in changeset.tasks}
    unwanted = (each.id for each in snapshot.running if not is_wanted(each, current.get(each.tasks[0])))
    return Decision(
        steps=tuple(allocator.steps),
        stop=(*unwanted, *speculation.invalidated),
        waits=allocator.waits,
        wake_at=min((wait.until for wait in allocator.waits.values() if wait.until), default=None),
        out_of_budget=allocator.out_of_budget,
        lacks_host=allocator.lacks_host,
        contention=allocator.stacks.contention,
    )


def _allocate(snapshot: Snapshot, changesets: Iterable[Changeset], stuck: Collection[TaskId]) -> "_Allocator":
    allocator = _Allocator(snapshot, Stacks(snapshot, stuck))
    for changeset in changesets:
        allocator.consider(changeset)
    return allocator


def is_wanted(operation: Operation, changeset: Changeset | None) -> bool:
    """Tell whether an operation's result could still be used. `changeset` is its first task's, as it is now."""
    if operation.kind == "train":
        return True  # Its other changesets may still land, and each is confirmed before the target moves.
    if changeset is None:
        return False
    if operation.kind == "lookahead":
        return changeset.tasks[0].gate.lookahead == operation.id
    if operation.kind == "build":
        return any(task.ownership.claim and task.ownership.claim.id == operation.claim for task in changeset.tasks)
    if operation.kind == "negotiate":
        on_the_table = any(c.digest == operation.subject and not c.agreed for c in changeset.contracts)
        return on_the_table and changeset.is_in(State.WAITING)
    if operation.kind == "plan":
        return any(task.id in operation.tasks and _awaits_planner(task) for task in changeset.tasks)
    stage = State.CHECKING if operation.kind == "check" else State.REVIEWING
    return changeset.subject == operation.subject and changeset.is_in(stage)


def _awaits_planner(task: Task) -> bool:
    return task.state is State.WAITING and bool(task.question and task.question.for_planner)


class _Allocator:
    """One decision in progress, which hands out what is scarce: slots, resources, the budget and the lane."""

    def __init__(self, snapshot: Snapshot, stacks: Stacks) -> None:
        self.snapshot, self.stacks = snapshot, stacks
        self.steps: list[Step] = []
        self.waits: dict[TaskId, Wait] = {}
        self.queue: list[Changeset] = []
        self.stalled: list[Changeset] = []
        """Previewed and promoted, but unable to land for now."""
        self.once_previewed = [c for c in snapshot.changesets if c.tasks[0].build.previewed_at]
        self.busy = {task: operation for operation in snapshot.running for task in operation.tasks}
        self.agents = Counter(operation.agent.name for operation in snapshot.running if operation.agent)
        self.granted = [*snapshot.standalone_grants, *(operation.grant for operation in snapshot.running)]
        self.out_of_budget: Alert | None = None
        self.lacks_host: Alert | None = None
        self.load = Counter((each.host, each.agent is None) for each in snapshot.running)
        """By host, and by whether it is of checks."""
        self.checks = sum(operation.kind in ("check", "lookahead") for operation in snapshot.running)
        self.claimed = {c.ids: c for c in snapshot.changesets if c.exclusive}
        """The changesets that can be in another's way, with the claims decided so far."""

    def consider(self, changeset: Changeset) -> None:
        """Choose a step or a wait for each task of a changeset, or put the changeset in the lane's queue."""
        for task in changeset.tasks:
            running = self.busy.get(task.id)
            self.waits[task.id] = Wait(f"{running.id} is running" if running else task.status.reason)
        if any(task.status.is_paused for task in changeset.tasks):
            return
        if correction := self._find_correction(changeset):
            self._take_step(correction)
            return
        free = tuple(task for task in changeset.tasks if task.id not in self.busy and not task.hold)
        for task in (task for task in free if task.state is State.READY):
            so_far = self.claimed.get(changeset.ids, changeset)
            self._meet_need((task,), so_far, needs.find_build_need(task, so_far, self.snapshot))
        for task in free:
            caps = task.question.caps if task.question else None
            if caps and caps != grants.get_task_caps(task.spec, self.snapshot.base.policy.limits):
                self._take_step(WithdrawQuestion((task,), "its budget has changed"))
        for task in filter(_awaits_planner, free):
            self._meet_need((task,), changeset, needs.find_planning_need(task, self.snapshot))
        if free == changeset.tasks and (turn := needs.find_next_negotiator(changeset, self.snapshot)):
            self._meet_need(turn[:1], changeset, needs.find_negotiation_need(*turn, changeset, self.snapshot))
        if changeset.is_previewed and changeset.tasks[0].hold:
            self.stalled.append(changeset)
        if free == changeset.tasks and any(changeset.is_in(stage) for stage in IN_GATE):
            if need := needs.find_gate_need(changeset, self.snapshot):
                self._meet_need(free, changeset, need)
            elif taken := explain_landing_conflict(changeset, self.claimed.values()):
                self._meet_need(free, changeset, Wait(taken))
            elif (later := free[0].delivery.not_before) > self.snapshot.now:
                self._meet_need(free, changeset, Wait(free[0].status.reason, later))
                self.stalled += [changeset] if changeset.is_previewed else []
            elif full := trains.explain_pull_limit(changeset, self.snapshot):
                self._meet_need(free, changeset, Wait(full) if free[0].delivery.remark == full else Defer(free, full))
            else:
                self.queue.append(changeset)

    def _find_correction(self, changeset: Changeset) -> MoveOff | VoidChecks | None:
        """Return the step that follows from a change beneath a changeset, if it can be taken now.

        A move stops a check or a review, whose result it would void. Anything else is left to finish.
        """
        if not (correction := self.stacks.find_correction(changeset)):
            return None
        running = {self.busy[task].kind for task in changeset.ids if task in self.busy}
        may_stop = {"check", "review", "lookahead"} if isinstance(correction, MoveOff) else set()
        is_resting = any(task.hold or task.ownership.claim or task.delivery.landing for task in changeset.tasks)
        is_active = all(task.state is not State.PARKED for task in changeset.tasks)
        return correction if running <= may_stop and is_active and not is_resting else None

    def form_train(self, speculation: SpeculativeQueue) -> None:
        """Start the next train, or a lookahead if one is in flight, or record why the queue waits."""
        step: RunTrain | LookAhead | None
        if in_flight := speculation.in_flight:
            is_room = self.checks + (in_flight.kind == "train") < self.snapshot.workers
            queue = self.stacks.sort_queue(self.queue, in_flight.tasks)
            step = speculation.lookahead(queue, self.stalled) if is_room else None
            wait = Wait(f"{in_flight.id} goes first", in_flight.started_at + SLOW)
        else:
            queue = self.stacks.sort_queue(self.queue)
            step = speculation.next_train(queue, self.stalled)
            deadline = None if speculation.members else trains.find_batch_deadline(queue, self.snapshot)
            wait = Wait("others are about to join", deadline)
        if not step:
            return
        if delay := wait if (wait.until or 0) > self.snapshot.now else self._find_host_wait(step.changesets):
            self.waits.update(dict.fromkeys((task.id for task in step.tasks), delay))
        else:
            self._take_step(step)

    def _find_host_wait(self, train: Iterable[Changeset]) -> Wait | None:
        """Return a wait if no host could run one of the train's checks."""
        for labels in ((), *(check.labels for check in self._list_hosted_checks(train, "lane"))):
            if self.snapshot.hosts and not hosts.find_capable(self.snapshot.hosts, None, labels):
                return self._report_missing_host(None, labels)
        return None

    def _meet_need(self, tasks: tuple[Task, ...], changeset: Changeset, need: needs.Need | Wait) -> None:
        """Take the step that these tasks need if there is room for it, or else record why they wait."""
        outcome: Step | Wait
        if isinstance(need, needs.NeedsAgent | RunChecks) and self.snapshot.build_base.stale:
            outcome = Wait(f"{PREVIEW_BRANCH} is being made again")
        elif isinstance(need, needs.NeedsAgent):
            outcome = self._plan_attempt(tasks, changeset, need)
        elif isinstance(need, RunChecks):
            outcome = self._find_check_wait(changeset) or self._plan_checks(need)
        else:
            outcome = need
        if isinstance(outcome, Wait):
            self.waits.update({task.id: outcome for task in tasks})
        else:
            self._take_step(outcome)

    def _find_check_wait(self, changeset: Changeset) -> Wait | None:
        others = [each for each in self.once_previewed if not self.stacks.stands_on(each, changeset)]
        if earlier := trains.find_predecessor(changeset, others):
            return Wait(f"{earlier.name} goes first, as it did before")
        return Wait("every slot for checks is in use") if self.checks >= self.snapshot.workers else None

    def _plan_attempt(self, tasks: tuple[Task, ...], changeset: Changeset, need: needs.NeedsAgent) -> Step | Wait:
        """Return an attempt with the stack that it works on, or what it must wait for.

        A reviewer gets the commit that was checked, and a planner the work as it is, so neither needs a stack.
        """
        stack: Stack | Wait = Stack()
        if need.role == "build":
            stack = self.stacks.choose_for_build(tasks[0], changeset)
        elif need.role == "negotiate":
            stack = self.stacks.find_wait(changeset) or self.stacks.get_stack(changeset)
        elif need.role == "review":
            stack = self.stacks.find_wait(changeset) or stack
        if isinstance(stack, Wait):
            return stack
        outcome = self._choose_agent(tasks, changeset, need)
        return replace(outcome, stack=stack) if isinstance(outcome, Attempt) else outcome

    def _plan_checks(self, step: RunChecks) -> RunChecks | Wait:
        if isinstance(stack := self.stacks.choose_for_checks(step.changeset), Wait):
            return stack
        labels = {label for check in self._list_hosted_checks([step.changeset], "candidate") for label in check.labels}
        if isinstance(host := self._choose_host(None, labels), Wait):
            return host
        return replace(step, host=host, stack=stack)

    def _list_hosted_checks(self, changesets: Iterable[Changeset], stage: scope.Stage) -> list[Check]:
        if not self.snapshot.hosts:
            return []
        tasks = [task for changeset in changesets for task in changeset.tasks]
        changed = [path for task in tasks for path in task.build.paths]
        return scope.list_required_checks(self.snapshot.base.policy, (task.spec for task in tasks), stage, changed)

    def _choose_host(
        self, agent: str | None, labels: Collection[str], preferred: str | None = None
    ) -> str | Wait | None:
        """Return a host with a free slot for that agent, or for checks, or else a wait.

        None means the controller's own machine.
        """
        if not self.snapshot.hosts:
            return None
        if not (able := hosts.find_capable(self.snapshot.hosts, agent, labels)):
            return self._report_missing_host(agent, labels)
        load = {host.name: self.load[host.name, agent is None] for host in able}
        if (host := hosts.choose_least_loaded(able, load, preferred)) and load[host.name] < host.slots:
            return host.name
        why = "every host that could take it is busy" if host else "its hosts are silent"
        return Wait(why, self.snapshot.now + _LOOK_AGAIN)

    def _report_missing_host(self, agent: str | None, labels: Collection[str]) -> Wait:
        start = ["harness host", *(f"--label {label}" for label in sorted(labels))]
        self.lacks_host = self.lacks_host or Alert(reason=hosts.describe_missing(agent, labels), next=" ".join(start))
        return Wait(hosts.describe_missing(agent, labels), is_stuck=True)

    def _choose_agent(self, tasks: tuple[Task, ...], changeset: Changeset, need: needs.NeedsAgent) -> Step | Wait:
        """Return an attempt by the first agent of the ranking that is free and that the budgets have room for.

        If there is none, return a wait, or a question for the owner about the task's budget.
        """
        snapshot = self.snapshot
        if need.role == "build" and (conflict := explain_claim_conflict(tasks[0], changeset, self.claimed.values())):
            return Wait(conflict)
        if snapshot.lane_only:
            return Wait("it needs an agent")
        if self.agents.total() >= snapshot.workers:
            return Wait("every worker is busy")
        budget_pool = grants.BudgetPool(snapshot.base.policy, snapshot.workers, snapshot.spent, tuple(self.granted))
        passed_over: list[Wait | grants.Exhausted] = []
        for agent in need.ranking.agents:
            is_subscribed = agent.name in snapshot.subscribed
            grant = budget_pool.grant(tasks, need.role, agent.name, subscription=is_subscribed)
            unheld = grants.explain_unenforced_cap(agent.name, snapshot.base.policy, (task.spec for task in tasks))
            if isinstance(grant, grants.Exhausted):
                passed_over.append(grant)
            elif unheld and not is_subscribed:  # The cap has been added since the run began.
                passed_over.append(Wait(unheld, is_stuck=True))
            elif obstacle := routing.find_obstacle(agent, snapshot, self.agents):
                passed_over.append(obstacle)
            elif isinstance(host := self._choose_host(agent.name, *_get_host_needs(tasks[0], need)), Wait):
                passed_over.append(host)
            elif grant is None:
                # The end of an attempt that is for no task does not wake the controller.
                soon = snapshot.now + _LOOK_AGAIN if snapshot.standalone_grants else None
                passed_over.append(Wait("running attempts hold what is left of the budget", soon))
            else:
                why = _join_reasons(passed_over) or need.ranking.why
                reason = f"{need.reason}, and {why}" if why else need.reason
                return Attempt(tasks, reason, changeset, need.role, agent, grant, need.contract, host)
        if waits := [each for each in passed_over if isinstance(each, Wait)]:
            until = min((wait.until for wait in waits if wait.until), default=None)
            return Wait(_join_reasons(passed_over), until, is_stuck=all(wait.is_stuck for wait in waits))
        spent = [each for each in passed_over if isinstance(each, grants.Exhausted)]
        if of_run := next((each for each in spent if not each.task), None):
            self.out_of_budget = self.out_of_budget or Alert(reason=of_run.reason, next=RENEW)
            return Wait(of_run.reason)
        assert spent[0].task
        return needs.ask_about_budget(spent[0].task, spent[0].reason, snapshot)

    def _take_step(self, step: Step) -> None:
        """Add a step to the decision, and count what it uses."""
        self.steps.append(step)
        if isinstance(step, Attempt):
            self.agents[step.agent.name] += 1
            self.granted.append(step.grant)
        self.checks += isinstance(step, RunChecks)
        if isinstance(step, Attempt | RunChecks):
            self.load[step.host, isinstance(step, RunChecks)] += 1
        for task in step.tasks:
            self.waits.pop(task.id, None)
        if isinstance(step, RunChecks):
            self.stacks.note_start("check", step.tasks[0])
        if isinstance(step, Attempt) and step.role == "build":
            self.stacks.note_start("build", step.tasks[0])
            # Later steps of this decision must see the claim that this one is about to be granted.
            ownership = Ownership(Claim(id=ClaimId(""), holder=step.agent), holds_resources=True)
            claimed = replace(step.tasks[0], ownership=ownership)
            tasks = tuple(claimed if task.id == claimed.id else task for task in step.changeset.tasks)
            self.claimed[step.changeset.ids] = Changeset(tasks, step.changeset.contracts)


def _get_host_needs(task: Task, need: needs.NeedsAgent) -> tuple[tuple[str, ...], str | None]:
    """Return the labels that a build needs, and the host that has its interrupted session."""
    session = task.build.session
    return (task.spec.labels, session.host if session else None) if need.role == "build" else ((), None)


def _join_reasons(obstacles: Iterable[Wait | grants.Exhausted]) -> str:
    return "; ".join(dict.fromkeys(obstacle.reason for obstacle in obstacles))
