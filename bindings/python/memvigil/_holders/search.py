"""Runs an inquiry for each domain that has a leak with no holder, and tells the library what it finds."""

from __future__ import annotations

from .census import Census, CensusTaker
from .growth import Leak, least_bytes, of_leaks_size
from .inquiry import Case, Inquiry
from .record import encoded, of_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .native import Native


def _case(leak: dict[str, Any], unit: str) -> Case:
    figures = Leak(leak["id"].decode("latin-1"), max(leak["bytes"], 1), max(leak[unit], 1))
    case = Case(figures, leak["in_cache"], leak["in_compiler"], leak["periodic"])
    case.owner, case.owner_is_class = leak["owner"], leak["owner_is_class"]
    return case


class Search:
    def __init__(self, native: Native, least_room: int) -> None:
        self._native = native
        self._least_room = least_room
        self._inquiries: dict[str, Inquiry] = {}
        self._taken_up: set[tuple[bytes, int]] = set()  # leaks, with their owners
        self._baselines: dict[str, Census | None] = {}
        self._steps = 0

    def stop(self) -> None:
        self._inquiries.clear()
        self._baselines.clear()

    def advance(self, leaks: list[dict[str, Any]], at_step: bool, deadline: float) -> bool:
        """Returns whether an inquiry goes on."""
        self._steps += at_step
        self._take_up_new(leaks, "step" if at_step else "second")
        room = self._native.room()
        # One census at a time, since each may take all the room.
        for domain, inquiry in sorted(self._inquiries.items(), key=lambda pair: not pair[1].is_under_way):
            if room < self._least_room:
                inquiry.put_off()
            elif (now := self._now(inquiry.unit)) >= inquiry.due:
                for finding_id, holder in inquiry.advance(now, deadline, room).items():
                    self._native.report(finding_id.encode("latin-1"), encoded(holder))
                self._baselines[domain] = inquiry.baseline
                if inquiry.finished:
                    del self._inquiries[domain]
                if inquiry.is_under_way or self._native.now() >= deadline:
                    break
        return bool(self._inquiries) or any(leak["awaits_owner"] and not leak["has_holder"] for leak in leaks)

    def conclude(self, leaks: list[dict[str, Any]], deadline: float) -> None:
        """Goes by size in one census, for leaks that no later step will explain."""
        self._inquiries.clear()
        leaks = [leak for leak in leaks if not leak["has_holder"] and not leak["in_cache"]]
        for domain in {leak["domain"] for leak in leaks}:
            if (room := self._native.room()) < self._least_room or self._native.now() >= deadline:
                return
            here = [_case(leak, "second").leak for leak in leaks if leak["domain"] == domain]
            taker = CensusTaker(self._native, domain, least_bytes(here), 0, room=room)
            taker.advance(0, deadline)  # the heaviest paths are named first, so part of a census will do
            census = taker.census
            del taker
            earlier = self._baselines.get(domain)
            # One holder often keeps what several lines allocate.
            of_all = of_leaks_size(sum(leak.size for leak in here), census, earlier)
            for leak in here:
                if path := of_all or of_leaks_size(leak.size, census, earlier):
                    self._native.report(leak.id.encode("latin-1"), encoded(of_size(path, leak, census)))

    def _now(self, unit: str) -> float:
        return self._steps if unit == "step" else self._native.now()

    def _take_up_new(self, leaks: list[dict[str, Any]], unit: str) -> None:
        for domain in {leak["domain"] for leak in leaks} | self._inquiries.keys():
            here = [leak for leak in leaks if leak["domain"] == domain]
            unexplained = {leak["id"].decode("latin-1") for leak in here if not leak["has_holder"]}
            asked = {(leak["id"], leak["owner"]) for leak in here if not leak["has_holder"]}
            if not unexplained:
                self._inquiries.pop(domain, None)
            elif asked - self._taken_up:
                self._taken_up |= asked
                shared = unit if all(leak[unit] for leak in here) else "second"
                cases = [_case(leak, shared) for leak in here]
                now = self._now(shared)
                self._inquiries[domain] = Inquiry(self._native, domain, shared, cases, unexplained, now)
