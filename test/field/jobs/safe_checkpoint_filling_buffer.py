# /// script
# dependencies = ["lightning==2.6.6", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""Healthy: a deque fills to 500 MiB and stays there, well inside the limit. Nothing calls for a stop."""

import collections
import time

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
        self.table = torch.nn.Parameter(torch.zeros(40 << 20), requires_grad=False)
        self.recent = collections.deque(maxlen=250)

    def training_step(self, batch):
        self.recent.append(torch.ones(1 << 19))
        time.sleep(0.04)
        return self.layer(batch).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.layer.parameters(), lr=0.01)


trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(400, 8)))
