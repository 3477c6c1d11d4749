"""Weighs a PyTorch model and its optimizers, and looks at its inputs when the library asks.

The library asks at new peaks and at steps 1, 2, 4 and so on, so a steady step runs none of this.
"""

from __future__ import annotations

import ctypes
import sys
import time
import weakref
from collections.abc import Iterator
from itertools import islice
from types import CodeType
from typing import Any

from .._guard import guarded
from .._native import library
from . import dynamo, model_size

_guard = guarded("the weighing of the model")

_MOST_TENSORS = 20_000
_MOST_MODELS = 16
_MOST_ARGUMENTS = 64
_FREE_WEIGHINGS = 8
_WEIGHING_SHARE = 0.002  # of the job's time, after those

# Tensors of state for each weight, in the optimizers of torch.optim.
_STATE_COPIES = dict.fromkeys(("Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adadelta", "Rprop"), 2)
_STATE_COPIES |= dict.fromkeys(("RMSprop", "Adagrad", "ASGD", "Muon"), 1)


def _state_copies(optimizer: Any, group: dict[str, Any]) -> int:
    kind = type(optimizer)
    if not kind.__module__.startswith("torch.optim."):
        return 0  # its state is weighed once it exists
    extras = ("amsgrad", "centered") if kind.__name__ == "Muon" else ("amsgrad", "centered", "momentum")
    values = (group.get(name, 0) for name in extras)
    return _STATE_COPIES.get(kind.__name__, 0) + sum(
        type(value) in (bool, int, float) and value > 0 for value in values
    )


def _is_dense(torch: Any, value: Any) -> bool:
    return issubclass(type(value), torch.Tensor) and value.layout is torch.strided and not value.is_nested


def _weigh(torch: Any, tensor: Any) -> tuple[str, int]:
    """Its domain and bytes. Of a sharded tensor, this rank's part."""
    if issubclass(type(tensor), torch.Tensor) and type(tensor).__name__ == "DTensor":
        tensor = tensor._local_tensor
    if (
        not _is_dense(torch, tensor)
        or type(tensor).__name__ == "FakeTensor"
        or not (tensor.is_cpu or tensor.is_cuda)
    ):
        return "host", 0
    return (
        "host" if tensor.is_cpu else f"device:{tensor.get_device()}",
        tensor.numel() * tensor.element_size(),
    )


def _children(module: Any) -> list[Any]:
    return [child for child in vars(module).get("_modules", {}).values() if child is not None]


def _modules_under(roots: list[Any]) -> Iterator[Any]:
    seen: set[int] = set()
    while roots and len(seen) < _MOST_TENSORS:
        if id(module := roots.pop()) not in seen:
            seen.add(id(module))
            roots += _children(module)
            yield module


class _Model:
    def __init__(self) -> None:
        self._optimizers: dict[int, weakref.ref[Any]] = {}
        self._roots: dict[int, weakref.ref[Any]] = {}
        self._weighings = 0
        self._due = 0.0
        self._weighed_at_step: int | None = None

    def on_build(self, optimizer: Any) -> None:
        """It has no parameters yet."""
        _remember(self._optimizers, optimizer, _MOST_TENSORS)
        self._weighed_at_step = None

    def has_optimizer(self) -> bool:
        return bool(self._optimizers)

    def on_first_step(self, optimizer: Any) -> None:
        self.on_build(optimizer)
        torch = sys.modules["torch"]
        with torch._C.DisableTorchFunction():
            self._weigh_if_due(torch)

    def on_pass(self, torch: Any, root: Any = None) -> None:
        step = library().steps_taken()
        is_new = root is not None and _remember(self._roots, root, _MOST_MODELS)
        if (is_new or step != self._weighed_at_step) and self._weigh_if_due(torch):
            self._weighed_at_step = step

    def _weigh_if_due(self, torch: Any) -> bool:
        start = time.monotonic()
        if start < self._due:
            return False
        self._weigh_all(torch)
        self._weighings += 1
        if self._weighings >= _FREE_WEIGHINGS:
            self._due = start + (time.monotonic() - start) / _WEIGHING_SHARE
        return True

    def _weigh_all(self, torch: Any) -> None:
        sizes = model_size.Sizes()
        weights: dict[int, Any] = {}
        sparse: set[int] = set()  # their gradients have only the rows that were used
        for module in _modules_under(_alive(self._roots)):
            parts = vars(module)
            for tensor in (*parts.get("_parameters", {}).values(), *parts.get("_buffers", {}).values()):
                weights[id(tensor)] = tensor
                if parts.get("sparse") is True:
                    sparse.add(id(tensor))
        trained: dict[int, int] = {}  # the copies in its state
        name = ""
        for optimizer in _alive(self._optimizers):
            parts = vars(optimizer)
            name = name or type(optimizer).__name__
            for group in parts.get("param_groups", ()):
                copies = _state_copies(optimizer, group)
                for tensor in islice(group["params"], _MOST_TENSORS):
                    weights[id(tensor)] = tensor
                    trained[id(tensor)] = copies
            for state in tuple(islice(parts.get("state", {}).values(), _MOST_TENSORS)):
                for tensor in tuple(state.values()) if isinstance(state, dict) else ():
                    domain, size = _weigh(torch, tensor)
                    sizes[domain].state_present += size
        for key, tensor in weights.items():
            domain, size = _weigh(torch, tensor)
            sizes[domain].weights += size
            if size and key in trained and key not in sparse and tensor.requires_grad:
                sizes[domain].state += trained[key] * size
                # Such a hook steps the optimizer within the backward pass, and drops each gradient.
                sizes[domain].gradients += 0 if getattr(tensor, "_post_accumulate_grad_hooks", None) else size
        model_size.tell(sizes, name)


