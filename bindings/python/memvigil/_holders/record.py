"""A holder as plain data, for the library to put in words. Its fields are those of lib/model/holder.h."""

from __future__ import annotations

from .growth import bound_for, length_of, owners_of, resetter_for
from .masking import shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .census import Census, Holding, Path
    from .growth import Growth, Leak

    Holder = dict[str, Any]

_NAMELESS_LIST = ("", "<list object>")


def encoded(holder: Holder) -> Holder:
    return {
        name: value.replace("\0", "").encode(errors="backslashreplace") if type(value) is str else value
        for name, value in {"form": "variable", "kept": "items", "holding": "variable", **holder}.items()
    }


def _notation(path: Path) -> str:
    """A torch module's parts are written as its user writes them."""
    steps: list[str] = []
    for step in map(shown, path[1:]):
        key = step[2:-2] if step.startswith("['") else ""
        if steps and steps[-1] in ("._modules", "._buffers", "._parameters") and key.isidentifier():
            steps[-1] = "." + key
        elif steps and steps[-1] == "._modules" and key.isdigit():
            steps[-1] = f"[{key}]"
        else:
            steps.append(step)
    return "".join(steps)


def _variable(path: Path, holding: Holding, graphs: float = 0, views: float = 0) -> Holder:
    """`graphs` and `views` are their parts of the whole."""
    return {
        "form": "nameless_list" if path == _NAMELESS_LIST else "variable",
        "kept": "graphs" if graphs > 0.5 else "views" if views > 0.5 else "items",
        "path": _notation(path),
        "scope": path[0],
        "in_library": holding.in_library,
        "noun": holding.noun,
        "item_noun": holding.item_noun or "",
        "length": length_of(holding),
        "size": holding.size,
    }


def _ending(holder: Holder, bound: Holding | None, bytes_to_come: float, resetter: Path | None) -> Holder:
    if bound:
        names = {"capacity": bound.capacity, "capacity_name": bound.capacity_name}
        return {**holder, **names, "holding": "bounded", "bytes_to_come": bytes_to_come}
    if holder["kept"] == "graphs":
        # Where no step comes between, the graph may be waiting for its backward pass.
        return {**holder, "holding": "graph" if holder.get("per_step") else "variable"}
    return {**holder, "holding": "until_reset", "resetter": _notation(resetter)} if resetter else holder


def of_growth(growth: Growth, unit: str, leak: Leak) -> Holder:
    part = growth.example or growth
    graphs = part.per_unit(lambda holding: holding.graph_size) / part.rate
    views = part.per_unit(lambda holding: holding.view_size) / part.rate
    holder = _variable(part.path, part.after, graphs, views)
    holder.update(item_rate=max(part.per_unit(length_of), 0), byte_rate=part.rate, per_step=unit == "step")
    holder["span"] = part.span
    if part.chain:
        holder.update(form="chain", kept="items", item_rate=0)
    if growth.rival:
        holder["rival"] = _notation(growth.rival)
    if growth.example:
        holder["whole"] = _notation(growth.path[:-1] if growth.path[-1] == "._modules" else growth.path)
    return _ending(holder, growth.bound, growth.time_to_fill * leak.rate, growth.resetter)


def of_native_objects(growth: Growth, unit: str) -> Holder:
    rate = max(growth.per_unit(length_of), 0) or growth.per_unit(owners_of)
    holder = _variable(growth.path, growth.after)
    return {**holder, "kept": "native_objects", "item_rate": rate, "per_step": unit == "step"}


def of_native_object(path: Path, census: Census) -> Holder:
    return {**_variable(path, census.holdings[path]), "kept": "native_objects"}


def of_size(path: Path, leak: Leak, census: Census) -> Holder:
    """From one census."""
    one = census.holdings[path]
    holder = _variable(path, one, one.graph_size / one.size, one.view_size / one.size)
    bound = bound_for(path, census, census)
    to_come = ((bound.capacity or 0) / length_of(one) - 1) * min(one.size, leak.size) if bound else 0
    return _ending(holder, bound, to_come, resetter_for(path, census))


def of_cache(name: str, count: int, rate: float, unit: str) -> Holder:
    compiler, function = (name, "") if name == "torch.compile" else ("JAX", name)
    figures = {"length": count, "item_rate": rate, "per_step": unit == "step"}
    return {"form": "compile_cache", "noun": compiler, "path": function, **figures}
