"""Runs out of memory beside a second process that holds most of the GPU."""

import os
import subprocess
import sys

import pytest
import story
import torch

HOG = """
import sys, torch
held = torch.empty(torch.cuda.mem_get_info()[0] * 8 // 10, dtype=torch.uint8, device="cuda")
if "idle" in sys.argv:
    del held
print(flush=True)
sys.stdin.read()
"""


def run_out_beside(*arguments, env=None):
    torch.empty(1, device="cuda")
    command = [sys.executable, "-c", HOG, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as hog:
        assert hog.stdout.readline()
        story.expect_silence(after_seconds=story.DEFERRAL)
        assert story.series("device:0.others") > torch.cuda.mem_get_info()[1] // 2, "NVML was not read"
        with pytest.raises(torch.cuda.OutOfMemoryError):
            torch.empty(torch.cuda.mem_get_info()[1] // 5, dtype=torch.uint8, device="cuda")


def crowded():
    run_out_beside(env={**os.environ, "MEMVIGIL_RUN_ID": "another-job"})
    assert story.expect("alloc_failed", cause="neighbour")["cure"] == "own_gpu"


def shared_within_the_job():
    run_out_beside("idle")
    assert story.expect("alloc_failed", cause="of idle cache")["cure"] == "empty_siblings_cache"


story.run(globals())
