# /// script
# dependencies = ["lightning==2.6.6", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""Lightning with its own CSV logger, and no word of memvigil in the script."""

import time

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch):
        time.sleep(0.01)
        loss = self.layer(batch).mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


logger = lightning.pytorch.loggers.CSVLogger(".", name="logs", version=0)
trainer = lightning.Trainer(
    max_epochs=1, logger=logger, enable_checkpointing=False, enable_progress_bar=False
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(200, 8)))
