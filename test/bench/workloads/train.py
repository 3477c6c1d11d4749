"""A small transformer whose short steps magnify any overhead. Prints mean milliseconds per step."""

import sys
import time

import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(1)
steps, warm_up = int(sys.argv[1]) if len(sys.argv) > 1 else 100, 10
layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True)
model = nn.Sequential(nn.Embedding(1000, 64), nn.TransformerEncoder(layer, 4), nn.Linear(64, 1000))
optimizer = torch.optim.AdamW(model.parameters())
for step in range(warm_up + steps):
    if step == warm_up:
        start = time.perf_counter()
    tokens = torch.randint(1000, (8, 32))
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"{(time.perf_counter() - start) / steps * 1e3:.3f}")
