"""Writes run files by hand, for the reports of runs that are too large or too odd to produce."""

import json

MIB = 2**20
START = 1_800_000_000
HOSTILE = '</script><!--<img src=x onerror="window.broken=1">\x1b[2J\x9b\n"\\</noscript></title>'


def frame(file, line, function, user=True):
    return {"file": file, "line": line, "function": function, "user": user}


def stack(line=41, function="fit", file="/home/user/train.py"):
    forward = frame("/venv/site-packages/torch/nn/modules/linear.py", 125, "forward", user=False)
    return [forward, frame(file, line, function), frame(file, 90, "<module>")]


def finding(kind="leak", rate=MIB, frames=None, **fields):
    frames = frames or stack()
    return {
        "id": kind,
        "kind": kind,
        "class": "heap" if kind == "leak" else None,
        "domain": "host",
        "status": "active",
        "step": 30,
        "seconds": 30,
        "bytes": 30 * rate,
        "bytes_per_step": rate,
        "bytes_per_second": rate,
        "blame": frames[1],
        "stack": frames,
        "message": f"host memory grows {rate / MIB:g} MiB per step",
        **fields,
    }


def records(pid=100, rate=0, steps=100, frames=None, findings=None, progress=None, **identity):
    """A process that takes a step each second, and leaks `rate` bytes in each."""
    frames = frames or stack()
    header = {
        "run_id": "r1",
        "host": "node1",
        "pid": pid,
        "ppid": 1,
        "started": START,
        "command": "python train.py",
    }
    lines = [{"type": "process", "format": 1, **header, **identity}]
    if findings is None:
        findings = [finding(rate=rate, frames=frames)] if rate else []
    lines += [{"type": "finding", **each} for each in findings]
    live = 100 * MIB + rate * steps
    state = {
        "seconds": steps,
        "steps": steps,
        "bytes": {"host": live, "host.resident": live + 200 * MIB},
        "limits": {"host": {"bytes": 1024 * MIB, "source": "cgroup limit"}},
    }
    lines.append({"type": "progress", **state, **(progress or {})})
    grown = rate * steps
    lines.append({"type": "site", "id": 1, "stack": frames, "live_bytes": grown + MIB, "grown_bytes": grown})
    lines.append(
        {"type": "site", "id": 2, "stack": stack(12, "build"), "live_bytes": 99 * MIB, "grown_bytes": 0}
    )
    for step in range(1, steps + 1):
        low = 100 * MIB + rate * step
        series = {"host": [low, low + 20 * MIB], "host.resident": [low + 200 * MIB] * 2}
        phase = "eval" if step % 25 == 0 else None
        lines.append({"type": "point", "step": step, "seconds": step, "series": series, "phase": phase})
    return [*lines, {"type": "end", "exit_code": 0}]


def write(directory, lines, name=None):
    directory.mkdir(exist_ok=True)
    path = directory / (name or f"{lines[0]['run_id']}-{lines[0]['pid']}.jsonl")
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def write_ranks(directory, rates):
    for rank, rate in enumerate(rates):
        write(directory, records(pid=100 + rank, rate=rate, rank=rank, host=f"node{rank // 8}"))
    return directory


def hostile_records(**identity):
    """A process in which every name is one that could break out of its place."""
    frames = stack(function=HOSTILE, file=HOSTILE)
    notes = [{"label": HOSTILE, "text": HOSTILE}]
    leak = finding(frames=frames, message=HOSTILE, holder=HOSTILE, advice=HOSTILE, left=HOSTILE, notes=notes)
    progress = {
        "label": HOSTILE,
        "limits": {"host": {"bytes": MIB, "source": HOSTILE}},
        "dropped": {HOSTILE: 1},
    }
    identity = {"run_id": HOSTILE, "host": HOSTILE, "command": HOSTILE, "masked": True, **identity}
    lines = records(rate=MIB, frames=frames, findings=[leak], progress=progress, **identity)
    lines[-2]["phase"] = HOSTILE
    lines[-2]["series"][HOSTILE] = [MIB, MIB]
    return lines
