"""Plain PyTorch: steps from any torch.optim optimizer, arming, and the names of loader workers."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from .. import _steps
from .._guard import guarded
from .._native import library
from . import patch

_guard = guarded("the pytorch hooks")


class _OptimizerSteps:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._rounds = _steps.Rounds()
        self._alive: dict[int, weakref.ref[Any]] = {}
        self._first = True
        self.built = False

    def on_build(self, *_args: Any, **_kwargs: Any) -> None:
        self.built = True

    def on_step(self, optimizer: Any, *_: Any) -> None:
        key = id(optimizer)
        if key not in self._alive:
            self._alive[key] = weakref.ref(optimizer, lambda _: self._forget(key))
        if self._rounds.begins_with(key):
            _steps.mark(b"torch", self._resumed_step(optimizer) if self._first else _steps.NEXT)

    def _forget(self, key: int) -> None:
        del self._alive[key]
        self._rounds.forget(key)

    def _resumed_step(self, optimizer: Any) -> int:
        """The count that Adam and its kin keep, and that load_state_dict restores."""
        self._first = False
        state = next(iter(optimizer.state.values()), None)
        step = state.get("step") if isinstance(state, dict) else None
        if type(step) is self._torch.Tensor and step.numel() == 1:
            # Reading a device's tensor would break a graph capture.
            readable = step.is_cpu or (step.is_cuda and not self._torch.cuda.is_current_stream_capturing())
            step = step.item() if readable else None
        return int(step) if isinstance(step, (int, float)) and step > 1 else _steps.NEXT


def install(torch: Any) -> None:
    steps = _OptimizerSteps(torch)
    optimizers = sys.modules["torch.optim.optimizer"]
    optimizers.register_optimizer_step_post_hook(_guard(steps.on_step))
    patch.after(optimizers.Optimizer, "_patch_step_function", _guard(steps.on_build))
    library().expect_steps()

    @_guard
    def on_iterate(*_: Any) -> None:
        if steps.built:
            library().arm()

    @_guard
    def on_fetcher(*_args: Any, **_kwargs: Any) -> None:
        if (worker := torch.utils.data.get_worker_info()) is not None:
            library().set_label(b"loader worker %d" % worker.id)

    patch.before(torch.utils.data.DataLoader, "__iter__", on_iterate)
    patch.before(torch.utils.data._DatasetKind, "create_fetcher", on_fetcher)
    if c10d := sys.modules.get("torch.distributed.distributed_c10d"):
        patch.before(c10d, "_new_process_group_helper", _guard(lambda *_, **__: library().arm()))
