# /// script
# requires-python = "==3.11.*"
# dependencies = ["pytorch-ignite==0.5.5", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""https://github.com/pytorch/ignite/issues/309

Healthy: Ignite's EpochMetric keeps 75 MiB of predictions in each training epoch, and starts afresh in the next.
"""

import time

import torch
from ignite.engine import Engine
from ignite.metrics import EpochMetric

model = torch.nn.Linear(8, 1024)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data = torch.utils.data.TensorDataset(torch.randn(19_200, 8), torch.randint(1024, (19_200,)))


def train_step(engine, batch):
    logits = model(batch[0])
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(logits, batch[1]).backward()
    optimizer.step()
    time.sleep(0.025)
    return logits.detach(), batch[1]


trainer = Engine(train_step)
EpochMetric(lambda logits, labels: (logits.argmax(1) == labels).float().mean().item()).attach(
    trainer, "accuracy"
)
state = trainer.run(torch.utils.data.DataLoader(data, 128), max_epochs=3)
print("true steps:", state.iteration, state.metrics)
