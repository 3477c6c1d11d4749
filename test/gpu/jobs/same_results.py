"""Prints what a seeded training run computes, and what its allocator did."""

import hashlib
import os

import torch

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
torch.manual_seed(1)
torch.use_deterministic_algorithms(True)
model = torch.nn.Sequential(
    *[torch.nn.TransformerEncoderLayer(256, 4, batch_first=True) for _ in range(2)]
).cuda()
optimizer = torch.optim.AdamW(model.parameters(), capturable=True)
batch, graph = torch.randn(16, 64, 256, device="cuda"), torch.cuda.CUDAGraph()


def step():
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


def show():
    torch.cuda.synchronize()
    weights = b"".join(weight.detach().cpu().numpy().tobytes() for weight in model.parameters())
    stats = torch.cuda.memory_stats()
    counts = [stats[f"{name}.all.allocated"] for name in ("allocation", "allocated_bytes", "reserved_bytes")]
    print(hashlib.sha1(weights).hexdigest(), *counts)


show()
torch.cuda.synchronize()
with torch.cuda.stream(torch.cuda.Stream()):
    for _ in range(30):
        step()
show()
with torch.cuda.graph(graph):
    step()
for _ in range(30):
    graph.replay()
show()
