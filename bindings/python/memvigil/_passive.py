"""Reads the job's objects without running its code, or calling its audit hooks.

`value.name`, `vars()`, `isinstance()`, `len()` and iteration can all be overridden, so hooks use these instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from types import CodeType, FrameType
from typing import Any

from ._holders.classes import C_SLOT, definitions, is_stored_attribute, module_of
from ._native import native

address = native.address if native else id

_MOST_ITEMS = 20_000


def fields(value: object) -> dict[str, Any]:
    """Its own __dict__. Empty if it has none."""
    return native.fields(value) or {}


def attribute(value: object, name: str) -> Any:
    """None if it is missing, or if reading it would run code."""
    try:
        return object.__getattribute__(value, name) if is_stored_attribute(type(value), name) else None
    except (AttributeError, TypeError):
        return None


def entry(table: Any, key: str) -> Any:
    """None unless it is a dict that has the key."""
    return dict.get(table, key) if issubclass(type(table), dict) else None


def items_of(container: Any, most: int = _MOST_ITEMS) -> tuple[Any, ...]:
    """The first of a list or tuple, or of a dict's values. Copied in one go, as a thread may change them."""
    kind = type(container)
    if issubclass(kind, list):
        return tuple(islice(list.__iter__(container), most))
    if issubclass(kind, tuple):
        return tuple(islice(tuple.__iter__(container), most))
    return tuple(islice(dict.values(container), most)) if issubclass(kind, dict) else ()


def number(value: object) -> float | None:
    return value if type(value) is int or type(value) is float else None


def builtin_length(value: Any) -> int | None:
    """None if a class that may be the job's would tell it."""
    for measure in definitions(type(value), "__len__")[:1]:
        owner = measure.__objclass__ if type(measure) is C_SLOT else None
        if owner is not None and module_of(owner) in ("builtins", "collections", "numpy"):
            try:
                return int(measure(value))
            except (TypeError, OverflowError):  # an array with no dimensions, or a huge range
                return None
    return None


def job_frames() -> Iterator[tuple[FrameType, CodeType]]:
    """The calling thread's, innermost first, without memvigil's own."""
    frame: FrameType | None = native.frame().f_back
    while frame is not None:
        name = entry(frame.f_globals, "__name__")
        if type(name) is not str or name.partition(".")[0] != "memvigil":
            yield frame, native.code_of(frame)
        frame = frame.f_back
