# /// script
# dependencies = ["transformers==5.27.1", "accelerate==1.16.0", "lightning==2.6.6", "torch==2.16.0", "numpy==2.4.6", "tensorboard==2.22.0", "mlflow-skinny==3.19.0", "wandb==0.32.0"]
# ///
"""A leak under `trainer` or `lightning`, with TensorBoard, MLflow and W&B on. `check` reads what each has stored."""

import os
import sys
import time
from pathlib import Path

os.environ |= {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_CONSOLE": "off",
    "WANDB_DISABLE_GIT": "true",
}
os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_TRACKING_URI": Path("mlruns").resolve().as_uri(),
}

import torch

kept = []


def loss_of(layer, batch):
    kept.append(torch.ones(2**18))  # BLAME
    time.sleep(0.02)
    return layer(batch).mean()


def with_trainer():
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, x):
            return {"loss": loss_of(super().forward, x)}

    arguments = transformers.TrainingArguments(
        "out",
        max_steps=300,
        logging_steps=50,
        report_to=["tensorboard", "mlflow", "wandb"],
        save_strategy="no",
        use_cpu=True,
    )
    transformers.Trainer(Model(8, 1), arguments, train_dataset=[{"x": torch.zeros(8)}] * 64).train()


def with_lightning():
    import lightning
    from lightning.pytorch import loggers

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 1)

        def training_step(self, batch):
            return loss_of(self.layer, batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    all_three = [
        loggers.TensorBoardLogger("out"),
        loggers.MLFlowLogger(tracking_uri=os.environ["MLFLOW_TRACKING_URI"]),
        loggers.WandbLogger(),
    ]
    trainer = lightning.Trainer(
        max_epochs=1, logger=all_three, enable_checkpointing=False, enable_progress_bar=False
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(300, 8)))


def check():
    import mlflow
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    board = EventAccumulator(str(next(Path().glob("**/events.out.*")).parent)).Reload()
    (tag,) = (tag for tag in board.Tags()["scalars"] if tag.endswith("memvigil/resident_bytes"))
    assert board.Scalars(tag)[-1].value - board.Scalars(tag)[0].value > 200 * 2**20
    assert any(
        b"`kept`" in board.Tensors(tag)[0].tensor_proto.string_val[0] for tag in board.Tags()["tensors"]
    )

    (run,) = mlflow.search_runs(search_all_experiments=True, output_format="list")
    assert len(mlflow.MlflowClient().get_metric_history(run.info.run_id, "memvigil/resident_bytes")) >= 6
    assert any("`kept`" in path.read_text() for path in Path("mlruns").glob("**/memvigil/*-leak*.txt"))

    stored = next(Path().glob("wandb/offline-*/*.wandb")).read_bytes()
    assert b"memvigil/resident_bytes" in stored and b"`kept`" in stored


{"trainer": with_trainer, "lightning": with_lightning, "check": check}[sys.argv[1]]()
