"""Builds the dependency graph, in which tasks that contracts join are one node."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from harness.model.base.documents import locate
from harness.model.base.errors import BadInput
from harness.model.base.ids import TaskId
from harness.model.config.plan import Contract, TaskSpec

Node = tuple[TaskId, ...]


def group_by_contract(tasks: Collection[TaskId], contracts: Iterable[Contract]) -> dict[TaskId, Node]:
    """Map each task to its node: the tasks that contracts join it with. Parties not among `tasks` join nothing."""
    node: dict[TaskId, Node] = {task: (task,) for task in tasks}
    for contract in contracts:
        joined = tuple(sorted({task for party in contract.parties for task in node.get(party, ())}))
        node.update(dict.fromkeys(joined, joined))
    return node


def refuse_cycles(
    specs: Mapping[TaskId, TaskSpec], contracts: Iterable[Contract], source: str, written: Sequence[TaskId] = ()
) -> None:
    """Raise if tasks come after each other in a cycle, or after a task that they land with.

    `written` are the tasks of that source, in its order, for the error's line.
    """

    def where(tasks: Collection[TaskId]) -> str:
        places = (place for place, task in enumerate(written) if task in tasks and specs[task].after)
        return source if (place := next(places, None)) is None else locate(source, "task", place, "after")

    node = group_by_contract(specs, contracts)
    for spec in specs.values():
        for other in set(spec.after) & (set(node[spec.id]) - {spec.id}):
            raise BadInput(
                "plan.after-inside-contract",
                f'{where([spec.id])}: task "{spec.id}" comes after "{other}", but a contract makes them land as one.',
                "remove the `after`: the contract lets both sides be built at once",
            )
    try:
        TopologicalSorter(_build_edges(specs, node)).prepare()
    except CycleError as error:
        steps = ["+".join(step) for step in reversed(error.args[1])]
        path = " after ".join(steps if len(steps) < 14 else [*steps[:6], "…", *steps[-6:]])
        message = f"{where({task for step in error.args[1] for task in step})}: a cycle: {path}."
        raise BadInput("plan.cycle", message, "remove one of these `after`s") from None


def compute_chain_lengths(specs: Mapping[TaskId, TaskSpec], contracts: Iterable[Contract]) -> dict[TaskId, int]:
    """Return, for each task, the length of the longest chain of work that starts with it."""
    node = group_by_contract(specs, contracts)
    edges = _build_edges(specs, node)
    length = dict.fromkeys(node.values(), 1)
    for later in reversed(list(TopologicalSorter(edges).static_order())):
        for earlier in edges[later]:
            length[earlier] = max(length[earlier], length[later] + 1)
    return {task: length[node[task]] for task in specs}


def _build_edges(specs: Mapping[TaskId, TaskSpec], node: Mapping[TaskId, Node]) -> dict[Node, set[Node]]:
    edges: dict[Node, set[Node]] = defaultdict(set)
    for spec in specs.values():
        edges[node[spec.id]].update(node[other] for other in spec.after if other in node)
    return edges
