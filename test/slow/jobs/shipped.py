"""Ships a half-trained job by value, as submitit and Ray do, to a Python that has no memvigil."""

import subprocess
import sys

import cloudpickle
import torch
import toy

REMOTE = """
import importlib.util, pickle, sys
assert importlib.util.find_spec("memvigil") is None
print(pickle.load(sys.stdin.buffer)())
"""


class Sign(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight.sub_(weight.grad.sign(), alpha=1e-3)


def epoch():
    model.train()
    for batch in loader:
        toy.update(model, optimizer, batch)
    return toy.digest(model.eval())


model, _ = toy.problem()
optimizer, loader = Sign(model.parameters(), {}), torch.utils.data.DataLoader(toy.rows(200), batch_size=8)
print(epoch(), flush=True)
cloudpickle.register_pickle_by_value(toy)
subprocess.run([sys.executable, "-c", REMOTE], input=cloudpickle.dumps(epoch), env={}, check=True)
