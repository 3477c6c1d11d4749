"""The frame that `@memvigil.phase()` puts around a function of the job's.

This file's name matters. `warnings` and `logging` pass over frames whose file has "importlib" and "_bootstrap"
in its name, so a message with a stacklevel keeps its file and line, and the filters that go by them.

The wrapper also takes itself out of a traceback, which a bare `raise` allows from Python 3.11 on. It does so
by a method of BaseException, since an exception may be frozen or override anything.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


def around(original: Callable[..., Any], span: AbstractContextManager[None]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            with span:
                return original(*args, **kwargs)
        except BaseException as error:
            BaseException.with_traceback(error, getattr(sys.exc_info()[2], "tb_next", None))
            raise

    return wrapper
