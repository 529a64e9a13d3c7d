"""The dependency graph, in which the tasks that contracts join are one node."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from harness.core.errors import BadInput
from harness.core.ids import TaskId
from harness.core.plan import Contract, TaskSpec

Node = tuple[TaskId, ...]


def nodes(tasks: Collection[TaskId], contracts: Iterable[Contract]) -> dict[TaskId, Node]:
    """Each of these tasks' node. Parties that are not among them join nothing."""
    node: dict[TaskId, Node] = {task: (task,) for task in tasks}
    for contract in contracts:
        joined = tuple(sorted({task for party in contract.parties for task in node.get(party, ())}))
        node.update(dict.fromkeys(joined, joined))
    return node


def refuse_cycles(specs: Mapping[TaskId, TaskSpec], contracts: Iterable[Contract], source: str) -> None:
    node = nodes(specs, contracts)
    for spec in specs.values():
        for other in set(spec.after) & (set(node[spec.id]) - {spec.id}):
            raise BadInput(
                "plan.after-inside-contract",
                f'{source}: task "{spec.id}" comes after "{other}", but a contract makes them land as one.',
                "remove the `after`: the contract lets both sides be built at once",
            )
    try:
        TopologicalSorter(_edges(specs, node)).prepare()
    except CycleError as error:
        path = " after ".join("+".join(step) for step in reversed(error.args[1]))
        raise BadInput("plan.cycle", f"{source}: a cycle: {path}.", "remove one of these `after`s") from None


def chain_lengths(specs: Mapping[TaskId, TaskSpec], contracts: Iterable[Contract]) -> dict[TaskId, int]:
    """For each task, the length of the longest chain of work that starts with it."""
    node = nodes(specs, contracts)
    edges = _edges(specs, node)
    length = dict.fromkeys(node.values(), 1)
    for later in reversed(list(TopologicalSorter(edges).static_order())):
        for earlier in edges[later]:
            length[earlier] = max(length[earlier], length[later] + 1)
    return {task: length[node[task]] for task in specs}


def _edges(specs: Mapping[TaskId, TaskSpec], node: Mapping[TaskId, Node]) -> dict[Node, set[Node]]:
    edges: dict[Node, set[Node]] = defaultdict(set)
    for spec in specs.values():
        edges[node[spec.id]].update(node[other] for other in spec.after if other in node)
    return edges
