# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""https://github.com/pytorch/pytorch/issues/11201

Cause: each tensor from a loader worker keeps a descriptor open, and the job stores one tiny tensor a step.
Verdict: descriptors grow by one a step towards the usual limit of 1,024, kept by `labels_seen`.
The cure is `.clone()`, as with --fixed.
"""

import resource
import sys
import time

import torch

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
data = torch.utils.data.TensorDataset(torch.randn(24_000, 16), torch.randint(2, (24_000,)))
model = torch.nn.Linear(16, 2)
optimizer = torch.optim.Adam(model.parameters())
labels_seen = []
for x, y in torch.utils.data.DataLoader(data, 16, num_workers=1):  # BLAME
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
    labels_seen.append(y.clone() if "--fixed" in sys.argv else y)  # BLAME
    time.sleep(0.005)
print(len(labels_seen), "steps")
