"""The dlsym hook and the exported CUDA symbols change nothing that a job finds. No toolkit is needed."""

import pytest
from fake_gpu import JOBS
from harness import LIBRARY


@pytest.mark.parametrize(
    ("libraries", "proof"),
    [
        ("plain", "3 weak cudaFree: -1"),
        ("user12 user13 user14 plain", "113 call: 13"),
        ("+user13 user12 plain +user14", "112 call: 12"),
        ("+runtime12 plain", "3 weak cudaFree: 12"),
    ],
)
def test_lookups_and_references_find_what_they_would(watched, libraries, proof):
    paths = [f"{'+' * name.count('+')}{JOBS}/libloader_{name.lstrip('+')}.so" for name in libraries.split()]
    bare = watched.bare(JOBS / "loader_job", *paths)
    assert bare.status == 0 and proof in bare.stdout
    assert "next, error 0, errno 1: 1 defined_everywhere: 2" in bare.stdout
    seen = watched.preload(JOBS / "loader_job", *paths)
    assert (seen.status, seen.stderr) == (0, "")
    assert seen.stdout.splitlines() == bare.stdout.splitlines()


def test_another_preload_keeps_its_place(watched):
    other = JOBS / "libloader_plain.so"
    job = (JOBS / "loader_job", f"+{JOBS}/libloader_runtime13.so")
    bare = watched.bare(*job, env={"LD_PRELOAD": other}).stdout.splitlines()
    for preloads in (f"{LIBRARY} {other}", f"{other} {LIBRARY}"):
        assert watched.bare(*job, env={"LD_PRELOAD": preloads}).stdout.splitlines() == bare
