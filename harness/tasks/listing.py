"""Lists the tasks that match a state and search words, with the dependency graph around them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from harness.ledger.status import TaskStatus
from harness.model.scheduling.hot_file import HotFile
from harness.model.tasks.layout import lay_out
from harness.model.tasks.states import State
from harness.project.project import Project
from harness.tasks.overview import read_live_status
from harness.tasks.paging import Paging, paginate

_ORDER = ("parked", "building", "checking", "reviewing", "queued", "ready", "waiting", "landed", "cancelled")
_MOST_NODES = 60


@dataclass(frozen=True)
class Node:
    id: str
    title: str
    state: State
    column: int
    row: int


@dataclass(frozen=True)
class Edge:
    """`to` comes after `start`, or consumes a contract that `start` produces."""

    start: str
    to: str
    contract: str | None


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]
    edges: list[Edge]
    left_out: int
    """Tasks that are joined to this page's, and for which there was no room."""


@dataclass(frozen=True)
class Listing:
    tasks: list[TaskStatus]
    """Those that most need attention first."""
    paging: Paging
    counts: dict[str, int]
    """By state, of all the tasks that the words match."""
    graph: Graph
    hot_file: HotFile | None = None


def list_tasks(project: Project, state: State | None, words: str, page: int) -> Listing:
    board = read_live_status(project.repository, project.ledger.database)
    every = {task.id: task for task in board.tasks}
    terms = words.casefold().split()
    matches = [t for t in every.values() if all(term in f"{t.id} {t.title}".casefold() for term in terms)]
    counts = Counter(str(task.state) for task in matches)
    chosen = sorted((t for t in matches if state in (None, t.state)), key=lambda task: _ORDER.index(task.state))
    pages = paginate(len(chosen), page, 50)
    shown = [task.id for task in pages.of(chosen)]
    graph = _build_graph(every, shown, _read_edges(project, set(shown)))
    by_state = {each: counts[each] for each in _ORDER if counts[each]}
    return Listing(pages.of(chosen), pages, by_state, graph, board.hot_file)


def _read_edges(project: Project, tasks: Collection[str]) -> list[Edge]:
    with project.ledger.read() as reader:
        edges = [Edge(earlier, later, None) for earlier, later in reader.orderings(tasks)]
        pairs = [Edge(each.producer, side, each.id) for each in reader.contracts() for side in each.consumers]
    return edges + [edge for edge in pairs if edge.start in tasks or edge.to in tasks]


def _build_graph(every: dict[str, TaskStatus], shown: list[str], edges: list[Edge]) -> Graph:
    """Lay out the tasks that the edges join. A task that is joined to no other appears only in the list."""
    rank = {task: place for place, task in enumerate(shown)}
    edges = [edge for edge in edges if edge.start in every and edge.to in every]
    edges.sort(key=lambda edge: min(rank.get(end, len(rank)) for end in (edge.start, edge.to)))
    joined = list(dict.fromkeys(end for edge in edges for end in (edge.start, edge.to)))
    kept = joined[:_MOST_NODES]
    edges = [edge for edge in edges if edge.start in kept and edge.to in kept]
    places = lay_out(kept, [(edge.start, edge.to) for edge in edges if not edge.contract])
    nodes = [Node(id, every[id].title, every[id].state, *places[id]) for id in kept]
    return Graph(nodes, edges, len(joined) - len(kept))
