"""Wraps a framework's functions. Results, exceptions and signatures stay as they were."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import _steps


def before(owner: Any, name: str, notify: Callable[..., object]) -> None:
    """Calls `notify` with the arguments of each call."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        notify(*args, **kwargs)
        return original(*args, **kwargs)

    _replace(owner, name, wrapper)


def after(owner: Any, name: str, notify: Callable[..., object]) -> None:
    """Calls `notify` with the arguments of each call that returns."""
    on_result(owner, name, lambda _result, /, *args, **kwargs: notify(*args, **kwargs))


def on_result(owner: Any, name: str, notify: Callable[..., object]) -> None:
    """Calls `notify` with the result and the arguments of each call that returns."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        notify(result, *args, **kwargs)
        return result

    _replace(owner, name, wrapper)


def around(owner: Any, name: str, span: _steps.Span) -> None:
    """Runs each call within `span`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with span:
            return original(*args, **kwargs)

    _replace(owner, name, wrapper)


def as_phase(owner: Any, name: str, phase: str) -> None:
    around(owner, name, _steps.phase(phase))


def _replace(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    static = isinstance(vars(owner).get(name), staticmethod)
    setattr(owner, name, staticmethod(wrapper) if static else wrapper)
