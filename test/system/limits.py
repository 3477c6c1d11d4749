"""Real limits for a test's own processes."""

import contextlib
import os
import time
from pathlib import Path

import pytest


def _own_cgroup():
    """Its folder, and the name of the file that sets a limit."""
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {controllers: path for _, controllers, path in rows}
    if "memory" in paths:
        return Path("/sys/fs/cgroup/memory" + paths["memory"]), "memory.limit_in_bytes"
    return Path("/sys/fs/cgroup" + paths.get("", "/")), "memory.max"


def _remove(folder):
    for _ in range(100):
        with contextlib.suppress(OSError):
            folder.rmdir()
            return
        time.sleep(0.05)
    folder.rmdir()


@contextlib.contextmanager
def cgroup_of(size):
    """Yields words that run a command in a new child of this process's cgroup, or None if none can be made."""
    parent, limit_file = _own_cgroup()
    folder = parent / f"memvigil-test-{os.getpid()}-{time.monotonic_ns()}"
    with contextlib.ExitStack() as cleanup:
        try:
            folder.mkdir()
            cleanup.callback(_remove, folder)
            (folder / limit_file).write_text(str(size))
            for name, value in (("memory.memsw.limit_in_bytes", size), ("memory.swap.max", 0)):
                if (folder / name).exists():
                    (folder / name).write_text(str(value))
            words = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder]
        except OSError:
            words = None
        yield words


@contextlib.contextmanager
def required_cgroup(size):
    with cgroup_of(size) as words:
        yield words or pytest.skip("no memory cgroup can be made here")


def under_address_limit(size):
    return ["sh", "-c", f'ulimit -v {size // 1024} && exec "$@"', "sh"]
