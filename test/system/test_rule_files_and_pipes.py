"""The job's files and pipes are its own. Alerts reach whoever started it, and its descriptors stay as they are."""

import ctypes
import os
import socket
import subprocess
import sys
import textwrap

import pytest
from harness import JOBS, LIBRARY, MEMVIGIL, PACKAGE
from terminals import on_terminal

ALERT = "memvigil: oversized:"
PRELUDE = """
import ctypes, os, pty, socket, subprocess, sys, tempfile, threading
if "IMPORTS" in os.environ:
    import memvigil

def speak():
    try:
        bytearray(2**50)
    except MemoryError:
        ctypes.CDLL(os.environ["LIBRARY"]).memvigil_say(b"warning: from a binding")
    os.write(2, b"own")

if sys.argv[1:] == ["helper"]:
    sys.exit(speak())
HELPER = [sys.executable, __file__, "helper"]
"""

# Each gives what the job has read back.
CAPTURES = {
    "stderr=STDOUT": "read = subprocess.check_output(HELPER, stderr=subprocess.STDOUT)",
    "stderr=PIPE": "read = subprocess.run(HELPER, stderr=subprocess.PIPE).stderr",
    "a clean environment": """
        kept = {name: os.environ[name] for name in os.environ if name == "MEMVIGIL_DIR" or "MEMVIGIL" not in name}
        read = subprocess.run(HELPER, stderr=subprocess.PIPE, env=kept).stderr
    """,
    "a file by name": """
        with open("captured", "w") as file:
            subprocess.run(HELPER, stderr=file)
        read = open("captured", "rb").read()
    """,
    "a socket": """
        ours, theirs = socket.socketpair()
        subprocess.run(HELPER, stderr=theirs)
        read = ours.recv(9999)
    """,
    "a terminal": """
        child, terminal = pty.fork()
        if child == 0:
            os.execv(HELPER[0], HELPER)
        os.waitpid(child, 0)
        read = os.read(terminal, 9999)
    """,
    "a shell's $(...)": """
        read = subprocess.check_output(["bash", "-c", 'x=$("$@" 2>&1); printf %s "$x"', "-", *HELPER])
    """,
    "a fork": """
        ours, theirs = os.pipe()
        if (child := os.fork()) == 0:
            os.dup2(theirs, 2)
            speak()
            os._exit(0)
        os.waitpid(child, 0)
        read = os.read(ours, 9999)
    """,
    **{
        f"dup2 around {name}": f"""
            with tempfile.TemporaryFile() as file:
                saved = os.dup(2)
                os.dup2(file.fileno(), 2)
                {call}
                os.dup2(saved, 2)
                read = os.pread(file.fileno(), 9999, 0)
        """
        for name, call in [("a call", "speak()"), ("a child", "subprocess.run(HELPER)")]
    },
}
WAYS = ["launcher", "preload", "import"]


def way_in(watched, way, source):
    """The command and the variables that run this source."""
    script = watched.script(PRELUDE + textwrap.dedent(source))
    prefix = {
        "launcher": [MEMVIGIL, "run", "-q", "--"],
        "preload": ["env", f"LD_PRELOAD={LIBRARY}"],
        "import": ["env", f"PYTHONPATH={PACKAGE}", "IMPORTS=1"],
    }[way]
    return [*prefix, sys.executable, script], {
        "MEMVIGIL_DIR": str(watched.directory),
        "LIBRARY": str(LIBRARY),
    }


def run(watched, way, source, prefix=(), **variables):
    command, env = way_in(watched, way, source)
    return watched.bare(*prefix, *command, env=env | variables)


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("way", WAYS)
def test_an_alert_reaches_the_starter_and_not_what_the_job_reads(watched, way, capture):
    outcome = run(watched, way, textwrap.dedent(CAPTURES[capture]) + "\nprint(read)")
    assert (outcome.status, outcome.stdout) == (0, "b'own'\n"), outcome.stderr
    assert outcome.stderr.count(ALERT) == outcome.stderr.count("memvigil: warning: from a binding\n") == 1


def test_the_launcher_hears_an_orphan_too(watched):
    source = (
        """print(subprocess.check_output(["sh", "-c", '"$@" &', "-", *HELPER], stderr=subprocess.STDOUT))"""
    )
    outcome = run(watched, "launcher", source)
    assert outcome.stdout == "b'own'\n" and ALERT in outcome.stderr


def test_the_launcher_hears_a_sandbox_too(watched):
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"]
    outcome = run(
        watched, "launcher", f"print(subprocess.check_output({sandbox} + HELPER, stderr=subprocess.STDOUT))"
    )
    assert outcome.stdout == "b'own'\n" and ALERT in outcome.stderr


def refusing(*calls):
    """As a container's filter does. Those of Linux 5 have one number on every processor."""
    return [JOBS / "refusing", ",".join(map(str, calls))]


