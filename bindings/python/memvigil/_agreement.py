"""Stops every rank at the same step, when one of them is short of memory."""

from __future__ import annotations

import functools
import os
import time
from collections import deque
from typing import Any

from ._guard import warn

_STEPS_TO_STOP = 3  # a forecast is a step old, and the ranks take another to agree
_warn_once = functools.cache(warn)


def is_due(steps_of_room: int | None) -> bool:
    return steps_of_room is not None and steps_of_room <= _STEPS_TO_STOP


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
        news = self._JOINED + is_due(steps_of_room) * self._DUE + is_near * self._NEAR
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
            _warn_once(f"only {joined} of {self._world_size} ranks have --checkpoint-and-stop")
        is_soon = time.monotonic() - self._polled_at < self._POLL_SECONDS / 2
        return str(1 if alarms else 2 * self._gap if is_soon else max(self._gap * 3 // 4, 1))

    def _remember(self, key: str) -> None:
        self._own_keys.append(key)
        if len(self._own_keys) > self._VERDICTS_KEPT:
            self._store.delete_key(self._own_keys.popleft())
