"""Plain PyTorch: steps from any torch.optim optimizer, phases, arming, and the names of loader workers."""

from __future__ import annotations

import functools
import importlib
import sys
import threading
import weakref
from collections import Counter
from itertools import islice
from typing import Any

from .. import _steps
from .._guard import Function, guarded
from .._holders.classes import definitions
from .._native import library, native
from .._passive import address, entry, fields, items_of, job_frames, number
from . import dynamo, patch, pytorch_model
from . import pytorch_objects as objects
from .backward import BackwardPasses

_guard = guarded("the pytorch hooks")

_FRAMES_BETWEEN_STEPS = 16  # from a step() to the one that it overrides, through their decorators
_MOST_PARTS = 4096
_MOST_DECORATORS = 16


class _Evaluation:
    """The phase from eval() on a model that is being trained, to its train()."""

    def __init__(self) -> None:
        self.trained = Counter[int]()  # how many optimizers train each parameter, by its address
        self.phase: dict[str, int] = {}  # during it, "model" has that one's address
        self._trusted = True

    def forget(self, weights: list[int]) -> None:
        for weight in weights:
            self.trained[weight] -= 1
            if not self.trained[weight]:
                del self.trained[weight]

    def on_eval(self, model: Any) -> None:
        guessing = self._trusted and _steps.owner is None and not _steps.job_names_phases
        if not guessing or not self.trained or self.phase:
            return
        weights = (weight for part in objects.modules_under([model]) for weight in objects.own_weights(part))
        with objects.no_overrides():
            if any(address(one) in self.trained and objects.read(one, "requires_grad") for one in weights):
                self.phase["model"] = address(model)
                library().phase_begin(b"eval")

    def on_train(self, model: Any, mode: object = True, *_args: Any, **_kwargs: Any) -> None:
        if mode is True and address(model) == self.phase.get("model"):
            self._end()

    def on_step(self) -> None:
        if self.phase:  # this job trains in eval mode, so the mode says nothing
            self._trusted = False
            self._end()

    def _end(self) -> None:
        self.phase.clear()
        library().phase_end()


class _OptimizerSteps:
    """Not torch.optim's own step hooks, which Dynamo traces and cloudpickle takes along with a class."""

    def __init__(self, evaluation: _Evaluation) -> None:
        self._evaluation = evaluation
        self._rounds = _steps.Rounds()
        self._alive: dict[int, weakref.ref[Any]] = {}
        self._overriding: set[int] = set()  # their step() may call that of a base class
        self._counted_at_break: int | None = None
        self._first = True
        self._latest: int | None = None
        self._parts: set[int] = set()  # that the latest optimizer has updated in this step
        self.passes = BackwardPasses()
        self.built_on: int | None = None  # a thread

    def on_build(self, optimizer: Any) -> None:
        pytorch_model.on_build(optimizer)
        self.built_on = threading.get_ident()
        self.passes.expects_optimizer = True

    def on_step(self, optimizer: Any, at_break: bool = False) -> None:
        key = address(optimizer)
        if key not in self._alive:
            self._meet(optimizer)
        if key in self._overriding and not at_break and _is_nested(optimizer):
            return
        self._evaluation.on_step()
        if not self._goes_on_with_step(optimizer) and self._rounds.begins_with(key):
            is_first, self._first = self._first, False
            _steps.mark(b"torch", (is_first and _resumed_step(optimizer)) or _steps.NEXT)

    def _goes_on_with_step(self, optimizer: Any) -> bool:
        """ZeRO calls step() for each part of the weights, and shows the optimizer only that part."""
        part = objects.address_of_first_weight(optimizer)
        is_same_step = self.passes.since_step == 0 and address(optimizer) == self._latest
        self.passes.since_step = 0
        if is_same_step and part not in self._parts and len(self._parts) < _MOST_PARTS:
            self._parts.add(part)
            return True
        self._latest, self._parts = address(optimizer), {part}
        return False

    def on_graph_break(self, /, *_args: Any, **_kwargs: Any) -> None:
        """Compiled code calls no hook. But torch's decorator breaks the graph once a step() has returned."""
        for frame, code in islice(job_frames(), 1) if native.is_in_compiled_call() else ():
            if code.co_name == "_use_grad" and "ret" in (variables := frame.f_locals):
                self._counted_at_break = address(variables["self"])
                self.on_step(variables["self"], at_break=True)

    def after_step(self, optimizer: Any) -> None:
        if address(optimizer) != self._counted_at_break or not native.is_in_compiled_call():
            self.on_step(optimizer)

    def _meet(self, optimizer: Any) -> None:
        key = address(optimizer)
        weights = [
            address(one) for group in objects.groups_of(optimizer) for one in objects.weights_of(group)
        ]
        self._evaluation.trained.update(weights)
        steps = {address(_undecorated(step)) for step in definitions(type(optimizer), "step")}
        if len(steps) > 2:  # Optimizer has an abstract one
            self._overriding.add(key)

        @_guard
        def forget(_: object) -> None:
            del self._alive[key]
            self._overriding.discard(key)
            if self._counted_at_break == key:
                self._counted_at_break = None
            if self._latest == key:
                self._latest = None
            self._rounds.forget(key)
            self._evaluation.forget(weights)

        self._alive[key] = weakref.ref(optimizer, forget)
        pytorch_model.on_first_step(optimizer)


