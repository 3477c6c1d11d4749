"""The bytes that tensors, arrays and autograd graphs keep alive in one domain.

Views share their storage's bytes equally, so that a sample of them still gives the right total.
"""

from __future__ import annotations

import contextlib
import heapq
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from .kinds import definitions, loaded, mro_of

_TENSOR_BYTES = 400  # the C++ objects behind a tensor, whatever its size
_GRAPH_NODE_BYTES = 500
_NO_SEQUENCE = 2**62  # AccumulateGrad's number is higher still


class Share(NamedTuple):
    kept: float  # bytes
    used: float  # by the elements that it shows


NOTHING = Share(0, 0)


def domain_of(device_type: str, index: int | None) -> str | None:
    if device_type == "meta":
        return None
    return "host" if device_type == "cpu" else f"device:{index or 0}"


class Buffers:
    def __init__(self, domain: str) -> None:
        self._domain = domain
        self._torch = loaded("torch._C")
        self._named_storages: set[int] = set()  # a graph that saves a parameter does not keep it alive
        self._saved_names: dict[int, list[str]] = {}

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Keeps tensor subclasses and modes, which are the job's code, out of what is read."""
        with contextlib.ExitStack() as stack:
            for guard in ("DisableTorchFunction", "_DisableTorchDispatch"):
                if hasattr(self._torch, guard):
                    stack.enter_context(getattr(self._torch, guard)())
            yield

    def tensor_field(self, tensor: Any, name: str) -> Any:
        """An attribute as torch's C++ class defines it, whatever a subclass puts in its place."""
        return list(definitions(type(tensor), name))[-1].__get__(tensor)

    def last_node(self, tensor: Any) -> Any:
        """Of a tensor's autograd graph, or None."""
        try:
            return self.tensor_field(tensor, "grad_fn")
        except RuntimeError:  # a view made under no_grad(), whose base has changed since
            return None

    def _storage(self, tensor: Any) -> Any:
        """None for a tensor of another domain, and for one with no plain storage."""
        try:
            storage = self.tensor_field(tensor, "untyped_storage")()
            storage.data_ptr()
            return storage if self._holds(storage, tensor) else None
        except RuntimeError:  # sparse, or batched under vmap
            return None

    def _holds(self, storage: Any, tensor: Any) -> bool:
        domain = domain_of(storage.device.type, storage.device.index)
        if domain == "host" and self._domain == "shm":
            return bool(storage.is_shared())
        if domain == "host" and self._domain == "pinned":
            return bool(self.tensor_field(tensor, "is_pinned")())
        return domain == self._domain

    def tensor(self, tensor: Any) -> Share:
        overhead = _TENSOR_BYTES if self._domain == "host" else 0
        if (storage := self._storage(tensor)) is None:
            return Share(overhead, overhead)
        self._named_storages.add(storage.data_ptr())
        # Of the storage's users, one is the object above, and one a view's hidden base.
        users = self._torch._storage_Use_Count(storage._cdata) - 1 - self.tensor_field(tensor, "_is_view")()
        used = self.tensor_field(tensor, "numel")() * self.tensor_field(tensor, "element_size")()
        return Share(storage.nbytes() / max(users, 1) + overhead, used + overhead)

    def numpy(self, array: Any) -> Share:
        plain = loaded("numpy").ndarray
        base, used = plain.base.__get__(array), plain.nbytes.__get__(array)
        if base is None:
            return Share(used, used) if self._domain == "host" else NOTHING
        users = max(sys.getrefcount(base) - 2, 1)
        bases = mro_of(type(base))
        if any(kind is plain for kind in bases):
            return Share(self.numpy(base).kept / users, used)
        if self._torch and any(kind is loaded("torch").Tensor for kind in bases):
            return Share(self.tensor(base).kept / users, used)
        kept = len(base) / users if type(base) is bytes or type(base) is bytearray else used
        return Share(kept, used) if self._domain == "host" else NOTHING

    def jax(self, array: Any) -> Share:
        if array.is_deleted():
            return NOTHING
        sharding = array.sharding
        domains = [
            domain_of(device.platform, getattr(device, "local_hardware_id", None) or device.id)
            for device in sharding.addressable_devices
        ]
        size = array.dtype.itemsize * domains.count(self._domain)
        for extent in sharding.shard_shape(array.shape):
            size *= extent
        return Share(size, size)

    def graph(self, root: Any, most_nodes: int, seen: set[int]) -> float:
        """Weighs the newest nodes, and scales up by the stretch of sequence numbers that remains."""
        total = 0.0
        newest = reached = _sequence(root)
        queue = [(-newest, id(root), root)]
        visited = {id(root): root}  # a node's Python object lasts only while it is held
        storages: set[int] = set()
        for _ in range(most_nodes):
            if not queue:
                return total
            order, _, node = heapq.heappop(queue)
            if -order in seen:  # another tensor's graph has it
                continue
            reached = -order
            seen.add(reached)
            total += self._node_bytes(node, storages)
            for child in _inputs(node):
                if id(child) not in visited:
                    visited[id(child)] = child
                    heapq.heappush(queue, (-_sequence(child), id(child), child))
        oldest = _oldest(max(queue)[2], seen) if queue else reached
        return total * max((newest - oldest + 1) / (newest - reached + 1), 1)

    def _node_bytes(self, node: Any, storages: set[int]) -> float:
        total = _GRAPH_NODE_BYTES if self._domain == "host" else 0
        for tensor in self._saved_tensors(node):
            storage = self._storage(tensor)
            address = storage.data_ptr() if storage is not None else 0
            if address and address not in storages and address not in self._named_storages:
                storages.add(address)
                total += storage.nbytes()
        return total

    def _saved_tensors(self, node: Any) -> Iterator[Any]:
        """Through _raw_saved_*, since reading _saved_* would run the job's unpack hooks."""
        names = self._saved_names.get(id(type(node)))
        if names is None:
            every = (name for kind in mro_of(type(node)) for name in vars(kind))
            names = self._saved_names[id(type(node))] = [n for n in every if n.startswith("_raw_saved_")]
        for name in names:
            try:
                saved = getattr(node, name)
            except RuntimeError:  # freed by backward()
                continue
            for one in saved if type(saved) is tuple else (saved,):
                tensor = getattr(one, "data", None)
                if type(tensor) is loaded("torch").Tensor:
                    yield tensor


def _sequence(node: Any) -> int:
    return int(node._sequence_nr())


def _inputs(node: Any) -> list[Any]:
    return [
        child for child, _ in node.next_functions if child is not None and _sequence(child) < _NO_SEQUENCE
    ]


def _oldest(node: Any, seen: set[int]) -> int:
    for _ in range(20_000):
        inputs = [child for child in _inputs(node) if _sequence(child) not in seen]
        if not inputs:
            break
        node = min(inputs, key=_sequence)
    return _sequence(node)
