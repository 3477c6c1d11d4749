# gpu: 4000
"""The weights alone nearly fill the GPU, in bfloat16."""

import torch
import torch.distributed as dist
from _advice import advised
from _language_model import Model, tokens, train
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore

torch.set_default_dtype(torch.bfloat16)
model = Model(width=2048, layers=116)
if shards := int(advised(r"FSDP over (\d+) GPUs", 0)):
    model.to_empty(device="meta")
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=shards)
    with torch.device("cpu"):
        mesh = dist.device_mesh.init_device_mesh("cuda", (shards,))
    for part in (*model.blocks, model):
        fully_shard(part, mesh=mesh)
    model.to_empty(device="cuda")
train(model, tokens(1, 128))