@guarded("the step number of a resumed job")
def _resumed_step(optimizer: Any) -> int | None:
    """The count that Adam and its kin keep, and that load_state_dict restores."""
    for state in items_of(fields(optimizer).get("state"), 1):
        with objects.no_overrides():
            step = number(entry(state, "step")) or objects.only_value(entry(state, "step"))
        if step and 1 < step < 2**62:
            return int(step)
    return None


def _undecorated(function: object) -> object:
    for _ in range(_MOST_DECORATORS):
        function = fields(function).get("__wrapped__", function)
    return function


_evaluation = _Evaluation()
_optimizer_steps = _OptimizerSteps(_evaluation)


def _is_nested(optimizer: Any) -> bool:
    """Whether the step() that ends was called by another step() of the same optimizer."""
    (_, wrapper), *callers = islice(
        job_frames(), 1 + _FRAMES_BETWEEN_STEPS
    )  # torch puts it around each step()
    return any(code is wrapper and frame.f_locals.get("self") is optimizer for frame, code in callers)


def _hook(notify: Function) -> Function:
    return _guard(dynamo.unless_tracing(notify))


def _hook_steps(optimizers: Any, steps: _OptimizerSteps) -> None:
    patch.after(
        optimizers, "_optimizer_step_code", _hook(steps.after_step)
    )  # torch calls it after each step()
    patch.after(optimizers, "_patch_step_function", _hook(steps.on_build))
    library().expect_steps()


def _hook_loaders(data: Any, steps: _OptimizerSteps) -> None:
    def on_iterate(*_args: Any, **_kwargs: Any) -> None:
        if steps.built_on == threading.get_ident():  # a thread that only prefetches may wait for ever
            library().source_arm()

    def on_fetcher(*_args: Any, **_kwargs: Any) -> None:
        if (worker := data.get_worker_info()) is not None:
            library().set_loader_worker(worker.id)

    for name in ("__init__", "_reset"):  # persistent workers' iterator is only reset
        patch.before(data.dataloader._BaseDataLoaderIter, name, _hook(on_iterate))
    patch.before(data._DatasetKind, "create_fetcher", _hook(on_fetcher))


def _hook_process_groups(c10d: Any) -> None:
    def on_default_group(group: Any) -> None:
        if type(group) is c10d.ProcessGroup:  # a subclass would answer in its own code
            library().set_rank(group.rank(), group.size())
            importlib.import_module(".collectives", __package__).offer()  # few jobs need it

    for name in ("rendezvous", "_new_process_group_helper"):
        patch.before(c10d, name, _hook(lambda *_, **__: library().source_arm()))
    patch.before(c10d, "_update_default_pg", _hook(on_default_group))


def note_xla(module: Any) -> None:
    library().note_import(module.__name__.encode())


def install_dynamo(module: Any) -> None:
    patch.after(module, "graph_break", _hook(_optimizer_steps.on_graph_break), when=dynamo.compiler_lookup())


def install(torch: Any) -> None:
    dynamo.keep_out()
    _hook_steps(torch.optim.Optimizer, _optimizer_steps)
    _hook_loaders(torch.utils.data, _optimizer_steps)
    if hasattr(torch.autograd, "_engine_run_backward"):  # from PyTorch 2.3 on
        patch.after(
            torch.autograd, "_engine_run_backward", dynamo.unless_tracing(_optimizer_steps.passes.on_pass)
        )
    if c10d := sys.modules.get("torch.distributed.distributed_c10d"):
        _hook_process_groups(c10d)
    patch.before(torch.nn.Module, "eval", _hook(_evaluation.on_eval))
    is_evaluating = functools.partial(
        _evaluation.phase.get, "model"
    )  # train() may come often, on every module
    patch.before(torch.nn.Module, "train", _hook(_evaluation.on_train), when=is_evaluating)
    patch.as_phase(torch.serialization, "_save", "checkpoint")
