"""Inductor compiles a model and its optimizer from a cold cache, with its pool of compile workers."""

import os

os.environ.update(TORCHINDUCTOR_CACHE_DIR=os.path.abspath("cache"), TORCHINDUCTOR_COMPILE_THREADS="2")

import torch
import toy
from torch._dynamo.utils import counters
from torch._inductor.async_compile import AsyncCompile

# Only GPU kernels go to the workers by themselves.
assert AsyncCompile.process_pool().submit(os.getpid).result() != os.getpid()
model, optimizer = toy.problem()
loss, step = torch.compile(toy.loss), torch.compile(optimizer.step)
for batch in toy.rows(800).split(8):
    loss(model, batch).backward()
    step()
    optimizer.zero_grad()
torch.save(model.state_dict(), "out/model.pt")
print(
    toy.digest(model),
    dict(counters["frames"]),
    dict(counters["stats"]),
    sum(counters["graph_break"].values()),
)
