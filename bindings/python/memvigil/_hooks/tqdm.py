"""tqdm's bars show how long a loop is. They are read when they are drawn, and so cost a turn nothing."""

from __future__ import annotations

import threading
import time
from typing import Any

from .._loops import Bar
from .._passive import fields, number
from .._plan import guard, planner
from . import patch

_LEAST_SECONDS = 1  # to tell a pace from


class _TimedBar(Bar):
    first_at = 0.0


@guard
def _on_start(bar: Any, /, *_args: Any, **_kwargs: Any) -> None:
    planner.follow(_TimedBar(bar))


@guard
def _on_draw(bar: Any, /, *_args: Any, **_kwargs: Any) -> None:
    loop = planner.loop_of(bar)
    if not isinstance(loop, _TimedBar) or loop.thread != threading.get_ident():
        return
    position, total = number(fields(bar).get("n")), number(fields(bar).get("total"))
    # A new description draws it too, with a count that may be out of date.
    if position is None or (loop.latest and loop.latest.position == position):
        return
    loop.total = total if total is not None and 0 < total < 2**53 else None
    if loop.advance(position):
        planner.refresh_soon()
    first, latest = loop.first, loop.latest
    if first is latest:
        loop.first_at = time.monotonic()
    elif first and latest and loop.total and latest.taken == loop.start and position > first.position:
        seconds = time.monotonic() - loop.first_at
        is_main = loop.thread == threading.main_thread().ident
        if seconds >= _LEAST_SECONDS and is_main and not loop.path.repeats():
            planner.tell_seconds(seconds * (loop.total - position) / (position - first.position))


def install(module: Any) -> None:
    patch.on_result(module.tqdm, "__new__", _on_start)
    patch.before(module.tqdm, "reset", _on_start)
    patch.after(module.tqdm, "refresh", _on_draw)
