"""Keeps memvigil out of torch.compile and torch.export.

Their tracer, Dynamo, meets code in two ways. It inlines what a traced function calls, and there it sees a
hooked function's own code. And it offers to compile each frame that starts while a compiled function runs,
which a guard switches off.
"""

from __future__ import annotations

import sys
from types import CodeType, FunctionType
from typing import Any

from .. import _api, _steps
from .._guard import Function, guarded
from .._importlib_bootstrap_lookalike import around
from .._native import native
from . import patch, trampoline


def _frame_evaluation() -> Any:
    """It comes with torch itself, whereas importing torch._dynamo takes seconds."""
    return sys.modules["torch"]._C._dynamo.eval_frame


def _skip(code: CodeType, with_callees: bool = False) -> None:
    """Dynamo will run frames of this code as they are."""
    frames = _frame_evaluation()
    if hasattr(frames, "set_code_exec_strategy"):
        action = frames._FrameAction
        callees = action.SKIP if with_callees else action.DEFAULT
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(action.SKIP, callees))
    else:  # before PyTorch 2.7
        frames.skip_code(code)


def compiler_lookup() -> Function | None:
    """A native function that returns None unless a compiled function is running. Older versions have none."""
    return getattr(_frame_evaluation(), "get_eval_frame_callback", None)


def unless_tracing(notify: Function) -> Function:
    """torch.export runs a function to trace it, and that run is no part of the training."""
    torch = sys.modules["torch"]
    is_tracing = getattr(getattr(torch, "compiler", None), "is_compiling", None) or torch._utils.is_compiling
    return lambda *args, **kwargs: is_tracing() or notify(*args, **kwargs)


def keep_out() -> None:
    native.set_compiler_switch(_frame_evaluation().set_eval_frame)
    trampoline.on_install.append(_skip)
    for function in trampoline.originals:
        _skip(function.__code__)
    _skip(trampoline.code_within(around.__code__))
    for call in (*_api.CALLS_TO_THE_LIBRARY, _steps.Span.__enter__, _steps.Span.__exit__):
        _skip(call.__code__, with_callees=True)
        vars(call)["_torchdynamo_disable"] = True  # a plain graph break, with no warning about ctypes


@guarded("the torch.compile hooks")
def _show_original(variable: Any, /, *_args: Any, **_kwargs: Any) -> None:
    if type(variable.fn) is FunctionType:
        variable.fn = trampoline.originals.get(variable.fn, variable.fn)


def install(dynamo: Any) -> None:
    if trampoline.originals:
        patch.after(dynamo.variables.UserFunctionVariable, "__init__", _show_original)
