"""Oversized requests, from C++ and from every Python that is installed."""

import ast
import signal
import sys
from pathlib import Path

import pytest
from harness import JOBS, LIBRARY, MIB, ROOT, marked_lines, pythons, system_library


@pytest.fixture(params=pythons())
def python(request):
    return request.param


@pytest.mark.parametrize("allocator", [None, "libtcmalloc.so.4"])
def test_a_static_initialiser_is_named_before_it_aborts(watched, allocator):
    preload = f"{LIBRARY}:{system_library(allocator)}" if allocator else LIBRARY
    outcome = watched.bare(JOBS / "needs_greedy", env={"LD_PRELOAD": preload})
    assert outcome.status == -signal.SIGABRT
    alert = outcome.stderr[: outcome.stderr.index("std::bad_alloc")].lstrip()
    assert alert.startswith("memvigil: oversized: a request for 466 GiB (500236124160 bytes)")
    assert "tokenizer::load_vocabulary (libgreedy.so)" in alert
    assert '"ext"' in alert
    (finding,) = outcome.findings("oversized")
    assert {finding["blame"]["line"]} == marked_lines(ROOT / "test/jobs/libgreedy.cc", "BLAME")
    assert outcome.findings("alloc_failed") == []


def test_python_and_native_frames_merge_in_calling_order(watched, python):
    script = watched.script(
        """
        import ctypes, traceback
        malloc = ctypes.CDLL(None).malloc

        def größe():
            yield [(f.name, f.lineno) for f in traceback.extract_stack()], malloc(ctypes.c_size_t(2**50 if armed else 1))

        def compare(left, right):
            frames = next(
                größe()
            )[0]
            armed or print(frames)
            return 0

        for armed in (False, True):
            exec("\\n" * 300)
            ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, ctypes.CFUNCTYPE(*[ctypes.c_int] * 3)(compare))
        """,
        name="训练.py",
    )
    outcome = watched.preload(python, script)
    (finding,) = outcome.findings("oversized")
    stack = finding["stack"]
    seen = [(frame["function"], frame["line"]) for frame in stack if frame["file"] == str(script)]
    assert seen == ast.literal_eval(outcome.stdout)[::-1]
    names = [frame["function"] or "" for frame in stack]
    (sorting, *_) = [index for index, name in enumerate(names) if "qsort" in name]
    assert names.index("compare") < sorting < names.index("<module>")
    assert finding["blame"]["function"] == "größe"


def test_threads_that_allocate_through_shutdown_and_fork_are_unharmed(watched, python):
    script = watched.script(
        """
        import os, threading, time, warnings, zlib

        def work():
            while True:
                zlib.decompress(packed)

        packed = zlib.compress(bytes(4 << 20))
        deadline = time.monotonic() + 20
        while not (watched := len(os.listdir("/proc/self/task")) > 1) and time.monotonic() < deadline:
            zlib.compress(bytes(4 << 20)), time.sleep(0.05)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if os.fork() == 0:
                os._exit(0)
        print(watched, os.wait()[1], caught)
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
        """
    )
    outcome = watched.preload(python, script)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "True 0 []\n", "")


def test_threads_that_wait_for_the_gil_survive_a_slow_exit(watched, python):
    """With the sleep in place of a slow disk, a bare Python 3.10 crashes here."""
    script = watched.script(
        """
        import ctypes, sys, threading

        def spin():
            while True:
                pass

        libc = ctypes.CDLL(None)
        libc.memvigil_step()
        libc.__cxa_atexit(libc.usleep, 50_000, None)
        sys.setswitchinterval(0.01)
        for _ in range(4):
            threading.Thread(target=spin, daemon=True).start()
        """
    )
    outcome = watched.preload(python, script)
    assert (outcome.status, outcome.stderr) == (0, "")


def test_a_daemon_thread_that_allocates_while_python_shuts_down_survives(watched, python):
    shared = [python, "-c", "print('libpython' in open('/proc/self/maps').read())"]
    if watched.bare(*shared).stdout != "True\n":
        pytest.skip("this Python is linked statically, so its functions cannot be interposed")
    script = watched.script(
        """
        import ctypes, sys, threading
        job = ctypes.CDLL(None)
        threading.Thread(target=job.allocate_and_hold_at, args=[int(sys.argv[1])], daemon=True).start()
        print(job.wait_until_held())
        """
    )
    env = {
        "LD_PRELOAD": f"{LIBRARY}:{JOBS / 'libheld_thread.so'}",
        # Freed memory is overwritten, so that a stale pointer faults.
        "GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0",
    }
    for answer in range(1, 6):
        outcome = watched.bare(python, script, answer, env=env)
        assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "1\n", ""), answer


