"""The only frames of memvigil's that stand between a job and the framework function that it calls.

This file's name matters. `warnings` and `logging` pass over frames whose file has "importlib" and "_bootstrap"
in its name, so a message with a stacklevel keeps its file and line, and the filters that go by them.

Each wrapper also takes itself out of a traceback, which a bare `raise` allows from Python 3.11 on. It does so
by a method of BaseException, since an exception may be frozen or override anything.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

Function = Callable[..., Any]


def before(original: Function, notify: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            notify(*args, **kwargs)
            return original(*args, **kwargs)
        except BaseException as error:
            BaseException.with_traceback(error, getattr(sys.exc_info()[2], "tb_next", None))
            raise

    return wrapper


def before_train(original: Function, notify: Function, evaluating: set[int]) -> Function:
    """For Module.train(), which a job may call on every module at every step. *args would cost ten times more."""

    def wrapper(self: Any, mode: bool = True) -> Any:
        try:
            if evaluating:
                notify(self, mode)
            return original(self, mode)
        except BaseException as error:
            BaseException.with_traceback(error, getattr(sys.exc_info()[2], "tb_next", None))
            raise

    return wrapper


def after(original: Function, notify: Function, with_result: bool = False) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            result = original(*args, **kwargs)
            if with_result:
                notify(result, *args, **kwargs)
            else:
                notify(*args, **kwargs)
            return result
        except BaseException as error:
            BaseException.with_traceback(error, getattr(sys.exc_info()[2], "tb_next", None))
            raise

    return wrapper


def around(original: Function, span: AbstractContextManager[None]) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            with span:
                return original(*args, **kwargs)
        except BaseException as error:
            BaseException.with_traceback(error, getattr(sys.exc_info()[2], "tb_next", None))
            raise

    return wrapper
