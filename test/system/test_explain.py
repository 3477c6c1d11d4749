import gzip
import json
import re
import subprocess
import sys

import pytest
from harness import MEMVIGIL, ROOT, memvigil

LOGS = ROOT / "test/logs"

EXPECTED = {
    "datasets_map_died": ["a worker process died without a word", "prepare.py:41"],
    "opencv_warp": ["a request for memory failed: 90.6 GiB requested", "crops.py:64 in straighten"],
    "xgboost_dask_gpu": ["ran out of GPU memory: 32 GiB requested", "21.4 GiB was free"],
    "xla_llvm_mappings": ["could not map memory", "vm.max_map_count"],
    "deepspeed": ["SIGKILL, perhaps"],
    "jvm_native": ["refused memory to the JVM: 2 GiB requested", "set   by -Xmx"],
    "kernel": ["killed python (pid 4711)", "cgroup used 16 GiB of 16 GiB", "14 GiB of its own"],
    "loader_shm": ["shared memory", "train.py:30 in fit", "--shm-size"],
    "nd4j": ["ND4J: 48 MiB requested"],
    "slurm": ["step 81234.batch", "--mem"],
    "slurm_poll": ["killed step 4211.0", "sacct -j 4211"],
    "tcmalloc": ["466 GiB requested", '"ext"', "std::bad_alloc"],
    "torch_cuda": ["GPU 1", "2 GiB requested", "train.py:41 in fit", "fragmentation"],
    "xla_gpu": ["9 GiB requested", "8 GiB: f32[64,1024,32768]", "loss.py:9", "listed 2 times"],
    "xla_hbm": ["no leak", "#1    16 GiB: f32[33554432,16], of which 14 GiB (88%) is padding", "one_hot"],
    "xla_vmem": ["no leak", "#1    3 MiB by its shape", "fusion.207 with 256 operands", "spill slots"],
}


def each_line(dress):
    return lambda text: "".join(dress(line) + "\n" for line in text.splitlines()).encode()


def coloured(line):
    return "\x1b[31m" + line.replace(" ", " \x1b[1m") + "\x1b[0m"


DRESSES = {
    "crlf": each_line(lambda line: line + "\r"),
    "timestamps": each_line(lambda line: "2026-03-01T12:30:45.123Z stderr F " + line),
    "colour": each_line(coloured),
    "progress bar": each_line(lambda line: " 41%|####  | 41/100\r" + line),
    "docker": each_line(lambda line: json.dumps({"log": coloured(line) + "\n", "stream": "stderr"})),
    "json lines": each_line(lambda line: json.dumps({"level": "ERROR", "message": line, "pod": "a"})),
    "one json record": lambda text: json.dumps({"textPayload": text}, indent=1).encode(),
    "json in json": lambda text: json.dumps({"log": json.dumps({"message": text})}).encode(),
    "notebook": lambda text: json.dumps({"traceback": text.splitlines()}, indent=1).encode(),
    "repr": lambda text: repr(RuntimeError(text)).encode(),
    "syslog": lambda text: ("Mar  1 12:30:45 node job: " + text.replace("\n", "#012")).encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "web page": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
}


