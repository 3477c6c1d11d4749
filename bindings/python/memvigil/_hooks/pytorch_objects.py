"""Reads PyTorch's modules, optimizers and tensors, whatever a subclass, a mode or a trace would do on a read.

Read tensors within `no_overrides()`.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from .._holders.classes import definitions, wraps_tensors
from .._native import native
from .._passive import address, attribute, entry, fields, items_of

_MOST_MODULES = 20_000
_FIRST = list.__getitem__, 0
_FIRST_WEIGHT = native.fields, (dict.get, "param_groups"), _FIRST, (dict.get, "params"), _FIRST, address
_NUMBER_FORMATS = {"torch.float32": "f", "torch.float64": "d", "torch.int32": "i", "torch.int64": "q"}


def no_overrides() -> AbstractContextManager[None]:
    return sys.modules["torch"]._C.DisableTorchFunction()  # type: ignore[no-any-return]


def children(module: Any) -> list[Any]:
    return [child for child in items_of(fields(module).get("_modules")) if child is not None]


def modules_under(roots: list[Any]) -> Iterator[Any]:
    seen: set[int] = set()
    while roots and len(seen) < _MOST_MODULES:
        if address(module := roots.pop()) not in seen:
            seen.add(address(module))
            roots += children(module)
            yield module


def own_weights(module: Any) -> tuple[Any, ...]:
    return items_of(fields(module).get("_parameters"))


def groups_of(optimizer: Any) -> tuple[Any, ...]:
    return items_of(fields(optimizer).get("param_groups"))


def weights_of(group: Any, most: int = _MOST_MODULES) -> tuple[Any, ...]:
    return items_of(entry(group, "params"), most)


def address_of_first_weight(optimizer: Any) -> int:
    """0 if it has none. This runs at every step, so the usual case is one native call."""
    found: int | None = native.read(optimizer, _FIRST_WEIGHT)
    return found or next((address(one) for group in groups_of(optimizer) for one in weights_of(group, 1)), 0)


def is_tensor(value: object) -> bool:
    return issubclass(type(value), sys.modules["torch"].Tensor)


@functools.cache
def _descriptor(name: str) -> Any:
    return definitions(sys.modules["torch"].Tensor, name)[-1]


def read(tensor: Any, name: str) -> Any:
    """An attribute as torch's C++ class defines it."""
    return _descriptor(name).__get__(tensor)


def has_plain_data(value: object) -> bool:
    """A dense tensor on the host or a GPU. A trace would record the use of a symbolic size, and fix it."""
    return (
        is_tensor(value)
        and not wraps_tensors(type(value))
        and read(value, "layout") is sys.modules["torch"].strided
        and not (read(value, "is_nested") or read(value, "_has_symbolic_sizes_strides"))
        and (read(value, "is_cpu") or read(value, "is_cuda"))
    )


def weigh(tensor: Any) -> tuple[str, int]:
    """Its domain and bytes. Of a sharded tensor, this rank's part."""
    if not has_plain_data(tensor) and not has_plain_data(tensor := attribute(tensor, "_local_tensor")):
        return "host", 0
    return "host" if read(tensor, "is_cpu") else f"device:{read(tensor, 'device').index}", read(
        tensor, "nbytes"
    )


def only_value(tensor: Any) -> float | None:
    """Not by item() where that can be avoided, since modes, traces and profilers see operators."""
    torch = sys.modules["torch"]
    code = _NUMBER_FORMATS.get(str(read(tensor, "dtype"))) if has_plain_data(tensor) else None
    if code is None or read(tensor, "nbytes") != struct.calcsize(code):
        return None
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or torch._is_functional_tensor(tensor):
        return None
    if read(tensor, "is_cpu"):
        copy = (ctypes.c_char * struct.calcsize(code))()
        ctypes.memmove(copy, read(tensor, "data_ptr")(), len(copy))
        return float(struct.unpack(code, copy)[0])
    cuda = torch.cuda
    if cuda.is_current_stream_capturing() or cuda.get_sync_debug_mode() or torch._C._get_tracing_state():
        return None
    with torch._C._DisableTorchDispatch():
        return float(read(tensor, "item")())
