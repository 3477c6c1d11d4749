"""A check for test suites, which works under plain pytest as well as under `memvigil run`."""

from __future__ import annotations

import gc
from collections.abc import Callable

from ._allocators import heap_bytes, least_heap_bytes
from ._holders import growth, record
from ._holders.census import take_census
from ._native import library, native

__all__ = ["LeakError", "assert_no_leak"]

_STRETCHES = 4
_HEAP = "host.heap"
_LEAST_HEAP = "least"
_ROUGH_SERIES = ("host", "host.resident")  # one is sampled, and the other moves with the allocator's moods
_ROUGH_BYTES = 8 * 2**20


class LeakError(AssertionError):
    def __init__(self, message: str, domain: str = "", bytes_per_step: float = 0, holder: str | None = None):
        super().__init__(message)
        self.domain = domain
        self.bytes_per_step = bytes_per_step
        self.holder = holder


def assert_no_leak(
    step: Callable[[], object], *, steps: int = 100, warmup: int = 20, tolerance: float = 4096
) -> None:
    """Calls `step` `warmup` times, then `steps` times, and raises LeakError if memory keeps growing.

    It keeps growing if each quarter of the steps adds more than `tolerance` bytes a step. Then `step` is
    called up to half as often again, to find the variable that holds the leak.
    """
    __tracebackhide__ = True
    _check_arguments(step, steps, warmup, tolerance)
    stretch = steps // _STRETCHES
    _repeat(step, warmup + steps % _STRETCHES)
    readings = [_read()]
    for _ in range(_STRETCHES):
        _repeat(step, stretch)
        readings.append(_read())
    for series in (name for name in readings[0] if name != _LEAST_HEAP):
        sizes = [reading.get(series, 0) for reading in readings]
        least = max(tolerance * stretch, _ROUGH_BYTES if series in _ROUGH_SERIES else 0)
        if all(later - earlier > least for earlier, later in zip(sizes, sizes[1:])):
            grown = sizes[-1] - sizes[0]
            leak = growth.Leak(series, grown, grown / (stretch * _STRETCHES))
            # A holder must account for what has surely grown, and the size of Python's blocks is a guess.
            sure = readings[-1][_LEAST_HEAP] - readings[0][_LEAST_HEAP] if series == _HEAP else grown
            sure_leak = growth.Leak(series, sure, sure / (stretch * _STRETCHES)) if sure > 0 else leak
            raise _error(leak, *_explain(sure_leak, step, stretch))


def _check_arguments(step: object, steps: int, warmup: int, tolerance: float) -> None:
    if not callable(step):
        raise TypeError(f"assert_no_leak() takes a function that runs one step, not {type(step).__name__}")
    if not (isinstance(steps, int) and isinstance(warmup, int) and isinstance(tolerance, (int, float))):
        raise TypeError("assert_no_leak() takes whole numbers of steps, and a tolerance in bytes")
    if steps < _STRETCHES or warmup < 0 or not tolerance >= 0:
        raise ValueError(f"assert_no_leak() takes {_STRETCHES} steps or more, and nothing negative")


def _repeat(step: Callable[[], object], times: int) -> None:
    for _ in range(times):
        step()


def _read() -> dict[str, int]:
    """The most exact series first, since the first that grows is reported."""
    gc.collect()
    series: dict[str, int] = library().query("snapshot")["bytes"]
    exact = {name: size for name, size in series.items() if not name.startswith("host") and "." not in name}
    heap = {_HEAP: heap_bytes(), _LEAST_HEAP: least_heap_bytes()}
    return {**exact, **heap, **{name: series.get(name, 0) for name in _ROUGH_SERIES}}


def _domain(leak: growth.Leak) -> str:
    return leak.id.partition(".")[0]


def _explain(leak: growth.Leak, step: Callable[[], object], steps: int) -> tuple[str, str]:
    """The holder and the cure, where they are known."""
    for whole in (False, True) if native else ():
        before = take_census(native, _domain(leak), growth.least_bytes([leak]), 0, whole)
        _repeat(step, steps)
        after = take_census(native, _domain(leak), growth.least_bytes([leak]), steps, whole)
        if assigned := growth.assign([leak], growth.growers(before, after, growth.size_of)):
            return native.words_for(record.encoded(record.of_growth(assigned[leak.id], "step", leak)))
        if cache := growth.growing_cache(before, after):
            return native.words_for(record.encoded(record.of_cache(*cache[:2], cache[2] / steps, "step")))
    return "", ""


def _error(leak: growth.Leak, holder: str, advice: str) -> LeakError:
    rate, size = map(native.format_bytes if native else "{:,.0f} B".format, (leak.rate, leak.size))
    lines = [f"{_domain(leak)} memory grows {rate} per step ({size} in all)"]
    lines += [f"  held  by {holder}" if holder else "  note  no holder was found; `memvigil run` names lines"]
    lines += [f"  try   {advice}"] if advice else []
    return LeakError("\n".join(lines), _domain(leak), leak.rate, holder or None)
