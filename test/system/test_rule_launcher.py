"""The launcher is as transparent as `env`. Each scene is played with both, and must look the same."""

import contextlib
import fcntl
import os
import resource
import select
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest
from harness import JOBS, LIBRARY, MEMVIGIL, PACKAGE, memvigil
from hung_mounts import Mount

PYTHON = [sys.executable, "-I", "-S", "-u", "-c"]
PATIENCE = 30


@pytest.fixture
def as_env(tmp_path):
    """Plays a scene, which is given a function that starts a job, and returns what it saw."""

    def play(scene, *prefix):
        with contextlib.ExitStack() as jobs:

            def start(*command, **options):
                options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0, **options}
                if not options.get("start_new_session"):
                    options["process_group"] = 0  # as under a shell; an orphaned group would ignore SIGTSTP
                job = jobs.enter_context(subprocess.Popen([*prefix, *command], cwd=tmp_path, **options))
                jobs.callback(job.kill)
                return job

            return scene(start)

    def compare(scene):
        seen = play(scene, "env")
        assert play(scene, MEMVIGIL, "run", "--") == seen
        return seen

    return compare


def line_of(stream):
    assert select.select([stream], [], [], PATIENCE)[0]
    return stream.readline().decode().strip()


def comes_true(condition):
    deadline = time.monotonic() + PATIENCE
    while not (answer := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return answer


def is_stopped(pid):
    return ") T" in Path(f"/proc/{pid}/stat").read_text()


def stop_signal_of(job):
    stop = comes_true(lambda: os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WNOHANG))
    return stop and stop.si_status


def unusual_state():
    os.umask(0o027)
    os.nice(3)
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGCHLD, signal.SIGTSTP:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2, signal.SIGTERM})
    for limit, most in (resource.RLIMIT_NOFILE, 40), (resource.RLIMIT_FSIZE, 0), (resource.RLIMIT_CORE, 9):
        resource.setrlimit(limit, (most, resource.getrlimit(limit)[1]))


@pytest.mark.parametrize("prepare", [None, unusual_state])
def test_the_job_starts_in_the_same_state(as_env, prepare):
    def scene(start):
        show = [
            "grep",
            "-hE",
            "^(Sig[BIC]|Umask|Max|Cpus_allowed:|NoNew)",
            "/proc/self/status",
            "/proc/self/limits",
        ]
        jobs = [start(*command, preexec_fn=prepare) for command in (show, ["nice"], ["ls", "/proc/self/fd"])]
        return [(job.stdout.read(), job.wait(PATIENCE)) for job in jobs]

    assert b"SigBlk" in as_env(scene)[0][0]


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "PIPE", "USR1", "SEGV", "RTMIN"])
def test_the_launcher_dies_of_the_jobs_signal_and_leaves_no_core(as_env, name, tmp_path):
    def allow_cores():
        signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    def scene(start):
        job = start("bash", "-c", f"ulimit -c 0; exec sh -c 'kill -{name} $$'", preexec_fn=allow_cores)
        ending = os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
        return ending.si_code, ending.si_status

    assert as_env(scene) == (os.CLD_KILLED, signal.Signals[f"SIG{name}"])


def test_statuses(as_env):
    commands = [["sh", "-c", f"exit {code}"] for code in (0, 3, 130, 255)] + [["/"], ["no-such-command"]]
    seen = as_env(lambda start: [start(*command).wait(PATIENCE) for command in commands])
    assert seen == [0, 3, 130, 255, 126, 127]


def test_a_signal_arrives_once_however_it_is_sent(as_env):
    source = """if True:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        print("ready")
        while True:
            print(int(signal.sigwait(signal.valid_signals())))
    """
    names = ["INT", "TERM", "CHLD", "WINCH", "TSTP", "CONT", "TTIN", "RTMIN", "RTMAX"]
    sent = [(send, signal.Signals[f"SIG{name}"]) for name in names for send in (os.kill, os.killpg)]

    def scene(start):
        job = start(*PYTHON, source)
        line_of(job.stdout)
        heard = []
        for send, number in sent:
            send(job.pid, number)
            heard.append(int(line_of(job.stdout)))
            os.kill(job.pid, signal.SIGRTMIN + 1)  # a second copy would come before this
            assert int(line_of(job.stdout)) == signal.SIGRTMIN + 1
        return heard

    assert as_env(scene) == [number for _, number in sent]


