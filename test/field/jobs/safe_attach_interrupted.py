"""The user presses Ctrl-C while `memvigil attach` works. The job must still be able to load a library on a thread."""

import signal
import subprocess
import sys
import time

JOB = """
import ctypes, sys, threading, select
print("up", flush=True)
while not select.select([0], [], [], 0.01)[0]:
    pass
thread = threading.Thread(target=ctypes.CDLL, args=["libz.so.1"])
thread.start()
thread.join()
"""
signal.signal(signal.SIGINT, signal.default_int_handler)
job = subprocess.Popen([sys.executable, "-c", JOB], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
job.stdout.readline()
attach = subprocess.Popen([sys.argv[1], "attach", "--dir", "run", str(job.pid)])
while attach.poll() is None and "libmemvigil" not in open(f"/proc/{job.pid}/maps").read():
    time.sleep(0.0005)
attach.send_signal(signal.SIGINT)
attach.wait()
time.sleep(2)
try:
    job.communicate(b"\n", timeout=10)
except subprocess.TimeoutExpired:
    job.kill()
    sys.exit("the job hangs")
sys.exit(job.returncode)
