"""The bytes that tensors, arrays and autograd graphs keep alive in one domain.

Views share their storage's bytes equally, so that a sample of them still gives the right total.
"""

from __future__ import annotations

import sys

from .._signals import came_from_a_handler
from .classes import C_METHOD, C_SLOT, definitions, loaded, mro_of, namespace_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .native import Native

    Share = tuple[float, float]  # the bytes kept, and those used by the elements that it shows

_TENSOR_BYTES = 400  # the C++ objects behind a tensor, whatever its size
_GRAPH_NODE_BYTES = 500
_NO_SEQUENCE = 2**62  # AccumulateGrad's number is higher still
_MOST_INPUTS = 256
_MOST_BASES = 32
_LONGEST_DESCENT = 4000
_NOTHING = (0, 0)


def domain_of(device_type: str, index: int | None) -> str | None:
    if device_type == "meta":
        return None
    return "host" if device_type == "cpu" else f"device:{index or 0}"


def _wraps_tensors(kind: type) -> bool:
    """Such a subclass answers even for its size in Python. Its inner tensors are among its attributes."""
    dispatch = definitions(kind, "__torch_dispatch__")
    return bool(dispatch) and type(dispatch[0]) is not type(len)


class Buffers:
    def __init__(self, native: Native, domain: str) -> None:
        self._native = native
        self._domain = domain
        self._tensor_class = loaded("torch", "Tensor")
        self._use_count = loaded("torch._C", "_storage_Use_Count")
        self._fields: dict[str, Any] = {}
        self._named_storages: set[int] = set()  # a graph that saves a parameter does not keep it alive
        self._saved_names: dict[int, list[str]] = {}
        self._seen: set[int] = set()
        self.hooks_descriptor = self._descriptor("_backward_hooks") if self._tensor_class else None

    def reading(self, work: Callable[[], bool]) -> bool:
        """Keeps tensor subclasses and modes, which are the job's code, out of what `work` reads."""
        functions = loaded("torch._C", "DisableTorchFunction")
        dispatch = loaded("torch._C", "_DisableTorchDispatch")
        if not (self._tensor_class and functions and dispatch):
            self._tensor_class = self.hooks_descriptor = None
            return work()
        with functions(), dispatch():
            return work()

    def _attempt(self, read: Callable[..., Any], *arguments: Any) -> Any:
        """None if the object refuses. What a signal handler raises meanwhile is the job's."""
        try:
            return read(*arguments)
        except Exception as error:
            if came_from_a_handler(error, self._native.referents):
                raise
            return None

    def _descriptor(self, name: str) -> Any:
        """An attribute as torch's C++ class defines it, whatever a subclass puts in its place."""
        if name not in self._fields:
            self._fields[name] = definitions(self._tensor_class, name)[-1]
        return self._fields[name]

    def _field(self, tensor: Any, name: str) -> Any:
        return self._descriptor(name).__get__(tensor)

    def _is_plain_tensor(self, value: Any) -> bool:
        kind = type(value)
        if kind is self._tensor_class:
            return True
        return any(base is self._tensor_class for base in mro_of(kind)) and not _wraps_tensors(kind)

    def share(self, value: Any, role: str) -> Share:
        if role == "tensor":
            return self._tensor(value) if self._is_plain_tensor(value) else _NOTHING
        if role == "numpy":
            return self._numpy(value, _MOST_BASES)
        if role == "jax":
            return self._attempt(self._jax, value) or _NOTHING  # another thread may delete it
        if self._domain not in (("host", "shm") if role == "mmap" else ("host",)):
            return _NOTHING
        methods = definitions(type(value), "__len__" if role == "mmap" else "__sizeof__")
        in_c = [method for method in methods if type(method) is C_METHOD or type(method) is C_SLOT]
        size = self._attempt(in_c[0], value) if in_c else None  # it may be closed, or half built
        return (size, size) if type(size) is int and 0 < size < 2**62 else _NOTHING

    def last_node(self, tensor: Any) -> Any:
        """Of a tensor's graph, or None. A view made under no_grad() refuses once its base has changed."""
        return self._attempt(self._field, tensor, "grad_fn") if self._is_plain_tensor(tensor) else None

    def _storage(self, tensor: Any) -> Any:
        """None for a tensor of another domain, and for one with no plain storage: sparse, or under vmap."""
        return self._attempt(self._plain_storage, tensor)

    def _plain_storage(self, tensor: Any) -> Any:
        storage = self._field(tensor, "untyped_storage")()
        storage.data_ptr()
        return storage if self._holds(storage, tensor) else None

    def _holds(self, storage: Any, tensor: Any) -> bool:
        device = storage.device
        domain = domain_of(device.type, device.index)
        if domain == "host" and self._domain == "shm":
            return bool(storage.is_shared())
        if domain == "host" and self._domain == "pinned":
            return bool(self._field(tensor, "is_pinned")())
        return domain == self._domain

    def _tensor(self, tensor: Any) -> Share:
        overhead = _TENSOR_BYTES if self._domain == "host" else 0
        if (storage := self._storage(tensor)) is None:
            return overhead, overhead
        self._named_storages.add(storage.data_ptr())
        # Of the storage's users, one is the object above, and one a view's hidden base.
        users = self._use_count(storage._cdata) - 1 - self._field(tensor, "_is_view")()
        used = self._field(tensor, "numel")() * self._field(tensor, "element_size")()
        return storage.nbytes() / max(users, 1) + overhead, used + overhead

    def _numpy(self, array: Any, bases_left: int) -> Share:
        plain = loaded("numpy", "ndarray")
        if plain is None:
            return _NOTHING
        base, used = plain.base.__get__(array), plain.nbytes.__get__(array)
        if base is None:
            return (used, used) if self._domain == "host" else _NOTHING
        users = max(sys.getrefcount(base) - 2, 1)
        if bases_left and any(kind is plain for kind in mro_of(type(base))):
            return self._numpy(base, bases_left - 1)[0] / users, used
        if self._is_plain_tensor(base):
            return self._tensor(base)[0] / users, used
        kept = len(base) / users if type(base) is bytes or type(base) is bytearray else used
        return (kept, used) if self._domain == "host" else _NOTHING

    def has_objects(self, array: Any) -> bool:
        plain = loaded("numpy", "ndarray")
        return plain is not None and bool(plain.dtype.__get__(array).hasobject)

    def _jax(self, array: Any) -> Share:
        if array.is_deleted():
            return _NOTHING
        sharding = array.sharding
        domains = [
            domain_of(device.platform, getattr(device, "local_hardware_id", None) or device.id)
            for device in sharding.addressable_devices
        ]
        size = array.dtype.itemsize * domains.count(self._domain)
        for extent in sharding.shard_shape(array.shape):
            size *= extent
        return size, size

    def graph(self, root: Any, most_nodes: int, has_time: Callable[[float], bool]) -> float:
        """Weighs the newest nodes, and scales up by the stretch of sequence numbers that remains.

        `has_time` says whether less than that part of the time allowed has passed.
        """
        total = 0.0
        newest = reached = _sequence(root)
        queue = [(newest, id(root), root)]
        visited = {id(root): root}  # a node's Python object lasts only while it is held
        storages: set[int] = set()
        for count in range(most_nodes):
            if not queue or (count > 32 and not has_time(0.6)):
                break
            order, _, node = queue.pop()
            if order in self._seen:  # another tensor's graph has it
                continue
            reached = order
            self._seen.add(reached)
            total += self._node_bytes(node, storages)
            for sequence, child in _inputs(node):
                if id(child) not in visited:
                    visited[id(child)] = child
                    queue.append((sequence, id(child), child))
            queue.sort()
        if not queue:
            return total
        return total * max((newest - self._oldest(queue[0][2], has_time) + 1) / (newest - reached + 1), 1)

    def _oldest(self, node: Any, has_time: Callable[[float], bool]) -> int:
        """A graph too long to descend is taken to be as old as the job, so that its growth still shows."""
        for count in range(_LONGEST_DESCENT):
            inputs = {sequence: child for sequence, child in _inputs(node) if sequence not in self._seen}
            if not inputs:
                return _sequence(node)
            if count > 32 and not has_time(1):
                break
            node = inputs[min(inputs)]
        return 0

    def _node_bytes(self, node: Any, storages: set[int]) -> float:
        total = _GRAPH_NODE_BYTES if self._domain == "host" else 0
        for tensor in self._saved_tensors(node):
            storage = self._storage(tensor)
            address = storage.data_ptr() if storage is not None else 0
            if address and address not in storages and address not in self._named_storages:
                storages.add(address)
                total += storage.nbytes()
        return total

    def _saved_tensors(self, node: Any) -> list[Any]:
        """Through _raw_saved_*, since reading _saved_* would run the job's unpack hooks."""
        names = self._saved_names.get(id(type(node)))
        if names is None:
            every = [name for kind in mro_of(type(node)) for name in list(namespace_of(kind))]
            names = self._saved_names[id(type(node))] = [n for n in every if n.startswith("_raw_saved_")]
        tensors = []
        for name in names:
            saved = self._attempt(getattr, node, name)  # backward() may have freed it
            for one in saved[:_MOST_INPUTS] if type(saved) is tuple else (saved,):
                tensors.append(getattr(one, "data", None))
        return [tensor for tensor in tensors if type(tensor) is self._tensor_class]


def _sequence(node: Any) -> int:
    return int(node._sequence_nr())


def _inputs(node: Any) -> list[tuple[int, Any]]:
    numbered = [
        (_sequence(child), child) for child, _ in node.next_functions[:_MOST_INPUTS] if child is not None
    ]
    return [pair for pair in numbered if pair[0] < _NO_SEQUENCE]
