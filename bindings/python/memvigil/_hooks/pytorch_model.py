"""Weighs a PyTorch model and its optimizers, and looks at its inputs when the library asks.

The library asks at new peaks and at steps 1, 2, 4 and so on, so a steady step runs none of this.
"""

from __future__ import annotations

import json
import math
import sys
import time
import weakref
from itertools import islice
from types import CodeType
from typing import Any

from .._guard import guarded
from .._holders.classes import module_of, name_of
from .._native import library
from .._passive import address, entry, fields, items_of, job_frames, number
from . import dynamo, model_size
from . import pytorch_objects as objects
from .pytorch_outline import Outline

_guard = guarded("the weighing of the model")

_MOST_TENSORS = 20_000
_MOST_MODELS = 16
_MOST_ARGUMENTS = 64
_MOST_LINES = 64
_FREE_WEIGHINGS = 8
_WEIGHING_SHARE = 0.002  # of the job's time, after those

# Tensors of state for each weight, in the optimizers of torch.optim.
_STATE_COPIES = dict.fromkeys(("Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adadelta", "Rprop"), 2)
_STATE_COPIES |= dict.fromkeys(("RMSprop", "Adagrad", "ASGD", "Muon"), 1)


def _state_copies(optimizer: Any, group: Any) -> int:
    if not module_of(type(optimizer)).startswith("torch.optim."):
        return 0  # its state is weighed once it exists
    name = name_of(type(optimizer))
    extras = ("amsgrad", "centered") if name == "Muon" else ("amsgrad", "centered", "momentum")
    values = (entry(group, extra) for extra in extras)
    return _STATE_COPIES.get(name, 0) + sum(value is True or (number(value) or 0) > 0 for value in values)


def _updates_all_at_once(optimizer: Any, group: Any) -> bool:
    """Then it makes a copy of all the weights for a moment. That is the default on a GPU."""
    takes_root = name_of(type(optimizer)) in ("Adam", "AdamW", "RMSprop", "Adagrad", "NAdam", "RAdam")
    return takes_root and entry(group, "fused") is not True and entry(group, "foreach") is not False


class _Model:
    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}  # for an outline
        self.user_batch = 0
        self.outlines: dict[int, Outline] = {}  # by the address of a root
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
        self._weigh_if_due()

    def on_pass(self, root: Any = None) -> None:
        step = library().steps_taken()
        is_new = root is not None and _remember(self._roots, root, _MOST_MODELS)
        if is_new:
            self.outlines = {key: self.outlines[key] for key in self.outlines.keys() & self._roots.keys()}
            with objects.no_overrides():
                self.outlines[address(root)] = Outline(root)
        if (is_new or step != self._weighed_at_step) and self._weigh_if_due():
            self._weighed_at_step = step

    def _weigh_if_due(self) -> bool:
        start = time.monotonic()
        if start < self._due:
            return False
        with objects.no_overrides():
            self._weigh_all()
        self._weighings += 1
        if self._weighings >= _FREE_WEIGHINGS:
            self._due = start + (time.monotonic() - start) / _WEIGHING_SHARE
        return True

    def _weigh_all(self) -> None:
        sizes = model_size.Sizes()
        weights: dict[int, tuple[str, int]] = {}
        sparse: set[int] = set()  # their gradients have only the rows that were used
        by_root: list[set[int]] = []
        for root in _alive(self._roots):
            by_root.append(set())
            is_sharded = address(root) in self.outlines and self.outlines[address(root)].facts["is_sharded"]
            for module in objects.modules_under([root]):
                # FSDP shows a gathered copy in place of a shard while a layer runs.
                own = [
                    one
                    for one in objects.own_weights(module)
                    if not (is_sharded and objects.has_plain_data(one))
                ]
                for tensor in (*own, *items_of(fields(module).get("_buffers"))):
                    weights[address(tensor)] = objects.weigh(tensor)
                    by_root[-1].add(address(tensor))
                    if fields(module).get("sparse") is True:
                        sparse.add(address(tensor))
        at_once = largest = 0
        trained: dict[int, tuple[int, bool]] = {}  # the copies in its state, and whether its gradient stays
        name = ""
        for optimizer in _alive(self._optimizers):
            name = name or name_of(type(optimizer))
            for group in objects.groups_of(optimizer):
                copies = _state_copies(optimizer, group)
                is_at_once, is_fused = _updates_all_at_once(optimizer, group), entry(group, "fused") is True
                for tensor in filter(objects.is_tensor, objects.weights_of(group)):
                    if (key := address(tensor)) not in weights:
                        weights[key] = objects.weigh(tensor)
                    if key not in sparse and objects.read(tensor, "requires_grad"):
                        # Such a hook steps the optimizer within the backward pass, and drops each gradient.
                        trained[key] = copies, not objects.read(tensor, "_post_accumulate_grad_hooks")
                        at_once += is_at_once * weights[key][1]
                        largest = max(largest, 0 if is_fused else weights[key][1])
            for state in items_of(fields(optimizer).get("state")):
                for domain, size in map(objects.weigh, items_of(state)):
                    sizes[domain].state_present += size
        for key, (domain, size) in weights.items():
            copies, keeps_gradient = trained.get(key, (0, False))
            sizes[domain].weights += size
            sizes[domain].state += copies * size
            sizes[domain].gradients += keeps_gradient * size
        model_size.tell(sizes, name)
        in_training = {key for keys in by_root if keys & trained.keys() for key in keys}
        frozen = {key for keys in by_root for key in keys} - in_training if trained else set()
        self.facts = {
            "second_model_bytes": sum(weights[key][1] for key in frozen),
            "update_bytes": max(at_once, 3 * largest),
            "can_fuse_update": at_once > 0 and name in ("Adam", "AdamW"),
        }


