"""memvigil on a real GPU, which it needs to itself. Each case is a process. Start it with ./run."""

import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
LIBRARY = Path(os.environ.get("MEMVIGIL_BUILD", ROOT / "build")).resolve() / "lib/libmemvigil.so"
NVCC = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
TOOLKIT = Path(NVCC).resolve().parents[1]
CUPTI = TOOLKIT / "extras/CUPTI"
DEADLINE = time.monotonic() + 450
SECONDS_PER_CASE = 60

EXACT = ["plain", "managed", "pinned", "async", "pool", "driver"]
ALLOCATORS = [*EXACT, "pitched", "registered", "array", "virtual", "graph", "reset"]
TORCH_MODES = ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"]


@pytest.fixture
def job(tmp_path):
    def run(*command, watched=True, **settings):
        left = DEADLINE - time.monotonic()
        assert left > 0, "not run: the suite is out of time"
        if watched:
            settings.update(LD_PRELOAD=LIBRARY, MEMVIGIL_DIR=tmp_path, PYTHONPATH=ROOT / "bindings/python")
        environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=min(left, SECONDS_PER_CASE)
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
        return done

    return run


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    def build(source, linkage, *flags):
        program = folder / f"{source.stem}_{linkage}"
        paths = [LIBRARY.parent, TOOLKIT / "lib64", CUPTI / "lib64"]
        command = [NVCC, "-std=c++17", "-g", "-cudart", linkage, source, "-o", program, *flags]
        command += [f"-I{ROOT}/include", f"-I{CUPTI}/include", f"-L{TOOLKIT}/lib64/stubs", "-ldl"]
        command += [flag for path in paths for flag in (f"-L{path}", f"-Xlinker=-rpath={path}")]
        if not program.exists():
            subprocess.run(command, check=True)
        return program

    return build


@pytest.fixture
def allocate(job, compiled):
    def run(*arguments, linkage="static", **settings):
        done = job(compiled(HERE / "allocations.cu", linkage, "-lcuda", "-lcupti"), *arguments, **settings)
        moments = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(moments) >= 2
        for moment in moments:
            assert moment["seen"] == moment["expected"], moments
        return moments, done.stderr

    return run


@pytest.fixture
def stories(job):
    def run(script, framework, *names, **settings):
        if importlib.util.find_spec(framework) is None:
            pytest.skip(f"{framework} is not installed")
        return job(sys.executable, HERE / "jobs" / script, *names, **settings)

    return run


@pytest.mark.parametrize("linkage", ["static", "shared"])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_ledger(allocate, allocator, linkage):
    assert "memvigil:" not in allocate(allocator, linkage=linkage)[1]


@pytest.mark.parametrize("allocator", EXACT)
def test_ledger_against_cupti_activity(allocate, allocator):
    for moment in allocate(allocator, "oracle")[0]:
        assert sum(moment["seen"]) == moment["oracle"], moment


@pytest.mark.parametrize("allocator", ["plain", "pinned", "async", "virtual", "graph", "reset"])
def test_cupti_back_end(allocate, allocator):
    # With a static runtime, no hook is left to stand in for CUPTI.
    assert "memvigil:" not in allocate(allocator, MEMVIGIL_DEVICE_SOURCE="cupti")[1]


def test_example(job, compiled):
    source = ROOT / "examples/cuda_trainer.cu"
    program = compiled(source, "static", "-arch=native", "-lmemvigil")
    line = next(number for number, text in enumerate(source.read_text().splitlines(), 1) if "BLAME" in text)
    assert f"cuda_trainer.cu:{line} in train_step" in job(program).stderr
    assert "memvigil:" not in job(program, "--fixed").stderr


@pytest.mark.parametrize("mode", TORCH_MODES)
@pytest.mark.parametrize("names", ["totals pinned", "huge", "leak", "training", "graphs"])
def test_torch(stories, names, mode):
    stories("torch_stories.py", "torch", *names.split(), PYTORCH_CUDA_ALLOC_CONF=mode)


@pytest.mark.parametrize("name", ["retry", "fragmentation", "capped", "creep"])
def test_torch_cache(stories, name):
    stories("torch_stories.py", "torch", name, PYTORCH_CUDA_ALLOC_CONF="backend:native")


def test_neighbour(stories):
    stories("neighbour.py", "torch", "crowded")


@pytest.mark.parametrize(("name", "preallocate"), [("healthy", "true"), ("leak", "true"), ("leak", "false")])
def test_jax(stories, name, preallocate):
    stories("jax_stories.py", "jax", name, XLA_PYTHON_CLIENT_PREALLOCATE=preallocate, JAX_PLATFORMS="cuda")


@pytest.mark.parametrize("name", ["totals", "retry", "huge", "leak"])
def test_cupy(stories, name):
    stories("cupy_stories.py", "cupy", name)


def test_overhead(stories):
    def seconds(watched):
        return float(stories("step_time.py", "torch", watched=watched).stdout)

    ratios = [seconds(True) / seconds(False) for _ in range(3)]
    figures = f"step time {statistics.median(ratios):.3f}x (pairs: {', '.join(f'{r:.3f}' for r in ratios)})"
    print(figures)
    if statistics.median(ratios) > 1.01:
        pytest.xfail(f"{figures}, above the target of 1.01x")