def test_an_alarm_reaches_the_job_and_the_jobs_signal_its_parent(as_env):
    def scene(start):
        heard = []
        handler = signal.signal(signal.SIGURG, lambda *_: heard.append(True))
        try:
            job = start("sh", "-c", "kill -URG $PPID; exec sleep 60", preexec_fn=lambda: signal.alarm(2))
            return job.wait(PATIENCE), heard
        finally:
            signal.signal(signal.SIGURG, handler)

    assert as_env(scene) == (-signal.SIGALRM, [True])


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP])
@pytest.mark.parametrize("receiver", ["what was started", "the group", "the job itself"])
def test_stop_and_continue(as_env, receiver, number):
    def scene(start):
        job = start("sh", "-c", "echo $$; exec cat")
        pid = int(line_of(job.stdout))
        target = {"what was started": job.pid, "the group": -job.pid, "the job itself": pid}[receiver]
        seen = []
        for _ in range(2):
            os.kill(target, number)
            seen += [stop_signal_of(job), comes_true(lambda: is_stopped(pid))]
            os.kill(target, signal.SIGCONT)
            job.stdin.write(b"again\n")
            seen += [line_of(job.stdout), comes_true(lambda: not is_stopped(job.pid))]
        job.stdin.close()
        return [*seen, job.wait(PATIENCE)]

    assert as_env(scene) == [number, True, "again", True] * 2 + [0]


def test_the_last_of_many_stops_holds(as_env):
    def scene(start):
        job = start("sh", "-c", "echo $$; exec cat")
        pid = int(line_of(job.stdout))
        stays = []
        for pause in range(10):
            os.killpg(job.pid, signal.SIGCONT)
            sum(range(pause * 1000))
            os.killpg(job.pid, signal.SIGTSTP)
            time.sleep(0.1)
            stays.append(comes_true(lambda: is_stopped(pid) and is_stopped(job.pid)))
        return stays

    assert all(as_env(scene))


