"""A kernel that failed to compile raises the same stored exception at each call. Every raise lengthens
its traceback, whose frames keep that step's tensors.

Source: https://github.com/triton-lang/triton/pull/8115
"""

import time

import torch


class FusedKernel:
    def __init__(self):
        self.failure = NotImplementedError("this kernel does not compile here")

    def __call__(self, x):
        raise self.failure


def features(kernel):
    x = torch.randn(256, 1024)  # BLAME
    try:
        return kernel(x)
    except NotImplementedError:
        return x.relu()


torch.set_num_threads(1)
kernels = {"relu": FusedKernel()}
model = torch.nn.Linear(1024, 1)
opt = torch.optim.SGD(model.parameters(), lr=1e-4)

for step in range(250):
    opt.zero_grad()
    model(features(kernels["relu"])).square().mean().backward()
    opt.step()
    time.sleep(0.02)
