# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""Dynamo must not trace, or warn about, memvigil's hooks."""

import warnings

import torch

warnings.simplefilter("error", UserWarning)
model = torch.nn.Linear(4, 1)
loader = torch.utils.data.DataLoader(torch.ones(8, 4), batch_size=2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


@torch.compile(backend="eager")
def epoch():
    for batch in loader:
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


epoch()
