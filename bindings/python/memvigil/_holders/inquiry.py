"""Decides when to take a census for the leaks of one domain, and what the censuses show."""

from __future__ import annotations

from .census import MOST_ROOM, CensusTaker
from .growth import assign, growers, growing_cache, keeper_of_class, least_bytes, path_to_owner, size_of
from .record import of_cache, of_growth, of_native_object, of_native_objects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .census import Census
    from .growth import Leak
    from .native import Native
    from .record import Holder

_FIRST_GAP = {"step": 2, "second": 0.5}
_SHORTEST_HISTORY = 16  # steps or seconds
_MOST_CENSUSES = 12
_NEAR_TRIES = 2  # comparisons before libraries' variables are searched too
_MOST_WHOLE = 4  # such censuses, which cost far more


class Case:
    def __init__(self, leak: Leak, in_cache: bool = False, in_compiler: bool = False, periodic: bool = False):
        self.leak = leak
        self.in_cache = in_cache  # the library has classed it so
        self.in_compiler = in_compiler  # its stack passes through one, or says nothing
        self.periodic = periodic  # it grows in one phase alone
        self.age = leak.size / leak.rate
        self.owner = 0  # the address of the object that keeps its native memory
        self.owner_is_class = False  # or that of the class of many that do


class Inquiry:
    """Gaps between censuses double until one has seen a stretch as long as the leak's own history."""

    def __init__(
        self, native: Native, domain: str, unit: str, cases: list[Case], unexplained: set[str], now: float
    ) -> None:
        self.unit = unit
        self.due = now
        self.finished = False
        self._native = native
        self._domain = domain
        self._cases = cases  # explained ones too, whose holders must not be given to another
        self._open = set(unexplained)
        self._least = least_bytes([case.leak for case in cases])
        self._history = max(max(case.age for case in cases), _SHORTEST_HISTORY)
        self._gap = max(_FIRST_GAP[unit], self._history / 2 ** (_MOST_CENSUSES - 4))
        self._near: Census | None = None
        self._whole: Census | None = None
        self._owner = next((case.owner for case in cases if case.owner and case.leak.id in unexplained), 0)
        self._taken = self._taken_whole = 0
        self._is_last_round = False
        self._is_whole_next = False
        self._taker: CensusTaker | None = None

    @property
    def is_under_way(self) -> bool:
        return self._taker is not None

    @property
    def baseline(self) -> Census | None:
        """The first census, once later ones have had the time to show growth."""
        return self._near if self._taken > _NEAR_TRIES else None

    def put_off(self) -> None:
        """Gives back the memory of the census that is under way, which will be begun again."""
        self._taker = None

    def advance(self, now: float, deadline: float, room: int = MOST_ROOM) -> dict[str, Holder]:
        """Goes on with the census that is due, and returns what it newly explains, by finding."""
        taker, self._taker = self._taker, None
        taker = taker or CensusTaker(
            self._native, self._domain, self._least, now, self._is_whole_next, room, self._owner
        )
        if not taker.advance(now, deadline):
            self._taker = taker
            return {}
        found = self._judge_whole(taker.census) if taker.whole else self._judge_near(taker.census)
        self._open -= found.keys()
        wanted = self._taken > _NEAR_TRIES and (self._taken_whole < _MOST_WHOLE - 1 or self._is_last_round)
        self._is_whole_next = not taker.whole and wanted
        self.finished = not self._open or (self._is_last_round and not self._is_whole_next)
        if not self._is_whole_next:
            self.due = now + self._gap
            self._gap *= 1 if self._taken == 1 else 2
        return found

    def _judge_near(self, latest: Census) -> dict[str, Holder]:
        self._taken += 1
        self._near = self._near or latest
        is_long_enough = latest.at - self._near.at >= self._history and self._taken_whole > 0
        self._is_last_round = is_long_enough or self._taken >= _MOST_CENSUSES
        return self._compare(self._near, latest)

    def _judge_whole(self, latest: Census) -> dict[str, Holder]:
        self._taken_whole += 1
        self._whole = self._whole or latest
        return self._compare(self._whole, latest)

    def _compare(self, first: Census, latest: Census) -> dict[str, Holder]:
        span = latest.at - first.at
        if span <= 0:
            return {}
        candidates = growers(first, latest, size_of)
        assigned = assign([case.leak for case in self._cases if not case.in_cache], candidates)
        cache = growing_cache(first, latest)
        found = {}
        for case in (case for case in self._cases if case.leak.id in self._open):
            grower = assigned.get(case.leak.id)
            # Growth that comes in bursts shows its true rate only over several of them.
            bursty = case.periodic or (grower is not None and grower.rate > 3 * self._total_rate())
            if grower and not (bursty and span < case.age / 3):
                found[case.leak.id] = of_growth(grower, self.unit, case.leak)
            elif cache and not grower and (case.in_cache or case.in_compiler):
                name, count, new = cache
                found[case.leak.id] = of_cache(name, count, new / span, self.unit)
            elif not grower and case.owner and case.owner == self._owner:
                found |= self._of_owner(case, first, latest)
        return found

    def _total_rate(self) -> float:
        return sum(case.leak.rate for case in self._cases)

    def _of_owner(self, case: Case, first: Census, latest: Census) -> dict[str, Holder]:
        if not case.owner_is_class:
            path = path_to_owner(latest)
            return {case.leak.id: of_native_object(path, latest)} if path else {}
        keeper = keeper_of_class(first, latest)
        return {case.leak.id: of_native_objects(keeper, self.unit)} if keeper else {}
