"""Puts into Python's own notation how one object refers to another."""

from __future__ import annotations

import types
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .kinds import Kind, Role, attributes_of, mro_of, name_of, namespace_of
from .roots import locals_of

_LONGEST_KEY = 40
_LONGEST_SCAN = 100_000
_FRAMES = {
    id(types.GeneratorType): "gi_frame",
    id(types.CoroutineType): "cr_frame",
    id(types.AsyncGeneratorType): "ag_frame",
}


def _key_text(key: Any) -> str | None:
    if type(key) is str:
        return repr(key if len(key) <= _LONGEST_KEY else key[:_LONGEST_KEY] + "...")
    if key is None or type(key) is bool or (type(key) is int and abs(key) < 2**64):
        return repr(key)
    if type(key) is tuple and 1 < len(key) <= 4 and all(parts := [_key_text(part) for part in key]):
        return ", ".join(map(str, parts))
    return None


def _items(value: Any, kind: Kind) -> Iterator[tuple[str, Any]]:
    if kind.base is dict:
        for key, item in [*islice(dict.items(value), _LONGEST_SCAN)]:
            yield f"[{_key_text(key) or f'<{name_of(type(key))}>'}]", item
    elif kind.base is not set and kind.base is not frozenset:
        fields = namespace_of(type(value)).get("_fields") if kind.base is tuple else None
        named = type(fields) is tuple and all(type(field) is str for field in fields)
        for at, item in enumerate([*islice(kind.base.__iter__(value), _LONGEST_SCAN)]):
            yield (f".{fields[at]}" if named and at < len(fields) else f"[{at}]"), item  # type: ignore[index,arg-type]


def _slots(value: Any) -> Iterator[tuple[str, Any]]:
    for base in mro_of(type(value)):
        for name, descriptor in list(namespace_of(base).items()):
            if type(descriptor) is types.MemberDescriptorType and name != "__dict__":
                try:
                    yield f".{name}", descriptor.__get__(value)
                except (AttributeError, TypeError):  # never set, or borrowed from another class
                    continue


def _cell_contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _function_variables(function: Any) -> Iterator[tuple[str, Any]]:
    code, defaults = function.__code__, function.__defaults__ or ()
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        yield f".<closure>.{name}", _cell_contents(cell)
    names = code.co_varnames[: code.co_argcount]
    for name, value in [*zip(reversed(names), reversed(defaults)), *(function.__kwdefaults__ or {}).items()]:
        yield f".<default>.{name}", value


def _variables(variables: Any, prefix: str = ".") -> Iterator[tuple[str, Any]]:
    return ((prefix + name, value) for name, value in list(variables.items()) if type(name) is str)


def named_edges(value: Any, kind: Kind) -> Iterator[tuple[str, Any]]:
    """May step over nameless objects in between, such as a __dict__ or a cell."""
    if kind.role is Role.CLASS:
        yield from _variables(namespace_of(value))
        return
    if kind.role is Role.CONTAINER:
        yield from _items(value, kind)
    if type(value) is types.FunctionType:
        yield from _function_variables(value)
    elif frame := (getattr(value, _FRAMES[id(type(value))]) if id(type(value)) in _FRAMES else None):
        yield from _variables(locals_of(frame), ".<locals>.")
    else:
        yield from _slots(value)
    yield from _variables(attributes_of(value) or {})
    yield ".__class__", type(value)
