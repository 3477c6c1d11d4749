"""Runs an inquiry for each domain that has a leak with no holder, and tells the library what it finds."""

from __future__ import annotations

import linecache
import os
import threading
import time
from typing import Any

from .._native import encode, library
from .._records import snapshot_from
from . import growth, wording
from .census import take_census
from .growth import Leak
from .inquiry import Case, Inquiry

_UNHELD_CLASSES = ("fragmentation", "late_touch", "copy_on_write")  # no object is added
_ROOM_BYTES = 256 * 2**20  # over three times what the largest census takes
_COMPILERS = ("xla", "jax", "_dynamo", "_inductor")


def _source_near(blame: dict[str, Any] | None) -> str:
    if not blame or not blame["line"] or not (blame["file"] or "").endswith(".py"):
        return ""
    lines = range(max(blame["line"] - 1, 1), blame["line"] + 4)
    return "".join(linecache.getline(blame["file"], line) for line in lines)


def _case(finding: dict[str, Any], unit: str) -> Case:
    places = [f"{frame['file']} {frame.get('module')}" for frame in finding["stack"]]
    rate = finding[f"bytes_per_{unit}"] or 1
    return Case(
        Leak(finding["id"], max(finding["bytes"], 1), max(rate, 1), _source_near(finding["blame"])),
        in_cache=finding["class"] == "cache",
        in_compiler=not places or any(word in place for place in places for word in _COMPILERS),
        periodic=finding["phase"] is not None,
    )


def _held_leaks() -> list[dict[str, Any]]:
    return [
        finding
        for finding in library().query("findings")
        if (finding["kind"], finding["status"]) == ("leak", "active")
        and finding["class"] not in _UNHELD_CLASSES
    ]


def _is_roomy() -> bool:
    now = snapshot_from(library().query("snapshot"))
    return not now.limit_bytes or now.limit_bytes - (now.resident_bytes or 0) > _ROOM_BYTES


def _report(finding_id: str, explanation: wording.Explanation) -> None:
    library().set_holder(*(None if text is None else encode(text) for text in (finding_id, *explanation)))


class _Search:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inquiries: dict[str, Inquiry] = {}
        self._taken_up: set[str] = set()
        self._steps = 0

    def advance(self, at_step: bool, look_for_new: bool) -> bool:
        """Returns whether an inquiry goes on."""
        if not self._lock.acquire(blocking=False):
            return True
        try:
            self._steps += at_step
            if look_for_new:
                self._take_up_new("step" if at_step else "second")
            for domain, inquiry in list(self._inquiries.items()):
                self._advance(domain, inquiry)
            return bool(self._inquiries)
        finally:
            self._lock.release()

    def _now(self, unit: str) -> float:
        return self._steps if unit == "step" else time.monotonic()

    def _advance(self, domain: str, inquiry: Inquiry) -> None:
        if (now := self._now(inquiry.unit)) < inquiry.due:
            return
        for finding_id, explanation in inquiry.advance(now, _is_roomy()).items():
            _report(finding_id, explanation)
        if inquiry.finished:
            del self._inquiries[domain]

    def _take_up_new(self, unit: str) -> None:
        leaks = _held_leaks()
        for domain in {leak["domain"] for leak in leaks} | self._inquiries.keys():
            here = [leak for leak in leaks if leak["domain"] == domain]
            unexplained = {leak["id"] for leak in here if not leak["holder"]}
            if not unexplained:
                self._inquiries.pop(domain, None)
            elif unexplained - self._taken_up:
                self._taken_up |= unexplained
                shared = unit if all(leak[f"bytes_per_{unit}"] for leak in here) else "second"
                cases = [_case(leak, shared) for leak in here]
                self._inquiries[domain] = Inquiry(domain, shared, cases, unexplained, self._now(shared))


_search = _Search()
os.register_at_fork(after_in_child=_search.__init__)  # type: ignore[misc]


def at_step(findings_changed: bool) -> bool:
    return _search.advance(at_step=True, look_for_new=findings_changed)


def between_steps() -> bool:
    """For a process that has no steps, such as a loader worker."""
    return _search.advance(at_step=False, look_for_new=True)


def conclude() -> None:
    """Guesses from one census, for leaks that no later step will explain."""
    leaks = [leak for leak in _held_leaks() if not leak["holder"] and leak["class"] != "cache"]
    for domain in {leak["domain"] for leak in leaks}:
        here = [_case(leak, "second").leak for leak in leaks if leak["domain"] == domain]
        census = take_census(domain, growth.least_bytes(here))
        for leak in here:
            if guess := growth.heaviest(leak, census):
                _report(leak.id, wording.explain_size(*guess))
