"""The search for pointers names what keeps native memory, and agrees with LeakSanitizer on what is lost."""

import re
import subprocess
import time

import pytest
from harness import BUILD, ROOT, system_library
from live_jobs import LiveJob, wait_for

JOB = BUILD / "jobs/holders"
FLAGS = ["--leak-min", "16M"]
LOST = r"nothing: no variable or pointer leads to \d+ of \d+ blocks"

# The holder, and the cure.
WAYS = {
    "lost": (LOST, "free_lost_blocks"),
    "stale": (LOST, "free_lost_blocks"),
    "cycle": ("nothing but a cycle", "break_cycle"),
    "vector": ("the global `history`", "bound_container"),
    "map": ("the global `tree`", "bound_container"),
    "table": ("the global `table`", "bound_container"),
    "member": ("the global `store`", "bound_container"),
    "list": ("the global `ring`", "bound_container"),
    "thread_local": ("the thread-local `per_thread`", "bound_container"),
    "local": ("a variable on the main thread's stack", "bound_container"),
    "interior": ("the global `middles`", "bound_container"),
    "moving": ("the global `moving`", "bound_container"),
    "thread": ("the global `history`", "bound_container"),
}


def leaks_with_holder(job):
    has_files = any(job.directory.glob("*.jsonl"))
    return (
        [leak for leak in job.outcome().findings("leak", severity=None) if leak["holder"]]
        if has_files
        else []
    )


def holder_of(folder, way, env=None):
    with LiveJob(folder, JOB, way, flags=FLAGS, env=env) as job:
        wait_for(lambda: time.sleep(0.3) or leaks_with_holder(job) or job.process.poll() is not None)
        assert leaks_with_holder(job), job.outcome().stderr
        return leaks_with_holder(job)[0]


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    program = tmp_path_factory.mktemp("sanitized") / "holders"
    source = ROOT / "test/jobs/holders.cc"
    subprocess.run(["g++", "-std=c++20", "-fsanitize=leak", source, "-o", program], check=True)
    return program


@pytest.mark.parametrize("way", WAYS)
def test_the_holder_and_its_cure(tmp_path, sanitized, way):
    leak = holder_of(tmp_path, way)
    assert re.match(WAYS[way][0], leak["holder"]) and leak["cure"] == WAYS[way][1], leak
    is_lost = subprocess.run([sanitized, way, "100"], capture_output=True).returncode
    assert is_lost == leak["holder"].startswith("nothing")


def test_a_split_sample_names_no_holder(watched):
    with LiveJob(watched.folder, JOB, "split", flags=FLAGS) as job:
        assert wait_for(lambda: "memvigil: leak" in job.outcome().stderr)
        assert not wait_for(lambda: time.sleep(0.3) or leaks_with_holder(job), 5)


def test_lost_memory_is_known_under_another_allocator(tmp_path):
    leak = holder_of(tmp_path, "lost", {"LD_PRELOAD": system_library("libtcmalloc_minimal.so.4")})
    assert re.match(LOST, leak["holder"])


def test_no_page_is_faulted_in_or_copied(watched):
    outcome = watched.python(
        """
        import ctypes, mmap, os, time, memvigil

        def kib(key):
            return int(open("/proc/self/smaps_rollup").read().split(key + ":")[1].split()[0])

        untouched, shared = mmap.mmap(-1, 2**32, mmap.MAP_PRIVATE), b"x" * 2**27
        start, pages = ctypes.addressof(ctypes.c_char.from_buffer(untouched)), (ctypes.c_ubyte * 2**20)()
        ours, theirs = os.pipe()
        if not os.fork():
            os.close(theirs)
            os._exit(len(os.read(ours, 1)))
        for _ in range(3000):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytearray(b"x") * 2**17))
            time.sleep(0.01)
            memvigil.step()
            if any(finding.holder for finding in memvigil.findings()):
                break
        assert ctypes.CDLL(None).mincore(ctypes.c_void_p(start), ctypes.c_size_t(2**32), pages) == 0
        print([at for at, page in enumerate(pages) if page], kib("Shared_Dirty") >= 2**17)
        """,
        flags=FLAGS,
    )
    assert outcome.stdout == "[] True\n" and re.match(LOST, outcome.findings("leak")[0]["holder"])
