"""Passes steps from hooks and the API to the library, and runs what waits for a step boundary."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator

from ._native import encode, library

NEXT = -1

# Called after each step, on the job's thread. Guard what you add: see _guard.guarded.
after_step: list[Callable[[], object]] = []

_owner: bytes | None = None  # the one source that counts, while there is one


def mark(source: bytes, number: int = NEXT) -> None:
    """Ends a step, unless a source that knows better is counting."""
    if _owner is not None and source != _owner:
        return
    library().source_step(source, number)
    for listener in after_step:
        listener()


def mark_from_api(number: int) -> None:
    global _owner
    _owner = b"api"
    mark(_owner, number)


@contextlib.contextmanager
def counted_by(source: bytes) -> Iterator[None]:
    """Silences lower-level hooks while a trainer that numbers its own steps runs."""
    global _owner
    if _owner is None:
        _owner = source
        try:
            yield
        finally:
            if _owner == source:
                _owner = None
    else:
        yield


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    library().phase_begin(encode(name))
    try:
        yield
    finally:
        library().phase_end()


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
