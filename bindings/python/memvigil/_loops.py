"""Works out at which step a counted loop of the job's will end, from how it advances with the steps.

Steps are counted as by memvigil_steps_taken().
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ._call_path import CallPath
from ._native import library
from ._passive import fields

_FEWEST_STEPS = 4  # for a rate that is no whole number
_DEEPEST_PREFETCH = 16  # steps
_MISSED_TICKS, _MISSED_STEPS = 4, 64  # a counter that is this late has been given up


class Epoch(NamedTuple):
    start: int  # the steps before it
    end: int | None


class _Reading(NamedTuple):
    position: float
    taken: int


def _steps_per_unit(first: _Reading, last: _Reading) -> float:
    """Readings fall anywhere in an accumulation, so a whole number of units per step is taken if one fits."""
    units, steps = last.position - first.position, last.taken - first.taken
    whole = round(units / steps)
    return 1 / whole if whole and abs(units / whole - steps) < 1 else steps / units


def _steps_for(units: float, steps_per_unit: float) -> int:
    return math.ceil(units * steps_per_unit - 1e-6)


class Loop:
    """It lasts no longer than its owner: a progress bar, a scheduler or an iterator."""

    def __init__(self, owner: object, total: float | None) -> None:
        self.owner = weakref.ref(owner)
        self.total = total
        self.thread = threading.get_ident()
        self.start: int = library().steps_taken()

    def goes_on(self, taken: int) -> bool:
        """Called after some steps, and after each while it is new."""
        return self.owner() is not None

    def is_new(self) -> bool:
        return False

    def epoch(self) -> Epoch | None:
        return None

    def last_step(self, taken: int) -> int | None:
        return None


class Counter(Loop):
    """A loop that tells of its turns. Its end is the job's, unless an outer loop will start it again."""

    def __init__(self, owner: object, total: float | None = None) -> None:
        super().__init__(owner, total)
        self.path = CallPath()
        self.first: _Reading | None = None
        self.latest: _Reading | None = None
        self._under_way: _Reading | None = None  # the first after a step, and so after any warm-up or resume
        self._longest_tick = 0
        self._ticks = 0

    def advance(self, position: float) -> bool:
        """Returns whether that is likely to change the plan."""
        reading = _Reading(position, library().steps_taken())
        previous, self.latest = self.latest, reading
        if self.first is None or previous is None or position < previous.position:
            self.first, self._under_way, self._ticks = reading, None, 0
            return False
        if reading.taken == previous.taken:
            return False
        self._under_way = self._under_way or reading
        self._longest_tick = max(self._longest_tick, reading.taken - previous.taken)
        self._ticks += 1
        return self._ticks <= 2 * _FEWEST_STEPS

    def _rate(self) -> float | None:
        first, under_way, latest = self.first, self._under_way, self.latest
        if first is None or under_way is None or latest is None:
            return None
        if latest.taken - under_way.taken >= _FEWEST_STEPS and latest.position > under_way.position:
            return _steps_per_unit(under_way, latest)
        units, steps = latest.position - first.position, latest.taken - first.taken
        return steps / units if steps > 1 and units > 0 and steps % units == 0 else None

    def _end(self) -> int | None:
        rate, latest = self._rate(), self.latest
        if rate is None or latest is None or self.total is None or latest.position > self.total:
            return None
        return latest.taken + _steps_for(self.total - latest.position, rate)

    def last_step(self, taken: int) -> int | None:
        end = self._end()
        if end is None or self.latest is None or self.path.repeats():
            return None
        is_given_up = taken - self.latest.taken > _MISSED_TICKS * self._longest_tick + _MISSED_STEPS
        return None if is_given_up else end


class Bar(Counter):
    """One that comes again and again, and goes by batches, shows an epoch."""

    def goes_on(self, taken: int) -> bool:
        bar: Any = self.owner()
        return bar is not None and fields(bar).get("disable") is not True  # as it is once closed

    def epoch(self) -> Epoch | None:
        end = self._end()
        is_epoch = end is not None and (self._rate() or 0) <= 1 and self.path.repeats()
        return Epoch(self.start, end) if is_epoch else None


class Pass(Loop):
    """A pass over data, whose position can be read. It is over training data if each step takes some."""

    def __init__(
        self, owner: object, length: Callable[[Any], int | None], position: Callable[[Any], int]
    ) -> None:
        """Both functions are given the owner, once the pass is under way."""
        super().__init__(owner, None)
        self._length, self._position = length, position
        self._first: _Reading | None = None
        self._latest: _Reading | None = None

    def is_new(self) -> bool:
        return self._latest is None

    def goes_on(self, taken: int) -> bool:
        if (owner := self.owner()) is None:
            return False
        if taken <= (self._first.taken if self._first else self.start):
            return True
        if self._first is None:
            self.total = self._length(owner)
        reading = _Reading(self._position(owner), taken)
        is_spent = self.total is not None and reading.position >= self.total
        if self._first is None:
            self._first = reading
            return reading.position > 0 and not is_spent
        if self._latest is None or not is_spent:  # a prefetcher reaches the end early
            self._latest = reading
        return reading.position > self._first.position and not (is_spent and taken > (self._end() or 0))

    def _end(self) -> int | None:
        if self.total is None or self._first is None or self._latest is None:
            return None
        rate = _steps_per_unit(self._first, self._latest)
        from_start = self.start + _steps_for(self.total, rate)
        from_here = self._latest.taken + _steps_for(self.total - self._latest.position, rate)
        # The first is blind to batches skipped on a resume, and the second to those fetched ahead.
        return from_start if 0 <= from_start - from_here <= _DEEPEST_PREFETCH else from_here

    def epoch(self) -> Epoch | None:
        return None if self.is_new() else Epoch(self.start, self._end())
