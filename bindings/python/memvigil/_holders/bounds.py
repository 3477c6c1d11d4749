"""What an object itself says about whether its growth will end."""

from __future__ import annotations

from .classes import C_METHOD, GETTER, definitions, name_of
from .edges import attribute, likely_attribute_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .native import Native

# Not max_len or max_length, which are mostly those of a sequence of tokens.
_CAPACITY_NAMES = {"maxlen", "maxsize", "max_size", "capacity", "max_capacity", "max_items", "max_entries"}
_CAPACITY_NAMES |= {"buffer_size", "cache_size", "max_buffer_size", "max_cache_size", "memory_size"}
_RESETS = ("reset", "reset_state", "reset_states")
_GATHERS = ("update", "update_state", "compute", "result")
_MOST_GROUPS = 1024


def _positive(number: object) -> int | None:
    """A size is often written as 1e6."""
    if type(number) is int or type(number) is float:
        return int(number) if 1 <= number < 2**62 else None
    return None


def fill_of_cache(value: Any) -> tuple[int, int | None] | None:
    """The entries of a functools.lru_cache, and its maxsize."""
    methods = definitions(type(value), "cache_info") if name_of(type(value)) == "_lru_cache_wrapper" else []
    if not methods or type(methods[0]) is not C_METHOD:
        return None
    _, _, most, entries = methods[0](value)
    return entries, most


def _parameter_count(value: Any) -> int | None:
    """An optimizer makes its state once for each parameter."""
    groups = attribute(value, "param_groups")
    if type(groups) is not list or len(groups) > _MOST_GROUPS:
        return None
    lists = [group.get("params") for group in groups[:] if type(group) is dict]
    return sum(len(one) for one in lists if type(one) is list) or None


def capacity_of(native: Native, value: Any) -> int | None:
    kind = type(value)
    if kind is list or kind is dict or kind is tuple or kind is set:
        return None
    if native.role(value) == "deque":
        getters = [one for one in definitions(kind, "maxlen") if type(one) is GETTER]
        if getters and (most := _positive(getters[-1].__get__(value))):
            return most
    names = likely_attribute_names(native, value)
    if "param_groups" in names and "state" in names:
        return _parameter_count(value)
    # A private name may be mangled, as in _Cache__maxsize.
    bounds = [name for name in names if name.rpartition("__")[2].strip("_").lower() in _CAPACITY_NAMES]
    return max(filter(None, (_positive(attribute(value, name)) for name in bounds)), default=None)


def can_be_reset(kind: type) -> bool:
    """As a metric can, which gathers what it is given until then."""
    return all(any(definitions(kind, name) for name in names) for names in (_RESETS, _GATHERS))
