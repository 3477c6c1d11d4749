"""A model's layers, head and types, from its modules and the shapes of their weights. No class is known by name."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from .._holders.classes import definitions, name_of
from .._passive import address, attribute, fields
from . import pytorch_objects as objects

_MOST_WIDTHS = 16
_MOST_DEPTH = 32
_MOST_WRAPPERS = 4


class Weight(NamedTuple):
    """A matrix or a larger tensor, whole even where it is sharded."""

    key: int
    shape: tuple[int, ...]
    type: str
    bytes: int
    is_table: bool  # an embedding's
    is_sharded: bool


def _weights_under(root: Any) -> list[Weight]:
    found = {}
    for module in objects.modules_under([root]):
        for tensor in objects.own_weights(module):
            is_sharded = objects.has_plain_data(attribute(tensor, "_local_tensor"))
            if not (is_sharded or objects.has_plain_data(tensor)):
                continue
            shape, dtype = tuple(objects.read(tensor, "shape")), objects.read(tensor, "dtype")
            if len(shape) >= 2:
                is_table = "num_embeddings" in fields(module)
                size = math.prod(shape) * dtype.itemsize
                name = str(dtype).removeprefix("torch.")
                found[address(tensor), is_table] = Weight(
                    address(tensor), shape, name, size, is_table, is_sharded
                )
    return list(found.values())


def _is_list(module: Any) -> bool:
    kind = name_of(type(module))
    names = fields(module).get("_modules") or ()
    return kind in ("Sequential", "ModuleList") or (
        kind == "ModuleDict" and all(type(name) is str and name.isdigit() for name in names)
    )


def _listed(module: Any, depth: int = 0) -> Iterator[Any]:
    """The members of the outermost lists, in order."""
    for child in objects.children(module) if depth < _MOST_DEPTH else ():
        if _is_list(module) and not _is_list(child):
            yield child
        else:
            yield from _listed(child, depth + 1)


def _bytes_of(weights: list[Weight]) -> int:
    return sum({weight.key: weight.bytes for weight in weights}.values())


class Outline:
    """It keeps addresses and numbers, and no object."""

    def __init__(self, root: Any) -> None:
        members = [(member, weights) for member in _listed(root) if (weights := _weights_under(member))]
        by_class: defaultdict[int, list[int]] = defaultdict(list)
        for place, (member, _) in enumerate(members):
            by_class[address(type(member))].append(place)
        sizes = [_bytes_of(weights) for _, weights in members]
        stacks = [places for places in by_class.values() if len(places) > 1]
        main = max(stacks, key=lambda places: sum(sizes[place] for place in places), default=[])
        self.places = {address(members[place][0]): index for index, place in enumerate(main)}
        self._sizes = [sizes[place] for place in main]
        # The last place of any other stack that is large enough to matter, such as a decoder's.
        others = [
            one[-1] for one in stacks if one != main and sum(sizes[n] for n in one) > sum(self._sizes) / 20
        ]
        self._is_last_stack = not others or max(others) < main[0]
        self._is_only_stack = not others

        weights = _weights_under(root)
        within = {weight.key for place in main for weight in members[place][1]}
        layer = members[main[0]][1] if main else []
        outer = [weight for weight in weights if weight.key not in within and len(weight.shape) == 2]
        table = max((weight for weight in outer if weight.is_table), key=lambda one: one.bytes, default=None)
        # With no head of its own, a model may use its embedding as one.
        heads = [weight for weight in outer if not weight.is_table] or outer
        types = Counter[str]()
        for weight in weights:
            types[weight.type] += weight.bytes
        widths = Counter(width for weight in layer for width in weight.shape[-2:])
        self.reads_tokens = table is not None
        self.facts = {
            "vocabulary": max((weight.shape[0] for weight in heads), default=0) if table else 0,
            "hidden": table.shape[1] if table else 0,
            "widths": [width for width, _ in widths.most_common(_MOST_WIDTHS)],
            "width_sum": sum(widths.elements()),
            "weight_type": max(types, key=types.__getitem__, default=""),
            "whole_bytes": _bytes_of(weights),
            "largest_bytes": max((weight.bytes for weight in weights), default=0),
            "layers_share": sum(self._sizes) / max(_bytes_of(weights), 1),
            "lacks_sdpa": any(
                next(iter(definitions(type(module), "_supports_sdpa")), None) is False
                for module in islice(objects.modules_under([root]), _MOST_WRAPPERS)
            ),
            "is_sharded": any(weight.is_sharded for weight in weights),
        }

    def position(self, modules: list[Any]) -> dict[str, Any]:
        """Where a pass is that is within these modules."""
        done = next((self.places[key] for key in map(address, modules) if key in self.places), -1)
        passed = max(done, 0) + 1
        is_alike = max(self._sizes[passed:], default=0) <= 1.25 * max(self._sizes[:passed], default=0)
        return {
            "layers": len(self._sizes),
            "layers_done": done,
            "rest_is_alike": is_alike and (self._is_last_stack if done >= 0 else self._is_only_stack),
        }
