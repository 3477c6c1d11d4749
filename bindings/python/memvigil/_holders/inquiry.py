"""Decides when to take a census for the leaks of one domain, and what the censuses show."""

from __future__ import annotations

import gc
import re
from dataclasses import dataclass
from typing import NamedTuple

from . import growth, wording
from .census import Census, take_census
from .growth import Leak
from .wording import Explanation

_FIRST_GAP = 2  # steps or seconds
_MOST_CENSUSES = 12
_NEAR_TRIES = 2  # comparisons before libraries' variables are searched too
_MOST_WHOLE = 4  # such censuses, which cost far more
_MAKES_GRADIENT_CYCLES = re.compile(r"\bbackward\(.*\bcreate_graph *= *True")


@dataclass(frozen=True)
class Case:
    leak: Leak
    in_cache: bool = False  # the library has classed it so
    in_compiler: bool = False  # its stack passes through one, or says nothing
    periodic: bool = False  # it grows in one phase alone

    @property
    def age(self) -> float:
        return self.leak.size / self.leak.rate


class _Taken(NamedTuple):
    at: float
    census: Census


class Inquiry:
    """Gaps between censuses double until one has seen a stretch as long as the leak's own history."""

    def __init__(self, domain: str, unit: str, cases: list[Case], unexplained: set[str], now: float) -> None:
        self.unit = unit
        self.due = now
        self.finished = False
        self._domain = domain
        self._cases = cases  # explained ones too, whose holders must not be given to another
        self._open = set(unexplained)
        self._least = growth.least_bytes([case.leak for case in cases])
        self._history = max(max(case.age for case in cases), 8 * _FIRST_GAP)
        self._gap = max(_FIRST_GAP, self._history / 2 ** (_MOST_CENSUSES - 4))
        self._near: _Taken | None = None
        self._whole: _Taken | None = None
        self._taken = self._taken_whole = 0

    def advance(self, now: float, roomy: bool = True) -> dict[str, Explanation]:
        """Takes the census that is due, and returns what it newly explains, by finding.

        Libraries' variables are searched only if the host is `roomy`, since that takes memory.
        """
        self._taken += 1
        latest = _Taken(now, take_census(self._domain, self._least))
        self._near = self._near or latest
        found = self._compare(self._near, latest)
        last = now - self._near.at >= self._history or self._taken >= _MOST_CENSUSES
        wanted = self._taken > _NEAR_TRIES and (self._taken_whole < _MOST_WHOLE - 1 or last)
        if self._open - found.keys() and wanted:
            self._taken_whole += 1
            if roomy:
                latest = _Taken(now, take_census(self._domain, self._least, whole=True))
            self._whole = self._whole or latest
            found = {**self._compare(self._whole, latest), **found}
            if self._taken_whole == _MOST_WHOLE - 1 or last:
                found = {**self._guess(self._whole, latest), **found}
        self._open -= found.keys()
        self.finished = last or not self._open
        self.due = now + self._gap
        self._gap *= 1 if self._taken == 1 else 2
        return found

    def _compare(self, first: _Taken, latest: _Taken) -> dict[str, Explanation]:
        span = latest.at - first.at
        if span <= 0:
            return {}
        candidates = growth.growers(first.census, latest.census, span, growth.size_of)
        assigned = growth.assign([case.leak for case in self._cases if not case.in_cache], candidates)
        cache = growth.growing_cache(first.census, latest.census)
        found = {}
        for case in (case for case in self._cases if case.leak.id in self._open):
            grower = assigned.get(case.leak.id)
            # Growth that comes in bursts shows its true rate only over several of them.
            bursty = case.periodic or (grower is not None and grower.rate > 3 * self._total_rate())
            if grower and not (bursty and span < case.age / 3):
                found[case.leak.id] = wording.explain_growth(grower, self.unit)
            elif cache and not grower and (case.in_cache or case.in_compiler):
                name, count, new = cache
                found[case.leak.id] = wording.explain_cache(name, count, new / span, self.unit)
        return found

    def _total_rate(self) -> float:
        return sum(case.leak.rate for case in self._cases)

    def _guess(self, first: _Taken, latest: _Taken) -> dict[str, Explanation]:
        span = latest.at - first.at
        owners = growth.growers(first.census, latest.census, span, growth.opaque_of) if span > 0 else []
        found = {}
        for case in self._cases:
            if case.leak.id not in self._open or case.in_cache or (case.periodic and span < case.age / 3):
                continue
            if owner := growth.likeliest_owner(case.leak, owners):
                found[case.leak.id] = wording.explain_owner(owner, self.unit)
            elif _MAKES_GRADIENT_CYCLES.search(case.leak.source):
                found[case.leak.id] = wording.GRADIENT_CYCLES
            elif not gc.isenabled():
                found[case.leak.id] = wording.COLLECTOR_OFF
        return found
