"""What the memvigil command says of this kernel, and of the one before it."""

from __future__ import annotations

import contextlib
import hashlib
import html
import json
import os
import stat
import subprocess
import sys
import tempfile
from typing import Any

from .._native import MemvigilError, command_path, library
from .._records import finding_from


def _report(state: dict[str, Any], *flags: str) -> str:
    command = command_path()
    if command is None:
        raise MemvigilError("this package has no command beside it: install memvigil with pip or CMake")
    words = [command, "report", state["directory"], "--run", state["run_id"], *flags]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode != 0:
        raise MemvigilError(done.stderr.strip())
    return done.stdout


def show(state: dict[str, Any], flags: list[str]) -> None:
    if flags != ["--html"]:
        print(_report(state, *flags), end="")
        return
    page = html.escape(_report(state, "--html"))
    frame = f'<iframe sandbox="allow-scripts" srcdoc="{page}" width="100%" height="800"></iframe>'
    sys.modules["IPython.display"].display({"text/html": frame}, raw=True)


def _note_path(shell: Any) -> str | None:
    """A kernel that is restarted keeps its connection file. Anyone may have made the folder."""
    connection = shell.config.get("IPKernelApp", {}).get("connection_file")
    folder = os.path.join(tempfile.gettempdir(), f"memvigil-kernels-{os.geteuid()}")
    os.makedirs(folder, 0o700, exist_ok=True)
    status = os.lstat(folder)
    if not connection or not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        return None
    return os.path.join(folder, hashlib.sha256(os.fsencode(connection)).hexdigest()[:16])


def death_of_last_kernel(shell: Any) -> str:
    """Also leaves a note of this kernel for the next."""
    last = None
    with contextlib.suppress(OSError):
        if (path := _note_path(shell)) is None:
            return ""
        with contextlib.suppress(FileNotFoundError, ValueError), open(path) as note:
            last = json.load(note)
        state = library().query("snapshot")
        with open(path, "w") as note:
            json.dump({"directory": state["directory"], "run_id": state["run_id"], "pid": os.getpid()}, note)
    try:
        findings = json.loads(_report(last, "--json"))["findings"] if last else []
    except MemvigilError:  # its run files have been cleaned away
        return ""
    deaths = [one for one in findings if one["kind"] == "killed" and last and one["pid"] == last["pid"]]
    if not deaths or last is None:
        return ""
    notes = "".join(f"\n  {note['label']:<6}{note['text']}" for note in deaths[0]["notes"])
    return (
        f"memvigil: the kernel before this one was {finding_from(deaths[0])}{notes}\n"
        f"  see   memvigil report {last['directory']}\n"
    )
