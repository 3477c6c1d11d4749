"""Plain PyTorch: steps from any torch.optim optimizer, phases, arming, and the names of loader workers."""

from __future__ import annotations

import inspect
import sys
import threading
import weakref
from collections import Counter
from typing import Any

from .. import _steps
from .._guard import guarded, is_own_frame
from .._native import library
from . import dynamo, patch, pytorch_model
from . import importlib_bootstrap_lookalike as wrappers
from .backward import BackwardPasses

_guard = guarded("the pytorch hooks")

_FRAMES_BETWEEN_STEPS = 16  # from a step() to the one that it overrides, through their decorators
_MOST_PARTS = 4096


class _Evaluation:
    """The phase from eval() on a model that is being trained, to its train()."""

    def __init__(self) -> None:
        self.trained = Counter[int]()  # how many optimizers train each parameter, by its id
        self.model: set[int] = set()  # its id, during the phase
        self._trusted = True

    def forget(self, weights: list[int]) -> None:
        for weight in weights:
            self.trained[weight] -= 1
            if not self.trained[weight]:
                del self.trained[weight]

    def on_eval(self, model: Any) -> None:
        guessing = self._trusted and _steps.owner is None and not _steps.job_names_phases
        if not guessing or not self.trained or self.model:
            return
        if any(id(weight) in self.trained and weight.requires_grad for weight in model.parameters()):
            self.model.add(id(model))
            library().phase_begin(b"eval")

    def on_train(self, model: Any, mode: bool = True, *_args: Any, **_kwargs: Any) -> None:
        if mode and id(model) in self.model:
            self._end()

    def on_step(self) -> None:
        if self.model:  # this job trains in eval mode, so the mode says nothing
            self._trusted = False
            self._end()

    def _end(self) -> None:
        self.model.clear()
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
        key = id(optimizer)
        if key not in self._alive:
            self._meet(optimizer)
        if key in self._overriding and not at_break and _is_nested(optimizer):
            return
        self._evaluation.on_step()
        if not self._goes_on_with_step(optimizer) and self._rounds.begins_with(key):
            _steps.mark(b"torch", self._resumed_step(optimizer) if self._first else _steps.NEXT)

    def _goes_on_with_step(self, optimizer: Any) -> bool:
        """ZeRO calls step() for each part of the weights, and shows the optimizer only that part."""
        part = 0
        for group in optimizer.param_groups:
            if weights := group["params"]:
                part = id(next(iter(weights)))
                break
        is_same_step = self.passes.since_step == 0 and id(optimizer) == self._latest
        self.passes.since_step = 0
        if is_same_step and part not in self._parts and len(self._parts) < _MOST_PARTS:
            self._parts.add(part)
            return True
        self._latest, self._parts = id(optimizer), {part}
        return False

    def on_graph_break(self) -> None:
        """Compiled code calls no hook. But torch's decorator breaks the graph once a step() has returned."""
        frame = _torch_frame().f_back
        if frame.f_code.co_name == "_use_grad" and "ret" in (variables := frame.f_locals):
            self._counted_at_break = id(variables["self"])
            self.on_step(variables["self"], at_break=True)

    def on_step_left_uncompiled(self, optimizer: Any) -> None:
        if id(optimizer) != self._counted_at_break:
            self.on_step(optimizer)

    def _meet(self, optimizer: Any) -> None:
        key = id(optimizer)
        weights = [id(weight) for group in optimizer.param_groups for weight in group["params"]]
        self._evaluation.trained.update(weights)
        steps = {
            inspect.unwrap(vars(kind)["step"]) for kind in type(optimizer).__mro__ if "step" in vars(kind)
        }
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

    def _resumed_step(self, optimizer: Any) -> int:
        """The count that Adam and its kin keep, and that load_state_dict restores."""
        self._first = False
        torch = sys.modules["torch"]
        state = next(iter(optimizer.state.values()), None)
        step = state.get("step") if isinstance(state, dict) else None
        if isinstance(step, torch.Tensor) and step.numel() == 1:
            # Reading a device's tensor would break a graph capture.
            readable = step.is_cpu or (step.is_cuda and not torch.cuda.is_current_stream_capturing())
            step = step.item() if readable else None
        return int(step) if isinstance(step, (int, float)) and 1 < step < 2**62 else _steps.NEXT


