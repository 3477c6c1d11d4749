# /// script
# requires-python = "==3.11.*"
# dependencies = ["snntorch==0.9.1", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""https://github.com/jeshraghian/snntorch/issues/328

Cause: every neuron adds itself to the class's list SpikingNeuron.instances. Its last membrane potential has a graph,
which reaches the trial's weights and their gradients. So a search keeps every model that it has tried.
Verdict: a leak of one model a trial, held by SpikingNeuron.instances. The cure is to empty that list, as with --fixed.
"""

import sys

import snntorch
import torch
from torch import nn


def trial(decay):
    first, second = nn.Linear(784, 1500), nn.Linear(1500, 10)  # BLAME
    neurons = snntorch.Leaky(beta=decay)  # BLAME
    optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], 0.01)
    for step in range(5):
        x = torch.rand(16, 784)
        current, potential, votes = first(x), neurons.init_leaky(), 0
        for tick in range(4):
            spikes, potential = neurons(current, potential)
            votes = votes + second(spikes)
        loss = nn.functional.cross_entropy(votes, x[:, :10].argmax(1))
        optimizer.zero_grad()
        loss.backward()  # BLAME
        optimizer.step()
    return loss.item()


losses = {}
for decay in torch.linspace(0.5, 0.99, 110).tolist():
    losses[decay] = trial(decay)
    if "--fixed" in sys.argv:
        snntorch.SpikingNeuron.instances.clear()
print("trained; the best decay is", min(losses, key=losses.get))
