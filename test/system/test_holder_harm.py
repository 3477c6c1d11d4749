"""The search for holders within real jobs: what it must leave as it was."""

import re
import sys
from pathlib import Path

import pytest
from harness import pythons

FLAGS = ["--leak-min", "16M"]
# Jobs go on until their leak has a holder, so that no verdict depends on this machine's speed.
PRELUDE = """
import os, sys, time

def is_named():
    folder = os.environ["MEMVIGIL_DIR"]
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return any('"holder":"' in open(folder + "/" + name).read() for name in names if "." in name)

def until_named(most=4000):
    for count in range(most):
        if count % 10 == 0 and is_named():
            return
        yield count
        time.sleep(0.01)
"""


def run(watched, source, python=sys.executable, flags=FLAGS, **options):
    script = watched.script(source)
    script.write_text(PRELUDE + script.read_text())
    # Python then overwrites what it frees, and checks each block's ends.
    outcome = watched.run(python, script, flags=flags, env={"PYTHONMALLOC": "debug"}, **options)
    assert outcome.status == 0, outcome.stdout + outcome.stderr
    assert "warning" not in outcome.stderr
    return outcome


def holders(outcome):
    return " ".join(leak["holder"] or "" for leak in outcome.findings("leak"))


@pytest.mark.parametrize("python", pythons(), ids=lambda path: Path(path).parts[-3])
def test_each_python_is_searched_beside_busy_threads_and_keeps_its_locals(watched, python):
    """The holder is in a generator that only the loop refers to, unless no collector's list shows it."""
    source = """
        import threading, unicodedata  # which in 3.9 has a class with no MRO
        import memvigil

        class Replay:
            def __init__(self):
                self.by_task = {"walk": []}

        def churn():
            while not done:
                table = {str(word): [word] for word in range(400)}
                time.sleep(0.001)

        def batches():
            replay = Replay()
            for _ in until_named():
                yield replay.by_task["walk"].append(bytearray(b"x") * 2**19)

        def main(rate=0.1):
            settings = locals()
            odd = unicodedata.ucd_3_2_0
            source = None if getattr(sys, "_is_gil_enabled", lambda: True)() else batches()
            for _ in source or batches():
                memvigil.step()
            assert settings == {"rate": 0.1}, settings

        done = False
        for _ in range(2):
            threading.Thread(target=churn).start()
        try:
            main()
        finally:
            done = True
    """
    assert "replay.by_task['walk']`" in holders(run(watched, source, python))


@pytest.mark.parametrize("python", pythons()[:2], ids=lambda path: Path(path).parts[-3])
def test_without_steps_nothing_is_imported(watched, python):
    for name in ("inspect", "__future__", "typing", "re", "json", "ctypes", "collections", "memvigil"):
        watched.script("raise SystemExit(2)", f"{name}.py")
    source = """
        kept, before = [], (list(sys.modules), list(sys.path_importer_cache))
        for _ in until_named():
            kept.append(bytearray(b"x") * 2**18)
        assert (list(sys.modules), list(sys.path_importer_cache)) == before
    """
    assert holders(run(watched, source, python)).startswith("`kept`: list of")


def test_a_loop_that_never_lets_go_of_the_gil_is_searched(watched):
    source = """
        import ctypes

        kept, libc = [], ctypes.PyDLL(None)  # its calls keep the GIL
        has_holder = b"grep -rqs 'list of' $MEMVIGIL_DIR"
        while len(kept) < 1500 and (len(kept) % 50 or libc.system(has_holder)):
            kept.append(bytearray(b"x") * 2**18)
            libc.usleep(15_000)
        os._exit(0)  # so that there is no guess at exit
    """
    assert holders(run(watched, source)).startswith("`kept`: list of")


@pytest.mark.parametrize("make", ["Example", "list"])
def test_a_large_heap_is_neither_listed_nor_collected(watched, make):
    """A library keeps the leak, so the search goes everywhere."""
    source = f"""
        import gc, linecache, tracemalloc
        import memvigil

        class Example:
            __slots__ = ("label",)

        gc.disable()
        data = [{make}() for _ in range(1_000_000)]
        gc.enable()
        gc.collect()
        os.kept, collections, modules = [], [], list(sys.modules)
        gc.callbacks.append(lambda phase, _: collections.append(sys._getframe(1).f_globals["__name__"]))
        tracemalloc.start()
        most = 0
        for _ in until_named():
            os.kept.append(bytearray(b"x") * 2**19)
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            memvigil.step()
            most = max(most, tracemalloc.get_traced_memory()[1] - before)
        assert 0 < most < 3 * 2**20, most  # a list of the heap takes 8 MB
        assert set(collections) <= {{"__main__", "memvigil._steps", "memvigil._api", "codecs"}}, collections
        assert (list(sys.modules), linecache.cache) == (modules, {{}})
    """
    assert holders(run(watched, source)).startswith("`os.kept`: list of")


