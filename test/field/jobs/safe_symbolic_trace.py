# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""A healthy job traces its model once for any batch size, under a torch.func transform, and then uses the graph."""

import sys

import torch
from torch.fx.experimental.proxy_tensor import make_fx

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Tanh(), torch.nn.Linear(512, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(4):
    model(torch.randn(512, 512)).square().mean().backward()
    optimizer.step()


def energy(weights, atoms):
    return torch.func.functional_call(model, weights, (atoms,)).sum() / atoms.shape[0]


function = {"functionalize": torch.func.functionalize(energy), "grad": torch.func.grad(energy, 1)}[
    sys.argv[1]
]
weights = {name: weight.detach() for name, weight in model.named_parameters()}
graph = make_fx(function, tracing_mode="symbolic")(weights, torch.randn(777, 512))
print("the traced size is baked in:", "777" in graph.code)
atoms = torch.randn(333, 512)
traced, eager = graph(weights, atoms), function(weights, atoms)
print("traced", traced.sum().item(), "eager", eager.sum().item())
sys.exit(not torch.allclose(traced, eager))
