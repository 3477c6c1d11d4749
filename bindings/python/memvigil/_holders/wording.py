"""A holder in words, with the advice that its evidence supports."""

from __future__ import annotations

from .growth import capacity_for, length_of, opaque_of, resetter_for
from .masking import shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .census import Census, Holding, Path
    from .growth import Growth, Leak
    from .owners import Owner

_PLURALS = {"str": "strings", "bytes": "bytes objects"}
_COMMON_NOUNS = {"tensor", "array", "dict", "list", "tuple", "set", "float", "int", "exception"}
_NAMELESS_LIST = ("", "<list object>")
_GRAPH_ADVICE = "keep .item() or .detach() of the tensor, or compute it under torch.no_grad()"
_VIEW_ADVICE = "keep a copy of the slice (.clone() or .copy()), so that the rest can be freed"
_EXCEPTION_ADVICE = (
    "keep str(error) or error.with_traceback(None): a traceback keeps the variables of its frames"
)
_CYCLE_ADVICE = "itertools.cycle() keeps every item: use `while True: yield from loader` in a generator"


class Explanation:
    def __init__(self, holder: str, advice: str, leak_class: str = "", verdict: str = "variable") -> None:
        self.holder, self.advice, self.leak_class = holder, advice, leak_class
        self.verdict = verdict  # a name from lib/model/holding.h
        self.bytes_to_come = 0.0  # until a bounded holder is full


COLLECTOR_OFF = Explanation(
    "reference cycles, perhaps: no variable grows, and the garbage collector is off",
    "call gc.collect() every few steps",
    verdict="unknown",
)

GRADIENT_CYCLES = Explanation(
    "cycles between tensors and their .grad, perhaps: no variable grows, and backward() has create_graph=True",
    "use torch.autograd.grad(..., create_graph=True), or set each .grad to None after use",
    verdict="unknown",
)


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):  # noqa: B007
        if size < 1023.5 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.{1 if unit != 'B' and size < 99.95 else 0}f}".removesuffix(".0") + " " + unit


def _gain(count: float, unit: str) -> str:
    if count < 0.95:
        return f"+1 every {1 / count:,.{0 if count < 0.1 else 1}f} {unit}s".replace(".0 ", " ")
    return f"+{count:,.{0 if count > 9.95 else 1}f}".removesuffix(".0") + f" per {unit}"


def _variable(path: Path) -> str:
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
    return "`" + "".join(steps) + "`"


def _place(path: Path) -> str:
    if path == _NAMELESS_LIST:
        return "a list that has no name, such as one that is still being built"
    return _variable(path) + (f" in {path[0]}()" if path[0] else "")


def _plural(noun: str | None) -> str:
    if noun is None:
        return "items"
    return _PLURALS.get(noun) or (noun + "s" if noun in _COMMON_NOUNS else noun + " objects")


def _contents(holding: Holding) -> str:
    if holding.noun == "_lru_cache_wrapper":
        return f"function cache of {format_bytes(holding.size)}"
    if holding.length is None:
        return f"{holding.noun} of {format_bytes(holding.size)}"
    return f"{holding.noun} of {holding.length:,} {_plural(holding.item_noun)}"


def _advice(path: Path, holding: Holding) -> str:
    if holding.noun == "_lru_cache_wrapper":
        return f"give {_variable(path)} a maxsize, or call its cache_clear()"
    if path == _NAMELESS_LIST:
        return "if all of its items will not fit, use each as it is made, from a generator"
    if path[-1].endswith("_hooks"):
        return "register the hook once, or call remove() on its handle"
    if "exception" in (holding.noun, holding.item_noun):
        return _EXCEPTION_ADVICE
    if holding.noun == "cycle":
        return _CYCLE_ADVICE
    if holding.library == "matplotlib" and path[-1] == ".figs":
        return "call plt.close(figure) once it is saved"
    if holding.library:
        return f"{holding.library} keeps these: look for its call that closes or releases them"
    if holding.packages:
        return f"see whether {min(holding.packages)} can bound or clear {_variable(path)}, or make it anew from time to time"
    if holding.noun == "list":
        return f"clear {_variable(path)} once it is used, keep a summary, or use collections.deque(maxlen=N)"
    return f"clear {_variable(path)} once it is used, or bound its size"


def _explain(path: Path, holding: Holding, gain: str, graphs: float, views: float) -> Explanation:
    """`graphs` and `views` are their parts of the whole."""
    single = holding.noun == "tensor"
    if graphs > 0.5 and single:
        text = f"{_place(path)}, a tensor that keeps an autograd graph of {format_bytes(holding.graph_size)}"
        return Explanation(text + gain, _GRAPH_ADVICE, verdict="graph")
    text = f"{_place(path)}: {_contents(holding)}{gain}"
    if graphs > 0.5:
        return Explanation(f"{text}; its tensors each keep an autograd graph", _GRAPH_ADVICE, verdict="graph")
    if views > 0.5:
        return Explanation(f"{text}; it keeps small views, and each pins a large storage", _VIEW_ADVICE)
    return Explanation(text, _advice(path, holding))


