"""Saves a checkpoint while there is still room for it, and stops the job."""

from __future__ import annotations

import abc
import os
import sys
from collections.abc import Iterable
from typing import Any

from ._agreement import Agreement, is_due
from ._guard import guarded, say, warn
from ._native import library

EXIT_REQUEUE = 75  # EX_TEMPFAIL

_LEAST_RESERVE = 16 * 2**20


def tensor_bytes(values: Iterable[Any]) -> int:
    return sum(value.numel() * value.element_size() for value in values if hasattr(value, "element_size"))


class Stopper(abc.ABC):
    """A framework fills in the four methods, and calls at_step() where it could save."""

    _trainings = 0

    def __init__(self) -> None:
        self.reset()

    @abc.abstractmethod
    def save_bytes(self, trainer: Any) -> int:
        """The host memory that saving takes."""

    @abc.abstractmethod
    def position(self, trainer: Any) -> int | None:
        """The step, equal on all ranks. None in the middle of one, and at the last."""

    @abc.abstractmethod
    def world_size(self, trainer: Any) -> int: ...

    @abc.abstractmethod
    def save(self, trainer: Any) -> str:
        """Returns where it saved, and how to resume."""

    def reset(self, *_args: Any, **_kwargs: Any) -> None:
        self._trainings += 1
        self._step: int | None = None
        self._reserve: int | None = None
        self._agreement: Agreement | None = None
        self._has_failed = False

    def at_step(self, trainer: Any, *_args: Any, **_kwargs: Any) -> None:
        if self._has_failed or not self._must_stop(trainer):
            return
        try:
            saved = self.save(trainer)
        except Exception as error:
            # The other ranks are inside the save's collectives, and cannot be called back.
            if self._agreement is not None:
                raise
            self._has_failed = True
            warn(f"could not save a checkpoint, and the job goes on: {type(error).__name__}: {error}")
            return
        distributed = None if self._agreement is None else sys.modules["torch"].distributed
        if distributed is not None:
            distributed.barrier()  # or a launcher would kill the rank that writes, at the first exit
        if distributed is None or distributed.get_rank() == 0:
            say(
                f"checkpoint: memory is about to run out, so the job stops after step {self._step} "
                f"with status {EXIT_REQUEUE}. Saved {saved}"
            )
        raise SystemExit(EXIT_REQUEUE)

    @guarded("--checkpoint-and-stop")
    def _must_stop(self, trainer: Any) -> bool:
        step = self.position(trainer)
        if step is None or step == self._step:
            return False
        if self._step is None and self.world_size(trainer) > 1:
            self._agreement = self._join_ranks()
        self._step = step
        if self._agreement is not None:
            return step >= self._agreement.next_poll and self._agreement.stops_at(step, self._room(trainer))
        return is_due(self._room(trainer))

    def _room(self, trainer: Any) -> int | None:
        if self._reserve is None:
            if library().steps_of_room(0) < 0:
                return None
            self._reserve = max(self.save_bytes(trainer), _LEAST_RESERVE)
        steps: int = library().steps_of_room(self._reserve)
        return steps if steps >= 0 else None

    def _join_ranks(self) -> Agreement:
        distributed = sys.modules["torch"].distributed
        if not distributed.is_initialized():
            raise RuntimeError("the ranks have no torch.distributed process group to agree through")
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        name = f"memvigil/{type(self).__name__}/{restarts}/{self._trainings}"
        return Agreement(
            distributed.distributed_c10d._get_default_store(), name, distributed.get_world_size()
        )
