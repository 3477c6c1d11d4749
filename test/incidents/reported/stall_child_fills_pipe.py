"""An evaluation script is started with its output piped, and polled. Nobody reads the pipe, so the
child blocks on it, while the parent wakes twenty times a second and is never quite idle.

Source: https://github.com/Kitware/dive/pull/381
"""

import os
import signal
import subprocess
import sys
import time

import torch


def evaluate():
    child = subprocess.Popen([sys.executable, "-c", "print('scored\\n' * 10**6)"], stdout=subprocess.PIPE)
    child.wait(timeout=3600)  # BLAME
    return child.stdout.read()


torch.set_num_threads(1)
model = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
signal.signal(signal.SIGALRM, lambda *_: os._exit(124))

for step in range(100):
    signal.alarm(10)
    opt.zero_grad()
    model(torch.randn(64, 8)).square().mean().backward()
    opt.step()
    if step == 60:
        evaluate()
    time.sleep(0.01)
