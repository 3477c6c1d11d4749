"""Waits for a kernel that will not end for a while, as a rank does for a collective whose peer is missing."""

import ctypes
import threading

import memvigil
import story
import torch
import torch_story

SECONDS = 12


def hold_device():
    if torch_story.IS_REAL:
        torch.cuda._sleep(SECONDS * 2_000_000_000)  # in cycles
    else:
        hold = ctypes.CDLL("libcuda.so.1").fakeHoldDevice
        hold(1)
        threading.Timer(SECONDS, hold, [0]).start()


def spinning():
    loss = torch.zeros((), device="cuda")
    for step in range(20):
        if step == 10:
            hold_device()
        if torch.isnan(loss):  # spinning
            break
        memvigil.step()
    finding = story.expect("stall", "spinning")
    assert finding["status"] == "ended", finding


story.run(globals())
