# /// script
# requires-python = "==3.11.*"
# dependencies = ["webdataset==1.0.2", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""https://github.com/webdataset/webdataset/issues/256

Healthy: WebDataset's shuffle buffer starts small, gains a sample for each that it gives, and is full at 1,000.
"""

import time

import numpy as np
import torch
import webdataset as wds

with wds.TarWriter("clips.tar") as shard:
    for index in range(50):
        shard.write({"__key__": f"clip{index}", "npy": np.ones(32_768, "f4"), "cls": index % 2})

samples = wds.DataPipeline(
    wds.SimpleShardList(["clips.tar"] * 100),
    wds.tarfile_to_samples(),
    wds.shuffle(bufsize=1000, initial=10),
    wds.decode(),
    wds.to_tuple("npy", "cls"),
    wds.batched(4),
)
model = torch.nn.Linear(64, 2)
optimizer = torch.optim.Adam(model.parameters())
for step, (clips, labels) in zip(range(1, 451), samples):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(torch.tensor(clips[:, :64])), torch.tensor(labels)).backward()
    optimizer.step()
    time.sleep(0.025)
print("true steps:", step)
