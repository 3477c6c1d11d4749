"""Delivers findings to Python callbacks.

The library's thread only queues them. So a callback that hangs cannot keep that thread inside an interpreter
that is shutting down.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import queue
import threading
import traceback
from collections.abc import Callable
from typing import Any

from ._guard import guarded, warn
from ._native import FindingCallback, library
from ._records import Finding, finding_from

_SECONDS_AT_EXIT = 2.0


class Subscription:
    """Lasts until remove(), or the end of a `with` block. Dropping the object does not end it."""

    def __init__(self, callback: Callable[[Finding], object]) -> None:
        self._callback = callback

    def remove(self) -> None:
        with contextlib.suppress(ValueError):
            COURIER.subscriptions.remove(self)

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *_: object) -> None:
        COURIER.wait(_SECONDS_AT_EXIT)
        self.remove()

    def _deliver(self, finding: Finding) -> None:
        seconds = library().action_timeout()
        complaint = (
            f"a callback of on_finding() has not returned after {seconds:g} s, and holds up the others"
        )
        overdue = threading.Timer(min(seconds, threading.TIMEOUT_MAX), warn, [complaint])
        with contextlib.suppress(RuntimeError):  # no thread can start at exit
            overdue.start()
        try:
            self._callback(finding)
        except BaseException:  # sys.exit() too, which would end only this thread
            warn(
                "a callback of on_finding() failed, and the job goes on:\n" + traceback.format_exc().rstrip()
            )
        overdue.cancel()


class _Courier:
    def __init__(self) -> None:
        self._receiver = FindingCallback(self._receive)  # the library holds its address
        self._has_stopped = False
        self.reset()

    def reset(self) -> None:
        self.subscriptions: list[Subscription] = []
        self._queue: queue.SimpleQueue[bytes | threading.Event] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._handle = 0

    def subscribe(self, callback: Callable[[Finding], object]) -> Subscription:
        with self._lock:
            if not self._handle and not self._has_stopped:
                self._start()
            self.subscriptions.append(Subscription(callback))
            return self.subscriptions[-1]

    def wait(self, seconds: float) -> bool:
        """Until the library has judged every step, and the callbacks have returned."""
        flushed: bool = library().flush(seconds) == 0
        if self._thread is None or self._thread is threading.current_thread():
            return flushed
        self._queue.put(reached := threading.Event())
        return reached.wait(seconds) and flushed

    def after_fork(self) -> None:
        if self._handle:
            library().remove_callback(self._handle)
        self.reset()

    def _start(self) -> None:
        self._handle = library().on_finding(self._receiver, None)
        if self._handle:  # or the library is passive, and has said so
            self._thread = threading.Thread(target=self._run, name="memvigil-callbacks", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """The library has findings after the interpreter is gone, and a call to Python would then crash."""
        self._has_stopped = True
        if not self._handle:
            return
        try:
            self.wait(_SECONDS_AT_EXIT)
        finally:  # Ctrl-C may cut the wait short
            library().remove_callback(self._handle)

    def _receive(self, finding: Any, _context: object) -> None:
        self._queue.put(finding.contents.json)

    def _run(self) -> None:
        while True:
            item = self._queue.get()
            if isinstance(item, threading.Event):
                item.set()
                continue
            finding = finding_from(json.loads(item))
            for subscription in self.subscriptions[:]:
                subscription._deliver(finding)


COURIER = _Courier()
atexit.register(COURIER.stop)
os.register_at_fork(after_in_child=guarded("callbacks after a fork")(COURIER.after_fork))
