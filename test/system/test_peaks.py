"""What a peak is made of, the verdict does_not_fit, and --limit as a gate."""

import json
import re
import sys

import pytest
from fake_gpu import needs_cuda_build, needs_fake_gpu, null_kernels
from harness import MIB, marked_lines, memvigil
from limits import required_cgroup

# PyTorch's own account of the first two steps, beside memvigil's after each kind of peak.
ACCOUNTS = """
    import copy, json, sys, torch, memvigil
    from torch import nn
    torch.set_default_device(sys.argv[1])
    scale = 8 if sys.argv[1] == "cuda" else 1  # so that cuBLAS's workspace is a small part

    def size(tensors):
        return sum({t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}.values())

    def told(**truth):
        peak = memvigil.snapshot().peaks[-1]
        assert sum(part.bytes for part in peak.parts) == peak.bytes
        print(json.dumps([peak.phase, peak.step, truth, {part.role: part.bytes for part in peak.parts}]))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(1024, 1024) / 32)  # no stack shows that this is a weight
        def forward(self, x):
            return (x @ self.weight).tanh()

    model = nn.Sequential(*[Block() for _ in range(12)])
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    model(torch.ones(2, 1024)).sum().backward()
    optimizer.step()
    weights = size(model.parameters())
    state = size(t for one in optimizer.state.values() for t in one.values())
    told(weights=weights, gradients=size(p.grad for p in model.parameters()), optimizer=state)

    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.detach()) or t, lambda t: t):
        loss = model(torch.ones(4096 * scale, 1024)).sum()
    # Its input is no activation, and the last product is one.
    told(weights=weights, optimizer=state, activations=size(t for t in saved if len(t) > 1024))
    del saved, loss

    model.eval()
    with torch.no_grad():
        outputs = [model[0](torch.ones(1024, 1024)) for _ in range(80 * scale)]
    told(weights=weights, outputs=size(outputs))
    del outputs
    model.train()

    copies = [copy.deepcopy(model.state_dict()) for _ in range(10 * scale)]
    told(weights=weights, checkpoint=10 * scale * weights)
"""
LENGTHS = """
    import torch
    from torch import nn
    torch.set_default_device("cuda")
    model = nn.Sequential(*[nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(16)])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for length in [512] * 10 + [8192]:
        model(torch.ones(32, length, 64)).sum().backward()
        optimizer.step()
"""
BATCHES = """
    import gc, torch, memvigil
    with torch.device("cuda"):
        model = torch.nn.Sequential(*[torch.nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(12)])
    optimizer = torch.optim.AdamW(model.parameters())

    def fits(batch):
        try:
            for _ in range(2):
                model(torch.empty(batch, 256, 512, device="cuda")).mean().backward()
                optimizer.step()
                optimizer.zero_grad(set_to_none=False)
            return True
        except torch.OutOfMemoryError:
            return False
        finally:
            gc.collect(), torch.cuda.empty_cache()

    assert fits(16)
    peak = memvigil.snapshot().peak
    told = peak.largest_batch
    print(abs(peak.bytes / torch.cuda.max_memory_allocated() - 1) < 0.01, fits(told), fits(round(told / 0.85) + 1))
    assert not fits(400)
    print(memvigil.findings()[-1].peak.largest_batch)  # a step that was cut short does not tell
"""
SPIKES = """
    import sys, time, memvigil
    for step in memvigil.watch(range(6)):
        block = b"x" * (int(sys.argv[1]) << 20)  # BLAME
        del block
        time.sleep(0.02)
"""
WORKERS = """
    import multiprocessing.connection, os, sys, time, memvigil
    def work():
        own = b"x" * (100 << 20)  # BLAME
        time.sleep(1)
        os.write(filled, b".")
        while len(os.pread(filled, 9, 0)) < int(sys.argv[1]) and not os.path.exists("died"):
            time.sleep(0.1)
    filled = os.open("filled", os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    shared = b"y" * (40 << 20)
    memvigil.step()
    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(int(sys.argv[1]))]
    for worker in workers:
        worker.start()
        time.sleep(0.4)
    multiprocessing.connection.wait([worker.sentinel for worker in workers])
    time.sleep(1)
    open("died", "w").close()
    for worker in workers:
        worker.join()
    os.remove("died")
    sys.exit(any(worker.exitcode for worker in workers))
"""


def run_within(size, watched, source, *arguments, **options):
    with required_cgroup(size) as limited:
        return watched.run(*limited, sys.executable, watched.script(source), *arguments, **options)


