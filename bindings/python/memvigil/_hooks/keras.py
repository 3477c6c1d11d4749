"""Keras, on any back end: steps, epochs and the plan of fit(), and evaluation and saving as phases."""

from __future__ import annotations

import contextlib
from typing import Any

from .. import _plan, _steps
from .._guard import guarded
from .._native import library
from .._passive import address
from . import patch

_SOURCE = b"keras"
_guard = guarded("the keras hooks")


def _whole(value: object) -> int | None:
    return int(value) if hasattr(value, "__index__") and int(value) > 0 else None


def _batches_done(optimizer: Any) -> int:
    """Above 0 in a resumed job. Keras 3 has a property that would compute with it."""
    with contextlib.suppress(AttributeError, RuntimeError, TypeError):  # no optimizer, or not one's value
        return int(optimizer._iterations.numpy())
    return 0


class _Fit:
    """Counts in batches, as Keras does. So many of them as the optimizer accumulates make a step."""

    def __init__(self) -> None:
        self._before_epoch = self._in_epoch = self._step = 0
        self._epoch_length: int | None = None
        self._per_call = self._per_step = 1

    def on_begin(self, callbacks: Any, /, *_args: Any, **_kwargs: Any) -> None:
        model = callbacks.model
        optimizer = getattr(model, "optimizer", None)
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)  # under loss scaling
        self._per_call = _whole(getattr(model, "steps_per_execution", None)) or 1
        self._per_step = _whole(getattr(optimizer, "gradient_accumulation_steps", None)) or 1
        self._before_epoch, self._in_epoch = _batches_done(optimizer), 0
        self._step = self._before_epoch // self._per_step

    def on_epoch(self, callbacks: Any, /, epoch: int, *_args: Any, **_kwargs: Any) -> None:
        if _steps.owner != _SOURCE:
            return
        settings = getattr(callbacks, "params", None) or {}
        self._epoch_length = _whole(settings.get("steps"))
        length, epochs = self._epoch_length or self._in_epoch, _whole(settings.get("epochs"))
        self._before_epoch, self._in_epoch = self._before_epoch + self._in_epoch, 0

        def steps_in(passes: int) -> int | None:
            return (self._before_epoch + passes * length) // self._per_step - self._step if length else None

        _plan.planner.tell(steps_in(epochs - epoch) if epochs else None, (0, steps_in(1)))

    def on_batch_end(self, _callbacks: Any, /, batch: int, *_args: Any, **_kwargs: Any) -> None:
        if _steps.owner != _SOURCE:  # a loop of the job's own that drives callbacks
            return
        # Of several batches in one call, some versions give the first and some the last.
        done = (int(batch) // self._per_call + 1) * self._per_call
        self._in_epoch = min(done, self._epoch_length or done)
        if (step := (self._before_epoch + self._in_epoch) // self._per_step) > self._step:
            self._step = step
            _steps.mark(_SOURCE, step)


def _home_of(kind: type, method: str) -> type:
    """Each back end has a base class of its own."""
    return next(base for base in kind.__mro__ if method in vars(base))


def install(keras: Any) -> None:
    library().expect_steps()
    fit, callbacks, rounds = _Fit(), keras.callbacks.CallbackList, _steps.Rounds()

    @_guard
    def on_single_batch(model: Any, /, *_args: Any, **_kwargs: Any) -> None:
        if rounds.begins_with(address(model)):
            _steps.mark(_SOURCE)

    # Not a Callback, which would turn off the dispatch of the others on a thread.
    patch.after(callbacks, "on_train_begin", _guard(fit.on_begin))
    patch.before(callbacks, "on_epoch_begin", _guard(fit.on_epoch))
    patch.before(callbacks, "on_train_batch_end", _guard(fit.on_batch_end))
    patch.after(_home_of(keras.Model, "train_on_batch"), "train_on_batch", on_single_batch)
    for method in ("fit", "train_on_batch"):
        patch.around(_home_of(keras.Model, method), method, _steps.training_with(_SOURCE))
    phases = {"evaluate": "eval", "predict": "eval", "save": "checkpoint", "save_weights": "checkpoint"}
    for method, phase in phases.items():
        patch.as_phase(_home_of(keras.Model, method), method, phase)
