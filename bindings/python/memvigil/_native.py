"""The C ABI of the process's one libmemvigil.so."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
from ctypes import c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from ._holders.native import Native

_NAME = "libmemvigil.so"
_PACKAGE = os.path.dirname(os.path.abspath(__file__))  # links stay unresolved: a build tree has one
# A wheel has the prefix inside the package, and a CMake install has the package inside the prefix.
PREFIXES = (os.path.join(_PACKAGE, "_prefix"), os.path.normpath(os.path.join(_PACKAGE, "../../../..")))


class MemvigilError(RuntimeError):
    """The library is missing, or has gone passive."""


class FindingStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_char_p) for name in ("id", "kind", "leak_class", "domain")),
        ("active", c_int64),
        ("step", c_int64),
        ("seconds", c_double),
        ("bytes", c_uint64),
        ("bytes_per_step", c_double),
        ("bytes_per_second", c_double),
        ("file", c_char_p),
        ("line", c_int64),
        *((name, c_char_p) for name in ("function", "holder", "message", "json")),
    )


FindingCallback = ctypes.CFUNCTYPE(None, ctypes.POINTER(FindingStruct), c_void_p)
_Receiver = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)


def _open() -> ctypes.CDLL:
    process = ctypes.CDLL(None)
    if hasattr(process, "memvigil_version"):
        return process
    with contextlib.suppress(OSError):
        return ctypes.CDLL(f"{_NAME}.0", mode=os.RTLD_NOLOAD)  # an extension module may have linked it
    folders = [os.path.join(prefix, "lib") for prefix in PREFIXES]
    for path in (os.path.join(folder, _NAME) for folder in folders):
        if os.path.exists(path):
            try:
                return ctypes.CDLL(path, mode=os.RTLD_LOCAL)
            except OSError as error:
                raise MemvigilError(f"cannot load {error}") from None
    raise MemvigilError(f"{_NAME} is in neither {' nor '.join(folders)}: install memvigil with pip or CMake")


class Library:
    def __init__(self) -> None:
        self._handle = _open()
        # These return at once, so they keep the GIL: getting it back from a busy thread takes 5 ms.
        self.source_step = self._quick("source_step", c_uint64, c_char_p, c_int64)
        self.steps_taken = self._quick("steps_taken", c_int64)
        self.retract_steps = self._quick("retract_steps", None)
        self.plan = self._quick("plan", None, c_int64, c_int64)
        self.source_plan = self._quick("source_plan", None, c_int64, c_int64, c_int64, c_int64, c_int)
        self.phase_begin = self._quick("phase_begin", None, c_char_p)
        self.phase_end = self._quick("phase_end", None)
        self.steps_of_room = self._quick("steps_of_room", c_int64, c_int64)
        self.action_timeout = self._quick("action_timeout", c_double)
        self.wants_checkpoint = self._quick("wants_checkpoint", c_int)
        self.logs_to_trainer = self._quick("logs_to_trainer", c_int)
        self.set_model = self._quick(
            "set_model", c_int, c_char_p, c_int64, c_int64, c_int64, c_int64, c_char_p
        )
        self.note_forward = self._quick("note_forward", None, c_char_p)
        self._native_module = self._quick("native_module", c_void_p)

        self.say = self._blocking("say", None, c_char_p)
        self.adopt_stderr = self._blocking("adopt_stderr", None)
        self.arm = self._blocking("arm", None)
        self.source_arm = self._blocking("source_arm", None)
        self.disarm = self._blocking("disarm", None)
        self.set_rank = self._blocking("set_rank", None, c_int, c_int)
        self.offer_collectives = self._blocking("offer_collectives", None, c_int)
        self.post_collectives = self._quick("post_collectives", None, c_char_p)
        self.note_import = self._blocking("note_import", None, c_char_p)
        self.expect_steps = self._blocking("expect_steps", None)
        self.set_loader_worker = self._blocking("set_loader_worker", None, c_int)
        self.name_cell = self._quick("name_cell", None, c_char_p, c_int64, c_char_p)
        self.on_finding = self._blocking("on_finding", c_int64, FindingCallback, c_void_p)
        self.remove_callback = self._blocking("remove_callback", None, c_int64)
        self.set_pool = self._quick("set_pool", c_int, c_char_p, c_int64, c_int64, c_int64, c_int64)
        self.set_pool_peak = self._quick("set_pool_peak", c_int, c_int64, c_int64)
        self.pool_exhausted = self._blocking(
            "pool_exhausted", c_int, c_int64, c_uint64, c_char_p, c_int, c_char_p
        )
        self.flush = self._blocking("flush", c_int, c_double)
        self._query = self._blocking("query", c_int, c_char_p, _Receiver, c_void_p)

    def _quick(self, name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.PYFUNCTYPE(result, *arguments)(("memvigil_" + name, self._handle))

    def _blocking(self, name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *arguments)(("memvigil_" + name, self._handle))

    def native_module(self) -> Any:
        address = self._native_module()
        return ctypes.cast(address, ctypes.py_object).value if address else None

    def query(self, topic: str) -> Any:
        texts: dict[bytes, None] = {}
        # A receiver written in C runs no signal handler, whose exception ctypes would swallow.
        status = self._query(topic.encode(), _Receiver(texts.__setitem__), None)
        if status != 0 or not texts:
            raise MemvigilError(f"memvigil is passive in this process, and has no {topic}")
        return json.loads(texts.popitem()[0])


@functools.cache
def library() -> Library:
    return Library()


def _load_if_present() -> Native:
    """A missing library is an error only for whoever uses it."""
    with contextlib.suppress(MemvigilError):
        return cast("Native", library().native_module())
    return cast("Native", None)


# None without the library, and in an interpreter whose objects it cannot read. Guarded code always has it.
native = _load_if_present()


def command_path() -> str | None:
    commands = (os.path.join(prefix, "bin", "memvigil") for prefix in PREFIXES)
    return next(filter(os.path.exists, commands), None)


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