_evaluation = _Evaluation()
_optimizer_steps = _OptimizerSteps(_evaluation)


def _torch_frame() -> Any:
    """The frame that called the hook."""
    frame: Any = sys._getframe(2)
    while is_own_frame(frame):
        frame = frame.f_back
    return frame


def _is_nested(optimizer: Any) -> bool:
    """Whether the step() that ends was called by another step() of the same optimizer."""
    frame = _torch_frame()  # the wrapper that torch puts around each step()
    wrapper = frame.f_code
    for _ in range(_FRAMES_BETWEEN_STEPS):
        if (frame := frame.f_back) is None:
            break
        if frame.f_code is wrapper and frame.f_locals.get("self") is optimizer:
            return True
    return False


def _hook(notify: Any) -> Any:
    return dynamo.unseen(_guard(notify))


def _hook_steps(optimizers: Any, steps: _OptimizerSteps) -> None:
    original, is_tracing = optimizers._optimizer_step_code, dynamo.tracing_check()
    compiler, on_step = dynamo.compiler_lookup(), _guard(steps.on_step)
    on_step_left_uncompiled = _hook(steps.on_step_left_uncompiled)

    # Torch calls this after each step(). Its profiler knows the code, and reads `self` from the frame.
    def _optimizer_step_code(self: Any) -> None:
        original(self)
        if not is_tracing():
            (on_step if compiler() is None else on_step_left_uncompiled)(self)

    dynamo.skip(_optimizer_step_code.__code__)
    patch.replace(optimizers, "_optimizer_step_code", _optimizer_step_code)
    patch.after(optimizers, "_patch_step_function", _hook(steps.on_build))
    library().expect_steps()


def _hook_loaders(data: Any, steps: _OptimizerSteps) -> None:
    def on_iterate(*_args: Any, **_kwargs: Any) -> None:
        if steps.built_on == threading.get_ident():  # a thread that only prefetches may wait for ever
            library().source_arm()

    def on_fetcher(*_args: Any, **_kwargs: Any) -> None:
        if (worker := data.get_worker_info()) is not None:
            library().set_label(b"loader worker %d" % worker.id)

    # Not DataLoader.__iter__, where Dynamo would see the wrapper before it saw that it must stop.
    for name in ("__init__", "_reset"):  # persistent workers' iterator is only reset
        patch.before(data.dataloader._BaseDataLoaderIter, name, _hook(on_iterate))
    patch.before(data._DatasetKind, "create_fetcher", _hook(on_fetcher))


def _hook_train(modules: Any, evaluation: _Evaluation) -> None:
    on_train = _hook(evaluation.on_train)
    if list(inspect.signature(modules.train, follow_wrapped=False).parameters) == ["self", "mode"]:
        patch.replace(modules, "train", wrappers.before_train(modules.train, on_train, evaluation.model))
    else:  # another library has wrapped it
        patch.before(modules, "train", on_train)


def _hook_process_groups(c10d: Any) -> None:
    def on_default_group(group: Any) -> None:
        if hasattr(group, "rank"):
            library().set_rank(group.rank(), group.size())

    for name in ("rendezvous", "_new_process_group_helper"):
        patch.before(c10d, name, _hook(lambda *_, **__: library().source_arm()))
    patch.before(c10d, "_update_default_pg", _hook(on_default_group))


def note_xla(module: Any) -> None:
    library().note_import(module.__name__.encode())


def install_dynamo(module: Any) -> None:
    dynamo.listen_to_graph_breaks(module.graph_break, _hook(_optimizer_steps.on_graph_break))


def install(torch: Any) -> None:
    dynamo.skip_own_frames()
    _hook_steps(torch.optim.Optimizer, _optimizer_steps)
    _hook_loaders(torch.utils.data, _optimizer_steps)
    if hasattr(torch.autograd, "_engine_run_backward"):  # from PyTorch 2.3 on
        on_pass = guarded("the backward hook")(_optimizer_steps.passes.on_pass)
        patch.after(torch.autograd, "_engine_run_backward", dynamo.unseen(on_pass))
    if c10d := sys.modules.get("torch.distributed.distributed_c10d"):
        _hook_process_groups(c10d)
    patch.before(torch.nn.Module, "eval", _hook(_evaluation.on_eval))
    _hook_train(torch.nn.Module, _evaluation)
    patch.as_phase(torch.serialization, "_save", "checkpoint")