def _as_bounded(found: Explanation, capacity: int, bytes_to_come: float) -> Explanation:
    found.verdict, found.bytes_to_come = "bounded", bytes_to_come
    found.holder += f"; it is full at {capacity:,} items"
    if bytes_to_come > 0:
        found.holder += f", after about {format_bytes(bytes_to_come)} more"
    if found.advice not in (_GRAPH_ADVICE, _VIEW_ADVICE, _EXCEPTION_ADVICE):
        found.advice = "if that does not fit, lower its bound or keep smaller items"
    return found


def _as_metric(found: Explanation, metric: Path) -> Explanation:
    found.verdict = "until_reset"
    found.holder += f"; it grows until {_variable(metric)} is reset"
    if found.advice != _VIEW_ADVICE:
        found.advice = (
            f"reset {_variable(metric)} after each epoch, or use a form of it that keeps only totals"
        )
    return found


def explain_growth(growth: Growth, unit: str, leak: Leak) -> Explanation:
    found = _describe_growth(growth, unit)
    if growth.time_to_fill is not None and growth.capacity:
        return _as_bounded(found, growth.capacity, growth.time_to_fill * leak.rate)
    if found.verdict == "graph":
        # Where no step comes between, the graph may be waiting for its backward pass.
        found.verdict = "graph" if unit == "step" else "variable"
        return found
    return _as_metric(found, growth.resetter) if growth.resetter else found


def _describe_growth(growth: Growth, unit: str) -> Explanation:
    if growth.example:
        found = _describe_growth(growth.example, unit)
        whole = growth.path[:-1] if growth.path[-1] == "._modules" else growth.path
        found.holder += f"; other parts of {_variable(whole)} grow too"
        return found
    gain = f", +{format_bytes(growth.rate)} per {unit}"
    if growth.chain:
        text = f"{_place(growth.path)}: chain of {_plural(growth.after.noun)}, each linked to the next{gain}"
        return Explanation(text, "drop the link to older objects, or make it a weakref")
    if (items := growth.per_unit(length_of)) > 0:
        gain = ", " + _gain(items, unit)
    graphs = growth.per_unit(lambda holding: holding.graph_size) / growth.rate
    views = growth.per_unit(lambda holding: holding.view_size) / growth.rate
    return _explain(growth.path, growth.after, gain, graphs, views)


def explain_owner(growth: Growth, unit: str) -> Explanation:
    items = growth.per_unit(length_of)
    gain = _gain(items if items > 0 else growth.per_unit(opaque_of), unit)
    return Explanation(
        f"{_place(growth.path)}, perhaps: {_contents(growth.after)}, {gain}, which may own native memory",
        f"close and drop what {_variable(growth.path)} keeps",
    )


def _other_version(package: str) -> str:
    return (
        f"use another version of {package}"
        if package
        else "look for a missing close or free call, or for a library that leaks what it is given"
    )


def explain_library_object(owner: Owner, package: str, is_full_search: bool) -> Explanation:
    whole = _variable(owner.path)
    if owner.growing_part:
        why = "it grows in step, and may keep native memory"
    elif owner.is_used:
        why = f"this line uses that {owner.noun}, which may keep native memory"
    else:
        why = f"that {owner.noun} is of the library that allocates, and may keep native memory"
    why = f"no variable grows as fast, but {why}" if is_full_search else why
    anew = f"make {whole} anew from time to time"
    return Explanation(
        f"{_place(owner.growing_part or owner.path)}, perhaps: {why}",
        f"see whether {package or owner.noun} can bound or clear what it keeps, {anew}, or try another version",
    )


def explain_no_holder(package: str, is_sure: bool, may_be_garbage: bool) -> Explanation:
    text = "nothing in sight: no variable holds this, so "
    if may_be_garbage:
        return Explanation(
            text + "it is lost by native code, or in cycles that await the collector",
            f"call gc.collect() every few steps; if it still grows, {_other_version(package)}",
            verdict="unknown",
        )
    return Explanation(
        text + "native code keeps it or has lost it",
        f"{_other_version(package)}; meanwhile, do this work in a child process that is renewed",
        verdict="nothing" if is_sure else "unknown",
    )


def explain_size(path: Path, leak: Leak, census: Census) -> Explanation:
    """A guess, so it is never conclusive."""
    holding = census.holdings[path]
    found = _explain(path, holding, "", holding.graph_size / holding.size, holding.view_size / holding.size)
    found.verdict = "variable"
    if holding.length and (capacity := capacity_for(path, census, census)):
        _as_bounded(found, capacity, (capacity / holding.length - 1) * min(holding.size, leak.size))
    elif found.advice != _GRAPH_ADVICE and (metric := resetter_for(path, census)):
        _as_metric(found, metric)
    found.holder += " (a guess from its size at exit)"
    return found


def explain_cache(name: str, count: int, new_per_unit: float, unit: str) -> Explanation:
    figures = f"{count:,} executables, {_gain(new_per_unit, unit)}"
    padding = "pad inputs to a few fixed shapes"
    if not name:
        advice = f"{padding}, and call jax.jit once, outside the loop"
        return Explanation(f"JAX's compile caches: {figures}", advice, "cache")
    if name == "torch.compile":
        advice = f"{padding} or pass dynamic=True, and call torch.compile once, outside the loop"
    else:
        advice = f"{padding}: each new shape or static argument compiles `{name}` again"
    return Explanation(f"the compile cache of `{name}`: {figures}", advice, "cache")
