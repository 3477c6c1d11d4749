"""The ctypes shim, with and without the preload."""

import json
import sys

import pytest
from harness import BUILD, MIB, ROOT, marked_lines

IMPORTABLE = {"PYTHONPATH": BUILD / "lib/memvigil/python"}

LEAKING = """
    import json
    import memvigil

    def broken(_):
        raise SystemExit("a broken callback")

    def main():
        heard, removed, kept = [], [], []
        memvigil.on_finding(broken)
        memvigil.on_finding(heard.append)
        memvigil.on_finding(removed.append).remove()
        for _ in memvigil.watch(range(150)):
            kept.append(bytearray(b"x") * 2**21)  # BLAME
            assert memvigil.flush(60)
        (leak,) = [found for found in memvigil.findings() if found.kind == "leak"]
        with memvigil.phase("eval"), memvigil.phase("metrics"):
            now = memvigil.snapshot()
        last = memvigil.history()[-1]
        print(json.dumps({
            "heard": [found.id for found in heard] == [leak.id] and not removed,
            "leak": [leak.active, leak.blame and leak.blame.line, leak.bytes_per_step, leak.holder],
            "text": str(leak),
            "now": [now.step, now.step_source, now.phase, now.interposed, now.missing],
            "flat": now.as_dict(),
            "peak": last.series["host.resident"].high,
        }))

    main()
"""


@pytest.mark.parametrize("preloaded", [True, False])
def test_a_leak_seen_through_the_api(watched, preloaded):
    script = watched.script(LEAKING)
    outcome = (
        watched.run(sys.executable, script)
        if preloaded
        else watched.bare(sys.executable, script, env={**IMPORTABLE, "MEMVIGIL_REBIND": "off"})
    )
    assert outcome.status == 0, outcome.stderr
    seen = json.loads(outcome.stdout)
    active, line, rate, holder = seen["leak"]
    assert active
    assert seen["heard"]
    assert "a broken callback" in outcome.stderr
    assert rate == pytest.approx(2 * MIB, rel=0.2)
    assert holder.startswith("`kept` in main(): list of")
    assert f"held  by {holder}" in seen["text"]
    assert seen["now"][:4] == [150, "api", "metrics", preloaded]
    assert seen["flat"]["memvigil/resident_bytes"] > 300 * MIB
    assert seen["peak"] > 250 * MIB
    assert ("memvigil/live_bytes" in seen["flat"]) == preloaded
    assert outcome.stderr.count("allocations go unseen") == (0 if preloaded else 1)
    if preloaded:
        assert line in marked_lines(script)
        assert seen["now"][4] is None
    else:
        assert "memvigil run --" in seen["now"][4]


def test_misuse_raises_a_clear_exception(watched):
    outcome = watched.python(r"""
        import memvigil as m
        from memvigil.testing import assert_no_leak

        misuses = {
            TypeError: [(m.step, "3"), (m.step, 1.5), (m.phase, None), (m.phase, print), (m.watch, 3),
                        (m.on_finding, None), (m.flush, "1"), (assert_no_leak, 3)],
            ValueError: [(m.step, -1), (m.step, 2**64), (m.phase, ""), (m.phase, "a\0b"), (m.phase, "\ud800"),
                         (m.phase, "x" * 999), (m.flush, -1), (m.flush, float("nan"))],
        }
        for expected, calls in misuses.items():
            for function, argument in calls:
                try:
                    function(argument)
                except expected as error:
                    assert f"{function.__name__}() takes" in str(error), error
                else:
                    raise SystemExit(f"accepted {function.__name__}({argument!r})")

        @m.phase("eval")
        def fail():
            raise KeyError(m.snapshot().phase)

        for _ in range(2):
            try:
                fail()
            except KeyError as error:
                print(error, m.snapshot().phase)
        twice = m.watch("ab")
        print(len(twice), *twice, *twice, hasattr(m.watch(iter("ab")), "__len__"), m.snapshot().step)
    """)
    assert outcome.stdout == "'eval' None\n" * 2 + "2 a b a b False 4\n", outcome.stderr


def test_a_callback_that_hangs_does_not_hold_up_exit(watched):
    outcome = watched.python("""
        import os, threading
        import memvigil

        entered = threading.Event()
        memvigil.on_finding(lambda finding: (print(finding.kind), entered.set(), threading.Event().wait()))
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        try:
            bytearray(2**50)
        except MemoryError:
            assert entered.wait(60)
    """)
    assert (outcome.status, outcome.stdout) == (0, "oversized\n"), outcome.stderr