@pytest.mark.parametrize(
    ("device", "tolerance"),
    [("cpu", 0.1), pytest.param("cuda", 0.05, marks=[needs_fake_gpu, needs_cuda_build])],
)
def test_the_parts_match_pytorchs_own_account(watched, device, tolerance):
    env = null_kernels(FAKE_GPU_MIB=8192) if device == "cuda" else {}
    outcome = watched.run(sys.executable, watched.script(ACCOUNTS), device, env=env)
    assert outcome.status == 0, outcome.stderr
    peaks = [json.loads(line) for line in outcome.stdout.splitlines()]
    assert [peak[:2] for peak in peaks] == [["optimizer", 1], ["forward", 2], ["eval", 1], ["checkpoint", 1]]
    for _, _, truth, parts in peaks:
        assert {role: parts.get(role) for role in truth} == pytest.approx(truth, rel=tolerance)
    assert outcome.findings(severity=None) == []
    size = r"4\d\d MiB" if device == "cpu" else r"3\.[78]\d* GiB"
    assert re.search(size + " +checkpoint copies from job.py", memvigil("report", outcome.directory).stdout)


@needs_fake_gpu
@needs_cuda_build
def test_the_largest_batch_of_a_device_fits_and_one_that_is_a_sixth_larger_does_not(watched):
    outcome = watched.python(BATCHES, env=null_kernels(FAKE_GPU_MIB=8192))
    assert outcome.stdout.split() == ["True", "True", "False", "None"], outcome.stderr
    assert {finding["class"] for finding in outcome.findings()} == {"does_not_fit"}


@needs_fake_gpu
@needs_cuda_build
def test_one_long_input_is_shown_beside_the_usual(watched):
    outcome = watched.python(LENGTHS, env=null_kernels(FAKE_GPU_MIB=900))
    (failure,) = outcome.findings()
    peak = failure["peak"]
    assert (failure["class"], peak["step"], peak["phase"]) == ("does_not_fit", 11, "forward"), outcome.stderr
    assert peak["parts"][0]["role"] == "activations"
    assert "inputs of 32 × 8,192 × 64, where training usually has 32 × 512 × 64" in outcome.stderr
    assert failure["cure"] == "shorter_inputs"


def test_workers_are_summed_whichever_is_killed_and_the_death_reaches_the_hooks(watched):
    flags = ["--act-on", "killed", "--exec", "cat >>acted", "--alert-file", "alerts"]
    outcome = run_within(400 * MIB, watched, WORKERS, 4, flags=flags)
    # The kernel may kill a second worker before the first has given its memory back.
    first = int(re.search(r"the kernel chose pid (\d+)", outcome.stderr)[1])
    deaths = {death["pid"]: death for death in outcome.findings("killed")}
    death = deaths[first]
    assert len(deaths) == int(re.search(r"oom_kill rose by (\d)", outcome.stderr)[1])
    largest = death["peak"]["parts"][0]
    assert (death["class"], largest["processes"]) == ("does_not_fit", 4), outcome.stderr
    assert {largest["blame"]["line"]} == marked_lines(watched.folder / "job.py")
    assert "4 workers × 100 MiB" in outcome.stderr
    for told in ("acted", "alerts"):
        last = json.loads((watched.folder / told).read_text().splitlines()[-1])
        assert last["id"] == deaths[last["pid"]]["id"]
    advised = re.match(r"at most (\d) workers", death["advice"])[1]
    assert (advised, run_within(400 * MIB, watched, WORKERS, advised).status) == ("3", 0)


def test_workers_that_take_turns_are_not_summed_past_the_limit(watched):
    source = """
        import os, time, memvigil
        memvigil.step()
        for _ in range(3):
            if os.fork() == 0:
                own = b"x" * (150 << 20)
                time.sleep(0.7)
                os.kill(os.getpid(), 15)
            os.wait()
    """
    outcome = run_within(300 * MIB, watched, source)
    assert 140 < int(re.search(r"peak (\d+) MiB", outcome.stderr)[1]) < 300, outcome.stderr


def test_a_leak_that_kills_within_a_few_steps_is_not_said_not_to_fit(watched):
    source = """
        import time, memvigil
        kept = []
        for step in memvigil.watch(iter(range(99))):
            kept.append(b"x" * (40 << 20))
            time.sleep(0.15)
    """
    (death,) = run_within(300 * MIB, watched, source).findings("killed")
    assert (death["class"], death["bytes_per_step"]) == (None, pytest.approx(40 * MIB, rel=0.3))


def test_a_limit_gates_peaks_and_diff_gates_their_rise(watched):
    script = watched.script(SPIKES)

    def run(name, mib):
        flags = ["--dir", name, "--limit", "150M", "--fail-on", "over_limit"]
        watched.directory = watched.folder / name
        return watched.run(sys.executable, script, mib, flags=flags)

    small, larger, over = run("small", 100), run("larger", 120), run("over", 145)
    assert (small.status, small.findings(), larger.status, over.status) == (0, [], 0, 3), over.stderr
    (finding,) = over.findings()
    assert (finding["kind"], finding["class"]) == ("over_limit", "does_not_fit")
    assert {finding["blame"]["line"]} == marked_lines(script)
    assert over.stderr.count("memvigil: over_limit:") == 1

    def diff(before, after, *flags):
        return memvigil("diff", *flags, before.directory, after.directory)

    assert diff(small, larger, "--fail-on-new", "--max-peak-rise", "30%").returncode == 0
    assert diff(small, over, "--fail-on-new").returncode == 3
    assert diff(small, over).returncode == 0
    assert "expected a share, such as 10%" in diff(small, over, "--max-peak-rise", "much").stderr
    done = diff(small, larger, "--json", "--max-peak-rise", "10 %")
    (peak,) = json.loads(done.stdout)["peaks"]
    assert (done.returncode, peak["after"] - peak["before"]) == (3, pytest.approx(20 * MIB, rel=0.1))
    assert "the host peak rose" in done.stderr


