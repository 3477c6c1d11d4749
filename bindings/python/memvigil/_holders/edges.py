"""Puts into Python's own notation how an object refers to others, where that is not by a key or an index."""

from __future__ import annotations

from .classes import MEMBER, definitions, loaded, mro_of, namespace_of
from .masking import name_step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .native import Native

_LONGEST_SCAN = 1024
_MOST_NAMES = 64


def _first(items: Iterable[Any]) -> list[tuple[int, Any]]:
    """Copied within one call to C, so that no other thread runs meanwhile."""
    try:
        return list(zip(range(_LONGEST_SCAN), items))
    except RuntimeError:  # another thread changed it before the copy began
        return []


def index_step(container: Any, index: int) -> str:
    fields = definitions(type(container), "_fields")[:1] if issubclass(type(container), tuple) else []
    is_named = fields and type(fields[0]) is tuple and index < len(fields[0])
    return name_step(fields[0][index]) if is_named else f"[{index}]"


def _slots(value: Any) -> list[tuple[str, str, Any]]:
    found = []
    for base in mro_of(type(value)):
        for _, (name, descriptor) in _first(namespace_of(base).items()):
            if type(descriptor) is MEMBER and name != "__dict__":
                try:
                    found.append((".", name, descriptor.__get__(value)))
                except (AttributeError, TypeError):  # never set, or borrowed from another class
                    continue
    return found


def attribute(value: Any, name: str) -> Any:
    """None if it is missing, or if reading it would run code. Asking for the __dict__ instead would make one,
    and leave the object larger and slower."""
    for shadow in definitions(type(value), name):
        if type(shadow) is not MEMBER and definitions(type(shadow), "__get__"):
            return None
    try:
        return object.__getattribute__(value, name)
    except (AttributeError, TypeError):
        return None


def _inline_attributes(native: Native, value: Any) -> list[tuple[str, str, Any]]:
    return [(".", name, attribute(value, name)) for name in native.inline_names(type(value))]


def likely_attribute_names(native: Native, value: Any) -> list[str]:
    """An object's __dict__, if it has one, is among the first things that it refers to."""
    names = native.inline_names(type(value))
    for table in [one for one in native.referents(value)[:2] if type(one) is dict]:
        names += [name for _, name in _first(table)[:_MOST_NAMES]]
    for slots in definitions(type(value), "__slots__"):
        names += slots[:_MOST_NAMES] if type(slots) is tuple or type(slots) is list else ()
    return [name for name in names if type(name) is str]


def _function_variables(native: Native, function: Any) -> list[tuple[str, str, Any]]:
    code, defaults = function.__code__, function.__defaults__ or ()
    cells = zip(code.co_freevars, function.__closure__ or ())
    given = [*zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults))]
    given += [pair for _, pair in _first(dict.items(function.__kwdefaults__ or {}))]
    closure = [(".<closure>.", name, value) for name, cell in cells for value in native.referents(cell)]
    return closure + [(".<default>.", name, value) for name, value in given]


def steps_from(native: Native, value: Any, role: str, wanted: Iterable[int]) -> dict[int, str]:
    """By the id of each wanted object. A step may pass over nameless ones, such as a closure's tuple and cell."""
    if role == "function":
        named = _function_variables(native, value)
    elif variables := native.generator_variables(value):
        named = [(".<locals>.", name, child) for name, child in zip(variables[::2], variables[1::2])]
    elif role == "class":
        named = []
    else:
        named = _slots(value) + _inline_attributes(native, value)
    ids = set(wanted)
    steps = {id(child): name_step(name, prefix) for prefix, name, child in named[::-1] if id(child) in ids}
    deque = loaded("_collections", "deque")
    if deque and role == "deque" and issubclass(type(value), deque):
        steps.update((id(item), f"[{at}]") for at, item in _first(deque.__iter__(value)) if id(item) in ids)
    return {id(type(value)): ".__class__", **steps}