def _alive(known: dict[int, weakref.ref[Any]]) -> list[Any]:
    return [value for reference in tuple(known.values()) if (value := reference()) is not None]


def _remember(known: dict[int, weakref.ref[Any]], value: Any, most: int) -> bool:
    """Returns whether it is new."""
    key = address(value)
    if key in known or len(known) >= most:
        return False
    known[key] = weakref.ref(value, _guard(lambda _: known.pop(key, None)))
    return True


class _TrainingLines:
    """Tells what a model's eval mode means, from the lines that have called it in training mode."""

    NOTHING, EVALUATES, ON_TRAINING_LINE = "none", "evaluates", "on_training_line"

    def __init__(self) -> None:
        # By model and line: the step from which it has kept a graph there in eval mode, if it has.
        self._lines: dict[tuple[int, int], int | None] = {}

    def on_training(self, model: int, line: int) -> None:
        if (model, line) in self._lines or len(self._lines) < _MOST_LINES:
            self._lines[model, line] = None

    def on_eval_mode(self, model: int, line: int, keeps_graph: bool) -> str:
        if keeps_graph and (model, line) in self._lines:
            step, since = library().steps_taken(), self._lines[model, line]
            self._lines[model, line] = step if since is None else since
            return self.ON_TRAINING_LINE if since in (None, step) else self.NOTHING
        # Beside an optimizer, one that is always in eval mode is frozen, or is trained that way.
        is_switched = any(known == model for known, _ in self._lines)
        return self.EVALUATES if is_switched or not _model.has_optimizer() else self.NOTHING


_model = _Model()
_training_lines = _TrainingLines()
on_build = _guard(_model.on_build)
on_first_step = _guard(_model.on_first_step)


def _is_in(code: CodeType, file: str, function: str | None = None) -> bool:
    return code.co_filename.endswith(file) and function in (None, code.co_name)


def set_user_batch(size: object) -> None:
    _model.user_batch = size if type(size) is int else 0


