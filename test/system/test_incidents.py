"""Incidents, each run once with no change to its script, against the tables in test/incidents/README.md."""

import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import MIB, ROOT, marked_lines

INCIDENTS = ROOT / "test/incidents"


class Truth(NamedTuple):
    leak_class: str
    mib_per_step: tuple[float, ...] = ()  # one figure, or a range
    holder: str | None = None


LEAKS = {
    "leak_loss_sum_graph": Truth("heap", (1.1, 1.5), "`val_total`, a tensor that keeps an autograd graph"),
    "leak_metric_never_reset": Truth("heap", (1.46,), "`metric.scores`: list of"),
    "leak_hf_eval_logits": Truth("heap", (1.72,), "].history`: list of"),
    "leak_native_handle": Truth("heap", (5.1,), "nothing: no variable or pointer"),
    "leak_small_objects": Truth("heap", (1.43,), "`records`: list of"),
    "leak_jax_dynamic_shapes": Truth("cache", (2.3,), "the compile cache of `train_step`"),
    "leak_shm_kept_batches": Truth("shared", (1.5,), "`seen`: list of"),
    "leak_glibc_fragmentation": Truth("fragmentation"),
    "leak_worker_copy_on_write": Truth("copy_on_write"),
    "leak_kept_futures": Truth("heap", (1.0,), "`futures` in train(): list of"),
}
# Those that show what no other does: a leak made on a pool's threads, and a mapped file. score.py runs all.
REPORTED = ("leak_kept_futures", "healthy_mapped_dataset")
STEPS = {"healthy_hf_trainer": (300, "transformers"), "healthy_jax_warmup_plateau": (260, "jax")}


def incidents(family):
    scripts = sorted(INCIDENTS.glob(f"{family}_*.py"))
    scripts += [INCIDENTS / f"reported/{name}.py" for name in REPORTED if name.startswith(family)]
    return pytest.mark.parametrize("script", scripts, ids=lambda path: path.stem)


def is_blamed(finding, script):
    blame = finding["blame"] or {}
    return (blame.get("file") or "").endswith(script.name) and blame["line"] in marked_lines(script)


@incidents("leak")
def test_leak(watched, script):
    truth = LEAKS[script.stem]
    if truth.leak_class == "shared" and shutil.disk_usage("/dev/shm").free <= 2**30:
        pytest.skip("the incident shrinks its batches when /dev/shm is this small")
    # With no bytecode cached, as on a first run, NumPy's import runs into the first window.
    uncached = {"PYTHONPYCACHEPREFIX": watched.folder} if truth.leak_class == "fragmentation" else {}
    outcome = watched.run(sys.executable, script, env=uncached)
    assert outcome.status == 0, outcome.stderr
    leaks = outcome.findings("leak", "active")
    assert {leak["class"] for leak in leaks} == {truth.leak_class}, outcome.stderr
    for leak in leaks:
        assert truth.holder in (leak["holder"] or "") if truth.holder else not leak["holder"], outcome.stderr
        assert leak["advice"]
    if truth.mib_per_step:  # elsewhere no allocation grows, and no one line is to blame
        rate = sum(leak["bytes_per_step"] for leak in leaks if is_blamed(leak, script)) / MIB
        assert 0.8 * min(truth.mib_per_step) <= rate <= 1.2 * max(truth.mib_per_step), outcome.stderr
    if truth.leak_class == "copy_on_write":
        assert re.search(r"loader worker \d", outcome.stderr)


def test_fragmentation_in_a_threads_arena(watched):
    job = f"""
        import runpy, threading
        script = {str(INCIDENTS / "leak_glibc_fragmentation.py")!r}
        threading.Thread(target=runpy.run_path, args=(script, None, "__main__")).start()
    """
    outcome = watched.python(job)
    assert [leak["class"] for leak in outcome.findings("leak")] == ["fragmentation"], outcome.stderr


def test_tcmalloc_cures_the_fragmentation(watched):
    script = INCIDENTS / "leak_glibc_fragmentation.py"
    source = (
        f"import runpy, memvigil; runpy.run_path({str(script)!r}); print(memvigil.snapshot().resident_bytes)"
    )
    outcome = watched.run(sys.executable, "-c", source, flags=["--allocator", "tcmalloc"])
    assert outcome.status == 0, outcome.stderr
    assert int(outcome.stdout.split()[-1]) < 100 * MIB  # under glibc it passes 300 MiB
    assert outcome.findings(severity=None) == []


@incidents("absurd")
def test_absurd_allocation(watched, script):
    if Path("/proc/sys/vm/overcommit_memory").read_text().strip() == "1":
        pytest.skip("this kernel would grant the request, and the job would fill it")
    outcome = watched.run(sys.executable, script)
    assert outcome.status == 1
    (finding,) = outcome.findings("oversized")
    assert is_blamed(finding, script)
    assert finding["bytes"] == pytest.approx(
        int(re.search(r"# BYTES: (\d+)", script.read_text())[1]), rel=0.01
    )


@incidents("healthy")
def test_healthy_job(watched, script):
    outcome = watched.run(sys.executable, script)
    assert outcome.status == 0, outcome.stderr
    assert outcome.findings() == [], outcome.stderr
    # A buffer that has filled is growth that stayed, and so is told.
    assert {note["blame"]["line"] for note in outcome.notes()} == marked_lines(script, "# FILLS"), (
        outcome.stderr
    )
    assert "memvigil: warning" not in outcome.stderr
    if script.stem in STEPS:
        assert STEPS[script.stem] in [
            (one["steps"], one["step_source"]) for one in outcome.report()["processes"]
        ]
