"""Hugging Face's Trainer: its own step numbers, and evaluation and checkpoints as phases."""

from __future__ import annotations

from typing import Any

from .. import _plan, _steps
from .._guard import guarded
from .._native import library
from .._passive import attribute
from . import patch, pytorch_model

_SOURCE = b"transformers"


@guarded("the transformers hooks")
def _on_step_end(_handler: Any, args: Any, state: Any, control: Any, **_: Any) -> None:
    _steps.mark(_SOURCE, state.global_step)


@_plan.guard
def _on_epoch_begin(_handler: Any, args: Any, state: Any, control: Any, **_: Any) -> None:
    """The epoch's length shows in its loader."""
    pytorch_model.set_user_batch(attribute(args, "per_device_train_batch_size"))
    if _steps.owner == _SOURCE:
        _plan.planner.tell(state.max_steps - state.global_step if state.max_steps > 0 else None)


def install(module: Any) -> None:
    library().expect_steps()
    # Not a TrainerCallback, which would show in the job's list of them and in its checkpoints.
    patch.after(module.CallbackHandler, "on_step_end", _on_step_end)
    patch.before(module.CallbackHandler, "on_epoch_begin", _on_epoch_begin)
    patch.around(module.Trainer, "train", _steps.training_with(_SOURCE))
    # Some subclasses have a train() of their own.
    patch.before(module.CallbackHandler, "on_train_begin", lambda *_, **__: _steps.begin_training(_SOURCE))
    patch.after(module.CallbackHandler, "on_train_end", lambda *_, **__: _steps.end_training(_SOURCE))
    for method in ("evaluate", "predict", "evaluation_loop"):  # subclasses override the first two
        patch.as_phase(module.Trainer, method, "eval")
    for method in ("_save_checkpoint", "save_model"):
        patch.as_phase(module.Trainer, method, "checkpoint")
