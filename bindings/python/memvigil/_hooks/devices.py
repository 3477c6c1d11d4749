"""Polls the device allocators that the library's hooks cannot see into.

That is JAX's always, and PyTorch's where the allocators are not hooked. No back end is ever started.
"""

from __future__ import annotations

import atexit
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _steps
from .._guard import guarded
from .._native import encode, library
from . import patch

_guard = guarded("the polling of device memory")

_LEAST_SECONDS_AT_STEPS = 0.005
_SECONDS_WITHOUT_STEPS = 0.5
_JAX_STATISTICS = ("bytes_in_use", "pool_bytes", "bytes_limit", "peak_bytes_in_use")
_SIZE_IN_ERROR = re.compile(r"allocate\D{0,16}(\d+(?:\.\d+)?) ?([KMGTP]?)")


class _Pool(NamedTuple):
    allocator: bytes
    device: int
    live: int
    reserved: int  # 0 if unknown, as are the rest
    limit: int = 0
    peak: int = 0


class _Poller:
    """Reads at steps, where the figures are comparable, and by the clock while there are none."""

    def __init__(self) -> None:
        self._readers: list[Callable[[], list[_Pool]]] = []
        self._polled = 0.0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="memvigil-devices", daemon=True)

    def add(self, reader: Callable[[], list[_Pool]]) -> None:
        self._readers.append(reader)
        if len(self._readers) == 1:
            self._thread.start()
            _steps.after_step.append(lambda: self.poll(_LEAST_SECONDS_AT_STEPS))
            atexit.register(guarded("the end of polling")(self._stop))
            os.register_at_fork(after_in_child=self._readers.clear)  # a child may not touch the devices

    @_guard
    def poll(self, unless_within: float = 0) -> list[_Pool]:
        if time.monotonic() - self._polled < unless_within:
            return []
        self._polled = time.monotonic()
        pools = [pool for reader in self._readers for pool in reader()]
        for pool in pools:
            library().set_pool(pool.allocator, pool.device, pool.live, pool.reserved, pool.limit)
            library().set_pool_peak(pool.device, pool.peak)
        return pools

    def _run(self) -> None:
        while not self._stopped.wait(_SECONDS_WITHOUT_STEPS):
            self.poll(_SECONDS_WITHOUT_STEPS * 0.9)

    def _stop(self) -> None:
        self._stopped.set()
        self._thread.join(1)  # a daemon thread that returns from C++ during shutdown aborts the process
        _report_fatal_shortage(getattr(sys, "last_value", None))


_poller = _Poller()


def requested_bytes(message: str) -> int:
    """The size in an error such as "trying to allocate 7.45GiB", or 0."""
    match = _SIZE_IN_ERROR.search(message)
    return int(float(match[1]) * 1024 ** " KMGTP".index(match[2] or " ")) if match else 0


@_guard
def _report_fatal_shortage(error: BaseException | None) -> None:
    """JAX runs out inside its own pool, where no driver call fails."""
    message = next(iter(BaseException.args.__get__(error)), None) if error is not None else None  # type: ignore[attr-defined]
    if error is None or type(message) is not str or not re.match("(?s)RESOURCE_EXHAUSTED.*allocat", message):
        return
    pools = [pool for pool in _poller.poll() or () if pool.allocator == b"JAX"]
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if pools and frames:
        code, line = next((one for one in frames[::-1] if "-packages/" not in one[0].co_filename), frames[-1])
        device = max(pools, key=lambda pool: pool.live).device
        place = encode(code.co_filename), line or 0, encode(code.co_name)
        library().pool_exhausted(device, requested_bytes(message), *place)


def _jax_pools(devices: dict[int, Any]) -> list[_Pool]:
    readings = ((ordinal, device.memory_stats()) for ordinal, device in devices.items())
    return [
        _Pool(b"JAX", ordinal, *(max(stats.get(name, 0), 0) for name in _JAX_STATISTICS))
        for ordinal, stats in readings
        if stats
    ]


@_guard
def _on_jax_backend(client: Any, /, *_args: Any, **_kwargs: Any) -> None:
    # A GPU goes by its CUDA ordinal, as it does in the driver's ledger.
    devices = {
        device.local_hardware_id if device.platform == "gpu" else index: device
        for index, device in enumerate(client.local_devices())
    }
    if _jax_pools(devices):
        _poller.add(lambda: _jax_pools(devices))


def install_jax(jax: Any) -> None:
    bridge = jax._src.xla_bridge
    for client in list(bridge._backends.values()):
        _on_jax_backend(client)
    patch.on_result(bridge, "_init_backend", _on_jax_backend)


def _current(statistic: Any) -> int:
    return int(statistic["all"]["current"])


def _torch_pools(cuda: Any) -> list[_Pool]:
    readings = ((index, cuda.memory_stats_as_nested_dict(index)) for index in range(cuda.device_count()))
    pools = (
        _Pool(b"PyTorch", index, _current(stats["allocated_bytes"]), _current(stats["reserved_bytes"]))
        for index, stats in readings
        if stats
    )
    return [pool for pool in pools if pool.reserved]


def install_torch(torch: Any) -> None:
    @_guard
    def on_cuda_started() -> None:
        if not library().query("snapshot")["interposed"]:
            _poller.add(lambda: _torch_pools(torch.cuda) if torch.cuda.is_initialized() else [])

    torch.cuda._lazy_call(on_cuda_started)
