"""Runs a healthy PyTorch job with restarting loader workers for a long time, and prints how memvigil fared."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from overhead import BUILD

JOB = """
import sys, time, torch
torch.set_num_threads(1)
data = torch.utils.data.TensorDataset(torch.randn(6400, 256), torch.randint(10, (6400,)))
loader = torch.utils.data.DataLoader(data, batch_size=64, shuffle=True, num_workers=2, multiprocessing_context="fork")
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 10))
optimizer = torch.optim.AdamW(model.parameters())
end = time.monotonic() + float(sys.argv[1]) * 60
while time.monotonic() < end:
    for x, y in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        time.sleep(0.04)
    with torch.no_grad():
        model(data.tensors[0])
    torch.save(model.state_dict(), "checkpoint.pt")
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", default="30")
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder:
        command = BUILD / "bin/memvigil"
        subprocess.run(
            [command, "run", "--dir", "run", "--", sys.executable, "-c", JOB, minutes], cwd=folder, check=True
        )
        report = json.loads(subprocess.check_output([command, "report", "--json", "run"], cwd=folder))
        sizes = [path.stat().st_size for path in Path(folder, "run").iterdir() if path.is_file()]
    steps = max(process["steps"] for process in report["processes"])
    print(
        f"{steps:,} steps, {len(report['findings'])} findings, {len(sizes)} files of {sum(sizes) / 1024:.0f} KiB in all"
    )
    return len(report["findings"])


if __name__ == "__main__":
    sys.exit(main())
