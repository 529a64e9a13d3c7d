"""Lays a graph of tasks out in columns, to be drawn."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from statistics import mean


def lay_out(nodes: Sequence[str], arrows: Iterable[tuple[str, str]]) -> dict[str, tuple[int, int]]:
    """Return each node's column and row. A node sits as nearly level with those before it as there is room for."""
    before: dict[str, list[str]] = {node: [] for node in nodes}
    for earlier, later in arrows:
        before[later].append(earlier)
    depth: dict[str, int] = {}
    for node in TopologicalSorter(before).static_order():
        depth[node] = 1 + max((depth[earlier] for earlier in before[node]), default=-1)
    columns = defaultdict(list)
    for node in nodes:
        columns[depth[node]].append(node)
    places: dict[str, tuple[int, int]] = {}
    for column, members in sorted(columns.items()):
        level = {node: mean([places[earlier][1] for earlier in before[node]] or [0]) for node in members}
        row = -1
        for node in sorted(members, key=level.__getitem__):
            places[node] = column, (row := max(row + 1, int(level[node])))
    return places
