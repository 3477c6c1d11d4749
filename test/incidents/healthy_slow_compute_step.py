"""Healthy: one step takes 8 s, hundreds of times longer than the others, because it
refreshes a preconditioner. The process is computing throughout, not stuck."""

import time

import torch

torch.set_num_threads(1)
model = torch.nn.Linear(512, 1)
opt = torch.optim.SGD(model.parameters(), lr=1e-3)


def refresh_preconditioner(seconds):
    a, basis, scratch = torch.randn(512, 512), torch.eye(512), torch.empty(512, 512)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        torch.mm(a, basis, out=scratch)
        torch.div(scratch, scratch.norm(), out=basis)


for step in range(160):
    opt.zero_grad()
    model(torch.randn(64, 512)).square().mean().backward()
    if step == 100:
        refresh_preconditioner(8)
    opt.step()
    time.sleep(0.015)
