"""Resumes a Trainer and a Lightning job, and prints as JSON the steps and phases that memvigil saw."""

import inspect
import json

import lightning
import memvigil
import torch
from transformers import Trainer, TrainerCallback, TrainingArguments

torch.set_num_threads(1)
ROWS = [{"inputs": torch.ones(2), "labels": torch.ones(1)}] * 64
seen = {}


def note(name):
    now = memvigil.snapshot()
    seen.setdefault(name, []).append([now.step, now.step_source, now.phase])
    epoch_end = memvigil._native.library().query("snapshot")["plan"]["epoch_end"]
    seen.setdefault(f"{name} plan", []).append([now.planned_steps, epoch_end])


class Regression(torch.nn.Linear):
    kept = None

    def forward(self, inputs, labels):
        if self.kept is not None and not self.training:
            self.kept.append(torch.ones(2**21))  # BLAME
        return {"loss": (super().forward(inputs) - labels).square().mean()}


class Notes(TrainerCallback):
    def on_evaluate(self, *_, **__):
        note("trainer eval")
        assert memvigil.flush(60)  # or quick steps could outrun the verdict

    def on_log(self, *_, logs, **__):
        if "train_runtime" in logs:
            note("trainer end")


def trainer(steps, model, **options):
    arguments = TrainingArguments(
        "out",
        max_steps=steps,
        gradient_accumulation_steps=2,
        eval_strategy="steps",
        eval_steps=4,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        **options,
    )
    return Trainer(model, arguments, train_dataset=ROWS, eval_dataset=ROWS[:1], callbacks=[Notes()])


class Pair(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.layer = torch.nn.Linear(2, 1)

    def configure_optimizers(self):
        return [torch.optim.SGD([weight], lr=0) for weight in self.parameters()]

    def training_step(self, batch):
        for optimizer in self.optimizers():
            self.manual_backward(self.layer(batch).sum())
            optimizer.step()

    def validation_step(self, _):
        note("lightning eval")

    def on_save_checkpoint(self, _):
        note("lightning save")


class Single(Pair):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = True

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)

    def training_step(self, batch):
        return self.layer(batch).sum()


def fit(module, epochs, checkpoint=None, **options):
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    fitter = lightning.Trainer(
        max_epochs=epochs, num_sanity_val_steps=0, accelerator="cpu", **quiet, **options
    )
    fitter.fit(module, torch.ones(6, 1, 2), torch.ones(1, 1, 2), ckpt_path=checkpoint)
    return fitter


fit(Pair(), 1).save_checkpoint("pair.ckpt")
fit(Single(), 1, accumulate_grad_batches=3)
fit(Pair(), 2, "pair.ckpt")

# As in a subclass whose train() does not call Trainer's.
inspect.unwrap(Trainer.train)(trainer(8, Regression(2, 1), save_steps=4))
leaky = Regression(2, 1)
leaky.kept = []
trainer(140, leaky, save_strategy="no").train(resume_from_checkpoint="out/checkpoint-4")
print(json.dumps(seen))
