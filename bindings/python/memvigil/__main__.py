"""The `memvigil` command of a wheel, which hands over to the real one."""

from __future__ import annotations

import os
import signal
import sys

from ._native import command_path


def main() -> None:
    if command := command_path():
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the job would too
            signal.signal(number, signal.SIG_DFL)
        os.execv(command, [command, *sys.argv[1:]])
    sys.exit("memvigil: this package has no command beside it: install memvigil with pip or CMake")


if __name__ == "__main__":
    main()
