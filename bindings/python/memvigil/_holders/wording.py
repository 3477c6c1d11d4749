"""A holder in words, with the advice that its evidence supports."""

from __future__ import annotations

from .growth import length_of, opaque_of
from .masking import shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .census import Holding, Path
    from .growth import Growth

_PLURALS = {"str": "strings", "bytes": "bytes objects"}
_COMMON_NOUNS = {"tensor", "array", "dict", "list", "tuple", "set", "float", "int", "exception"}
_GRAPH_ADVICE = "keep .item() or .detach() of the tensor, or compute it under torch.no_grad()"
_VIEW_ADVICE = "keep a copy of the slice (.clone() or .copy()), so that the rest can be freed"
_EXCEPTION_ADVICE = (
    "keep str(error) or error.with_traceback(None): a traceback keeps the variables of its frames"
)
_CYCLE_ADVICE = "itertools.cycle() keeps every item: use `while True: yield from loader` in a generator"


class Explanation:
    def __init__(self, holder: str, advice: str, leak_class: str = "") -> None:
        self.holder, self.advice, self.leak_class = holder, advice, leak_class


COLLECTOR_OFF = Explanation(
    "reference cycles, perhaps: no variable grows, and the garbage collector is off",
    "call gc.collect() every few steps",
)

GRADIENT_CYCLES = Explanation(
    "cycles between tensors and their .grad, perhaps: no variable grows, and backward() has create_graph=True",
    "use torch.autograd.grad(..., create_graph=True), or set each .grad to None after use",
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
    if holding.noun == "list":
        return f"clear {_variable(path)} once it is used, keep a summary, or use collections.deque(maxlen=N)"
    return f"clear {_variable(path)} once it is used, or bound its size"


def _explain(path: Path, holding: Holding, gain: str, graphs: float, views: float) -> Explanation:
    """`graphs` and `views` are their parts of the whole."""
    single = holding.noun == "tensor"
    if graphs > 0.5 and single:
        text = f"{_place(path)}, a tensor that keeps an autograd graph of {format_bytes(holding.graph_size)}"
        return Explanation(text + gain, _GRAPH_ADVICE)
    text = f"{_place(path)}: {_contents(holding)}{gain}"
    if graphs > 0.5:
        return Explanation(f"{text}; its tensors each keep an autograd graph", _GRAPH_ADVICE)
    if views > 0.5:
        return Explanation(f"{text}; it keeps small views, and each pins a large storage", _VIEW_ADVICE)
    return Explanation(text, _advice(path, holding))


def explain_growth(growth: Growth, unit: str) -> Explanation:
    if growth.example:
        found = explain_growth(growth.example, unit)
        whole = growth.path[:-1] if growth.path[-1] == "._modules" else growth.path
        return Explanation(f"{found.holder}; other parts of {_variable(whole)} grow too", found.advice)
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


def explain_size(path: Path, holding: Holding) -> Explanation:
    found = _explain(path, holding, "", holding.graph_size / holding.size, holding.view_size / holding.size)
    return Explanation(found.holder + " (a guess from its size at exit)", found.advice)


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