def test_a_report_does_not_repeat_the_size_that_a_holder_had_when_it_was_found(watched):
    source = """
        import time, memvigil
        kept, more = [], 100
        while more:
            kept.append(b"x" * (1 << 19))
            memvigil.step()
            time.sleep(0.005)
            more -= any(finding.holder for finding in memvigil.findings())
    """
    outcome = watched.python(source, flags=["--leak-min", "16M"])
    assert re.search(r"`kept`: list of \d+ bytes objects", outcome.stderr)
    assert (
        outcome.findings("leak")[0]["holder"]
        == "`kept`: list of bytes objects, +1 per step; that is all of the leak, or nearly"
    )


def test_a_new_peak_after_python_has_ended_is_harmless(watched):
    source = """
        import ctypes, memvigil
        libc = ctypes.CDLL(None)
        def forward(): libc.strdup(b"x" * (8 << 20))
        forward()
        memvigil.phase("eval").__enter__()
        libc.__cxa_atexit(libc.malloc, ctypes.c_void_p(200 << 20), None)
    """
    outcome = watched.python(source)
    (process,) = outcome.report()["processes"]
    assert (outcome.status, process["bytes"]["host"] > 200 * MIB) == (0, True), outcome.stderr
    assert "warning" not in outcome.stderr


def test_a_job_that_only_imports_a_framework_can_still_leak(watched):
    source = """
        import time, memvigil._native
        memvigil._native.library().expect_steps()
        kept = []
        for request in range(230):
            kept.append(b"x" * (1 << 20))
            time.sleep(0.03)
    """
    findings = watched.python(source, flags=["--limit", "200M"]).findings()
    assert (findings[0]["kind"], [one["peak"] for one in findings if "peak" in one]) == ("leak", [])


@needs_fake_gpu
@needs_cuda_build
@pytest.mark.parametrize("trains_all", [True, False])
def test_a_model_too_large_for_its_optimizer_is_told_before_the_step_unless_it_is_mostly_detached(
    watched, trains_all
):
    source = f"""
        import torch, memvigil
        torch.set_default_device("cuda")
        model = torch.nn.Sequential(*[torch.nn.Linear(4096, 4096) for _ in range(10)])
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        features = model[:9](torch.ones(64, 4096))
        model[9](features if {trains_all} else features.detach()).sum().backward()
        print([finding.severity for finding in memvigil.findings()], flush=True)
        optimizer.step()
    """
    outcome = watched.python(source, env=null_kernels(FAKE_GPU_MIB=2048))
    assert (outcome.status, outcome.stdout) == ((1, "['alert']\n") if trains_all else (0, "['note']\n"))
    assert ("try   weights in bfloat16" in outcome.stderr) == trains_all


def test_the_weights_and_state_of_a_jax_job(watched):
    source = """
        import jax, optax, memvigil
        weights = {name: jax.numpy.ones((2048, 2048)) for name in "abcd"}
        adam = optax.adam(1e-3)
        state = adam.init(weights)

        @jax.jit
        def step(weights, state):
            updates, state = adam.update(jax.grad(lambda w: sum(x.sum() for x in w.values()))(weights), state)
            return optax.apply_updates(weights, updates), state

        for _ in range(4):
            weights, state = jax.block_until_ready(step(weights, state))
        parts = {part.role: part.bytes >> 20 for part in memvigil.snapshot().peak.parts}
        print(parts.get("weights"), parts.get("optimizer"))
    """
    assert watched.python(source, env={"JAX_PLATFORMS": "cpu"}).stdout == "64 128\n"


def test_what_an_import_reserves_and_never_touches_is_not_taken_from_the_jobs_lines(watched):
    (watched.folder / "site-packages").mkdir()
    watched.script("buffers = bytes(200 << 20)", "site-packages/blas.py")
    source = """
        import blas, memvigil
        rows = b"x" * (40 << 20)
        memvigil.flush()
    """
    outcome = watched.python(source, env={"PYTHONPATH": watched.folder / "site-packages"})
    (peak,) = outcome.report()["processes"][0]["peaks"]
    largest = peak["parts"][0]
    assert (largest["role"], largest["bytes"]) == ("other", pytest.approx(40 << 20, rel=0.1))