def _inputs(call: dict[str, Any], reads_tokens: bool) -> tuple[tuple[int, ...], bool, bool]:
    """The shape of the tokens or else of the largest, whether it has tokens, and whether any awaits a gradient."""
    values = [*items_of(call["args"]), *items_of(call["kwargs"])]
    for value in values[:_MOST_ARGUMENTS]:
        values += items_of(value, _MOST_ARGUMENTS)
    with objects.no_overrides():
        tensors = list(filter(objects.has_plain_data, values))
        shapes = [(tuple(objects.read(one, "shape")), str(objects.read(one, "dtype"))) for one in tensors]
        ids = [
            shape
            for shape, kind in shapes
            if reads_tokens and len(shape) == 2 and kind.startswith("torch.int")
        ]
        shape = max(ids or [shape for shape, _ in shapes], key=math.prod, default=())
        return shape, bool(ids), any(objects.read(one, "requires_grad") for one in tensors)


def _compute_type(torch: Any, weight_type: object) -> object:
    if not torch.is_autocast_enabled():
        return weight_type
    kind = torch.get_autocast_dtype("cuda") if hasattr(torch, "get_autocast_dtype") else torch.float16
    return str(kind).removeprefix("torch.")


def _turns_gradients_off(code: CodeType) -> bool:
    """For a part of a pass: a reentrant checkpoint, FSDP's gathering, or a method under @torch.no_grad()."""
    return (
        _is_in(code, "/torch/utils/checkpoint.py", "forward")
        or _is_in(code, "/torch/utils/_contextlib.py", "decorate_context")
        or "/torch/distributed/fsdp/" in code.co_filename
    )


def _look() -> None:
    torch = sys.modules["torch"]
    frames = list(job_frames())
    # A trace would record the reading of a shape.
    if torch._C._get_tracing_state() is not None or any(
        _is_in(code, "/_dynamo/convert_frame.py") for _, code in frames
    ):
        return
    if any(_is_in(code, "/torch/autograd/__init__.py", "backward") for _, code in frames):
        _model.on_pass()
        library().note_forward(b'{"keeps_graph": true, "trains": true}')
        return
    depths = [
        n for n, (_, code) in enumerate(frames) if _is_in(code, "/modules/module.py", "_wrapped_call_impl")
    ]
    if not depths:
        return
    # Only torch's own frames have their variables read, outermost first.
    calls = [frames[depth][0].f_locals for depth in depths[::-1]]
    modules = [call["self"] for call in calls]
    _model.on_pass(modules[0])
    # A loss is a module too, with no weights. A model goes by its first weight, which its wrappers share.
    parts = islice(objects.modules_under(modules[:1]), _MOST_ARGUMENTS)
    weights = (weight for part in parts for weight in objects.own_weights(part) if weight is not None)
    model = next(map(address, weights), None)
    if model is None:
        return
    line = hash(tuple((address(code), frame.f_lineno) for frame, code in frames[depths[-1] + 1 :][:1]))
    outline = _model.outlines.get(address(modules[0]))
    shape, has_tokens, passes_gradients = _inputs(calls[0], outline is not None and outline.reads_tokens)
    recomputes = any(_is_in(code, "/torch/utils/checkpoint.py") for _, code in frames)
    is_training = fields(modules[0]).get("training") is True
    keeps_graph = torch.is_grad_enabled() or (
        is_training and any(_turns_gradients_off(code) for _, code in frames[: depths[-1]])
    )
    eval_mode = _TrainingLines.NOTHING
    if is_training and keeps_graph:
        _training_lines.on_training(model, line)
    elif not is_training and not (keeps_graph and passes_gradients):
        eval_mode = _training_lines.on_eval_mode(model, line, keeps_graph)
    seen = {
        "inputs": shape,
        "has_tokens": has_tokens,
        "keeps_graph": keeps_graph,
        "trains": keeps_graph and is_training and _model.has_optimizer(),
        "eval_mode": eval_mode,
        "recomputes": recomputes,
        "user_batch": _model.user_batch if shape and shape[0] % (_model.user_batch or 1) == 0 else 0,
    }
    if outline:
        compute_type = _compute_type(torch, outline.facts["weight_type"])
        seen |= outline.position(modules) | {
            "model": outline.facts | _model.facts | {"compute_type": compute_type}
        }
    library().note_forward(json.dumps(seen).encode())


def install(_torch: Any) -> None:
    sys._memvigil_look = _guard(dynamo.unless_tracing(_look))  # type: ignore[attr-defined]
