#!/usr/bin/env python3
"""Time the reports of a huge run, and `explain` on a huge log."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

MIB = 2**20
STEPS = 1_000_000
# A run file at its largest: full history, the most sites, and a tail that is about to be replaced.
POINTS, SITES, FRAMES, TAIL_BYTES = 512, 24, 64, 128 * 1024
SERIES = ("host", "host.resident", "shm", "device:0", "device:0.reserved")
AS_RANK_0 = [
    "env",
    "RANK=0",
    "WORLD_SIZE=2",
    "MASTER_PORT=1",
    sys.executable,
    "-c",
    "import memvigil; memvigil.step()",
]
LOG_LINE = b"[rank3]: 2026-03-01 12:30:45,123 INFO epoch 3 step 41200 loss 1.9312 lr 3.0e-4 grad_norm 0.82\n"


def line(kind: str, /, **fields: Any) -> str:
    return json.dumps({"type": kind, **fields}, separators=(",", ":"), sort_keys=True) + "\n"


def stack(site: int) -> list[dict[str, Any]]:
    native = {
        "module": "/venv/lib/python3.11/site-packages/torch/lib/libtorch_cpu.so",
        "file": None,
        "line": None,
    }
    frames: list[dict[str, Any]] = [
        {**native, "function": f"at::native::operation_{(site + depth) % 90}", "offset": 4096 * depth}
        for depth in range(FRAMES - 4)
    ]
    return frames + [
        {"file": "/src/train.py", "line": site + 100 * n, "function": "fit", "user": True} for n in range(4)
    ]


def run_file_body(rate: int) -> str:
    def point(step: int) -> str:
        lows = {name: 4096 * MIB + rate * step + random.randrange(64 * MIB) for name in SERIES}
        return line(
            "point",
            step=step,
            seconds=step / 10,
            series={n: [low, low + 900 * MIB] for n, low in lows.items()},
        )

    progress = line("progress", steps=STEPS, seconds=STEPS / 10, bytes=dict.fromkeys(SERIES, 4096 * MIB))
    levels = line(
        "levels", sites=[[site, 50 * MIB, rate * STEPS // (site + 1) ** 2] for site in range(SITES)]
    )
    leak = {
        "kind": "leak",
        "status": "active",
        "step": 900,
        "bytes_per_step": rate,
        "message": "host memory grows",
    }
    text = line("finding", id="leak", stack=stack(0), blame=stack(0)[-4], **leak)
    text += "".join(line("site", id=site, stack=stack(site)) for site in range(SITES))
    text += "".join(point(STEPS * index // POINTS) for index in range(POINTS))
    tick = point(STEPS) + progress + levels
    return text + tick * (TAIL_BYTES // len(tick))


def write_run(directory: Path, ranks: int) -> None:
    bodies = [run_file_body(2000 + 50 * variant) for variant in range(16)]
    for rank in range(ranks):
        header = line(
            "process",
            format=1,
            run_id="bench",
            host=f"node{rank // 8}",
            pid=1000 + rank,
            rank=rank,
            command="train.py",
        )
        (directory / f"{rank}.jsonl").write_text(header + bodies[rank % len(bodies)])


def measure(title: str, command: list[str], output: Path) -> None:
    with output.open("wb") as out:
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%e %U %S %M", *command], stdout=out, stderr=subprocess.PIPE, check=True
        )
    wall, user, system, kibibytes = map(float, done.stderr.split()[-4:])
    size = output.stat().st_size / MIB
    memory = f"{kibibytes / 1024:4.0f} MiB resident  {size:5.2f} MiB written"
    print(f"{title:20} {wall:5.1f} s  {user + system:5.1f} s of CPU  {memory}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memvigil", default="build/bin/memvigil")
    parser.add_argument("--ranks", type=int, default=1024)
    arguments = parser.parse_args()
    random.seed(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_run(folder, arguments.ranks)
        total = sum(path.stat().st_size for path in folder.iterdir())
        print(f"{arguments.ranks} ranks, {total // MIB} MiB of run files")
        for flags in [], ["--html"], ["--json"], ["--pprof"]:
            measure(
                " ".join(["report", *flags]), [arguments.memvigil, "report", *flags, name], folder / "out"
            )
        measure("status", [arguments.memvigil, "status", name], folder / "out")
        launcher = [arguments.memvigil, "run", "--dir", name, "--run-id", "bench", "--"]
        measure("closing summary", [*launcher, *AS_RANK_0], folder / "out")
        for size in 10, 1000:
            with (folder / "log").open("wb") as log:
                log.writelines([LOG_LINE * (MIB // len(LOG_LINE))] * size + [b"std::bad_alloc\n"])
            measure(
                f"explain, {size} MiB", [arguments.memvigil, "explain", str(folder / "log")], folder / "out"
            )


if __name__ == "__main__":
    main()
