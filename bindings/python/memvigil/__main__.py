"""The `memvigil` command of a wheel, which hands over to the real one."""

from __future__ import annotations

import os
import signal
import sys

from ._native import command_path


def initial_environment() -> dict[bytes, bytes]:
    """Python adds LC_CTYPE to its own, and the job would get that too."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, _, value in entries if name}


def main() -> None:
    if command := command_path():
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the job would too
            signal.signal(number, signal.SIG_DFL)
        os.execve(command, [command, *sys.argv[1:]], initial_environment())
    sys.exit("memvigil: this package has no command beside it: install memvigil with pip or CMake")


if __name__ == "__main__":
    main()