def test_a_job_with_a_group_of_its_own_can_read_the_terminal(as_env):
    def scene(start):
        ours, theirs = os.openpty()
        source = "import os\ntry: os.setpgid(0, 0)\nexcept OSError: pass\nprint(input())"
        with open(ours, "wb", 0) as keyboard, open(theirs) as terminal:
            job = start(
                *PYTHON,
                source,
                stdin=terminal,
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
            keyboard.write(b"typed\n")
            return line_of(job.stdout), job.wait(PATIENCE)

    assert as_env(scene) == ("typed", 0)


def test_what_the_job_closes_is_closed(as_env):
    def scene(start):
        ours, theirs = os.pipe()
        source = f"import os, time; [os.close(each) for each in (0, 1, {theirs})]; time.sleep(99)"
        job = start(*PYTHON, source, pass_fds=[theirs])
        os.close(theirs)
        writes = select.poll()
        writes.register(job.stdin, select.POLLERR)
        with open(ours, "rb", 0) as extra:
            return line_of(job.stdout), line_of(extra), bool(writes.poll(PATIENCE * 1000)), job.poll()

    assert as_env(scene) == ("", "", True, None)


@pytest.mark.parametrize("closed", [[0], [1], [2], [0, 1, 2]])
def test_closed_standard_descriptors_stay_closed(as_env, closed):
    def scene(start):
        count = "s=0; for n in 0 1 2 3 4; do [ -e /proc/$$/fd/$n ] && s=$((s + (1 << n))); done; exit $s"
        return start("sh", "-c", count, preexec_fn=lambda: [os.close(each) for each in closed]).wait(PATIENCE)

    assert as_env(scene) == 7 - sum(1 << each for each in closed)


def test_a_lock_that_was_taken_before_is_held_while_the_job_runs(as_env, tmp_path):
    def scene(start):
        with open(tmp_path / "lock", "w") as lock:
            job = start(
                "sh",
                "-c",
                "exec >&-; read line",
                close_fds=False,
                preexec_fn=lambda: (
                    fcntl.lockf(fcntl.fcntl(lock, fcntl.F_DUPFD, 50), fcntl.LOCK_EX)
                    or os.set_inheritable(lock.fileno(), True)
                ),
            )
            line_of(job.stdout)
            with contextlib.suppress(BlockingIOError):
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return "free"
            return "held"

    assert as_env(scene) == "held"


def test_a_stderr_that_nobody_reads_changes_no_status(as_env):
    def scene(start):
        ours, theirs = os.pipe()
        os.close(ours)
        with open(theirs, "w") as broken:
            return start("sh", "-c", "exit 7", stderr=broken).wait(PATIENCE)

    assert as_env(scene) == 7


@pytest.mark.parametrize("since", ["before the start", "the middle"])
def test_a_disk_that_lets_no_process_end_holds_neither_the_status_nor_the_pipes(tmp_path, since):
    source = "import memvigil, time; memvigil.step(); print(flush=True); input(); time.sleep(0.2); exit(7)"
    with Mount(tmp_path / "inner") as inner, Mount(tmp_path / "outer", behind=inner.path) as outer:
        if since == "before the start":
            inner.hang()
        command = [MEMVIGIL, "run", "--dir", outer.path / "run", "--", sys.executable, "-c", source]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, **pipes) as job:
            try:
                line_of(job.stdout)
                if since == "the middle":
                    inner.hang()
                _, said = job.communicate(b"\n", timeout=2 * PATIENCE)
            finally:
                inner.recover()
    assert job.returncode == 7 and b"does not answer" in said and b"no findings" not in said


def test_the_wheels_command_adds_nothing_to_the_environment(watched):
    def variables(*command):
        printed = watched.bare("env", "-i", f"PYTHONPATH={PACKAGE}", *command, "run", "/usr/bin/env").stdout
        return {line.split("=")[0] for line in printed.splitlines()}

    assert variables(sys.executable, "-m", "memvigil") == variables(MEMVIGIL)


@pytest.mark.parametrize("way", ["launcher", "preload", "import"])
def test_a_git_tree_stays_clean(watched, way, tmp_path_factory):
    source = "try: bytearray(2**50)\nexcept MemoryError: pass"
    command, env = {
        "launcher": ([MEMVIGIL, "run", sys.executable, "-c", source], {}),
        "preload": ([sys.executable, "-c", source], {"LD_PRELOAD": LIBRARY}),
        "import": ([sys.executable, "-c", "import memvigil\n" + source], {"PYTHONPATH": PACKAGE}),
    }[way]
    watched.bare("git", "init")
    outcome = watched.bare(
        *command, env={**env, "MEMVIGIL_DIR": None, "TMPDIR": tmp_path_factory.mktemp("t")}
    )
    assert "memvigil: oversized:" in outcome.stderr
    status = watched.bare("git", "status", "--porcelain")
    assert (status.status, status.stdout) == (0, "")


def test_old_runs_are_kept_and_told_of_now_and_then(watched):
    runs = watched.folder / "memvigil-runs"
    watched.run(JOBS / "linked_growth", "one_block", env={"MEMVIGIL_DIR": None})
    (first,) = runs.glob("2*")
    for number in range(97):
        (runs / f"old{number}").mkdir()
        os.utime(runs / f"old{number}", (0, 0))
    told = [watched.run("true", env={"MEMVIGIL_DIR": None}).stderr for _ in range(3)]
    assert ["100 runs" in text for text in told] == [False, True, False]
    assert len(list(runs.glob("old*"))) == 97
    watched.bare("sh", "-c", told[1].splitlines()[-1])
    assert not list(runs.glob("old*")) and "leak" in memvigil("report", first).stdout
