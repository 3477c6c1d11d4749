"""Keeps memvigil's faults away from the job."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Callable
from typing import Any

from ._signals import came_from_a_handler
from ._signals import is_own_frame as is_own_frame

dropped: set[str] = set()


def say(text: str) -> None:
    if sys.__stderr__ is None:  # the process began without one, so that descriptor is some file of the job's
        return
    with contextlib.suppress(OSError):
        os.write(2, f"memvigil: {text}\n".encode(errors="backslashreplace"))


def warn(text: str) -> None:
    """Not through the warnings module, which the job may have turned into exceptions."""
    say(f"warning: {text}")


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
                if came_from_a_handler(error, gc.get_referents):
                    raise
                dropped.add(feature)
                warn(f"dropped {feature}, and the job goes on: {type(error).__name__}: {error}")
                return None

        return call

    return decorate
