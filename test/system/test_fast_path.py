"""Pins the instructions that an unsampled call runs, so that any added cost is a visible change."""

import platform
import re
import subprocess

import pytest
from harness import LIBRARY

# With GCC 12 at -O2. A landing pad (endbr64), which some distributions add, is not counted.
MOST_INSTRUCTIONS = {"malloc": 4, "free": 7, "posix_memalign": 4, "calloc": 11, "realloc": 10}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the counts are for x86-64")
@pytest.mark.parametrize("function", MOST_INSTRUCTIONS)
def test_a_hook_runs_straight_to_its_tail_call(function):
    listing = subprocess.check_output(
        ["objdump", f"--disassemble={function}", "--no-show-raw-insn", LIBRARY], text=True
    )
    instructions = [
        line for line in re.findall(r"^\s+\w+:\t(.*)", listing, re.MULTILINE) if "endbr" not in line
    ]
    tail_call = next(index for index, line in enumerate(instructions) if re.match(r"jmp\s+\*", line))
    path = instructions[: tail_call + 1]
    assert len(path) <= MOST_INSTRUCTIONS[function], "\n".join(path)
    assert not any(line.startswith(("call", "lock", "push", "xchg")) for line in path)