def explain(log):
    done = subprocess.run([MEMVIGIL, "explain"], input=log, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return re.sub(r"line \d+", "line N", done.stdout.decode())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_log_is_decoded_however_it_was_collected(name):
    text = (LOGS / f"{name}.log").read_text()
    clean = explain(text.encode())
    assert [part for part in EXPECTED[name] if part not in clean] == []
    for dress_name, dress in DRESSES.items():
        assert explain(dress(text)) == clean, dress_name


def messages():
    for entry in (LOGS / "messages.txt").read_text().strip().split("\n\n")[1:]:
        expected, message = entry.split("\n")
        yield pytest.param(message, *expected.split(" | "), id=message[:70])


@pytest.mark.parametrize("message, headline, detail", list(messages()))
def test_each_wording_gets_its_setting_and_only_a_cure_that_it_supports(message, headline, detail):
    text = explain(message.encode())
    assert headline in text.splitlines()[0]
    kind, _, words = detail.partition(": ")
    details = dict(re.findall(r"(?m)^  (\w+) +(.*)", text))
    assert kind == "no cure" or words in details[kind]
    assert ("try" in details) == (kind == "try")
    assert text.count("[line N]") == 1
    if re.search("java|jvm|jdk|spark|yarn", message + headline, re.IGNORECASE):
        assert "loader worker" not in text
    if re.search(r"\b(HIP|XPU|NPU|MPS)", message):
        assert "nvidia" not in text


@pytest.mark.parametrize(
    "log, headline",
    [
        ((LOGS / "tf_warning.log").read_text(), "TensorFlow went on"),
        ("Allocation of 614400000 exceeds 10% of free system memory.", "TensorFlow noted"),
        ("tcmalloc: large alloc 2147491840 bytes == 0x5a3c000 @ 0x7f3a", "tcmalloc noted"),
        ("[WARNING] 2 pytorch allocator cache flushes since last step. this happens", "DeepSpeed noted"),
        ("KV cache pool is full. Retract requests. #retracted_reqs: 1", "SGLang put requests back"),
        ("expandable_segments: memory mapping failed with OOM on device 0", "PyTorch noted"),
        ("ImportError: libgomp.so.1: cannot allocate memory in static TLS block", "RAM is not short"),
    ],
)
def test_a_notice_is_no_failure_and_hides_none(log, headline):
    done = memvigil("explain", input=log)
    assert done.returncode == 1
    assert done.stdout.startswith("No memory failure found")
    assert headline in done.stdout
    assert "ran out" not in done.stdout
    text = explain(f"{log}\nAllocator (GPU_0_bfc) ran out of memory trying to allocate 1.00GiB".encode())
    assert text.startswith("XLA ran out of memory while running: 1 GiB")


@pytest.mark.parametrize(
    "vague, precise",
    [
        ("exits with return code = -9", "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit."),
        ("NCCL WARN Cuda failure 2 'out of memory'", "NCCL WARN Failed to CUDA calloc 2097152 bytes"),
        ("OSError: [Errno 24] Too many open files", "RuntimeError: received 0 items of ancdata"),
        ("mmap: Cannot allocate memory", "There is insufficient memory for the Java Runtime Environment"),
    ],
)
def test_a_vague_line_gives_way_to_a_precise_one(vague, precise):
    assert explain(f"{vague}\n{precise}".encode()) == explain(precise.encode())


@pytest.mark.parametrize("reason", ["DUE to SIGNAL Killed", "DUE TO TASK FAILURE"])
def test_slurms_own_sigkill_is_not_blamed_on_memory(reason):
    cancelled = f"error: *** STEP 5.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 {reason} ***\n"
    killed = "srun: error: n1: task 0: Killed\n"
    assert memvigil("explain", input=cancelled + killed).returncode == 1
    assert "SIGKILL, perhaps" in explain((killed + cancelled).encode())


@pytest.mark.parametrize(
    "line",
    [
        "fatal error: runtime: out of memory",
        "Error: OUT_OF_MEMORY",
        "solver: not enough memory, raise the limit",
        "worker 3 exceeded its memory quota",
        "ggml: failed to allocate buffer of size 4096",
        "trainer hit an OOM.",
    ],
)
def test_a_line_that_is_not_decoded_is_shown(line):
    done = memvigil("explain", input=f"step 1\n{line}\n")
    assert done.returncode == 1
    assert done.stdout.startswith("No memory failure decoded in 2 lines.")
    assert done.stdout.endswith(f"  line 2: {line}\n")


@pytest.mark.parametrize(
    "line, told",
    [
        (
            "ggml_backend_cuda_buffer_type_alloc_buffer: allocating 5120.00 MiB on device 0: cudaMalloc failed: out of memory",
            "GPU memory: 5 GiB requested",
        ),
        (
            "StoreError: not enough memory: 3 GB free, 12 GB needed",
            r"memory failed: 12 GiB requested.*3 GiB was free",
        ),
        (
            "pool error: out of GPU memory (free: 2.00 GiB requested: 6.50 GiB total: 24 GiB), out of memory",
            r"GPU memory failed: 6.5 GiB requested.*2 GiB was free",
        ),
        (
            "Error: cudaErrorMemoryAllocation: out of memory\n- Free memory: 1539047424\n- Requested memory: 4294967296",
            r"GPU memory: 4 GiB requested.*1.4 GiB was free",
        ),
        ("Failed to allocate 1,073,741,824 bytes with 20 MB already in use", "1 GiB requested"),
    ],
)
def test_a_library_with_no_rule_gets_its_sizes(line, told):
    text = explain(line.encode())
    assert re.search(told, text, re.DOTALL) and "  try" not in text and "  why" not in text, text


TRACEBACK = """Traceback (most recent call last):
  File "/job/train.py", line 73, in <module>
  File "lib/memory.pyx", line 740, in lib.memory.alloc
"""


def test_tensorflow_is_not_given_the_setting_of_jax_and_a_cython_frame_is_not_the_users():
    log = f"""Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.53GiB (rounded to 1644167168)
{TRACEBACK}OOM when allocating tensor with shape[128,64] and type float on /device:GPU:0
"""
    text = explain(log.encode())
    assert text.startswith("TensorFlow ran out of memory: 1.5 GiB requested") and "JAX" not in text, text
    assert "train.py:73" in text and "[128,64]" in text


def test_a_log_that_ends_with_another_error_is_not_put_down_to_the_kernel():
    text = memvigil("explain", input=TRACEBACK + "ValueError: bad shape\n").stdout
    assert "ends with a Python error" in text and "dmesg" not in text


@pytest.mark.parametrize(
    "line", ["MPS backend out of memory", "out of resource: shared memory, Required: 131072"]
)
def test_memory_that_memvigil_cannot_watch_is_not_sent_to_it(line):
    assert "memvigil run" not in explain(line.encode())


def test_a_request_that_is_tried_again_is_no_failure():
    assert memvigil("explain", input="WARNING: failed to allocate 2 GiB, retrying with less").returncode == 1


def test_shown_lines_are_few_short_and_printable():
    log = [f"{'é' * 5000} \x07 out of memory {f'{name} ' * 5000}" for name in "abcdefgh"]
    log += [f"pool: out of memory at step {step}" for step in range(1000)]
    shown = memvigil("explain", input="\n".join(log)).stdout.splitlines()[3:]
    assert len(shown) == 5
    assert all(line.isprintable() and len(line) < 250 and "out of memory" in line for line in shown)
    assert all(line.endswith("...") for line in shown[:-1])
    assert shown[-1] == "  line 1008: pool: out of memory at step 999"


def test_beside_a_known_failure_only_much_later_lines_are_shown():
    assert "pool" not in explain(b"std::bad_alloc\npool: out of memory")
    assert "pool" in explain(b"std::bad_alloc" + b"\n" * 1000 + b"pool: out of memory")
    assert "pool" in explain(b"pool: out of memory\nKilled")


def test_a_healthy_log_that_speaks_of_memory_shows_nothing():
    done = memvigil("explain", LOGS / "healthy.log")
    assert done.returncode == 1
    assert len(done.stdout.splitlines()) == 2, done.stdout


@pytest.mark.parametrize("prefix", ["[rank{}]: ", "[default{}]:", "{}: ", "[1,{}]<stderr>:"])
@pytest.mark.parametrize("name", ["torch_cuda", "xla_hbm"])
def test_interleaved_ranks_give_one_failure(name, prefix):
    text = (LOGS / f"{name}.log").read_text()
    log = "".join(prefix.format(rank) + line for line in text.splitlines(True) for rank in range(8))
    assert explain(log.encode()) == explain(text.encode()).replace("line N", "line N, ranks 0-7")


@pytest.mark.parametrize(
    "source, expected",
    [
        ("import torch; torch.empty(2_000_001, 2_000_001)", "2,000,001 × 2,000,001 × 4 bytes"),
        ("import numpy; numpy.ones((3_000_000, 3_000_000))", "shape (3000000, 3000000), float64"),
        (
            "import jax; jax.numpy.ones(2**42).block_until_ready()",
            "XLA ran out of memory while running: 16 TiB",
        ),
        ("bytearray(2**50)", "MemoryError"),
        (
            "resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)); list(map(open, [__file__] * 99))",
            "ran out of file descriptors",
        ),
        (
            "import threading; threading.stack_size(2**38); threading.Thread().start()",
            "refused a new thread",
        ),
    ],
    ids=["torch", "numpy", "jax", "python", "descriptors", "threads"],
)
def test_the_log_of_a_real_failure(watched, source, expected):
    capped = f"import resource; resource.setrlimit(resource.RLIMIT_AS, (2**37, 2**37))\n{source}\n"
    text = explain(watched.bare(sys.executable, watched.script(capped)).stderr.encode())
    assert expected in text
    assert "job.py:2 in <module>" in text


@pytest.mark.parametrize(
    "line",
    [
        "RuntimeError: CUDA out of memory.",
        "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58",
        "cudaMalloc failed: out of memory",
    ],
)
def test_a_gpu_failure_without_figures(line):
    assert "GPU" in explain(line.encode()).splitlines()[0]


def test_it_says_when_nothing_matches():
    done = memvigil("explain", input="step 1 loss 2.3\nValueError: bad shape\n")
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "No memory failure found in 2 lines.")


def test_an_unreadable_log_names_its_cause(tmp_path):
    (tmp_path / "job.gz").write_bytes(gzip.compress(b"std::bad_alloc"))
    for name, cause in [("job.gz", "zcat"), ("absent", "No such file"), ("", "Is a directory")]:
        done = memvigil("explain", tmp_path / name)
        assert done.returncode == 2
        assert cause in done.stderr
        assert str(tmp_path / name) in done.stderr


def test_a_log_larger_than_the_memory_allowed():
    log = "(head -c 100M /dev/zero | tr '\\0' x; yes std::bad_alloc | head -n 300000)"
    done = subprocess.run(
        ["bash", "-c", f'{log} | (ulimit -v 50000; exec "$0" explain)', MEMVIGIL],
        capture_output=True,
        text=True,
    )
    assert done.stdout.count("(std::bad_alloc)") == 1, done.stderr
