"""Tells a loop that runs once from one that an outer loop will start again, by the callers' bytecode."""

from __future__ import annotations

import dis
import functools
from types import CodeType, FrameType

from ._passive import entry, job_frames

_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_NEVER_FALL_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_")


@functools.lru_cache(maxsize=256)
def _is_in_loop(code: CodeType, offset: int) -> bool:
    """Whether the instruction can be reached from itself. A handler also jumps backward, and is no loop."""
    instructions = list(dis.get_instructions(code))
    index_at = {instruction.offset: index for index, instruction in enumerate(instructions)}
    here = max(index for start, index in index_at.items() if start <= max(offset, 0))

    def successors(index: int) -> list[int]:
        instruction = instructions[index]
        targets = [index_at[instruction.argval]] if instruction.opcode in _JUMPS else []
        stops = instruction.opname.startswith(_NEVER_FALL_THROUGH) and "_IF_" not in instruction.opname
        return targets if stops or index + 1 == len(instructions) else [*targets, index + 1]

    # A `for` that asks for its first item is the very loop in question, so only what follows it counts.
    pending = successors(here)[:1] if instructions[here].opname == "FOR_ITER" else successors(here)
    seen: set[int] = set()
    while pending and here not in seen:
        if (index := pending.pop()) not in seen:
            seen.add(index)
            pending += successors(index)
    return here in seen


def _is_entry(frame: FrameType, code: CodeType) -> bool:
    """Beyond it lie a notebook's loop over cells, or a forked child's parent."""
    place = code.co_name, entry(frame.f_globals, "__name__")
    return place in (("<module>", "__main__"), ("_bootstrap", "multiprocessing.process"))


class CallPath:
    """Where the calling thread is. It keeps no frame, and is cheap until asked."""

    def __init__(self) -> None:
        self._calls: list[tuple[CodeType, int]] = []
        for frame, code in job_frames():
            self._calls.append((code, frame.f_lasti))
            if _is_entry(frame, code):
                break
        self._repeats: bool | None = None

    def repeats(self) -> bool:
        if self._repeats is None:
            self._repeats = any(_is_in_loop(*call) for call in self._calls)
        return self._repeats
