"""`memvigil attach PID` and `memvigil status PID`, on processes that were started without memvigil."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import JOBS, MEMVIGIL, MIB, marked_lines, memvigil

# Under Yama, only an ancestor may trace a process that has not allowed more.
ALLOW_TRACING = "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))"


@contextlib.contextmanager
def running(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as job:
        try:
            assert job.stdout.readline() == "ready\n"
            yield job
        finally:
            job.kill()


def attach(job, directory, *flags):
    done = memvigil("attach", "--dir", directory, *flags, str(job.pid))
    if "you may not trace" in done.stderr:
        pytest.skip("this user may not trace a process")
    return done


def attach_to_busy_threads(directory):
    with running(JOBS / "busy_threads", JOBS / "libplugin.so") as job:
        done = attach(job, directory)
        assert done.returncode == 0, done.stderr
        assert "libmemvigil" in Path(f"/proc/{job.pid}/maps").read_text()
        time.sleep(0.2)
        assert_whole(job)


def test_a_running_python_gets_lines_holders_and_steps(watched):
    script = watched.script(
        f"""
        {ALLOW_TRACING}
        import sys, time, torch
        weight = torch.ones(1, requires_grad=True)
        optimizer, kept = torch.optim.SGD([weight], 0.1), []
        names = set(globals())
        print("ready", flush=True)
        while len(kept) < 150:
            if "memvigil._hooks.pytorch" in sys.modules:
                kept.append(torch.ones(1 << 18))  # BLAME
            weight.sum().backward()
            optimizer.step()
            time.sleep(0.01)
        print(set(globals()) - names)
        """
    )
    with running(sys.executable, script) as job:
        assert attach(job, watched.directory, "--leak-min", "32M").returncode == 0
        assert "has memvigil already" in attach(job, watched.directory).stderr
        stdout, stderr = job.communicate(timeout=120)
    assert stdout == "{'names'}\n" and "memvigil: leak:" in stderr, stderr
    (leak,) = watched.bare("true").findings()
    assert {leak["blame"]["line"]} == marked_lines(script) and "`kept`" in leak["holder"]
    assert leak["bytes_per_step"] == pytest.approx(MIB, rel=0.15)


def test_a_busy_native_process_is_not_harmed(watched):
    for _ in range(3):
        attach_to_busy_threads(watched.directory)


def test_no_wait_is_interrupted_and_no_other_loader_gets_in_first(watched):
    for _ in range(3):
        with running(JOBS / "awkward_threads", JOBS / "libenrolling.so") as job:
            assert attach(job, watched.directory).returncode == 0
            assert_whole(job)


def traced_attach(job, folder, *strace_flags):
    """Returns its status, and its calls of ptrace from the first that concerns the job, by their numbers."""
    log = folder / "calls"
    command = [MEMVIGIL, "attach", "--dir", folder / "run", str(job.pid)]
    done = subprocess.run(["strace", "-o", log, "-e", "trace=ptrace", *strace_flags, *command], timeout=60)
    calls = [line for line in log.read_text().splitlines() if line.startswith("ptrace")]
    return done.returncode, [number for number, call in enumerate(calls, 1) if f", {job.pid}" in call]


def assert_whole(job):
    assert (*job.communicate("\n", timeout=60), job.returncode) == ("done\n", "", 0)


def keeping_state(activity):
    return running(JOBS / "keeps_state", activity, JOBS / "libplugin.so")


@pytest.mark.parametrize("activity", ["waits", "computes"])
def test_attach_may_be_killed_at_each_step(tmp_path, activity):
    with keeping_state(activity) as job:
        status, calls = traced_attach(job, tmp_path)
        assert status == 0
        assert_whole(job)
    cut_short = 0
    for call in [*calls[:25], *random.Random(1).sample(calls, 10), *calls[-5:]]:
        with keeping_state(activity) as job:
            status, made = traced_attach(job, tmp_path, "-e", f"inject=ptrace:signal=KILL:when={call}")
            cut_short += status == -signal.SIGKILL and bool(made)
            assert_whole(job)
    assert cut_short >= 10


def interrupt_attach(directory, seed):
    draw = random.Random(seed)
    with keeping_state(draw.choice(["waits", "computes"])) as job:
        command = [MEMVIGIL, "attach", "--dir", directory, str(job.pid)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as attacher:
            status = Path(f"/proc/{job.pid}/status")
            while attacher.poll() is None and "TracerPid:\t0" in status.read_text():
                pass
            time.sleep(draw.expovariate(1 / 0.004))
            attacher.send_signal(draw.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL]))
        again = attach(job, directory)
        assert again.returncode == 0 or "has memvigil already" in again.stderr
        assert_whole(job)


def test_attach_may_be_interrupted_at_any_instant_and_tried_again(tmp_path):
    for seed in range(30):
        interrupt_attach(tmp_path, seed)


def test_a_sleep_goes_on_and_a_signal_still_ends_it(watched):
    with running("sh", "-c", "echo ready; exec sleep 600") as job:
        while Path(f"/proc/{job.pid}/comm").read_text() != "sleep\n":
            time.sleep(0.01)
        assert attach(job, watched.directory).returncode == 0
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(0.3)
        job.terminate()
        assert job.wait(60) == -signal.SIGTERM


def test_children_that_are_forked_meanwhile_can_import(watched):
    script = watched.script(f"""
        {ALLOW_TRACING}
        import os, signal, sys, time
        print("ready", flush=True)
        while "memvigil" not in sys.modules:
            time.sleep(0.002)
        children = []
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                import json, dataclasses
                os._exit(0)
            children.append(child)
            time.sleep(0.005)
        print({{os.waitpid(child, 0)[1] for child in children}})
    """)
    with running(sys.executable, script) as job:
        assert attach(job, watched.directory).returncode == 0
        assert job.communicate(timeout=60)[0] == "{0}\n"


def test_a_process_that_hangs_shows_its_line(watched):
    script = watched.script(f"{ALLOW_TRACING}\nprint('ready', flush=True)\nprint(input())")
    with running(sys.executable, script) as job:
        assert attach(job, watched.directory).returncode == 0
        for _ in range(40):
            time.sleep(0.25)
            if "job.py:3" in (status := memvigil("status", watched.directory).stdout):
                break
        assert "job.py:3" in status
        assert job.communicate("still here\n", timeout=60) == ("still here\n", "")


def test_refusals_say_what_to_do_and_change_nothing(watched):
    def refusal(*command, **environment):
        outcome = watched.bare(*command, env=environment)
        assert outcome.status == 2 and not watched.directory.exists()
        return outcome.stderr

    assert "no running process 99999999" in refusal(MEMVIGIL, "attach", 99999999)
    with running(sys.executable, "-c", f"{ALLOW_TRACING}; print('ready', flush=True); input()") as job:
        assert "expected a size" in refusal(MEMVIGIL, "attach", "--limit", "much", job.pid)
        if os.geteuid() == 0:
            as_another = ["setpriv", "--reuid=65534", "--clear-groups", "--regid=65534"]
            assert "Use sudo" in refusal(*as_another, MEMVIGIL, "attach", job.pid)
        assert "memvigil" not in Path(f"/proc/{job.pid}/maps").read_text()


def test_the_status_of_any_process(watched):
    source = f"""
        {ALLOW_TRACING}
        import os, resource, threading, time
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        threading.Thread(target=os.read, args=(os.pipe()[0], 1), daemon=True).start()
        print("ready", flush=True)
        kept = []
        while len(kept) < 2000:
            kept.append(b"x" * (1 << 19))
            time.sleep(0.02)
    """
    with running(sys.executable, watched.script(source)) as job:
        status = json.loads(memvigil("status", "--json", "--wait", "1", str(job.pid)).stdout)
        text = memvigil("status", "--wait", "0.3", str(job.pid)).stdout
        assert "memvigil" not in Path(f"/proc/{job.pid}/maps").read_text()
    assert 0 < status["memory"]["anonymous"]["bytes_per_second"] < 50 * MIB
    assert {limit["source"]: limit["bytes"] for limit in status["limits"]}["RLIMIT_DATA"] == 3 << 30
    assert status["threads"][1]["wait"] == "pipe"
    assert "RLIMIT_DATA" in text and "pipe" in text and "MiB/s" in text
    assert "no running process" in memvigil("status", str(job.pid)).stderr
