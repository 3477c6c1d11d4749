"""Saves a checkpoint while there is still room for it, and stops every rank at the same step."""

from __future__ import annotations

import abc
import contextlib
import os
import sys
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from ._guard import guarded, warn
from ._native import library

EXIT_REQUEUE = 75  # EX_TEMPFAIL

_LEAST_RESERVE = 16 * 2**20
_STEPS_TO_STOP = 3  # a forecast is a step old, and the ranks take another to agree


def tensor_bytes(values: Iterable[Any]) -> int:
    return sum(value.numel() * value.element_size() for value in values if hasattr(value, "element_size"))


class Agreement:
    """Gets the ranks to one verdict for a step, through the process group's store.

    Whoever reaches a poll first writes its verdict and the step of the next poll, and the others read that.
    No rank waits for another and no collective is added, so asking cannot deadlock.
    """

    _JOINED, _DUE, _NEAR = 2**40, 2**20, 1  # three counts of ranks in one number
    _STOP = "stop"
    _POLL_SECONDS = 0.5
    _VERDICTS_KEPT = 256

    def __init__(self, store: Any, name: str, world_size: int) -> None:
        self._store, self._name, self._world_size = store, name, world_size
        self._told = 0
        self._gap = 1
        self._polled_at = time.monotonic()
        self._own_keys: deque[str] = deque()
        self.next_poll = 0

    def stops_at(self, step: int, steps_of_room: int | None) -> bool:
        is_near = steps_of_room is not None and steps_of_room <= 16 * self._gap + 64
        is_due = steps_of_room is not None and steps_of_room <= _STEPS_TO_STOP
        news = self._JOINED + is_due * self._DUE + is_near * self._NEAR
        counts = self._store.add(f"{self._name}/ranks", news - self._told)
        self._told = news

        key, own = f"{self._name}/{step}", f"{self._propose(counts)} {os.getpid()}"
        verdict = self._store.compare_set(key, "", own).decode()
        if verdict == own:
            self._remember(key)
        if verdict.startswith(self._STOP):
            return True
        self._gap = int(verdict.split()[0])
        self.next_poll, self._polled_at = step + self._gap, time.monotonic()
        return False

    def _propose(self, counts: int) -> str:
        joined, alarms = divmod(counts, self._JOINED)
        if alarms >= self._DUE and joined == self._world_size:
            return self._STOP
        if alarms >= self._DUE:
            _say_once(f"warning: only {joined} of {self._world_size} ranks have --checkpoint-and-stop")
        is_soon = time.monotonic() - self._polled_at < self._POLL_SECONDS / 2
        return str(1 if alarms else 2 * self._gap if is_soon else max(self._gap * 3 // 4, 1))

    def _remember(self, key: str) -> None:
        self._own_keys.append(key)
        if len(self._own_keys) > self._VERDICTS_KEPT:
            self._store.delete_key(self._own_keys.popleft())


_said: set[str] = set()


def _say_once(text: str) -> None:
    if text not in _said:
        _said.add(text)
        with contextlib.suppress(OSError):
            os.write(2, f"memvigil: {text}\n".encode(errors="backslashreplace"))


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
        distributed = sys.modules["torch"].distributed
        if self._agreement is not None:
            distributed.barrier()  # or a launcher would kill the rank that writes, at the first exit
        if self._agreement is None or distributed.get_rank() == 0:
            _say_once(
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
        room = self._room(trainer)
        return room is not None and room <= _STEPS_TO_STOP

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
