# gpu: 2048
# env: FAKE_GPU_SHARED=shared-gpu
"""Both ranks put their model on the first GPU."""

import os
import subprocess
import sys

import torch
from _advice import advised

rank = int(os.environ.get("RANK", "-1"))
if rank >= 0:
    if advised("set_device"):
        torch.cuda.set_device(rank)
    weights = torch.empty(1200 << 20, dtype=torch.uint8, device="cuda")
if rank < 1:
    environment = {**os.environ, "RANK": str(rank + 1), "WORLD_SIZE": "2"}
    sys.exit(subprocess.run([sys.executable, *sys.argv], env=environment).returncode)
