# /// script
# requires-python = ">=3.11"
# dependencies = ["fastai==2.8.12", "timm==1.0.32", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""fastai's lr_find and fit_one_cycle on a small timm ResNet, with forked loader workers and get_preds."""

import timm
import torch

if not hasattr(torch.jit, "script"):  # gone in torch 2.16, and fastai 2.8.12 still imports it
    torch.jit.script = lambda thing: thing
from fastai.data.core import DataLoaders
from fastai.data.load import DataLoader
from fastai.vision.all import Callback, CrossEntropyLossFlat, Learner, accuracy


class Count(Callback):
    steps = 0

    def after_step(self):
        Count.steps += 1


def loader(n, **options):
    return DataLoader(
        list(zip(torch.randn(n, 3, 32, 32), torch.randint(10, (n,)))), bs=8, num_workers=2, **options
    )


model = timm.create_model("test_resnet", num_classes=10)
learn = Learner(
    DataLoaders(loader(880, shuffle=True), loader(400)),
    model,
    loss_func=CrossEntropyLossFlat(),
    metrics=accuracy,
    cbs=Count(),
)
with learn.no_bar():
    learn.lr_find(show_plot=False, num_it=50)
    learn.fit_one_cycle(2, 1e-3)
    learn.get_preds()
print("true steps:", Count.steps)
