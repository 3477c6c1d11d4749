# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.16.0", "numpy==2.4.6", "h5py==3.15.1"]
# ///
"""https://github.com/h5py/h5py/issues/2771 (and 2888)

Cause: h5py 3.15 loses a few small Python objects in nearly every call.
Verdict: a slow leak in the loader's worker, inside h5py, that no variable holds. Control: h5py==3.16.0.
"""

import time

import h5py
import numpy as np
import torch

with h5py.File("signals.h5", "w") as store:
    for index in range(256):
        store.create_dataset(str(index), data=np.random.rand(32).astype("f4")).attrs["label"] = index % 2


class Signals(torch.utils.data.Dataset):
    store = None

    def __len__(self):
        return 10_000_000

    def __getitem__(self, index):
        if self.store is None:
            self.store = h5py.File("signals.h5")
        signal = self.store[str(index % 256)]  # BLAME
        label = signal.attrs["label"]  # BLAME
        return signal[:], label  # BLAME


model = torch.nn.Linear(32, 2)
optimizer = torch.optim.Adam(model.parameters())
end = time.monotonic() + 40
for step, (x, y) in enumerate(torch.utils.data.DataLoader(Signals(), batch_size=128, num_workers=1)):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
    if time.monotonic() > end:
        break
print(step, "steps")
