"""Keeps memvigil's faults away from the job."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

_dropped: set[str] = set()


def warn(text: str) -> None:
    # Not the warnings module, which the job may have turned into exceptions.
    with contextlib.suppress(OSError):
        os.write(2, f"memvigil: warning: {text}\n".encode(errors="backslashreplace"))


def is_ours(error: Exception) -> bool:
    """False if it rose in a signal handler of the job's, such as a timeout's, while a hook ran."""
    traceback = error.__traceback__
    while traceback is not None:
        frame, traceback = traceback.tb_frame, traceback.tb_next
        # Python passes a handler the frame that it interrupts.
        passed = list(frame.f_locals.values())
        passed += [item for value in passed if type(value) is tuple for item in value]
        caller = frame.f_back
        if caller is not None and frame.f_globals.get("__name__", "").partition(".")[0] != "memvigil":  # noqa: SIM102
            if any(value is caller for value in passed):
                return False
    return True


def guarded(feature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator. The first exception in any function of a feature drops them all, with one warning."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if feature in _dropped:
                return None
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if not is_ours(error):
                    raise
                _dropped.add(feature)
                warn(f"dropped {feature}, and the job goes on: {type(error).__name__}: {error}")
                return None

        return call

    return decorate
