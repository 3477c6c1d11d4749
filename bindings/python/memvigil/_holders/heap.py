"""A breadth-first walk of the heap, which charges each object to the shortest path that reaches it."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterable
from types import BuiltinFunctionType
from typing import Any

from .buffers import Buffers, Share
from .kinds import Kind, Kinds, Role, module_of
from .roots import Root, Roots

NO_PARENT = -1

_MOST_OBJECTS = 300_000  # at about 200 bytes each while the walk lasts
_MOST_GRAPH_NODES = 8_192
_LARGE_LEAF_BYTES = 1024  # a smaller one is charged to everything that refers to it
# Longer containers are sampled. Dicts are often namespaces, in which any one entry may matter.
_WHOLE_SEQUENCE, _WHOLE_DICT, _WHOLE_WITHIN_SAMPLE = 128, 1024, 32
_SHARED = 8  # references that make an object common to a sample's items, and not one item's own


class Heap:
    """Parallel lists, by the order in which objects were reached. It holds them all: keep it briefly."""

    def __init__(self, roots: Roots, domain: str, seconds: float) -> None:
        self.kinds = Kinds()
        self.buffers = Buffers(domain)
        self.objects: list[Any] = []
        self.parents: list[int] = []
        self.roots: dict[int, Root] = {}
        self.views: dict[int, float] = {}  # bytes that small views pin
        self.graphs: dict[int, float] = {}  # bytes in autograd graphs
        self.opaque: dict[int, float] = {}  # objects that may own native memory
        self.sizes: dict[int, float] = {}
        self.jitted: list[Any] = []

        self._host = domain == "host"
        self._maps_count = domain in ("host", "shm")
        self._deadline = time.thread_time() + seconds
        self._users_modules = roots.users_modules
        self._into_libraries = False
        self._factors: list[float] = []  # how many of its parent's items an object stands for
        self._sampled: list[bool] = []
        self._references: dict[int, int] = {}
        self._with_graph: list[int] = []
        self._next = 0
        self._index = dict.fromkeys(map(id, roots.namespaces.values()), NO_PARENT)

    def walk(self, roots: Iterable[Root], into_libraries: bool = False) -> None:
        self._into_libraries = into_libraries
        for root in roots:
            if id(root.value) not in self._index and self._is_followed(root.value, self.kinds.of(root.value)):
                self.roots[len(self.objects)] = root
                self._add(root.value, NO_PARENT, 1)
        while self._next < len(self.objects):
            if self._next % 64 == 0 and (self._next > _MOST_OBJECTS or time.thread_time() > self._deadline):
                return
            self._visit(self._next)
            self._next += 1

    def position(self, value: Any) -> int:
        return self._index.get(id(value), NO_PARENT)

    def weigh_graphs(self) -> None:
        allowance = max(_MOST_GRAPH_NODES >> (len(self._with_graph) - 1).bit_length(), 32)
        seen: set[int] = set()
        for at in self._with_graph[: _MOST_GRAPH_NODES // 32]:
            root = self.buffers.last_node(self.objects[at])
            self.graphs[at] = self.buffers.graph(root, allowance, seen) if root is not None else 0
            self.sizes[at] = self.sizes.get(at, 0) + self.graphs[at]

    def weights(self) -> list[float]:
        """How many objects each one stands for."""
        weights = self._factors[:]
        for at, parent in enumerate(self.parents):
            if self._sampled[at]:
                weights[at] = 1 if self._references.get(at, 0) >= _SHARED else weights[at] * weights[parent]
        return weights

    def totals(self, own: dict[int, float], weights: list[float]) -> list[float]:
        """For each object, the sum of `own` over all that is charged to it."""
        totals = [0.0] * (len(self.objects) + 1)  # the last takes the roots
        for at, amount in own.items():
            totals[at] = amount * weights[at]
        if own:
            parents = self.parents
            for at in range(len(parents) - 1, -1, -1):
                totals[parents[at]] += totals[at]
        return totals

    def _add(self, value: Any, parent: int, factor: float) -> None:
        self._index[id(value)] = len(self.objects)
        self.objects.append(value)
        self.parents.append(parent)
        self._factors.append(factor)
        self._sampled.append(factor > 1 or (parent != NO_PARENT and self._sampled[parent]))

    def _is_followed(self, value: Any, kind: Kind) -> bool:
        if kind.role is Role.CLASS:
            return self._into_libraries or module_of(value) in self._users_modules
        if kind.role is Role.FUNCTION:
            return bool(value.__closure__) or self._is_users(value)
        if kind.base is BuiltinFunctionType:
            return self.kinds.of(value.__self__).role is Role.CONTAINER  # such as a list's append
        return kind.role is not Role.IGNORED

    def _is_users(self, function: Any) -> bool:
        return type(function.__module__) is str and function.__module__ in self._users_modules

    def _visit(self, at: int) -> None:
        value = self.objects[at]
        kind = self.kinds.of(value)
        children, factor = self._children(at, value, kind)
        size = 0.0
        kinds, index = self.kinds, self._index
        for child in children:
            known = index.get(id(child))
            if known is not None:
                self._references[known] = self._references.get(known, 0) + 1
                continue
            child_kind = kinds.get(id(type(child))) or kinds.of(child)
            if child_kind.role is Role.LEAF and (leaf := child_kind.size(child)) < _LARGE_LEAF_BYTES:
                size += leaf * factor
            elif self._is_followed(child, child_kind):
                self._add(child, at, factor)
        size = size + kind.size(value) if self._host and kind.role is not Role.NUMPY else 0
        if kind.role is not Role.CONTAINER:
            size += self._outside_bytes(at, value, kind, len(children))
        self.sizes[at] = size

    def _children(self, at: int, value: Any, kind: Kind) -> tuple[list[Any], float]:
        if kind.role is Role.CONTAINER:
            whole = _WHOLE_DICT if kind.base is dict else _WHOLE_SEQUENCE
            whole = _WHOLE_WITHIN_SAMPLE if self._sampled[at] else whole
            if (length := kind.length(value)) > whole:
                # The stride seldom changes, so censuses see the same items. An odd one suits pairs.
                stride = (1 << (length // min(whole, _WHOLE_SEQUENCE)).bit_length()) + 1
                items = kind.every(value, stride)
                return items, length * (2 if kind.base is dict else 1) / max(len(items), 1)
        if kind.role is Role.FUNCTION and not self._is_users(value):
            return gc.get_referents(*value.__closure__), 1
        children = gc.get_referents(value)
        if kind.role is Role.TENSOR:
            children.append(self.buffers.tensor_field(value, "_backward_hooks"))
        elif len(children) > 8 * _WHOLE_DICT:  # an extension's container, such as lru_cache's
            sample = children[:: (1 << (len(children) // _WHOLE_DICT).bit_length()) + 1]
            return sample, len(children) / len(sample)
        return children, 1

    def _outside_bytes(self, at: int, value: Any, kind: Kind, children: int) -> float:
        """What an object keeps beyond Python's own heap."""
        if kind.role is Role.OBJECT:
            if kind.finalised or (kind.foreign and children <= 1) or kind.name == "PyCapsule":
                self.opaque[at] = 1
        elif kind.role is Role.TENSOR:
            if self.buffers.last_node(value) is not None:
                self._with_graph.append(at)
            return self._charge(at, self.buffers.tensor(value))
        elif kind.role is Role.NUMPY:
            return self._charge(at, self.buffers.numpy(value)) + (112 if self._host else 0)
        elif kind.role is Role.JAX:
            return self._charge(at, self.buffers.jax(value))
        elif kind.role is Role.JITTED:
            self.jitted.append(value)
        elif kind.role is Role.MMAP and self._maps_count and not kind.base.closed.__get__(value):
            return kind.length(value)
        return 0

    def _charge(self, at: int, share: Share) -> float:
        if share.kept > 4 * share.used + 4096:
            self.views[at] = share.kept
        return share.kept
