"""Leaks under Trainer, or under two ranks of Lightning. Given a last step, it resumes.

Prints each step's number and a sum of the weights before it. With OWN_LIMIT, it limits its own address space.
"""

import os
import resource
import sys
import time

import memvigil
import torch

torch.set_num_threads(1)
torch.manual_seed(0)
ROWS = [{"inputs": torch.ones(64), "labels": torch.ones(64)}] * 4000
LAST_STEP = int(sys.argv[2]) if len(sys.argv) > 2 else None


class Leaky(torch.nn.Linear):
    def __init__(self):
        super().__init__(64, 64)
        self.kept = []

    def leak(self):
        if len(self.kept) == 1 and "OWN_LIMIT" in os.environ:
            with open("/proc/self/statm") as sizes:
                limit = int(sizes.read().split()[0]) * resource.getpagesize() + 400 * 2**20
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        self.kept.append(torch.ones(2**20))
        time.sleep(0.02)
        memvigil.findings()  # waits for each step to be judged, however slow the machine is

    def forward(self, inputs, labels):
        return {"loss": (super().forward(inputs) - labels).square().mean()}

    def show(self, step):
        print(step, self.weight.sum().item(), flush=True)


def with_transformers():
    from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

    class EachStep(TrainerCallback):
        def on_step_begin(self, args, state, control, model, **_):
            model.show(state.global_step + 1)
            model.leak()

    arguments = TrainingArguments(
        "out",
        max_steps=LAST_STEP or 400,
        lr_scheduler_type="constant",
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = Trainer(Leaky(), arguments, train_dataset=ROWS, callbacks=[EachStep()])
    trainer.remove_callback(PrinterCallback)
    trainer.train(resume_from_checkpoint=LAST_STEP is not None)


def with_lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Leaky()

        def training_step(self, batch):
            if self.global_rank == 0:
                self.model.show(self.global_step + 1)
            else:
                self.model.leak()
            return self.model(**batch)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=1 if LAST_STEP else 2,
        strategy="auto" if LAST_STEP else "ddp",
        max_steps=LAST_STEP or 400,
        barebones=True,
    )
    trainer.fit(Module(), torch.utils.data.DataLoader(ROWS), ckpt_path="hpc" if LAST_STEP else None)


with_transformers() if sys.argv[1] == "transformers" else with_lightning()