def test_nothing_calls_into_python_after_it_has_shut_down(watched):
    """Not when Ctrl-C cuts the wait for callbacks short, nor when a late exit handler subscribes."""
    outcome = watched.python("""
        import atexit, ctypes

        atexit.register(lambda: memvigil.on_finding(print))
        import memvigil

        def interrupted(_seconds):
            raise KeyboardInterrupt

        memvigil.on_finding(print)
        memvigil._callbacks.COURIER.wait = interrupted
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.malloc, ctypes.c_size_t(2**50), None)
    """)
    assert (outcome.status, outcome.stdout) == (0, ""), outcome.stderr
    assert "memvigil: oversized" in outcome.stderr


def test_a_loop_that_logs_its_memory_outlives_a_passive_library(watched):
    outcome = watched.python(
        """
        import errno
        import memvigil

        memvigil.step()
        history, library = memvigil.history(), memvigil._native.library()
        library._query, library.on_finding = lambda *_: errno.EAGAIN, lambda *_: 0  # its answers when passive
        with memvigil.on_finding(print):
            now = memvigil.snapshot()
        print(now.as_dict(), now.resident_bytes, "passive" in now.missing)
        print(memvigil.findings(), memvigil.history() == history != [])
    """,
        provokes=["hooks"],
    )
    assert (outcome.status, outcome.stdout) == (0, "{} None True\n[] True\n"), outcome.stderr


def test_an_exception_passes_through_a_phase_untouched(watched):
    outcome = watched.python("""
        import dataclasses
        import memvigil

        @dataclasses.dataclass(frozen=True)
        class Preempted(Exception):
            step: int

        try:
            with memvigil.phase("eval"):
                raise Preempted(7)
        except Preempted as error:
            print(error.step)
    """)
    assert outcome.stdout == "7\n", outcome.stderr


def test_the_test_helper_tells_leaks_from_warm_up_and_garbage(watched):
    script = watched.script("""
        import collections, ctypes, mmap
        from memvigil.testing import LeakError, assert_no_leak

        def garbage():
            cycle = [bytearray(2**20)]
            cycle.append(cycle)

        def mapped():
            maps.append(mmap.mmap(-1, 2**20, mmap.MAP_PRIVATE))
            maps[-1].write(bytes(2**20))

        window, rows, losses, maps = collections.deque(maxlen=60), [], [], []
        for step in (
            lambda: window.append(bytearray(2**20)),
            garbage,
            lambda: losses.append(len(losses) / 7),
            lambda: rows.extend([n / 7] for n in range(200)),
            lambda: ctypes.CDLL(None).malloc(20000),
            mapped,
        ):
            try:
                print(assert_no_leak(step))
            except LeakError as error:
                print(error.domain, error.holder and error.holder.split()[0])
    """)
    outcome = watched.bare(sys.executable, script, env=IMPORTABLE)
    expected = ["None"] * 3 + ["host `rows`:", "host None", "host `maps`:"]
    assert outcome.stdout.splitlines() == expected, outcome.stderr


def test_examples_for_ci_and_dashboards(watched):
    script = watched.script(f"""
        import runpy, sys
        import pytest
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        sys.argv[1:] = ["logs"]
        runpy.run_path("{ROOT}/examples/dashboard.py", run_name="__main__")
        steps = EventAccumulator("logs").Reload().Scalars("memvigil/step")
        assert [event.value for event in steps] == list(range(10, 201, 10))
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "{ROOT}/examples/test_training_loop.py"]))
    """)
    outcome = watched.bare(sys.executable, script, env=IMPORTABLE)
    assert outcome.status == 0, outcome.stdout + outcome.stderr
    assert "2 passed" in outcome.stdout


def test_holder_is_named_in_a_process_with_no_steps_and_no_framework(watched):
    outcome = watched.python("""
        import glob, os, time

        def is_named():
            return any('"holder":"' in open(file).read() for file in glob.glob(os.environ["MEMVIGIL_DIR"] + "/*"))

        def serve():
            answers = {}
            while len(answers) < 1200 and (len(answers) % 20 or not is_named()):
                answers[len(answers)] = bytearray(b"x") * 2**19
                time.sleep(0.025)

        serve()
    """)
    (leak,) = outcome.findings("leak")
    assert leak["holder"].startswith("`answers` in serve(): dict of"), outcome.stderr
    assert leak["holder"].endswith("per second; that is all of the leak, or nearly")