PIDFD_GETFD, CLOSE_RANGE = 438, 436


@pytest.mark.parametrize("stderr", ["file", "socket", "pipe", "terminal"])
@pytest.mark.parametrize(("way", "prefix"), [("launcher", refusing(PIDFD_GETFD)), ("preload", [])])
def test_the_starters_stderr_may_be_of_any_kind(watched, way, prefix, stderr):
    source = f"os.write(2, b'before'); {CAPTURES['stderr=STDOUT']}; os.write(2, b'after, ' + read)"
    command, env = way_in(watched, way, source)
    command = [*prefix, *command]
    if stderr == "terminal":
        text = on_terminal(*command, env=env)
    elif stderr == "socket":
        ours, theirs = socket.socketpair()
        with ours, theirs:
            subprocess.run(command, env=os.environ | env, stderr=theirs, timeout=60)
            text = ours.recv(65536).decode()
    else:
        onward = '"$@" 2>&1 | tee log' if stderr == "pipe" else '"$@" 2>log'
        watched.bare("sh", "-c", onward, "-", *command, env=env)
        text = (watched.folder / "log").read_text()
    assert text.startswith("before") and ALERT in text and "after, own" in text


def test_without_a_launcher_or_the_right_to_trace_a_pipe_is_still_reached(watched):
    outcome = run(watched, "preload", CAPTURES["stderr=STDOUT"] + "; print(read)", refusing(PIDFD_GETFD))
    assert outcome.stdout == "b'own'\n" and ALERT in outcome.stderr


def test_on_another_host_the_first_process_there_stands_for_the_starter(watched):
    source = CAPTURES["stderr=STDOUT"] + "; print(read); speak()"
    outcome = run(watched, "preload", source, MEMVIGIL_STDERR="1234:4194305:nobody")
    assert outcome.stdout == "b'own'\n" and outcome.stderr.count(ALERT) == 2


def test_a_person_at_a_shell_within_the_job_sees_their_own_alerts(watched):
    source = """
        child, terminal = pty.fork()
        if child == 0:
            os.execvp("bash", ["bash", "-mc", '"$@"; true', "-", *HELPER])
        os.waitpid(child, 0)
        print(os.read(terminal, 9999))
    """
    outcome = run(watched, "launcher", source)
    assert "oversized" in outcome.stdout and outcome.stderr == ""


def test_only_the_job_can_speak_through_the_launcher(watched):
    source = """
        held = {os.readlink(entry.path) for entry in os.scandir(f"/proc/{os.getppid()}/fd")}
        rows = [line.split() for line in open("/proc/net/unix")]
        (name,) = [row[7] for row in rows if f"socket:[{row[6]}]" in held and len(row) > 7]
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"forged" * 20, name.replace("@", "\\0"))
    """
    outcome = run(watched, "launcher", source)
    assert (outcome.status, outcome.stderr) == (0, "")


@pytest.mark.parametrize("prefix", [[], refusing(CLOSE_RANGE)], ids=["new kernel", "old kernel"])
@pytest.mark.parametrize("way", WAYS)
def test_locks_on_the_script_and_the_log_are_kept(watched, way, prefix):
    source = """
        import fcntl
        files = [open(__file__, "a"), open("log", "a")]
        for file in files:
            fcntl.lockf(file, fcntl.LOCK_EX)
        os.write(2, b"a line that is not finished")
        speak()
        print([" POSIX " in open(f"/proc/self/fdinfo/{file.fileno()}").read() for file in files])
    """
    outcome = run(watched, way, source, [*prefix, "sh", "-c", '"$@" 2>log', "-"])
    assert outcome.stdout == "[True, True]\n"
    assert "bytearray(2**50)" in (watched.folder / "log").read_text()


def test_no_descriptor_of_ours_ever_takes_a_number(watched):
    outcome = watched.bare("sh", "-c", '"$0" 2>log', JOBS / "linked_lowest_number")
    assert (outcome.status, outcome.stdout) == (0, "0 strangers\n")
    log = (watched.folder / "log").read_text()
    assert "memvigil: leak:" in log and ALERT in log


@pytest.mark.parametrize("way", WAYS)
def test_a_named_pipe_that_code_is_said_to_come_from_is_not_opened(watched, way):
    os.mkfifo(pipe := watched.folder / "feed.py")
    events = watch_for_opens(pipe)
    source = f"""
        with __import__("contextlib").suppress(MemoryError):
            exec(compile("bytearray(2**50)", {str(pipe)!r}, "exec"))
    """
    with open(events, "rb", 0) as opens:
        assert "feed.py:1" in run(watched, way, source).stderr
        assert opens.read(99) is None
        os.close(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
        assert opens.read(99)


def watch_for_opens(path):
    libc, in_open = ctypes.CDLL(None), 0x20
    events = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(events, bytes(path), in_open) >= 0
    return events
