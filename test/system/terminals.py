"""Runs a command on a real pseudo-terminal."""

import contextlib
import fcntl
import os
import struct
import subprocess
import termios

import pyte

COLUMNS = 160


def on_terminal(*command, env=None, on_output=lambda _: None, **options):
    """Return all that the command wrote. `on_output` is given what it has written so far."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 60, COLUMNS, 0, 0))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **(env or {})}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment, **options):
        os.close(theirs)
        written = b""
        with contextlib.suppress(OSError):  # EIO, once the command has closed its end
            while piece := os.read(ours, 65536):
                written += piece
                on_output(written)
    os.close(ours)
    return written.decode()


def screen_of(written):
    """Return the lines that a person would see."""
    screen = pyte.Screen(COLUMNS, 60)
    pyte.Stream(screen).feed(written)
    return [line.rstrip() for line in screen.display if line.strip()]
