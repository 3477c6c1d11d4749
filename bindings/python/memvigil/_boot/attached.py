"""Runs on a thread of its own in a Python that `memvigil attach` has entered, and imports the package."""

import importlib.util
import os
import sys
import time
from types import FrameType
from typing import Optional


def is_importing(frame: Optional[FrameType]) -> bool:
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def import_package() -> None:
    # A framework that is half imported cannot be hooked.
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and any(map(is_importing, sys._current_frames().values())):
        time.sleep(0.05)
    package = os.path.dirname(os.path.dirname(__file__))
    spec = importlib.util.spec_from_file_location("memvigil", os.path.join(package, "__init__.py"))
    if spec is None or spec.loader is None:
        raise ImportError(package)
    module = importlib.util.module_from_spec(spec)
    if sys.modules.setdefault("memvigil", module) is module:
        spec.loader.exec_module(module)


try:
    import_package()
except Exception as error:
    os.write(2, f"memvigil: warning: no step hooks: {error!r}\n".encode(errors="backslashreplace"))