def _alive(known: dict[int, weakref.ref[Any]]) -> list[Any]:
    return [value for reference in tuple(known.values()) if (value := reference()) is not None]


def _remember(known: dict[int, weakref.ref[Any]], value: Any, most: int) -> bool:
    """Returns whether it is new."""
    key = id(value)
    if key in known or len(known) >= most:
        return False
    known[key] = weakref.ref(value, _guard(lambda _: known.pop(key, None)))  # Dynamo skips what is guarded
    return True


_model = _Model()
on_build = _guard(_model.on_build)
on_first_step = _guard(_model.on_first_step)


def _frames() -> Iterator[Any]:
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        yield frame


def _is_in(code: CodeType, file: str, function: str | None = None) -> bool:
    return code.co_filename.endswith(file) and function in (None, code.co_name)


def _largest_input(torch: Any, call: dict[str, Any]) -> tuple[int, ...]:
    values = [*call["args"], *call["kwargs"].values()]
    for value in values[:_MOST_ARGUMENTS]:
        if type(value) in (list, tuple, dict):
            values += islice(value.values() if type(value) is dict else value, _MOST_ARGUMENTS)
    tensors = [value for value in values if type(value) is torch.Tensor and _is_dense(torch, value)]
    return tuple(max(tensors, key=torch.Tensor.numel).shape) if tensors else ()


def _position(modules: list[Any]) -> tuple[int, int]:
    """How many layers are done, and of how many, in the longest list of layers that the pass is within."""
    best = (0, 0)
    for parent, child in zip(modules, modules[1:]):
        for holder in (parent, *_children(parent)):
            if type(holder).__name__ not in ("Sequential", "ModuleList"):
                continue
            layers = [id(layer) for layer in _children(holder)]
            if id(child) in layers and len(layers) > max(best[1], 1):
                best = (layers.index(id(child)), len(layers))
    return best


@_guard
def _look() -> None:
    torch = sys.modules["torch"]
    codes = [frame.f_code for frame in _frames()]
    # A trace would record the reading of a shape.
    if torch._C._get_tracing_state() is not None or any(
        _is_in(code, "/_dynamo/convert_frame.py") for code in codes
    ):
        return
    if any(_is_in(code, "/torch/autograd/__init__.py", "backward") for code in codes):
        with torch._C.DisableTorchFunction():
            _model.on_pass(torch)
        library().note_forward(None, 0, 0, 0, True, True)
        return
    # Only torch's own frames have their variables read, outermost first.
    calls = [
        frame.f_locals
        for frame in _frames()
        if _is_in(frame.f_code, "/modules/module.py", "_wrapped_call_impl")
    ][::-1]
    if not calls:
        return
    modules = [call["self"] for call in calls]
    with torch._C.DisableTorchFunction():
        shape = _largest_input(torch, calls[0])
        _model.on_pass(torch, modules[0])
    keeps_graph = torch.is_grad_enabled()
    trains = keeps_graph and _model.has_optimizer() and vars(modules[0]).get("training") is True
    if _is_model(modules[0]):
        sizes = (ctypes.c_int64 * len(shape))(*shape)
        library().note_forward(sizes, len(shape), *_position(modules), keeps_graph, trains)


def _is_model(module: Any) -> bool:
    """A loss is a module too, and its input is the model's output."""
    return any(vars(part).get("_parameters") for part in islice(_modules_under([module]), _MOST_ARGUMENTS))


def install(_torch: Any) -> None:
    sys._memvigil_look = dynamo.unseen(_look)  # type: ignore[attr-defined]
