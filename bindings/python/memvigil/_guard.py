"""Keeps memvigil's faults away from the job."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

_CO_VARARGS = 4

dropped: set[str] = set()


def say(text: str) -> None:
    if sys.__stderr__ is None:  # the process began without one, so that descriptor is some file of the job's
        return
    with contextlib.suppress(OSError):
        os.write(2, f"memvigil: {text}\n".encode(errors="backslashreplace"))


def warn(text: str) -> None:
    """Not through the warnings module, which the job may have turned into exceptions."""
    say(f"warning: {text}")


def is_own_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "memvigil"


def _is_signal_handler(frame: FrameType) -> bool:
    """Python passes a handler the frame that it interrupts."""
    code, variables = frame.f_code, frame.f_locals
    passed = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _CO_VARARGS:
        rest = variables.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        passed += rest if type(rest) is tuple else ()
    return frame.f_back is not None and any(value is frame.f_back for value in passed)


def _belongs_to_the_job(error: Exception) -> bool:
    """Whether a signal handler raised it while a hook ran, as one does on a timeout or preemption."""
    traceback = error.__traceback__
    while traceback is not None:
        if not is_own_frame(traceback.tb_frame) and _is_signal_handler(traceback.tb_frame):
            return True
        traceback = traceback.tb_next
    return False


def guarded(feature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator. The first exception in any function of a feature drops them all, with one warning."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if feature in dropped:
                return None
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if _belongs_to_the_job(error):
                    raise
                dropped.add(feature)
                warn(f"dropped {feature}, and the job goes on: {type(error).__name__}: {error}")
                return None

        return call

    return decorate