LEAK_OF_KNOWN_LENGTH = """
    import memvigil

    sessions = {"hf_" + "Qx7" * 11: []}
    for _ in memvigil.watch(range(100)):
        next(iter(sessions.values())).append(bytearray(b"x") * 2**20)
        memvigil.findings()  # waits for the watcher
"""


def test_a_secret_key_is_in_no_output(watched):
    outcome = run(watched, LEAK_OF_KNOWN_LENGTH)
    assert holders(outcome).startswith("`sessions[<str>]`: list of")
    files = [path.read_text() for path in outcome.directory.iterdir() if path.is_file()]
    assert not any("Qx7" in text for text in [outcome.stderr, *files])


@pytest.mark.parametrize("flags", [["--holders", "off"], ["--limit", "20M"]], ids=["off", "no room"])
def test_a_leak_is_reported_without_a_search(watched, flags):
    outcome = run(watched, LEAK_OF_KNOWN_LENGTH, flags=[*FLAGS, *flags])
    assert [leak["holder"] for leak in outcome.findings("leak")] == [None]


def test_a_dataset_that_did_not_grow_is_not_blamed_at_exit(watched):
    source = """
        import ctypes
        import memvigil

        dataset, libc = [bytes(2**20) for _ in range(200)], ctypes.CDLL(None)
        for _ in memvigil.watch(range(300)):
            libc.strdup(b"x" * 2**20)
            memvigil.findings()
    """
    (leak,) = run(watched, source).findings("leak")
    assert "dataset" not in (leak["holder"] or "")


LOSES_BLOCKS = """
    import ctypes, gc
    import memvigil

    def make(_=None):
        memvigil.step()
        return bytearray(b"x") * 2**17

    lose = ctypes.pythonapi.Py_IncRef
"""


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("for _ in until_named(): lose(ctypes.py_object(make()))", "^nothing: no variable or pointer"),
        ("for _ in until_named(): lose(ctypes.py_object([make()]))", "^nothing: no variable or pointer"),
        (
            "gc.disable()\n    for _ in until_named(): cycle = [make()]; cycle.append(cycle)",
            "^reference cycles",
        ),
        (
            "class Node: pass\n    for _ in until_named(): one = Node(); one.me = one; one.data = make(); lose(ctypes.py_object(one))",
            "^nothing: no variable or pointer",
        ),
        (
            "import numpy\n    for _ in until_named(): box = numpy.empty(1, object); box[0] = [make(), box]",
            "^a cycle through native code",
        ),
        (
            "import zlib\n    streams = []\n    for _ in until_named(): streams.append(zlib.compressobj()); memvigil.step()",
            "^`streams`",
        ),
        ("blocks = list(map(make, until_named()))", "a list that has no name"),
    ],
    ids=["lost", "lost list", "garbage", "lost cycle", "native cycle", "native objects", "being gathered"],
)
def test_what_no_variable_holds(watched, loop, expected):
    assert re.search(expected, holders(run(watched, f"{LOSES_BLOCKS}\n    {loop}\n")))


def test_memory_within_a_native_object_gets_no_cure(watched):
    source = """
        import sqlite3
        import memvigil

        store = sqlite3.connect(":memory:")
        store.execute("create table rows (data)")
        for _ in until_named():
            store.execute("insert into rows values (randomblob(100000))")
            memvigil.step()
    """
    (leak,) = run(watched, source).findings("leak")
    assert (leak["holder"], leak["advice"]) == ("`store`: Connection, whose native memory grows", None)


def test_room_is_shared_with_the_other_processes(watched):
    source = """
        import subprocess
        import memvigil
        from memvigil._native import native

        workers = [subprocess.Popen(["cat"], stdin=subprocess.PIPE) for _ in range(15)]
        libc = __import__("ctypes").CDLL(None)
        while not memvigil.findings():
            libc.calloc(1, 2**20)
            memvigil.step()
        print(native.room())
    """
    assert 8 * 2**20 < int(run(watched, source, flags=[*FLAGS, "--limit", "1G"]).stdout) <= 2**30 / 32


def test_a_fault_while_objects_are_being_found_frees_none_of_them(watched):
    """A node that does not exist makes the library throw, once it has found the others."""
    source = """
        import sys
        from memvigil._holders.census import CensusTaker
        from memvigil._native import native

        kept = [bytearray(2**20)]
        taker = CensusTaker(native, "host", 1024, 0)
        taker.advance(0, float("inf"))
        nodes, before = [heavy[1] for heavy in native.heavy(taker._walk)], sys.getrefcount(kept)
        found = native.find(taker._walk, None, [*nodes, 2**30])
        print(id(kept) in [one[0][0] for one in found])
        del found
        print(sys.getrefcount(kept) - before)
    """
    outcome = watched.python(source, env={"PYTHONMALLOC": "debug"}, provokes=["passive"])
    assert (outcome.status, outcome.stdout) == (0, "True\n0\n"), outcome.stderr
