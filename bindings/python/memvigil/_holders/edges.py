"""Puts into Python's own notation how an object refers to others, where that is not by a key or an index."""

from __future__ import annotations

from .classes import MEMBER, definitions, is_stored_attribute, loaded, mro_of, namespace_of
from .masking import name_step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .native import Step
    from .unowned import Unowned

    _Named = list[tuple[str, Any, int]]  # a prefix, a name and the address of its value

_LONGEST_SCAN = 1024
_MOST_NAMES = 64


def index_step(kind: type, index: int) -> str:
    fields = definitions(kind, "_fields")[:1] if issubclass(kind, tuple) else []
    is_named = fields and type(fields[0]) is tuple and index < len(fields[0])
    return name_step(fields[0][index]) if is_named else f"[{index}]"


def _first(items: Iterable[Any]) -> list[tuple[int, Any]]:
    """Copied within one call to C, so that no other thread runs meanwhile."""
    try:
        return list(zip(range(_LONGEST_SCAN), items))
    except RuntimeError:  # another thread changed it before the copy began
        return []


def _attributes(value: Unowned) -> _Named:
    """Those in slots, and those that it keeps without a __dict__."""
    native, kind = value.native, value.kind
    steps: list[tuple[str, Step]] = [
        (name, descriptor.__get__)
        for base in mro_of(kind)
        for _, (name, descriptor) in _first(namespace_of(base).items())
        if type(descriptor) is MEMBER and name != "__dict__"
    ]
    stored = (name for name in native.inline_names(kind) if is_stored_attribute(kind, name))
    steps += [(name, (object.__getattribute__, name)) for name in stored]
    addresses = value.read((native.read_each, tuple((step, native.address) for _, step in steps))) or ()
    return [(".", name, address) for (name, _), address in zip(steps, addresses)]


def likely_attribute_names(value: Unowned) -> list[str]:
    """An object's __dict__, if it has one, is among the first things that it refers to."""
    native = value.native
    names: list[object] = [*native.inline_names(value.kind)]
    for index in range(2):
        table = native.referents, (list.__getitem__, index), (native.if_exactly, dict)
        names += [glance[3] for glance in value.glances(*table)[:_MOST_NAMES]]
    for slots in definitions(value.kind, "__slots__"):
        names += slots[:_MOST_NAMES] if type(slots) is tuple or type(slots) is list else ()
    return [name for name in names if type(name) is str]


def _function_variables(function: Unowned) -> _Named:
    native = function.native
    code_at, closure, defaults, keywords = ((native.function_parts, (tuple.__getitem__, n)) for n in range(4))
    if (code := function.read(*code_at)) is None:
        return []
    contents = native.referents, list.pop, native.address
    cells = tuple(((tuple.__getitem__, index), *contents) for index in range(len(code.co_freevars)))
    addresses = function.read(*closure, (native.read_each, cells)) or ()
    given = [*zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.glances(*defaults)))]
    names = (glance[3] for glance in function.glances(*keywords, dict.keys))
    given += zip(names, function.glances(*keywords, dict.values))
    return [
        *((".<closure>.", name, address) for name, address in zip(code.co_freevars, addresses)),
        *((".<default>.", name, glance[0]) for name, glance in given),
    ]


def generator_variables(value: Unowned) -> _Named:
    pairs = value.glances(value.native.generator_variables)
    return [(".<locals>.", name[3], child[0]) for name, child in zip(pairs[::2], pairs[1::2])]


def steps_from(value: Unowned, wanted: Iterable[int]) -> dict[int, str]:
    """By the address of each wanted object. A step may pass over nameless ones, such as a closure's cell."""
    if value.role == "function":
        named = _function_variables(value)
    else:
        named = [] if value.role == "class" else generator_variables(value) or _attributes(value)
    addresses = set(wanted)
    steps = {at: name_step(name, prefix) for prefix, name, at in named[::-1] if at in addresses}
    if value.role == "deque" and (deque := loaded("_collections", "deque")):
        items = enumerate(value.glances(deque.__iter__))
        steps.update((item[0], f"[{index}]") for index, item in items if item[0] in addresses)
    return {value.native.address(value.kind): ".__class__", **steps}
