"""Lightning with loader workers, validation and checkpoints, stopped and resumed."""

import lightning
import torch
import toy
from lightning.pytorch.callbacks import ModelCheckpoint


class Module(lightning.LightningModule):
    def __init__(self, rate=1e-3):
        super().__init__()
        self.save_hyperparameters()
        self.model, _ = toy.problem()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), self.hparams.rate)

    def training_step(self, batch):
        return toy.loss(self.model, batch)

    def validation_step(self, batch):
        self.log("loss", toy.loss(self.model, batch))


loader = torch.utils.data.DataLoader(toy.rows(200), batch_size=8, num_workers=2)
for epochs, checkpoint in ((2, None), (4, "out/last.ckpt")):
    trainer = lightning.Trainer(
        max_epochs=epochs,
        accelerator="cpu",
        callbacks=[ModelCheckpoint("out", monitor="loss", save_top_k=2, save_last=True)],
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(module := Module(), loader, loader, ckpt_path=checkpoint)
    print(trainer.global_step, toy.digest(module))
