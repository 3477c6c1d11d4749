"""Logs memory beside the loss, for TensorBoard.

    pip install tensorboard
    memvigil run -- python examples/dashboard.py runs/demo
    tensorboard --logdir runs/demo

With W&B, the same is `wandb.log(memvigil.snapshot().as_dict(), step=step)`.
"""

import sys

import memvigil
import torch
from torch.utils.tensorboard import SummaryWriter


def train(writer: SummaryWriter) -> None:
    model = torch.nn.Linear(64, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(1, 201):
        inputs = torch.randn(256, 64)
        loss = (model(inputs) - inputs[:, :1]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            for name, value in {"loss": loss.item(), **memvigil.snapshot().as_dict()}.items():
                writer.add_scalar(name, value, step)


if __name__ == "__main__":
    with (
        SummaryWriter(sys.argv[1] if len(sys.argv) > 1 else None) as writer,
        memvigil.on_finding(lambda finding: writer.add_text("memvigil", str(finding), finding.step)),
    ):
        train(writer)
