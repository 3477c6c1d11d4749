"""Where a census starts: the variables of running functions, and of modules."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from itertools import chain, compress, starmap
from types import FrameType, GeneratorType, ModuleType
from typing import Any, NamedTuple

from .._guard import is_own_frame
from .kinds import module_of, mro_of, name_of, subclasses_of

_CO_OPTIMIZED = 1
_globals_of = vars(ModuleType)["__dict__"].__get__  # a lazy module would import on any attribute


class Root(NamedTuple):
    name: str
    scope: str  # the function, for a local variable
    value: Any
    library: str = ""  # the package, for a variable that is not the job's to change


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib") + os.sep


def is_users(file: object) -> bool:
    if type(file) is not str or file.startswith(("<frozen", _standard_library())):
        return False
    return "/site-packages/" not in file and "/dist-packages/" not in file


def locals_of(frame: FrameType) -> dict[str, Any]:
    code, view = frame.f_code, frame.f_locals
    found = dict(view.items()) if code.co_flags & _CO_OPTIMIZED else {}
    # Before 3.13 the frame keeps this copy, and with it every value, until the function returns. Empty it,
    # unless the job has it from locals(), or a debugger or profiler would write it back.
    if found and type(view) is dict and sys.getrefcount(view) <= 3 and not _is_traced(frame):
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            view.pop(name, None)
    return found


def _is_traced(frame: FrameType) -> bool:
    for_threads = (vars(threading).get(name) for name in ("_trace_hook", "_profile_hook"))
    return any(hook is not None for hook in (frame.f_trace, sys.gettrace(), sys.getprofile(), *for_threads))


def _objects_of(classes: Iterable[type]) -> list[Any]:
    """Picks from the collector's objects within one call to C, so that no other thread runs meanwhile.

    They include any tuple that a thread is building, and CPython raises if it finds that one shared.
    """
    wanted = set(map(id, classes))
    everything: list[Any] = []
    gather = map(everything.extend, starmap(gc.get_objects, [()]))
    pick = compress(everything, map(wanted.__contains__, map(id, map(type, everything))))
    release = starmap(everything.clear, [()])
    return list(chain(gather, pick, release))[1:-1]


def _all_classes() -> list[type]:
    classes: list[type] = [object]
    seen = set()
    for kind in classes:
        for subclass in subclasses_of(kind):
            if id(subclass) not in seen:
                seen.add(id(subclass))
                classes.append(subclass)
    return classes


def _running_frames() -> Iterator[FrameType]:
    """Outermost first, since an outer variable is the more lasting name for a value."""
    innermost: FrameType | None
    for innermost in sys._current_frames().values():
        stack = []
        while innermost is not None:
            if not is_own_frame(innermost) or innermost.f_code.co_name == "assert_no_leak":
                stack.append(innermost)
            innermost = innermost.f_back
        yield from reversed(stack)


def _frame_roots(frame: FrameType, users: bool) -> Iterator[Root]:
    scope = getattr(frame.f_code, "co_qualname", frame.f_code.co_name).rpartition("<locals>.")[2]
    for name, value in locals_of(frame).items():
        if name == "self" and not users:  # the reader does not have that method in front of them
            yield Root(re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name_of(type(value))).lower(), "", value)
        else:
            yield Root(name, scope, value)


def _module_roots(name: str, variables: dict[Any, Any], library: str = "") -> Iterator[Root]:
    prefix = "" if name in ("__main__", "__mp_main__") else name + "."
    for key, value in list(variables.items()):
        if type(key) is str and not key.startswith("__"):
            yield Root(prefix + key, "", value, library)


class Roots:
    def __init__(self) -> None:
        self.namespaces: dict[str, dict[Any, Any]] = {}
        for name, module in list(sys.modules.items()):
            if any(base is ModuleType for base in mro_of(type(module))):
                with contextlib.suppress(AttributeError):
                    self.namespaces[name] = _globals_of(module)
        self.users_modules = {name for name in self.namespaces if self._is_users_module(name)}

    def _is_users_module(self, name: str) -> bool:
        if name.partition(".")[0] == "memvigil":
            return False
        return name == "__main__" or is_users(self.namespaces[name].get("__file__"))

    def users(self) -> Iterator[Root]:
        names = sorted(self.users_modules, key=lambda name: name != "__main__")
        for name in names:
            yield from _module_roots(name, self.namespaces[name])
        known = set(map(id, self.namespaces.values()))
        for frame in _running_frames():
            if is_users(frame.f_code.co_filename):
                yield from _frame_roots(frame, users=True)
                if id(frame.f_globals) not in known:  # a script under runpy, a profiler or exec
                    known.add(id(frame.f_globals))
                    yield from _module_roots("__main__", frame.f_globals)

    def library_frames(self) -> Iterator[Root]:
        for frame in _running_frames():
            if not is_users(frame.f_code.co_filename):
                yield from _frame_roots(frame, users=False)

    def generators(self) -> Iterator[Root]:
        """No variable need refer to one that a `for` loop is running."""
        for value in _objects_of([GeneratorType]):
            frame = value.gi_frame if is_users(value.gi_code.co_filename) else None
            if frame is not None and not is_own_frame(frame):
                yield from _frame_roots(frame, users=True)

    def users_instances(self) -> Iterator[Root]:
        """Likewise an iterator, or an object that only native code refers to."""
        instances = _objects_of(kind for kind in _all_classes() if module_of(kind) in self.users_modules)
        return (Root(f"<{name_of(type(value))} object>", "", value) for value in instances)

    def library_modules(self) -> Iterator[Root]:
        for name, variables in self.namespaces.items():
            package = name.partition(".")[0]
            if name not in self.users_modules and package != "memvigil":
                yield from _module_roots(name, variables, package)
