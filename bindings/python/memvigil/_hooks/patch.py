"""Wraps a framework's functions. Results, exceptions, warnings, signatures and pickles stay as they were."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from .. import _steps
from . import importlib_bootstrap_lookalike as wrappers
from .importlib_bootstrap_lookalike import Function

originals: dict[Function, FunctionType] = {}  # by the wrapper that took each one's place


def before(owner: Any, name: str, notify: Function) -> None:
    """Calls `notify` with the arguments of each call."""
    replace(owner, name, wrappers.before(getattr(owner, name), notify))


def after(owner: Any, name: str, notify: Function) -> None:
    """Calls `notify` with the arguments of each call that returns."""
    replace(owner, name, wrappers.after(getattr(owner, name), notify))


def on_result(owner: Any, name: str, notify: Function) -> None:
    """Calls `notify` with the result and the arguments of each call that returns."""
    replace(owner, name, wrappers.after(getattr(owner, name), notify, with_result=True))


def around(owner: Any, name: str, span: _steps.Span) -> None:
    """Runs each call within `span`."""
    replace(owner, name, wrappers.around(getattr(owner, name), span))


def as_phase(owner: Any, name: str, phase: str) -> None:
    around(owner, name, _steps.phase(phase))


def replace(owner: Any, name: str, wrapper: Function) -> None:
    original = getattr(owner, name)
    functools.update_wrapper(wrapper, original)
    if isinstance(original, FunctionType):
        vars(wrapper).update(vars(original))  # a decorator's __wrapped__ must still lead past that decorator
        wrapper.__defaults__, wrapper.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
        originals[wrapper] = originals.get(original, original)
    # Pickle looks a function up by these. If they led elsewhere, cloudpickle would take the wrapper along.
    if isinstance(owner, type):
        wrapper.__module__, wrapper.__qualname__ = owner.__module__, f"{owner.__qualname__}.{name}"
    else:
        wrapper.__module__, wrapper.__qualname__ = owner.__name__, name
    static = isinstance(vars(owner).get(name), staticmethod)
    setattr(owner, name, staticmethod(wrapper) if static else wrapper)
