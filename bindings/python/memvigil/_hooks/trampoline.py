"""Hooks a function on Python 3.11, which calls one without looking whether its entry point was replaced.

The function gets code with the same name, place and parameters, which passes them to the hook. The hook hides
that frame, and calls a copy of the function as it was.
"""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from .._guard import guarded
from .._native import native

originals: dict[FunctionType, FunctionType] = {}  # by the hooked function
on_install: list[Callable[[CodeType], object]] = []

# The constants become the callables. `or` keeps the compiler from warning of a call of a str.
_TEMPLATE = """
def outer({cells}):
    def trampoline({parameters}):
        {share_cells}
        try:
            return (None or "hook")({arguments})
        except:
            (None or "leave traceback")()
            raise
"""


@guarded("the hooks' tracebacks")
def _leave_traceback() -> None:
    """By a method of BaseException, since an exception may be frozen or override anything."""
    _, error, traceback = sys.exc_info()
    if error is not None and traceback is not None:
        BaseException.with_traceback(error, traceback.tb_next)


def _source_for(code: CodeType) -> str:
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = ["*" + next(names)] if code.co_flags & inspect.CO_VARARGS else []
    other_keywords = ["**" + next(names)] if code.co_flags & inspect.CO_VARKEYWORDS else []
    only = code.co_posonlyargcount
    parameters = [
        *positional[:only],
        *["/"] * bool(only),
        *positional[only:],
        *(rest or ["*"] * bool(keywords)),
    ]
    return _TEMPLATE.format(
        cells=", ".join(code.co_freevars),
        share_cells="nonlocal " + ", ".join(code.co_freevars) if code.co_freevars else "",
        parameters=", ".join([*parameters, *keywords, *other_keywords]),
        arguments=", ".join([*positional, *rest, *(f"{name}={name}" for name in keywords), *other_keywords]),
    )


def code_within(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def install(function: FunctionType, listeners: list[Any]) -> None:
    code = function.__code__
    original = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    for name in ("__module__", "__qualname__", "__kwdefaults__", "__annotations__", "__dict__"):
        setattr(original, name, getattr(function, name))

    tree = ast.parse(_source_for(code))
    for node in ast.walk(tree):
        vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    blank = code_within(code_within(compile(tree, code.co_filename, "exec")))
    # Each is pickled as its target, so a function that is pickled by value loads without memvigil.
    callables = {
        "hook": native.hook(original, listeners, True),
        "leave traceback": native.hook(int, [(0, _leave_traceback, None)]),
    }
    place = {name: getattr(code, name) for name in ("co_name", "co_qualname", "co_firstlineno")}
    constants = tuple(callables.get(constant, constant) for constant in blank.co_consts)
    trampoline = blank.replace(co_consts=constants, **place)
    for listener in on_install:
        listener(trampoline)
    originals[function] = original
    function.__code__ = trampoline
