"""Defines the changeset: the tasks that are checked, reviewed and landed as one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from harness.model.base.ids import Digest, Sha, TaskId, digest
from harness.model.config.plan import Contract
from harness.model.records.pull import Pull
from harness.model.records.work import Actor, Candidate, Checked, Placement
from harness.model.tasks import graph
from harness.model.tasks.states import State
from harness.model.tasks.task import Task


@dataclass(frozen=True)
class Changeset:
    """The unlanded tasks that contracts join, producers first: the order in which they are merged."""

    tasks: tuple[Task, ...]
    contracts: tuple[Contract, ...]

    @cached_property
    def ids(self) -> tuple[TaskId, ...]:
        return tuple(task.id for task in self.tasks)

    @property
    def name(self) -> str:
        return "+".join(self.ids)

    @property
    def oldest_first(self) -> list[Task]:
        """Its tasks in the order in which they were added, which is how people are shown them."""
        return sorted(self.tasks, key=lambda task: task.position)

    @cached_property
    def candidates(self) -> dict[TaskId, Candidate]:
        return {task.id: task.build.candidate for task in self.tasks if task.build.candidate}

    @property
    def commits(self) -> set[Sha]:
        """Every commit that it names and that the target may not hold."""
        parts = (
            part
            for t in self.tasks
            for part in (
                t.build.work,
                t.build.candidate,
                t.history.submitted,
                t.gate.checked,
                t.delivery.pull and t.delivery.pull.head,
            )
        )
        return {part.commit for part in parts if part}

    @property
    def paths(self) -> list[str]:
        return [path for candidate in self.candidates.values() for path in candidate.paths]

    @property
    def priority(self) -> int:
        return max(task.spec.priority for task in self.tasks)

    @property
    def exclusive(self) -> set[str]:
        """The exclusive resources that its tasks name."""
        return {resource for task in self.tasks for resource in task.spec.exclusive}

    @property
    def is_sealed(self) -> bool:
        return any(task.spec.seal for task in self.tasks)

    @cached_property
    def after(self) -> tuple[TaskId, ...]:
        """The tasks that must land first."""
        return tuple(dict.fromkeys(other for task in self.tasks for other in (*task.spec.after, *task.replan.parts)))

    @cached_property
    def beneath(self) -> tuple[TaskId, ...]:
        """The tasks that it was stacked on, and has not moved off."""
        return tuple(dict.fromkeys(other for t in self.tasks for other in t.stack.beneath if other not in self.ids))

    @property
    def prerequisites(self) -> tuple[TaskId, ...]:
        """The tasks that it lands after, whether by the plan or by its stack."""
        return tuple(dict.fromkeys((*self.after, *self.beneath)))

    @cached_property
    def place(self) -> int | None:
        place = self.tasks[0].stack.place
        return place if all(task.stack.place == place for task in self.tasks) else None

    @property
    def is_in_line(self) -> bool:
        return self.place is not None and all(task.is_in_line for task in self.tasks)

    @cached_property
    def placement(self) -> Placement | None:
        """The record of a clean trial merge, if it is about exactly this changeset."""
        found = self.tasks[0].stack.placement
        is_shared = found and all(task.stack.placement == found for task in self.tasks[1:])
        return found if found and is_shared and found.subject == self.subject else None

    @property
    def builders(self) -> set[Actor]:
        working = {task.ownership.claim.holder for task in self.tasks if task.ownership.claim}
        return working | {builder for task in self.tasks for builder in task.history.builders}

    @property
    def agents(self) -> list[str]:
        """The names of the agents among its builders."""
        return sorted({each.name for each in self.builders if each.kind != "external"})

    @property
    def people(self) -> list[str]:
        """The names of its builders that claimed it from outside harness."""
        return sorted({each.name for each in self.builders if each.kind == "external"})

    @cached_property
    def subject(self) -> Digest:
        """What a review binds to: the candidates, the assignments and the contracts, but not the base.

        A candidate counts by its content and message, so committing the same files again buys no second opinion.
        Moving off a task changes the subject, since a reviewer may have counted on that task's work. So does a steer.
        """
        candidates = {
            task: [
                work.base,
                work.tree,
                *filter(None, [work.message]),
                *([each.name, each.why] for each in work.removals),
            ]
            for task, work in self.candidates.items()
        }
        assignments = [task.spec.digest for task in self.tasks]
        moves = [task.stack.moves for task in self.tasks if task.stack.moves]
        steers = [[task.id, task.history.steers] for task in self.tasks if task.history.steers]
        contracts = sorted(contract.digest for contract in self.contracts)
        return digest([candidates, assignments, contracts, *steers, *moves])

    @property
    def is_done_already(self) -> bool:
        return self.is_built and all(candidate.is_done_already for candidate in self.candidates.values())

    @cached_property
    def is_built(self) -> bool:
        return not any(task.build.is_needed for task in self.tasks)

    @cached_property
    def checked(self) -> Checked | None:
        """The record of passed checks, if it is about exactly this changeset."""
        checked = self.tasks[0].gate.checked
        if checked and checked.subject == self.subject and all(t.gate.checked == checked for t in self.tasks[1:]):
            return checked
        return None

    @cached_property
    def is_previewed(self) -> bool:
        return all(task.gate.previewed for task in self.tasks)

    @property
    def pull(self) -> Pull | None:
        pull = self.tasks[0].delivery.pull
        return pull if pull and set(pull.tasks) == set(self.ids) else None

    @property
    def is_offered(self) -> bool:
        """Whether its pull request is open and up to date with it."""
        return bool(self.pull and self.pull.offers(self.subject))

    @property
    def is_promoted(self) -> bool:
        """Whether the owner has asked to land exactly this changeset from the preview."""
        return all(task.build.promoted == self.subject for task in self.tasks)

    def task(self, task_id: TaskId) -> Task:
        return self.tasks[self.ids.index(task_id)]

    def is_in(self, state: State) -> bool:
        return all(task.state is state for task in self.tasks)


def group_changesets(tasks: Iterable[Task], contracts: Iterable[Contract]) -> list[Changeset]:
    """Group tasks into changesets, joining those that share a contract."""
    by_id = {task.id: task for task in tasks}
    ordered = sorted(contracts, key=lambda contract: contract.id)
    node = graph.group_by_contract(by_id, ordered)
    binding = defaultdict(list)
    for contract in ordered:
        for members in {node[party] for party in contract.parties if party in node}:
            binding[members].append(contract)

    def changeset(members: graph.Node) -> Changeset:
        producers = {contract.producer for contract in binding[members]}
        in_order = sorted(members, key=lambda task: task not in producers)
        return Changeset(tuple(by_id[task] for task in in_order), tuple(binding[members]))

    return [changeset(members) for members in dict.fromkeys(node.values())]
