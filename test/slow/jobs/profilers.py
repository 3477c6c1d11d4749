"""Trains under tracemalloc, cProfile, a line tracer and PyTorch's profiler, in turn."""

import cProfile
import pstats
import sys
import tracemalloc
from collections import Counter

import torch
import toy

model, optimizer = toy.problem()


def epoch():
    for batch in toy.rows(200).split(8):
        toy.update(model, optimizer, batch)


def trace(frame, event, _):
    lines[frame.f_lineno] += event == "line"
    return trace


epoch()
tracemalloc.start(10)
epoch()
kept = bytearray(2**22)
print(tracemalloc.take_snapshot().statistics("lineno")[0].traceback[0])
tracemalloc.stop()

with cProfile.Profile() as profile:
    epoch()
print(
    {name: row[0] for (file, _, name), row in sorted(pstats.Stats(profile).stats.items()) if "adam" in file}
)

lines = Counter()
sys.settrace(lambda frame, *_: trace if frame.f_code.co_filename == toy.__file__ else None)
epoch()
sys.settrace(None)
print(lines)

with torch.profiler.profile(profile_memory=True, with_stack=True, record_shapes=True) as profile:
    epoch()
print(
    sorted(
        (row.key, row.count, row.cpu_memory_usage) for row in profile.key_averages() if "aten::" in row.key
    )
)
print(toy.digest(model))
