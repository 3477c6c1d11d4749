"""Runs out of memory beside a second process that holds most of the GPU."""

import subprocess
import sys

import pytest
import story
import torch

HOG = """
import sys, torch
held = torch.empty(torch.cuda.mem_get_info()[0] * 8 // 10, dtype=torch.uint8, device="cuda")
print(flush=True)
sys.stdin.read()
"""


def crowded():
    torch.empty(1, device="cuda")
    with subprocess.Popen([sys.executable, "-c", HOG], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hog:
        assert hog.stdout.readline()
        story.expect_silence(after_seconds=story.DEFERRAL)
        assert story.series("device:0.others") > torch.cuda.mem_get_info()[1] // 2, "NVML was not read"
        with pytest.raises(torch.cuda.OutOfMemoryError):
            torch.empty(torch.cuda.mem_get_info()[1] // 5, dtype=torch.uint8, device="cuda")
        story.expect("alloc_failed", cause="neighbour")


story.run(globals())
