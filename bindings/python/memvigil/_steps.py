"""Passes steps and phases to the library, and runs what waits for a step boundary."""

from __future__ import annotations

import atexit
import contextlib
import functools
import sys
from collections.abc import Callable, Hashable

from . import _plan
from ._guard import guarded, warn
from ._holders.loader import Door
from ._native import encode, library, native
from ._plan import planner

NEXT = -1
_API = b"api"
_MOST_SILENCED = 1000  # updates within a trainer's first step

# Called after each step, on the job's thread.
after_step: list[Callable[[], object]] = []

owner: bytes | None = None  # the one source that counts, while there is one
job_names_phases = False  # it has called memvigil.phase(), so hooks need not guess

_silenced: int | None = None  # steps of other sources, until the trainer has taken its first
_findings_version = 0
_searching = False
_has_stepped = False
_search_guard = guarded("the search for holders")


def mark(source: bytes, number: int = NEXT) -> None:
    """Ends a step, unless a source that knows better is counting."""
    global _silenced
    if source == owner:
        _silenced = None
    elif owner is not None and not _trainer_is_quiet():
        return
    _after_step(library().source_step(source, number))


@guarded("what follows a step")
def _after_step(version: int) -> None:
    global _findings_version, _has_stepped, _searching
    _has_stepped = True
    planner.steps_unread -= 1
    if planner.steps_unread <= 0:
        _plan.refresh()
    if version != _findings_version or _searching:
        _findings_version = version
        _searching = _search_at_step(version)
    for listener in after_step:
        listener()


def _trainer_is_quiet() -> bool:
    global _silenced
    if _silenced is None or owner is None:
        return False
    _silenced += 1
    if _silenced == _MOST_SILENCED:
        warn(f"the {owner.decode()} hook has gone quiet, so the optimizer's steps are counted instead")
        planner.forget_trainer()
    return _silenced >= _MOST_SILENCED


@functools.cache
def _door() -> Door | None:
    return Door(native) if native.is_wanted() else None


@_search_guard
def _search_at_step(findings_version: int) -> bool:
    door = _door()
    return door is not None and door.at_step(findings_version)


@_search_guard
def _search_between_steps(_native: object) -> bool:
    """Returns whether the library should call again."""
    door = _door()
    return door is not None and door.between_steps()


@_search_guard
def _search_at_exit() -> None:
    """Less growth suffices for a leak at exit, and by the library's own verdict the variables are gone."""
    if (
        _has_stepped
        and any(
            not found["holder"] and (found["class"] or found["severity"] == "alert")
            for found in library().query("verdict")
        )
        and (door := _door())
    ):
        door.at_exit()


sys._memvigil_search = _search_between_steps  # type: ignore[attr-defined]
atexit.register(_search_at_exit)


def mark_from_api(number: int) -> None:
    global owner
    if owner != _API:
        owner = _API
        planner.forget_trainer()  # whose steps may be other ones
    mark(_API, number)


def begin_training(source: bytes) -> None:
    """Arms training, and silences lower-level hooks for a trainer that numbers its own steps."""
    global owner, _silenced
    library().source_arm()
    if owner is None:
        owner, _silenced = source, 0
        planner.follows_trainer = True


def end_training(source: bytes) -> None:
    global owner
    if owner == source:
        owner = None
        planner.forget_trainer()


def has_stepped() -> bool:
    return _has_stepped


class Span(contextlib.ContextDecorator):
    """Not @contextmanager, which writes to an exception that passes through, and so fails on a frozen one."""

    def __init__(self, begin: Callable[[], object], end: Callable[[], object]) -> None:
        self._begin, self._end = begin, end

    def __enter__(self) -> None:
        self._begin()

    def __exit__(self, *_: object) -> None:
        self._end()


def training_with(source: bytes) -> Span:
    return Span(lambda: begin_training(source), lambda: end_training(source))


def phase(name: str) -> Span:
    return Span(lambda: library().phase_begin(encode(name)), library().phase_end)


class Rounds:
    """Counts one step for a round of updaters, such as a GAN's two optimizers.

    A round is over when one of them comes up again, so the count is that of the most frequent.
    """

    _LARGEST = 10_000  # a job may build an optimizer for each parameter

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()

    def begins_with(self, updater: Hashable) -> bool:
        seen = self._seen
        if updater in seen or len(seen) >= self._LARGEST:
            seen.clear()
        seen.add(updater)
        return len(seen) == 1

    def forget(self, updater: Hashable) -> None:
        self._seen.discard(updater)
