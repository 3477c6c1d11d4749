"""The runtime's and the driver's own allocators, JAX and CuPy."""

import functools
import json

import pytest
from gpu_jobs import HERE, IS_REAL, ROOT, TOOLKIT, compile_with_nvcc, needs_gpu, needs_package, needs_real_gpu
from harness import marked_lines

pytestmark = needs_gpu

EXACT = ["plain", "managed", "pinned", "async", "pool", "driver"]
CUPTI_HEADERS = [path.parent for path in TOOLKIT.glob("**/include/cupti.h")] if IS_REAL else []
STATIC = pytest.param("static", marks=needs_real_gpu("the real runtime cannot start on the fake"))
needs_cupti = pytest.mark.skipif(not CUPTI_HEADERS, reason="needs a real GPU, and a toolkit with CUPTI")


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    @functools.cache
    def build(source, linkage, *flags):
        program = tmp_path_factory.mktemp("programs") / source.stem
        return compile_with_nvcc(source, program, "-std=c++17", "-cudart", linkage, *flags)

    return build


@pytest.fixture
def allocate(jobs, compiled):
    def run(allocator, linkage, *flags, **settings):
        done = jobs.run(compiled(HERE / "allocations.cu", linkage, "-lcuda", *flags), allocator, **settings)
        moments = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(moments) >= 2 and "memvigil:" not in done.stderr, done.stderr
        for moment in moments:
            assert moment["seen"] == moment["expected"], moments
        return moments

    return run


@needs_real_gpu("XLA needs kernels that run")
@needs_package("jax")
@pytest.mark.parametrize(
    ("story", "preallocate"),
    [("healthy", "true"), ("leak", "true"), ("leak", "false"), ("temporaries", "true"), ("shared", "false")],
)
def test_jax(jobs, story, preallocate):
    jobs.stories("jax_stories.py", story, XLA_PYTHON_CLIENT_PREALLOCATE=preallocate, JAX_PLATFORMS="cuda")


@pytest.mark.parametrize("linkage", [STATIC, "shared"])
def test_ledger(allocate, linkage):
    for allocator in [*EXACT, "pitched", "registered", "array", "virtual", "graph", "reset"]:
        allocate(allocator, linkage)


@pytest.mark.parametrize("linkage", [STATIC])
def test_example(jobs, compiled, linkage):
    source = ROOT / "examples/cuda_trainer.cu"
    program = compiled(source, linkage, "-arch=native", "-lmemvigil")
    (line,) = marked_lines(source, "// BLAME")
    assert f"cuda_trainer.cu:{line} in train_step" in jobs.run(program).stderr
    assert "memvigil:" not in jobs.run(program, "--fixed").stderr


@needs_real_gpu("CuPy brings its own runtime")
@needs_package("cupy")
@pytest.mark.parametrize("story", ["totals", "retry", "huge", "leak"])
def test_cupy(jobs, story):
    jobs.stories("cupy_stories.py", story)


@needs_cupti
@pytest.mark.parametrize("allocator", EXACT)
def test_ledger_against_cuptis_records(allocate, allocator):
    for moment in allocate(allocator, "static", "-DWITH_CUPTI", f"-I{CUPTI_HEADERS[0]}", "-lcupti"):
        assert sum(moment["seen"]) == moment["oracle"], moment


@needs_cupti
@pytest.mark.parametrize("allocator", ["plain", "pinned", "async", "virtual", "graph", "reset"])
def test_cupti_beside_the_hooks_counts_nothing_twice(allocate, allocator):
    allocate(allocator, "static", "-Xlinker=--no-as-needed", "-lcupti", MEMVIGIL_DEVICE_SOURCE="cupti")
