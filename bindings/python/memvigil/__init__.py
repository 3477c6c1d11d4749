"""Catches memory leaks in a training job, and names the line and the variable.

Importing this package hooks the process's allocators, and the frameworks that the job uses, so that steps count
themselves.
"""

from . import _hooks
from ._api import arm, disarm, findings, flush, history, on_finding, phase, plan, snapshot, step, watch
from ._callbacks import Subscription
from ._native import MemvigilError
from ._notebook import load_ipython_extension as load_ipython_extension
from ._notebook import watch_running_shell as _watch_running_shell
from ._records import Finding, Frame, HistoryPoint, Library, Part, Peak, Range, Snapshot

__all__ = [
    "Finding",
    "Frame",
    "HistoryPoint",
    "Library",
    "MemvigilError",
    "Part",
    "Peak",
    "Range",
    "Snapshot",
    "Subscription",
    "arm",
    "disarm",
    "findings",
    "flush",
    "history",
    "on_finding",
    "phase",
    "plan",
    "snapshot",
    "step",
    "watch",
]

_hooks.install()
_watch_running_shell()
