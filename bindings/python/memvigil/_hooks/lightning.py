"""Lightning, under either of its names: its own step numbers, and validation and checkpoints as phases."""

from __future__ import annotations

import math
from typing import Any

from .. import _plan, _steps
from .._guard import guarded
from .._holders.classes import definitions
from .._native import library
from .._passive import fields
from . import patch

_SOURCE = b"lightning"


@guarded("the lightning hooks")
def _on_batch_end(loop: Any, *_args: Any, **_kwargs: Any) -> None:
    # The loggers' step. global_step counts each optimizer apart.
    if not loop._should_accumulate():
        _steps.mark(_SOURCE, loop._batches_that_stepped + 1)


def _is_stepped_by_lightning(module: Any) -> bool:
    """A property of the job's in place of Lightning's own is not asked."""
    is_overridden = len(definitions(type(module), "automatic_optimization")) > 1
    return not is_overridden and fields(module).get("_automatic_optimization") is True


@_plan.guard
def _on_epoch_begin(loop: Any, *_args: Any, **_kwargs: Any) -> None:
    """Not estimated_stepping_batches, which may load data and knows nothing of a resume."""
    if _steps.owner != _SOURCE:
        return
    trainer = loop.trainer
    done = loop.batch_progress.current.completed // trainer.accumulate_grad_batches
    ends, in_epoch = [], None
    if math.isfinite(trainer.num_training_batches):
        per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        in_epoch = max(per_epoch - done, 0)
        if (trainer.max_epochs or -1) > 0:
            ends.append(in_epoch + per_epoch * (trainer.max_epochs - trainer.current_epoch - 1))
    if trainer.max_steps > 0:
        ends.append(trainer.max_steps - trainer.global_step)
    # max_steps counts every call of an optimizer, and a module that steps by hand may make any number.
    is_known = ends and (trainer.max_steps <= 0 or _is_stepped_by_lightning(trainer.lightning_module))
    _plan.planner.tell(min(ends) if is_known else None, (done, in_epoch))


def install(module: Any) -> None:
    library().expect_steps()
    loops = module.loops
    patch.before(loops._TrainingEpochLoop, "on_advance_end", _on_batch_end)
    patch.after(loops._TrainingEpochLoop, "on_run_start", _on_epoch_begin)
    # Not Trainer.fit, which a spawned rank never enters.
    patch.around(loops._FitLoop, "run", _steps.training_with(_SOURCE))
    patch.as_phase(loops._EvaluationLoop, "run", "eval")
    patch.as_phase(loops._PredictionLoop, "run", "eval")
    patch.as_phase(module.Trainer, "save_checkpoint", "checkpoint")
