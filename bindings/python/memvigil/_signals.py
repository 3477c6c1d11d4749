"""Tells the job's exceptions from memvigil's. The holder search uses it too, so it imports nothing."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_MOST_ARGUMENTS = 8


def is_own_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "memvigil"


def _is_handler(frame: FrameType, referents: Callable[[Any], list[Any]]) -> bool:
    """Python passes a handler the frame that it interrupts, so its frame refers to that one twice.

    Reading f_locals instead would refill the dict that the job got from locals().
    """
    passed: list[Any] = []
    for value in referents(frame):
        is_rest = type(value) is tuple and len(value) <= _MOST_ARGUMENTS
        passed += referents(value) if type(value).__name__ == "cell" else value if is_rest else [value]
    return frame.f_back is not None and sum(value is frame.f_back for value in passed) > 1


def came_from_a_handler(error: BaseException, referents: Callable[[Any], list[Any]]) -> bool:
    """Whether a signal handler raised it while memvigil's code ran, as one does on a timeout or preemption."""
    traceback = error.__traceback__
    while traceback is not None:
        frame = traceback.tb_frame
        if not is_own_frame(frame) and _is_handler(frame, referents):
            return True
        traceback = traceback.tb_next
    return False
