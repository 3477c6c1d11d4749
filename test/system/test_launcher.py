"""`memvigil run`, settings, and an installed prefix."""

import re
import shutil
import signal
import subprocess
import sys

import pytest
from harness import BUILD, JOBS, MEMVIGIL, MIB, ROOT, marked_lines, memvigil

GROWTH = JOBS / "linked_growth"


def test_stdin_stdout_arguments_and_status_pass_through(watched):
    outcome = watched.run(
        "sh", "-c", 'cat; echo "$@"; exit 42', "sh", "--limit", "--", "a b", input="typed\n"
    )
    assert (outcome.status, outcome.stdout) == (42, "typed\n--limit -- a b\n")
    assert len(outcome.report()["processes"]) == 1


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGUSR1, 9), (signal.SIGTERM, 128 + signal.SIGTERM)])
def test_signals_reach_the_job(watched, sent, status):
    job = "import os, signal, time; signal.signal(signal.SIGUSR1, lambda *_: os._exit(9)); print(flush=True); time.sleep(60)"
    command = [MEMVIGIL, "run", "--dir", watched.directory, "--", sys.executable, "-c", job]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
        launcher.stdout.readline()
        launcher.send_signal(sent)
        assert launcher.wait(60) == status


def test_commands_that_cannot_run(watched):
    assert watched.run("no-such-command").status == 127
    assert watched.run(watched.script("")).status == 126


@pytest.mark.parametrize(
    "flags",
    [
        ["--limit", "lots"],
        ["--limit", "16"],
        ["--limit", "-4G"],
        ["--limit", "4,5G"],
        ["--stall-after", "0"],
        ["--fail-on", "leek"],
        ["--ignore", "a.py:x"],
        ["--allocator", "none"],
        ["--no-such-flag"],
    ],
)
def test_a_bad_flag_is_an_error_and_runs_nothing(watched, flags):
    outcome = watched.run("echo", "ran", flags=flags)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert flags[0] in outcome.stderr


def test_a_bad_variable_gets_one_warning_and_the_default(watched):
    outcome = watched.preload(
        "sh", "-c", f"/bin/true; {GROWTH} one_block; true", env={"MEMVIGIL_LIMIT": "lots\x1b[2J"}
    )
    assert outcome.status == 0
    assert outcome.stderr.count("MEMVIGIL_LIMIT") == 1
    assert "\x1b" not in outcome.stderr
    assert "memvigil: leak:" in outcome.stderr


def test_default_directories(watched):
    watched.run(GROWTH, "one_block", env={"MEMVIGIL_DIR": None})
    (directory,) = (watched.folder / "memvigil-runs").iterdir()
    assert "leak" in memvigil("report", directory).stdout

    twice = f"{GROWTH} one_block; {GROWTH} mappings; true"
    outcome = watched.preload("sh", "-c", twice, env={"MEMVIGIL_DIR": None, "TMPDIR": watched.folder})
    (outcome.directory,) = set(re.findall(r"memvigil report (\S+)", outcome.stderr))
    assert len(outcome.findings()) == 2


def test_an_unwritable_directory_gives_way_to_a_temporary_one(watched):
    outcome = watched.run(
        GROWTH, "one_block", flags=["--dir", "/proc/no/such"], env={"TMPDIR": watched.folder}
    )
    assert outcome.status == 0
    assert outcome.stderr.count("memvigil: warning:") == 1
    (outcome.directory,) = watched.folder.glob("memvigil-*")
    assert len(outcome.findings("leak")) == 1


def test_a_leak_without_steps_is_caught_under_bare_preload(watched):
    incident = ROOT / "test/incidents/leak_native_handle.py"
    outcome = watched.preload(sys.executable, incident)
    (finding,) = outcome.findings("leak", "active")
    assert {finding["blame"]["line"]} == marked_lines(incident)
    assert (finding["step"], finding["bytes_per_step"]) == (None, None)
    assert outcome.stderr.lstrip().startswith("memvigil: leak:")


def test_a_moved_prefix_runs_jobs_and_links_the_example(watched):
    installed, prefix = watched.folder / "installed", watched.folder / "moved prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", installed], check=True, capture_output=True)
    shutil.move(installed, prefix)
    job = "import memvigil; memvigil.step(); print(memvigil.__file__); bytearray(2**50)"
    outcome = watched.bare(prefix / "bin/memvigil", "run", "--", sys.executable, "-c", job)
    assert outcome.stdout.startswith(str(prefix))
    assert len(outcome.findings("oversized")) == 1

    example, build = ROOT / "examples/cpp_trainer", watched.folder / "build"
    subprocess.run(
        ["cmake", "-S", example, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_FLAGS=-O1"],
        check=True,
    )
    subprocess.run(["cmake", "--build", build], check=True)
    (line,) = marked_lines(example / "trainer.cc", "BLAME")
    (rate,) = re.findall(
        rf"callback: .*trainer.cc:{line} leaks (\d+) bytes", watched.bare(build / "trainer").stdout
    )
    assert int(rate) == pytest.approx(MIB, rel=0.2)
    fixed = watched.bare(build / "trainer", "--fixed")
    assert (fixed.stderr, fixed.stdout.startswith("stopped at step 200")) == ("", True)