def test_a_leak_of_small_objects_is_blamed_on_the_line_that_keeps_them(watched, python):
    script = watched.script(
        """
        import ctypes, time
        library, kept = ctypes.CDLL(None), []
        while len(kept) < 1_500_000 and not library.memvigil_findings(None, None):
            scratch = [(row, 0) for row in range(60_000)]
            del scratch
            kept += [bytes(400) for _ in range(1000)]  # BLAME
            library.memvigil_step()
            time.sleep(0.015)
        """
    )
    outcome = watched.preload(python, script, env={"MEMVIGIL_LEAK_MIN": "16M"})
    assert outcome.status == 0
    assert {finding["blame"]["line"] for finding in outcome.findings("leak")} == marked_lines(script)


def test_a_child_forked_while_objects_are_sampled_gets_its_allocator_back(watched):
    script = watched.script(
        """
        import ctypes, os, time
        step, kept = ctypes.PyDLL(None).memvigil_step, []

        def allocator():
            functions = (ctypes.c_void_p * 5)()
            ctypes.pythonapi.PyMem_GetAllocator(2, functions)
            return list(functions)

        original = allocator()
        while allocator() == original and len(kept) < 1_000_000:
            kept += [bytes(400) for _ in range(1000)]
            step()
            time.sleep(0.01)
        print(allocator() == original, flush=True)
        if os.fork() == 0:
            kept += [bytes(400) for _ in range(5000)]
            print(allocator() == original, flush=True)
            os._exit(0)
        os.wait()
        """
    )
    outcome = watched.preload(sys.executable, script, env={"MEMVIGIL_LEAK_MIN": "16M"})
    assert outcome.stdout.split() == ["False", "True"]


def test_short_lived_code_is_told_apart(watched):
    job = """
        for cell in range(20):
            try:
                exec(compile("bytearray(2**50 + cell)", f"cell{cell}.py", "exec"))
            except MemoryError:
                pass
        """
    assert len({finding["blame"]["file"] for finding in watched.python(job).findings("oversized")}) == 20


def test_a_privately_loaded_library_keeps_its_own_operator_new(watched):
    call = f"import ctypes; print(ctypes.CDLL('{JOBS}/libown_new.so').misaligned_blocks())"
    assert (
        watched.preload(sys.executable, "-c", call).stdout
        == watched.bare(sys.executable, "-c", call).stdout
        == "0\n"
    )


def test_an_unknown_python_gets_native_frames_only(watched):
    old = next(Path.home().glob(".pyenv/versions/3.8.*/bin/python"), None) or pytest.skip("pyenv has no 3.8")
    outcome = watched.run(old, "-c", "bytearray(2**50)")
    assert outcome.status == 1
    stack = outcome.findings("oversized")[0]["stack"]
    assert stack and all(frame["module"] for frame in stack)


def test_a_privately_loaded_library_keeps_its_bad_alloc_and_handler(watched):
    call = f"import ctypes; print(ctypes.CDLL('{JOBS}/libplugin.so').plugin_try(ctypes.c_size_t(2**50)))"
    outcome = watched.preload(sys.executable, "-c", call)
    assert outcome.stdout == "2\n"
    assert [finding["blame"]["function"] for finding in outcome.findings()] == ["plugin_allocate"]


@pytest.mark.parametrize("limit", ["256M", "256 MiB", "256mb", "0.25G", "256Mi\r", '"256M"'])
def test_oversized_means_beyond_the_limit_however_it_is_typed(watched, limit):
    script = watched.script(
        """
        import mmap
        fits = bytes(200 << 20)
        reserved = mmap.mmap(-1, 2**40, prot=0, flags=mmap.MAP_PRIVATE)
        too_large = mmap.mmap(-1, 300 << 20)  # BLAME
        """
    )
    outcome = watched.preload(sys.executable, script, env={"MEMVIGIL_LIMIT": limit})
    (finding,) = outcome.findings("oversized")
    assert (outcome.status, finding["bytes"], {finding["blame"]["line"]}) == (
        0,
        300 * MIB,
        marked_lines(script),
    )
    assert "--limit of 256 MiB" in finding["message"]


def test_a_native_thread_borrows_the_main_threads_line(watched):
    script = watched.script(
        """
        import ctypes
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        bytes(64 << 20)
        libc.pthread_create(ctypes.byref(thread), None, libc.malloc, ctypes.c_void_p(2**50)), libc.pthread_join(thread, None)  # BLAME
        """
    )
    (finding,) = watched.preload(sys.executable, script).findings("oversized")
    assert {finding["blame"]["line"]} == marked_lines(script)
