"""What a census needs to know about a class, learnt without running any of its Python code."""

from __future__ import annotations

import collections
import mmap
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

# A metaclass can override any attribute of its classes, but not these.
mro_of: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
namespace_of: Callable[[type], Any] = vars(type)["__dict__"].__get__
name_of: Callable[[type], str] = vars(type)["__name__"].__get__
subclasses_of: Callable[[type], list[type]] = vars(type)["__subclasses__"]
_module_of: Callable[[type], object] = vars(type)["__module__"].__get__

_GC_HEADER_BYTES = 16
_LONGEST_SCAN = 1_000_000


class Role:
    """Not an Enum, whose members are slow to look up."""

    LEAF = "leaf"  # refers to nothing
    IGNORED = "ignored"
    CONTAINER = "container"
    CLASS = "class"
    FUNCTION = "function"
    TENSOR = "tensor"
    NUMPY = "numpy"
    JAX = "jax"
    JITTED = "jitted"
    MMAP = "mmap"
    EXCEPTION = "exception"
    OBJECT = "object"


# Most of a heap is definitions, which hold no data.
_DEFINITIONS = (
    *(types.ModuleType, types.CodeType, types.GenericAlias, weakref.ref, property),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType),
)
_BUILTIN_ROLES = {
    **dict.fromkeys(map(id, (str, bytes, bytearray, int, float, complex, type(None), range)), Role.LEAF),
    **dict.fromkeys(map(id, (list, tuple, dict, set, frozenset, collections.deque)), Role.CONTAINER),
    **dict.fromkeys(map(id, _DEFINITIONS), Role.IGNORED),
    id(types.FunctionType): Role.FUNCTION,
    id(types.BuiltinFunctionType): Role.OBJECT,
    id(type): Role.CLASS,
    id(mmap.mmap): Role.MMAP,
    id(BaseException): Role.EXCEPTION,
}
_NAMED_ROLES = {
    ("builtins", "instancemethod"): Role.IGNORED,
    ("types", "UnionType"): Role.IGNORED,
    ("typing", "_Final"): Role.IGNORED,
    ("inspect", "Signature"): Role.IGNORED,
    ("torch", "Tensor"): Role.TENSOR,
    ("numpy", "ndarray"): Role.NUMPY,
    ("numpy", "generic"): Role.LEAF,
    ("jaxlib", "ArrayImpl"): Role.JAX,
    ("jaxlib", "PjitFunction"): Role.JITTED,
    ("jaxlib", "PmapFunction"): Role.JITTED,
}
# Their objects own no more than they say.
_PLAIN_PACKAGES = {"builtins", "datetime", "decimal", "_thread", "array", "_io", "weakref", "numpy", "torch"}


def module_of(kind: type) -> str:
    try:
        name = _module_of(kind)
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def definitions(kind: type, name: str) -> Iterator[Any]:
    """Each value of an attribute along a class's bases, unbound."""
    return (namespace_of(base)[name] for base in mro_of(kind) if name in namespace_of(base))


def _role_of(kind: type) -> tuple[str, Any]:
    for base in mro_of(kind):
        role = _BUILTIN_ROLES.get(id(base))
        role = role or _NAMED_ROLES.get((module_of(base).partition(".")[0], name_of(base)))
        if role is Role.TENSOR and _wraps_tensors(kind):
            break
        if role:
            return role, base
    return Role.OBJECT, object


def _wraps_tensors(kind: type) -> bool:
    """Such a subclass answers even for its size in Python. Its inner tensors are among its attributes."""
    dispatch = next(definitions(kind, "__torch_dispatch__"), None)
    return dispatch is not None and type(dispatch) is not types.BuiltinFunctionType


class Kind:
    __slots__ = ("_sizeof", "base", "finalised", "foreign", "header", "name", "role")

    def __init__(self, kind: type) -> None:
        self.name = name_of(kind)
        self.role, self.base = _role_of(kind)
        self.foreign = module_of(kind).partition(".")[0] not in _PLAIN_PACKAGES
        self.finalised = self.foreign and next(definitions(kind, "__del__"), None) is not None
        self.header = 0 if self.role is Role.LEAF else _GC_HEADER_BYTES
        in_c = (f for f in definitions(kind, "__sizeof__") if type(f) is types.MethodDescriptorType)
        self._sizeof: Callable[[Any], int] = next(in_c)

    def size(self, value: Any) -> int:
        try:
            return self._sizeof(value) + self.header
        except Exception:  # an extension's object that is closed, or half built
            return 0

    def length(self, container: Any) -> int:
        return int(self.base.__len__(container))

    def every(self, container: Any, stride: int) -> list[Any]:
        """Every `stride`th item, with its key if it has one. Each copy is atomic under the GIL."""
        if self.base is list or self.base is tuple:
            return list(self.base.__getitem__(container, slice(None, None, stride)))
        views = (dict.keys, dict.values) if self.base is dict else (self.base.__iter__,)
        try:
            return [item for view in views for item in [*islice(view(container), 0, _LONGEST_SCAN, stride)]]
        except RuntimeError:  # another thread changed it before the copy began
            return []


class Kinds(dict[int, Kind]):
    """By the id of the class, whose own hash may be the job's code. Good for one census."""

    def of(self, value: Any) -> Kind:
        kind = self.get(id(type(value)))
        if kind is None:
            kind = self[id(type(value))] = Kind(type(value))
        return kind


def attributes_of(value: Any) -> dict[Any, Any] | None:
    """An object's own __dict__, unless a proxy or a property stands in the way."""
    for base in mro_of(type(value)):
        descriptor = namespace_of(base).get("__dict__")
        if type(descriptor) in (types.GetSetDescriptorType, types.MemberDescriptorType):
            if module_of(base).startswith(("wrapt", "_wrappers")) or name_of(base).endswith("Proxy"):
                return None
            found = descriptor.__get__(value)
            return found if type(found) is dict else None
    return None


def loaded(name: str) -> Any:
    return sys.modules.get(name)
