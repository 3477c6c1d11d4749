"""Lightning, under either of its names: its own step numbers, and validation and checkpoints as phases."""

from __future__ import annotations

from typing import Any

from .. import _steps
from .._guard import guarded
from .._native import library
from . import patch

_SOURCE = b"lightning"


@guarded("the lightning hooks")
def _on_batch_end(loop: Any, *_args: Any, **_kwargs: Any) -> None:
    # The loggers' step. global_step counts each optimizer apart.
    if not loop._should_accumulate():
        _steps.mark(_SOURCE, loop._batches_that_stepped + 1)


def install(module: Any) -> None:
    library().expect_steps()
    loops = module.loops
    patch.before(loops._TrainingEpochLoop, "on_advance_end", _on_batch_end)
    # Not Trainer.fit, which a spawned rank never enters.
    patch.around(loops._FitLoop, "run", _steps.training_with(_SOURCE))
    patch.as_phase(loops._EvaluationLoop, "run", "eval")
    patch.as_phase(loops._PredictionLoop, "run", "eval")
    patch.as_phase(module.Trainer, "save_checkpoint", "checkpoint")
