"""One look at the heap, boiled down to the few paths that retain enough to be a holder."""

from __future__ import annotations

import collections
import heapq
import time
from dataclasses import dataclass, field
from typing import Any

from .edges import named_edges
from .heap import NO_PARENT, Heap
from .kinds import Kind, Role, loaded, name_of
from .roots import Roots

NEAR_SECONDS = 0.25  # of CPU, for what the job's own variables and running functions reach
WHOLE_SECONDS = 1.5  # with the variables of every library
NAMING_SECONDS = 0.1
DEEPEST = 24

_MOST_PATHS = 2_000
_MOST_BRANCHES = 64
_FEWEST_OPAQUE = 8
_NOUNS = {Role.TENSOR: "tensor", Role.NUMPY: "array", Role.JAX: "array", Role.EXCEPTION: "exception"}

Path = tuple[str, ...]  # the function of a local variable, the variable, and each edge from it


@dataclass(frozen=True)
class Holding:
    noun: str  # "list", "tensor"
    length: int | None
    item_noun: str | None
    size: float  # bytes retained, which include the next two
    graph_size: float
    view_size: float
    opaque: float  # how many objects may own native memory
    library: str = ""  # the package whose variable the path begins at


@dataclass
class Census:
    holdings: dict[Path, Holding] = field(default_factory=dict)
    compiled: dict[str, int] = field(default_factory=dict)  # executables by function; "" has JAX's total


def take_census(domain: str, least_bytes: float, whole: bool = False) -> Census:
    roots = Roots()
    heap = Heap(roots, domain, WHOLE_SECONDS if whole else NEAR_SECONDS)
    with heap.buffers.reading():
        heap.walk(roots.users())
        heap.walk(roots.library_frames())
        if whole:
            heap.walk(roots.generators())
            heap.walk(roots.library_modules(), into_libraries=True)
            heap.walk(roots.users_instances())
        heap.weigh_graphs()
    return Census(_Namer(heap, least_bytes).holdings(), _compiled(heap.jitted))


def _compiled(jitted: list[Any]) -> dict[str, int]:
    counts: dict[str, int] = collections.defaultdict(int)
    for function in jitted:
        name = vars(function).get("__name__")
        if type(name) is str:
            counts[name] += function._cache_size()
    if bridge := loaded("jax._src.xla_bridge"):  # only back ends that the job has started
        counts[""] = sum(len(backend.live_executables()) for backend in list(bridge._backends.values()))
    if dynamo := loaded("torch._dynamo.utils"):
        counts["torch.compile"] = dynamo.counters.get("stats", {}).get("unique_graphs", 0)
    return dict(counts)


def _noun(kind: Kind) -> str:
    return _NOUNS.get(kind.role, kind.name)


class _Namer:
    def __init__(self, heap: Heap, least_bytes: float) -> None:
        self._heap = heap
        weights = heap.weights()
        self._sizes, self._graphs, self._views, self._opaque = (
            heap.totals(own, weights) for own in (heap.sizes, heap.graphs, heap.views, heap.opaque)
        )
        self._heft: dict[int, float] = {}
        self._heavy: dict[int, list[int]] = collections.defaultdict(list)  # by parent
        for at, parent in enumerate(heap.parents):
            heft = max(self._sizes[at] / least_bytes, self._opaque[at] / _FEWEST_OPAQUE)
            # An item of a sample has the weight of many, and is no holder by itself.
            if heft >= 1 and weights[at] == 1:
                self._heft[at] = heft
                self._heavy[parent].append(at)

    def holdings(self) -> dict[Path, Holding]:
        """The heaviest first, so that the limits cut off what matters least."""
        deadline = time.thread_time() + NAMING_SECONDS
        roots = ((self._heap.roots[at], at) for at in self._heavy[NO_PARENT])
        queue: list[tuple[float, Path, int, str]] = sorted(
            (-self._heft[at], (root.scope, root.name), at, root.library) for root, at in roots
        )
        found: dict[Path, Holding] = {}
        while queue and len(found) < _MOST_PATHS:
            _, path, at, library = heapq.heappop(queue)
            found.setdefault(path, self._holding(at, library))
            if len(path) < DEEPEST and time.thread_time() < deadline:
                for edge, child in self._branches(at):
                    heapq.heappush(queue, (-self._heft[child], (*path, edge), child, library))
        return found

    def _branches(self, at: int) -> list[tuple[str, int]]:
        if not self._heavy.get(at):
            return []
        value = self._heap.objects[at]
        below = set(self._heavy[at])
        for _ in range(2):  # a name may step over a __dict__, or over a closure's tuple and cell
            below.update([child for parent in below for child in self._heavy.get(parent, ())])
        names: dict[int, str] = {}
        for edge, child in named_edges(value, self._heap.kinds.of(value)):
            if (position := self._heap.position(child)) in below:
                names.setdefault(position, edge)
        return [
            (names[child], child) for child in heapq.nlargest(_MOST_BRANCHES, names, self._heft.__getitem__)
        ]

    def _holding(self, at: int, library: str) -> Holding:
        value = self._heap.objects[at]
        kind = self._heap.kinds.of(value)
        length = kind.length(value) if kind.role is Role.CONTAINER else None
        noun = f"class {name_of(value)}" if kind.role is Role.CLASS else _noun(kind)
        item_noun = self._item_noun(value, kind, length) if length else None
        sizes = self._sizes[at], self._graphs[at], self._views[at], self._opaque[at]
        return Holding(noun, length, item_noun, *sizes, library)

    def _item_noun(self, container: Any, kind: Kind, length: int) -> str | None:
        items = kind.every(container, (length // 8) | 1)
        items = items[len(items) // 2 :] if kind.base is dict else items
        nouns = {_noun(self._heap.kinds.of(item)) for item in items}
        return nouns.pop() if len(nouns) == 1 else None
