"""fastai, whose optimizers are not torch.optim's: steps, the plan, and validation as a phase."""

from __future__ import annotations

from typing import Any

from .. import _steps
from .._guard import guarded
from .._loops import Counter, Pass
from .._native import library
from .._passive import fields
from .._plan import planner
from . import patch

_SOURCE = b"fastai"
_guard = guarded("the fastai hooks")


class _Progress:
    """Stands for a fit or an epoch. Any callback may skip steps, so their rate is observed."""

    batches = 0
    length: int | None = None


class _Fit:
    def __init__(self) -> None:
        self._whole = self._epoch = _Progress()

    def on_begin(self, _learner: Any) -> None:
        self._whole = _Progress()
        planner.follow(Counter(self._whole))

    def on_end(self, _learner: Any) -> None:
        self._whole = self._epoch = _Progress()

    def on_epoch(self, _learner: Any) -> None:
        self._epoch = _Progress()
        planner.follow(Pass(self._epoch, lambda epoch: epoch.length, lambda epoch: epoch.batches))

    def on_step(self, learner: Any) -> None:
        parts = fields(learner)
        self._epoch.batches, self._epoch.length = parts.get("iter", 0) + 1, parts.get("n_iter")
        _steps.mark(_SOURCE)
        if isinstance(loop := planner.loop_of(self._whole), Counter):
            loop.total = learner.n_epoch * learner.n_iter
            if loop.advance(learner.epoch * learner.n_iter + self._epoch.batches):
                planner.refresh_soon()


def install(module: Any) -> None:
    library().expect_steps()
    fit, learner = _Fit(), module.Learner
    patch.before(learner, "_do_fit", _guard(fit.on_begin))
    patch.after(learner, "_do_fit", _guard(fit.on_end))
    patch.around(learner, "_do_fit", _steps.training_with(_SOURCE))
    patch.before(learner, "_do_epoch_train", _guard(fit.on_epoch))
    patch.after(learner, "_step", _guard(fit.on_step))
    patch.as_phase(learner, "_do_epoch_validate", "eval")
