"""Plain PyTorch: steps from any torch.optim optimizer, phases, arming, and the names of loader workers."""

from __future__ import annotations

import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from .. import _steps
from .._guard import guarded
from .._native import library
from . import patch

_guard = guarded("the pytorch hooks")


class _Evaluation:
    """The phase from eval() on a model that is being trained, to its train()."""

    def __init__(self) -> None:
        self.trained = Counter[int]()  # how many optimizers train each parameter, by its id
        self._model: int | None = None
        self._trusted = True

    def forget(self, weights: list[int]) -> None:
        for weight in weights:
            self.trained[weight] -= 1
            if not self.trained[weight]:
                del self.trained[weight]

    def on_eval(self, model: Any) -> None:
        guessing = self._trusted and _steps.owner is None and not _steps.job_names_phases
        if not guessing or not self.trained or self._model is not None:
            return
        if any(id(weight) in self.trained and weight.requires_grad for weight in model.parameters()):
            self._model = id(model)
            library().phase_begin(b"eval")

    def on_train(self, model: Any, mode: bool = True, *_args: Any, **_kwargs: Any) -> None:
        if mode and id(model) == self._model:
            self._end()

    def on_step(self) -> None:
        if self._model is not None:  # this job trains in eval mode, so the mode says nothing
            self._trusted = False
            self._end()

    def _end(self) -> None:
        self._model = None
        library().phase_end()


class _OptimizerSteps:
    def __init__(self, torch: Any, evaluation: _Evaluation) -> None:
        self._torch = torch
        self._evaluation = evaluation
        self._rounds = _steps.Rounds()
        self._alive: dict[int, weakref.ref[Any]] = {}
        self._first = True
        self.built_on: int | None = None  # a thread

    def on_step(self, optimizer: Any) -> None:
        key = id(optimizer)
        if key not in self._alive:
            self._meet(optimizer)
        self._evaluation.on_step()
        if self._rounds.begins_with(key):
            _steps.mark(b"torch", self._resumed_step(optimizer) if self._first else _steps.NEXT)

    def _meet(self, optimizer: Any) -> None:
        key = id(optimizer)
        weights = [id(weight) for group in optimizer.param_groups for weight in group["params"]]
        self._evaluation.trained.update(weights)

        def forget(_: object) -> None:
            del self._alive[key]
            self._rounds.forget(key)
            self._evaluation.forget(weights)

        self._alive[key] = weakref.ref(optimizer, forget)

    def _resumed_step(self, optimizer: Any) -> int:
        """The count that Adam and its kin keep, and that load_state_dict restores."""
        self._first = False
        state = next(iter(optimizer.state.values()), None)
        step = state.get("step") if isinstance(state, dict) else None
        if isinstance(step, self._torch.Tensor) and step.numel() == 1:
            # Reading a device's tensor would break a graph capture.
            readable = step.is_cpu or (step.is_cuda and not self._torch.cuda.is_current_stream_capturing())
            step = step.item() if readable else None
        return int(step) if isinstance(step, (int, float)) and 1 < step < 2**62 else _steps.NEXT


def _compile_check(torch: Any) -> Callable[[], bool]:
    public = getattr(getattr(torch, "compiler", None), "is_compiling", None)
    return public or torch._utils.is_compiling  # type: ignore[no-any-return]


def _outside_graphs(torch: Any, notify: Callable[..., object]) -> Callable[..., None]:
    """Does nothing in code that torch.compile traces, where a call to the library would break the graph."""
    is_compiling = _compile_check(torch)
    notify = _guard(notify)

    def call(*args: Any, **kwargs: Any) -> None:
        if not is_compiling():
            notify(*args, **kwargs)

    return call


class _StepHooks:
    """What torch.optim calls. torch.compile traces these, and they must break no graph that was whole."""

    def __init__(self, torch: Any, steps: _OptimizerSteps) -> None:
        self._is_compiling = _compile_check(torch)
        self._steps = steps
        self._on_step = self._on_compiled_step = _guard(steps.on_step)
        self._graph_breakers: tuple[type, ...] = ()
        self._entered = False  # a step() that calls another runs the hooks twice

    def on_build(self, optimizer: Any) -> None:
        self._steps.built_on = threading.get_ident()
        compiler, kind = sys.modules.get("torch._dynamo"), type(optimizer)
        if compiler and kind not in self._graph_breakers and _breaks_graphs(kind.step):
            self._on_compiled_step = compiler.disable(self._on_step)
            self._graph_breakers += (kind,)

    def before(self, _optimizer: Any, _args: Any, _kwargs: Any) -> None:
        self._entered = True

    def after(self, optimizer: Any, _args: Any, _kwargs: Any) -> None:
        if self._is_compiling():
            if type(optimizer) in self._graph_breakers:
                self._on_compiled_step(optimizer)
        elif self._entered:
            self._entered = False
            self._on_step(optimizer)


def _breaks_graphs(step: Any) -> bool:
    """Whether this step() has torch's own decorator, which ends the graph before and after it."""
    while step is not None:
        if getattr(getattr(step, "__code__", None), "co_name", None) == "_use_grad":
            return True
        step = getattr(step, "__wrapped__", None)
    return False


def _hook_steps(torch: Any, steps: _OptimizerSteps) -> None:
    optimizers, hooks = sys.modules["torch.optim.optimizer"], _StepHooks(torch, steps)
    optimizers.register_optimizer_step_pre_hook(hooks.before)
    optimizers.register_optimizer_step_post_hook(hooks.after)
    library().expect_steps()
    patch.after(optimizers.Optimizer, "_patch_step_function", _outside_graphs(torch, hooks.on_build))


def _hook_loaders(data: Any, steps: _OptimizerSteps) -> None:
    def on_iterate(*_: Any) -> None:
        if steps.built_on == threading.get_ident():  # a thread that only prefetches may wait for ever
            library().source_arm()

    def on_fetcher(*_args: Any, **_kwargs: Any) -> None:
        if (worker := data.get_worker_info()) is not None:
            library().set_label(b"loader worker %d" % worker.id)

    patch.before(data.DataLoader, "__iter__", _guard(on_iterate))
    patch.before(data._DatasetKind, "create_fetcher", _guard(on_fetcher))


def _hook_process_groups(c10d: Any) -> None:
    def on_default_group(group: Any) -> None:
        if hasattr(group, "rank"):
            library().set_rank(group.rank(), group.size())

    for name in ("rendezvous", "_new_process_group_helper"):
        patch.before(c10d, name, _guard(lambda *_, **__: library().source_arm()))
    patch.before(c10d, "_update_default_pg", _guard(on_default_group))


def note_xla(module: Any) -> None:
    library().note_import(module.__name__.encode())


def install(torch: Any) -> None:
    evaluation = _Evaluation()
    steps = _OptimizerSteps(torch, evaluation)
    _hook_steps(torch, steps)
    _hook_loaders(torch.utils.data, steps)
    if c10d := sys.modules.get("torch.distributed.distributed_c10d"):
        _hook_process_groups(c10d)
    patch.before(torch.nn.Module, "eval", _outside_graphs(torch, evaluation.on_eval))
    patch.before(torch.nn.Module, "train", _outside_graphs(torch, evaluation.on_train))
    patch.as_phase(torch.serialization, "_save", "checkpoint")
