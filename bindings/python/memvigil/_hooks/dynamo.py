"""Keeps memvigil out of torch.compile and torch.export.

Their tracer, Dynamo, meets code in two ways. It inlines what a traced function calls, and there it is given
the original in place of each wrapper. And it offers to compile each frame that starts while a compiled
function runs, and there memvigil's are marked to be skipped.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from .. import _api, _steps
from .._guard import guarded
from . import importlib_bootstrap_lookalike as wrappers
from . import patch
from .importlib_bootstrap_lookalike import Function

_guard = guarded("the torch.compile hooks")


def _frame_evaluation() -> Any:
    """It comes with torch itself, whereas importing torch._dynamo takes seconds."""
    return sys.modules["torch"]._C._dynamo.eval_frame


def skip(code: CodeType, with_callees: bool = False) -> None:
    """Dynamo will run frames of this code as they are."""
    frames = _frame_evaluation()
    if hasattr(frames, "set_code_exec_strategy"):
        action = frames._FrameAction
        callees = action.SKIP if with_callees else action.DEFAULT
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(action.SKIP, callees))
    else:  # before PyTorch 2.7
        frames.skip_code(code)


def tracing_check() -> Callable[[], bool]:
    torch = sys.modules["torch"]
    public = getattr(getattr(torch, "compiler", None), "is_compiling", None)
    return public or torch._utils.is_compiling  # type: ignore[no-any-return]


def compiler_lookup() -> Callable[[], object]:
    """The function returns None, unless a compiled function is running."""
    frames = _frame_evaluation()

    def lookup() -> object:  # older versions tell only when it is changed
        compiler = frames.set_eval_frame(None)
        frames.set_eval_frame(compiler)
        return compiler

    skip(lookup.__code__)
    return getattr(frames, "get_eval_frame_callback", lookup)


def unseen(notify: Function) -> Function:
    """Does nothing while a graph is being traced, and otherwise calls `notify` with Dynamo switched off."""
    is_compiling = tracing_check()
    switch = _frame_evaluation().set_eval_frame

    def call(*args: Any, **kwargs: Any) -> None:
        if is_compiling():
            return
        compiler = switch(None)
        try:
            notify(*args, **kwargs)
        finally:
            if compiler is not None:
                switch(compiler)

    skip(call.__code__, with_callees=True)
    return call


def listen_to_graph_breaks(graph_break: Any, notify: Callable[[], object]) -> None:
    """graph_break() is an empty function that compiled code still calls, and that Dynamo never looks into.

    Dynamo knows it by its identity, so it gets a body where another function would get a wrapper.
    """
    empty = graph_break.__code__
    if empty.co_names:
        raise TypeError("graph_break() is not empty in this PyTorch")
    source = (
        f"def graph_break({', '.join(empty.co_varnames)}): _memvigil_compiler() is None or _memvigil_notify()"
    )
    body = next(_functions_in(compile(source, empty.co_filename, "exec")))
    graph_break.__globals__.update(_memvigil_compiler=compiler_lookup(), _memvigil_notify=notify)
    graph_break.__code__ = body.replace(co_firstlineno=empty.co_firstlineno)


def _functions_in(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


@_guard
def _show_original(variable: Any, /, *_args: Any, **_kwargs: Any) -> None:
    original = patch.originals.get(variable.fn) if isinstance(variable.fn, FunctionType) else None
    if original is not None and not original.__closure__:  # guards would look for its cells in the wrapper
        variable.fn = original


def skip_own_frames() -> None:
    for maker in (wrappers.before, wrappers.before_train, wrappers.after, wrappers.around):
        skip(next(code for code in _functions_in(maker.__code__) if code.co_name == "wrapper"))
    skip(_show_original.__code__, with_callees=True)  # every guarded function has this code
    for function in (*_api.CALLS_TO_THE_LIBRARY, _steps.Span.__enter__, _steps.Span.__exit__):
        skip(function.__code__, with_callees=True)
        vars(function)["_torchdynamo_disable"] = True  # a plain graph break, with no warning about ctypes


def install(dynamo: Any) -> None:
    patch.after(dynamo.variables.UserFunctionVariable, "__init__", _show_original)
