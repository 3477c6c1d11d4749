"""The bytes that tensors, arrays and autograd graphs keep alive in one domain.

Views share their storage's bytes equally, so that a sample of them still gives the right total.
"""

from __future__ import annotations

import sys

from .classes import C_METHOD, C_SLOT, definitions, loaded, wraps_tensors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .native import Native, Step
    from .unowned import Unowned

    Share = tuple[float, float]  # the bytes kept, and those used by the elements that it shows

_TENSOR_BYTES = 400  # the C++ objects behind a tensor, whatever its size
_GRAPH_NODE_BYTES = 500
_MOST_BASES = 32
_NOTHING = (0, 0)


def domain_of(device_type: str, index: int | None) -> str | None:
    if device_type == "meta":
        return None
    return "host" if device_type == "cpu" else f"device:{index or 0}"


class Buffers:
    def __init__(self, native: Native, domain: str) -> None:
        self._native = native
        self._domain = domain
        self._named_storages: set[int] = set()  # a graph that saves a parameter does not keep it alive
        self._seen: set[int] = set()  # sequence numbers of graphs' nodes
        self._modes = loaded("torch._C", "DisableTorchFunction"), loaded("torch._C", "_DisableTorchDispatch")
        self._tensor_class: Any = loaded("torch", "Tensor") if all(self._modes) else None
        self.hooks_descriptor = None
        if self._tensor_class:
            self.hooks_descriptor = self._field("_backward_hooks")
            self._grad_fn = self._field("grad_fn").__get__
            self._facts = (native.read_each, self._facts_of_a_tensor())
            self._of_gradient = self._field("grad").__get__, self._facts
            self._parameter_class = loaded("torch.nn.parameter", "Parameter")

    def reading(self, work: Callable[[], bool]) -> bool:
        """Keeps tensor subclasses and modes, which are the job's code, out of what `work` reads."""
        if not self._tensor_class:
            return work()
        with self._modes[0](), self._modes[1]():
            return work()

    def _field(self, name: str) -> Any:
        """An attribute as torch's C++ class defines it, whatever a subclass puts in its place."""
        return definitions(self._tensor_class, name)[-1]

    def _facts_of_a_tensor(self) -> tuple[tuple[Step, ...], ...]:
        """None of them is recorded by a trace, or fixes a symbolic size."""
        storage, base = self._field("untyped_storage"), loaded("torch._C", "StorageBase")
        address, device, size, is_shared = (
            vars(base)[name] for name in ("_cdata", "device", "nbytes", "is_shared")
        )
        in_domain = {"shm": (storage, is_shared), "pinned": (self._field("is_pinned"),)}
        return (
            (storage, address.__get__),
            (storage, device.__get__),
            in_domain.get(self._domain, (type, bool)),
            (storage, size, (self._native.if_exactly, int)),
            (storage, address.__get__, loaded("torch._C", "_storage_Use_Count")),
            (self._field("_is_view"),),
            (self._field("nbytes").__get__,),
        )

    def _is_plain_tensor(self, value: Unowned) -> bool:
        kind, plain = value.kind, self._tensor_class
        return plain is not None and (kind is plain or (issubclass(kind, plain) and not wraps_tensors(kind)))

    def share(self, value: Unowned) -> Share:
        if value.role == "tensor":
            return self._tensor(value) if self._is_plain_tensor(value) else _NOTHING
        if value.role == "numpy":
            return self._numpy(value, _MOST_BASES)
        if value.role == "jax":
            return self._jax(value)
        if self._domain not in (("host", "shm") if value.role == "mmap" else ("host",)):
            return _NOTHING
        methods = definitions(value.kind, "__len__" if value.role == "mmap" else "__sizeof__")
        in_c = [method for method in methods if type(method) is C_METHOD or type(method) is C_SLOT]
        size = value.read(in_c[0]) if in_c else None  # it may be closed, or half built
        return (size, size) if type(size) is int and 0 < size < 2**62 else _NOTHING

    def sequence_of(self, value: Unowned) -> int | None:
        """Of a tensor's last graph node. A view made under no_grad() refuses once its base has changed."""
        if not self._is_plain_tensor(value):
            return None
        sequence: int | None = value.read(self._grad_fn, (self._native.call_method, "_sequence_nr"))
        return sequence

    def _storage_bytes(self, facts: list[Any]) -> int:
        """0 for a tensor of another domain, and for one with no plain storage: sparse, or under vmap."""
        _, device, in_domain, size, *_ = facts
        domain = device and domain_of(device.type, device.index)
        is_here = domain == ("host" if self._domain in ("shm", "pinned") else self._domain)
        return size or 0 if is_here and in_domain else 0

    def _tensor(self, tensor: Unowned) -> Share:
        overhead = _TENSOR_BYTES if self._domain == "host" else 0
        facts = tensor.read(self._facts)
        if not facts or not (size := self._storage_bytes(facts)):
            return overhead, overhead
        address, *_, uses, is_view, used = facts
        self._named_storages.add(address)
        # Of the storage's users, one is its Python object, and one a view's hidden base.
        kept = size / max((uses or 0) - 1 - is_view, 1) + overhead
        # Only a leaf may be asked for its gradient without a warning.
        is_leaf = tensor.kind is self._parameter_class and tensor.read(self._field("is_leaf").__get__)
        gradient = self._claim(tensor.read(*self._of_gradient)) if is_leaf else 0
        return kept + gradient, (used or 0) + overhead + gradient

    def _claim(self, facts: list[Any] | None) -> int:
        """The bytes of a storage that nothing has been charged for yet."""
        if not facts or facts[0] in self._named_storages:
            return 0
        self._named_storages.add(facts[0])
        return self._storage_bytes(facts)

    def _numpy(self, array: Unowned, bases_left: int) -> Share:
        plain = loaded("numpy", "ndarray")
        if plain is None:
            return _NOTHING
        base, used = array.part(plain.base.__get__), array.read(plain.nbytes.__get__) or 0
        if base is None:
            return (used, used) if self._domain == "host" else _NOTHING
        users = max((base.read(sys.getrefcount) or 0) - 1, 1)
        if bases_left and base.role == "numpy":
            return self._numpy(base, bases_left - 1)[0] / users, used
        if self._is_plain_tensor(base):
            return self._tensor(base)[0] / users, used
        kept = (base.read(len) or 0) / users if base.kind is bytes or base.kind is bytearray else used
        return (kept, used) if self._domain == "host" else _NOTHING

    def _jax(self, array: Unowned) -> Share:
        """Its sharding and its abstract value are shared, and keep no buffer alive."""
        readings = (
            ((self._native.call_method, "is_deleted"),),
            ((getattr, "_sharding"),),
            ((getattr, "aval"),),
        )
        is_deleted, sharding, value = array.read((self._native.read_each, readings)) or (True, None, None)
        if is_deleted or sharding is None or value is None:
            return _NOTHING
        domains = [
            domain_of(device.platform, getattr(device, "local_hardware_id", None) or device.id)
            for device in sharding.addressable_devices
        ]
        size = value.dtype.itemsize * domains.count(self._domain)
        for extent in sharding.shard_shape(value.shape):
            size *= extent
        return size, size

    def graph(self, tensor: Unowned, most_nodes: int, seconds: float) -> float:
        """Weighs the newest nodes, and scales up by the stretch of sequence numbers that remains."""
        native = self._native
        of_saved = (getattr, "data"), (native.if_exactly, self._tensor_class), self._facts
        of_leaf = (getattr, "variable"), (native.read_each, ((self._facts,), self._of_gradient))
        found = tensor.read(
            self._grad_fn, (native.read_graph, most_nodes, seconds, self._seen, of_saved, of_leaf)
        )
        nodes, saved, leaves, scale = found or (0, [], [], 1)
        in_leaves = sum(self._claim(facts) for leaf in leaves for facts in leaf)
        sizes = {
            facts[0]: self._storage_bytes(facts) for facts in saved if facts[0] not in self._named_storages
        }
        in_nodes = nodes * (_GRAPH_NODE_BYTES if self._domain == "host" else 0)
        return float(scale * (sum(sizes.values()) + in_nodes) + in_leaves)
