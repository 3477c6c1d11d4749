# gpu: 2048
# env: FAKE_GPU_SHARED=shared-gpu
"""A trainer and an inference engine take turns on one GPU, and the trainer keeps its cache meanwhile."""

import subprocess
import sys
import time

import memvigil
import torch
from _advice import advised

if "engine" in sys.argv:
    torch.empty(1000 << 20, dtype=torch.uint8, device="cuda")
    sys.exit()

weights = torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
for _ in range(10):
    torch.empty(1400 << 20, dtype=torch.uint8, device="cuda")
    memvigil.step()
    time.sleep(0.05)
if advised(r"the trainer give back its 1.4 GiB .*empty_cache"):
    torch.cuda.empty_cache()
sys.exit(subprocess.run([sys.executable, __file__, "engine"]).returncode)
