"""What the outputs of a JAX update show: the steps that it has counted, and the size of the model.

They are read as Python holds them. Flattening them would run the code of any pytree that the job has defined.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any

from .._guard import guarded
from .._holders.classes import definitions, module_of, mro_of, name_of
from .._native import native
from .._passive import address, attribute, items_of, number
from . import model_size

_MOST_NODES = 100_000


def _package_of(kind: type) -> str:
    return module_of(kind).partition(".")[0]


def _is_array(node: object) -> bool:
    return native.glance(node)[2] == "jax"


def _nodes_in(tree: object) -> Iterator[tuple[Any, bool]]:
    """Depth first, each with whether it is a part of an optax state."""
    pytrees = set(map(address, tuple(sys.modules["jax._src.tree_util"]._registry)))
    pending = [(tree, False)]
    seen: set[int] = set()
    while pending and len(seen) < _MOST_NODES:
        node, in_optax = pending.pop()
        if address(node) in seen:
            continue
        seen.add(address(node))
        in_optax = in_optax or _package_of(type(node)) == "optax"
        yield node, in_optax
        children = items_of(node) or (native.referents(node) if address(type(node)) in pytrees else ())
        pending += [(child, in_optax) for child in reversed(children)]


@guarded("the weighing of the model")
def weigh(outputs: object) -> None:
    """An update returns the weights and the optimizer's state. Its gradients never leave the compiled code."""
    sizes = model_size.Sizes()
    for array, in_optax in _nodes_in(outputs):
        if not _is_array(array):
            continue
        share = math.prod(array.sharding.shard_shape(array.shape)) * array.dtype.itemsize
        for device in array.sharding.addressable_devices:
            size = sizes["host" if device.platform == "cpu" else f"device:{device.local_hardware_id}"]
            if in_optax:
                size.state_present += share
            else:
                size.weights += share
    model_size.tell(sizes, "")


def _counter_in(node: object) -> str | None:
    """The field in which a Flax or optax state counts updates."""
    for kind in mro_of(type(node)):
        if _package_of(kind) == "flax" and name_of(kind) == "TrainState":
            return "step"
        if _package_of(kind) == "optax":
            names = next(iter(definitions(kind, "_fields")), ())
            return next((name for name in ("gradient_step", "count") if name in names), None)
    return None


def calls_counted_in(outputs: object, calls_per_step: int) -> float | None:
    for node, _ in _nodes_in(outputs):
        if field := _counter_in(node):
            count = first_count_in(attribute(node, field) if field == "step" else getattr(node, field))
            return count and count * (1 if field == "step" else calls_per_step)
    return None


def first_count_in(tree: object) -> float | None:
    """Compiles nothing, and is not a transfer that the job's guard could log or forbid."""
    numpy = sys.modules["numpy"]
    for node, _ in _nodes_in(tree):
        if _is_array(node):  # of which there is a replica under pmap, or on each of several hosts
            with sys.modules["jax"].transfer_guard_device_to_host("allow"):
                return int(numpy.asarray(node.addressable_data(0)).flat[0])
        if _package_of(type(node)) == "numpy":
            return int(numpy.asarray(node).flat[0])
    return number(tree)
