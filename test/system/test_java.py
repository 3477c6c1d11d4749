"""Real JVMs, with no flag for memvigil on their command line."""

import os
import re
import shutil
from pathlib import Path

import pytest
from fake_gpu import JOBS
from harness import MIB, ROOT, marked_lines
from limits import required_cgroup

SOURCE = ROOT / "test/device/jvm/OffHeap.java"
_FOUND = [
    shutil.which("java"),
    *Path("/usr/lib/jvm").glob("*/bin/java"),
    *os.environ.get("MEMVIGIL_TEST_JAVAS", "").split(":"),
]
JAVAS = sorted({str(Path(java).resolve()) for java in _FOUND if java})

pytestmark = pytest.mark.skipif(not (JOBS / "OffHeap.class").exists(), reason="no JDK was found")


def stress(watched, java, seconds, *flags):
    outcome = watched.run(java, *flags, "-Xmx64m", "-cp", JOBS, "OffHeap", "stress", seconds, flags=["-q"])
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "faults 0\n", "")
    assert any("OffHeap.churn" in file.read_text() for file in outcome.directory.glob("*.jsonl"))


def test_the_declarations_are_the_jdks(watched):
    assert watched.bare(JOBS / "jvm_signatures").status == 0


@pytest.mark.parametrize("java", JAVAS)
def test_direct_buffers_and_jni_memory_are_blamed_on_java_lines(watched, java):
    outcome = watched.run(java, "-Xcheck:jni", "-cp", JOBS, "OffHeap", "leak", 8, flags=["--leak-min", "16M"])
    assert (outcome.status, outcome.stdout) == (0, "")
    places = {
        (found["blame"]["language"], found["blame"]["function"], found["blame"]["line"])
        for found in outcome.findings(severity=None)
    }
    assert len(outcome.findings()) == 1 and all(function in outcome.stderr for _, function, _ in places)
    assert places == {
        ("java", "OffHeap.stageBatch", *marked_lines(SOURCE, "// BUFFER")),
        ("java", "OffHeap.compressBatch", *marked_lines(SOURCE, "// JNI")),
    }, outcome.stderr


@pytest.mark.parametrize(
    ("flag", "limit"), [("-Xmx1g", "(1 GiB|9\\d\\d MiB)"), ("-XX:MaxDirectMemorySize=300m", "300 MiB")]
)
def test_direct_buffers_that_wait_for_a_collection_are_no_alert(watched, flag, limit):
    outcome = watched.run(JAVAS[0], flag, "-cp", JOBS, "OffHeap", "garbage", 8, flags=["--leak-min", "16M"])
    (note,) = outcome.findings(severity=None)
    assert note["severity"] == "note" and re.search(f"MaxDirectMemorySize of {limit}", note["holder"]), note


def test_direct_buffers_whose_limit_does_not_fit_are_an_alert(watched):
    flags = ["--leak-min", "16M", "--limit", "500M"]
    outcome = watched.run(JAVAS[0], "-Xmx2g", "-cp", JOBS, "OffHeap", "garbage", 8, flags=flags)
    assert outcome.findings("leak")[0]["holder"].startswith("direct buffers"), outcome.stderr


@pytest.mark.parametrize("java", JAVAS)
def test_threads_collections_and_an_exit_in_their_midst(watched, java):
    stress(watched, java, 2)


def test_a_heap_that_may_outgrow_the_limit_is_told_after_the_kill(watched):
    def run(heap):
        with required_cgroup(200 * MIB) as limited:
            return watched.run(*limited, JAVAS[0], heap, "-cp", JOBS, "OffHeap", "fill", 30)

    outcome = run("-Xmx1g")
    (death,) = outcome.findings("killed")
    assert death["class"] == "does_not_fit" and "the Java heap may grow to" in outcome.stderr
    assert "java.lang.OutOfMemoryError" in run(re.match(r"-Xmx\d+m", death["advice"])[0]).stderr
