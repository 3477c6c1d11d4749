# /// script
# requires-python = ">=3.11"
# dependencies = ["lightning==2.6.6", "torchmetrics==1.9.0", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""Lightning with a 500-class torchmetrics AUROC on training and long validation epochs, reset each epoch."""

import sys

import lightning as L
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAUROC

CLASSES = int(sys.argv[1]) if len(sys.argv) > 1 else 500


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, CLASSES))
        self.train_auroc = MulticlassAUROC(CLASSES)
        self.val_auroc = MulticlassAUROC(CLASSES)

    def training_step(self, batch, _):
        logits = self.net(batch[0])
        self.train_auroc.update(logits.detach(), batch[1])
        self.log("train_auroc", self.train_auroc, on_step=False, on_epoch=True)
        return torch.nn.functional.cross_entropy(logits, batch[1])

    def validation_step(self, batch, _):
        self.val_auroc.update(self.net(batch[0]), batch[1])
        self.log("val_auroc", self.val_auroc)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def loader(batches):
    n = batches * 128
    return DataLoader(TensorDataset(torch.randn(n, 32), torch.randint(CLASSES, (n,))), batch_size=128)


trainer = L.Trainer(max_epochs=3, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(Model(), loader(400), loader(200))
print("true steps:", trainer.global_step)
